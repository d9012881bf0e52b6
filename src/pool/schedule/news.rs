//! The watches on a pool, and when they are due.

use super::{QUEUE_BYTES, Schedule};
use crate::model::error::{Error, Result};

#[derive(Default)]
pub struct Watches {
    pub room: Vec<u64>,
    pub loss: Vec<u64>,
    pub restart: Vec<u64>,
    pub due: Vec<(u64, Result<()>)>,
}

impl Schedule {
    pub fn note_loss(&mut self, cause: &Error) {
        self.counts.losses += 1;
        self.watches.due.extend(self.watches.loss.drain(..).map(|watch| (watch, Err(cause.clone()))));
    }

    pub fn note_restart(&mut self) {
        self.counts.restarts += 1;
        self.watches.due.extend(self.watches.restart.drain(..).map(|watch| (watch, Ok(()))));
    }

    pub fn take_due_watches(&mut self) -> Vec<(u64, Result<()>)> {
        if self.queued() <= self.queue_limit / 2 && self.bytes <= QUEUE_BYTES / 2 {
            self.watches.due.extend(self.watches.room.drain(..).map(|watch| (watch, Ok(()))));
        }
        std::mem::take(&mut self.watches.due)
    }
}
