mod boundaries;
mod scripts;
mod seeds;
