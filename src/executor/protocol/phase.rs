//! How far an executor has come, and what the host wants of it. Each only moves forward, and is read without a lock.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

/// What has become of an executor. A loss is no phase: an executor in this process goes on, to destroy what it holds.
#[derive(Clone, Copy)]
pub enum ExecutorPhase {
    /// After a loss: the feeders have stopped, and the GPU is running none of its work.
    Drained = 1,
    /// It will answer no more, and has let go of all that it ever can, or is being killed.
    Gone,
    /// Gone, but its threads may be stuck in the driver for good. Nothing that they hold will be destroyed.
    Stranded,
}

/// What the host wants of an executor that it has finished with.
#[derive(Clone, Copy)]
pub enum Intent {
    /// Teardown has begun, and the host's calls want no more answers.
    Dismiss = 1,
    /// It has been told to end, so its ending is no loss.
    End,
}

/// Both start before the first of their values.
#[derive(Default)]
pub struct Phases {
    executor: AtomicU32,
    intent: AtomicU32,
}

impl Phases {
    pub fn advance(&self, phase: ExecutorPhase) {
        self.executor.fetch_max(phase as u32, SeqCst);
    }

    pub fn has_reached(&self, phase: ExecutorPhase) -> bool {
        self.executor.load(SeqCst) >= phase as u32
    }

    pub fn intend(&self, intent: Intent) {
        self.intent.fetch_max(intent as u32, SeqCst);
    }

    pub fn intends(&self, intent: Intent) -> bool {
        self.intent.load(SeqCst) >= intent as u32
    }
}
