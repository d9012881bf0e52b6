//! The executor's own threads, in whichever process they run.
//!
//! The service thread answers requests, some of which may block in the driver. The feeder threads issue the streams'
//! commands and report their completion, and make no call that can block. Libraries' code has threads of its own.

pub mod abort;
mod active;
mod feeder;
mod graph_launch;
mod graphs;
mod library;
pub mod local;
mod pageable;
mod quiet_wait;
mod registry;
pub mod service;
mod shared;
pub mod spoilt;
mod threads;
mod window;
