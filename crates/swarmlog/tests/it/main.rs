//! The real binary, over real sockets and files. The stock clients' tests are in `interop/`.

mod bad_input;
mod broker;
mod commands;
mod faults;
mod replay;
mod rest;
mod serving;
mod wire;
