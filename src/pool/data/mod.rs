//! What a pool is given, and keeps on the host.

pub mod asset;
pub mod cargo;
pub mod checks;
pub mod claim;
pub mod formulas;
pub mod job;
pub mod keep_open;
pub mod layout;
pub mod loan;
pub mod region;
pub mod run;
pub mod staging;
pub mod ticket;
pub mod values;
pub mod write;
