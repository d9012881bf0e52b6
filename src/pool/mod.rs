//! Pools: running jobs on several executors, so that none is lost or delivered twice.
//!
//! Each member of a pool is a private instance with one device, and a thread that drives it through `runtime::ops` as
//! any host would. Its assets are durable there. The variables' values and each run's inputs are kept here, on
//! the host.
//!
//! Each module here imports only from those declared after it.

pub mod calls;

mod served;

mod member;

mod state;

mod schedule;

mod data;
