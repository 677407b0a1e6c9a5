mod scripts;
mod seeds;
