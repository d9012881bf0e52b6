//! Turns commands into driver calls. It keeps no thread and no queue, and does not know which executor runs it.
//!
//! Nothing here calls the driver from `Drop`. Driver handles are kept as numbers, so that they can cross threads.

mod call;
mod context;
mod convention;
mod device;
mod launch;
mod memory;
mod module;
mod printing;
mod quiet;
mod residency;
mod stream;
mod timeline;

pub use call::fault;
pub use context::{Context, check_usable};
pub use device::{identify_driver, list};
pub use memory::{Memory, Pinned};
pub use module::{global, load, occupancy, unload};
pub use quiet::{Busy, Pause};
pub use stream::{Issued, Stamps, Stream};
