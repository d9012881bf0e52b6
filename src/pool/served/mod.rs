//! Served pools: one process owns a pool and publishes jobs, and others run them.
//!
//! A socket carries the greeting, and tells each side when the other has gone. Runs go through memory that one client
//! and the owner share.

pub mod client;

pub mod owner;

pub mod protocol;
