//! hakmem survives whatever the program around it does.

mod fork;
mod kernel;
mod libraries;
mod limits;
mod start_up;
mod teardown;
