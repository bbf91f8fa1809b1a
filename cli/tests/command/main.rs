//! The `hakmem` command, driven as a user drives it.

mod compare;
mod layout;
mod run;
mod sandbox;
mod server;
mod signals;
mod streams;
