//! What the owner of a pool and a client share.
//!
//! The owner trusts none of it. It reads each word once, copies what it uses, and checks its copy. A client takes the
//! owner at its word, but keeps within the shared memory whatever that says.

pub mod area;
pub mod catalog;
pub mod greeting;
pub mod request;
mod scalars;
