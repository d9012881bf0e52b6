//! What each call on a pool, a job or a ticket does.

pub mod asset;
pub mod constant;
pub mod create;
mod draft;
pub mod formulas;
mod handle;
pub mod job;
pub mod pinned;
pub mod remote;
pub mod serve;
pub mod status;
pub mod submit;
pub mod ticket;
pub mod variable;
pub mod watch;

pub use crate::pool::schedule::Counts;
