//! What cuhold says of its own work: the log, and the timeline.

pub mod log;
pub mod trace;
