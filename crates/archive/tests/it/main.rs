//! The archive by itself, on a bucket in memory.

mod damage;
mod history;
mod requests;
mod tidying;
