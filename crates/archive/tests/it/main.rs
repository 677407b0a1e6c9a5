//! The archive by itself, on a bucket in memory.

mod damage;
mod history;
mod index;
mod requests;
mod tidying;
