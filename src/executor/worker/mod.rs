//! An executor in a process of its own.
//!
//! The host starts `cuhold worker` with a socket as its standard input. The program forks, and the parent ends. The
//! two sides greet each other, and then each watches the other's process and the socket. A worker that is left alone
//! ends; a host that hangs up kills its worker.

pub mod child;
mod greeting;
pub mod host;
