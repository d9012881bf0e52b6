//! What keeps a pool open: its handle, and each of its jobs, tickets and watches.

use std::sync::Arc;

use crate::runtime::ops::watch::WatchQueue;

/// When the last of these is dropped, the pool's queue of watches closes, and its thread takes it down.
pub struct KeepOpen(pub Arc<WatchQueue>);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        self.0.close();
    }
}
