//! What an instance knows of one GPU, through every link that it has had to it.

use std::sync::Arc;

use crate::gate;
use crate::model::error::Error;
use crate::model::loss::Suspect;
use crate::model::pace::Pace;
use crate::os::clock::Time;
use crate::os::thread::Thread;

#[derive(Default)]
pub struct Gpu {
    /// The keys of the link that the device's handles refer to, of the one that a restart is trying, and of the
    /// standby. Each is 0 if there is none.
    pub link: u64,
    pub candidate: u64,
    pub standby: u64,
    /// While a restart is under way: what it is waiting for.
    pub restart_stage: Option<String>,
    /// How many restarts have ended, how many of them succeeded, and why the latest failed, if it did.
    pub rounds: u64,
    pub restarts: u64,
    pub failure: Option<Error>,
    /// Grows with each loss of a write to pinned memory that only a wait would have told of.
    pub dropped_writes: u64,
    /// The loss that the latest restart began from.
    pub cause: Option<Error>,
    pub suspects: Vec<Suspect>,
    /// A loss begins a restart by itself.
    pub is_automatic: bool,
    pub pace: Pace,
    /// When the latest restart succeeded, and until when the one under way is to wait.
    pub restarted_at: Option<Time>,
    pub paused_until: Option<Time>,
    pub restore: Option<Arc<Restore>>,
    pub restorers: Vec<Restorer>,
    /// That of the latest restart.
    pub thread: Option<Thread>,
}

impl Gpu {
    pub fn is_restarting(&self) -> bool {
        self.restart_stage.is_some()
    }
}

/// A host that restores the device from its event loop, and has a watch to learn when.
pub struct Restorer {
    pub watch: u64,
    /// The id of the thread that made the watch, which is taken to be the loop's.
    pub thread: u32,
    pub progress: Restoring,
}

impl Restorer {
    /// `None` unless a restart is waiting for it.
    pub fn due_by(&self) -> Option<Time> {
        if let Restoring::Due(time) = self.progress { Some(time) } else { None }
    }
}

#[derive(PartialEq)]
pub enum Restoring {
    NotDue,
    /// By this time. It is `NEVER` until the host makes its next watch, which shows that its loop has come to this one.
    Due(Time),
    /// What the host has reported. A failure reads "failed: ...".
    Done(Result<(), String>),
}

/// The host's restore hook. Its last reference must not be dropped under the instance's lock.
pub struct Restore {
    /// Gets a handle of the device. A failure reads "returned ...".
    pub run: Box<dyn Fn(u64) -> Result<(), String> + Send + Sync>,
    release: Box<dyn Fn() + Send + Sync>,
    generation: u32,
}

impl Restore {
    pub fn new(
        run: impl Fn(u64) -> Result<(), String> + Send + Sync + 'static,
        release: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self { run: Box::new(run), release: Box::new(release), generation: gate::generation() }
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        if !gate::is_exiting() && gate::generation() == self.generation {
            (self.release)();
        }
    }
}
