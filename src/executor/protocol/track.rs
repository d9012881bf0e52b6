//! A stream's row in the timeline. The host issues and names it, and the executor finds it in the stream's queue.

use std::sync::atomic::Ordering::Relaxed;

use super::queue::Queue;
use crate::diagnostics::trace::{self, Track};

impl Queue {
    /// Comes before the executor is told of the queue.
    pub fn issue_track(&self) {
        if trace::is_on() {
            self.track.store(Track::issue().0, Relaxed);
        }
    }

    pub fn track(&self) -> Option<Track> {
        trace::is_on().then(|| Track(self.track.load(Relaxed))).filter(|track| track.0 != 0)
    }

    /// `id` is the stream's handle, or 0 for the zeroing stream.
    pub fn name_track(&self, ordinal: u32, id: u64, label: &str) {
        let Some(track) = self.track() else { return };
        track.name(&match (id, label) {
            (0, _) => format!("GPU {ordinal}: zeroing new buffers"),
            (_, "") => format!("GPU {ordinal}: stream {id:#x}"),
            _ => format!("GPU {ordinal}: {label}"),
        });
    }
}
