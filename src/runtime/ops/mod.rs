//! What each call does. The C ABI and pools see the runtime only through this.

pub mod compile;
pub mod copy;
pub mod device;
pub mod enter;
pub mod event;
pub mod extension;
pub mod guest;
pub mod health;
pub mod instance;
pub mod inventory;
pub mod kernel;
pub mod launch;
pub mod listener;
pub mod listing;
pub mod memory;
pub mod module;
pub mod peer;
pub mod pinned;
pub mod position;
pub mod sequence;
pub mod spoil;
pub mod stream;
pub mod transfer;
pub mod watch;

pub use crate::runtime::callback::{Stop, is_in_callback};
pub use crate::runtime::deadline::{Deadline, set_cancel_flag};
pub use crate::runtime::handles::place::{Direction, Place};
pub use crate::runtime::instance::gpu::Restore;
pub use crate::runtime::instance::settings::{Mode, Settings};
pub use crate::runtime::instance::state::Report;
pub use crate::runtime::lifecycle::abort::abort;
pub use crate::runtime::lifecycle::close::close;
pub use crate::runtime::lifecycle::open::{init, open};
pub use crate::runtime::lifecycle::restart;
pub use crate::runtime::lifecycle::shutdown::shutdown;
