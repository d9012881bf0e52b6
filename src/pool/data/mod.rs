//! What a pool is given, and keeps in ordinary memory.

pub mod asset;
pub mod checks;
pub mod claim;
pub mod formulas;
pub mod job;
pub mod keep_open;
pub mod layout;
pub mod run;
pub mod ticket;
pub mod values;
pub mod write;
