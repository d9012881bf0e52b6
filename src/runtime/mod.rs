//! The host's side: instances, handles, who needs whom, checking arguments, and waiting.
//!
//! Each instance has one lock, which covers its handles and its links (one for each GPU that it has opened). It is held
//! only briefly: never across a wait, a callback or a bulk copy. While it is held, the only other locks taken are
//! leaves: a channel's post and record, an executor's account of what is spoilt, the list of executors, the list of
//! what forks must not keep, and the log's. No two instances' locks are held together, but for a pool's: see `pool`.

mod copier;
mod ids;
mod instance;
mod keeper;
mod link;
mod replace;
mod requests;
mod settings;
mod shutdown;
mod spares;
mod staging;
mod state;
mod story;
mod table;
mod tally;
mod uses;
mod wait;
mod watchdog;

pub mod compile;
pub mod copy;
pub mod device;
pub mod enter;
pub mod event;
pub mod guest;
pub mod health;
pub mod inventory;
pub mod kernel;
pub mod launch;
pub mod listener;
pub mod listing;
pub mod memory;
pub mod module;
pub mod peer;
pub mod pool;
pub mod position;
pub mod restart;
pub mod spoil;
pub mod stream;
pub mod transfer;
pub mod watch;

pub use instance::{check, init, read_environment};
pub use settings::{Mode, Settings};
pub use shutdown::{Report, close, shutdown};
pub use wait::set_cancel_flag;
