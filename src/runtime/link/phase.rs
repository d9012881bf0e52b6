//! A link's life: the phases that it goes through, and the roles that it can have.

use super::Link;
use super::requests::unexpected;
use crate::executor::Intent;
use crate::model::error::{Result, lost};
use crate::model::work::request::{OPEN, Reply};

/// A link goes through these in order, though it may skip `Open`. A loss is no phase: it can come in any, and a lost
/// link is closed like another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The executor has not answered the request to open.
    Opening,
    Open,
    /// Its supervisor is finishing the work, destroying what is left, and ending the executor.
    Closing,
    /// The executor has gone and nothing refers to the link, so its other threads are to end.
    Joining,
    /// The supervisor has joined them, and is returning.
    Ended,
}

/// What the instance has a link for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The device's handles refer to it, or will when it has opened.
    Serving,
    /// It is kept for a restart, and has no handles.
    Standby,
    /// It has taken over, but only the thread that runs the restore hook may use it yet.
    Restoring,
    /// It has been replaced, or will never be needed.
    Retired,
}

impl Link {
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// How opening the GPU went, or `None` if that is not known yet. It stays known in every later phase.
    pub fn opened(&self) -> Option<&Result<()>> {
        self.opened.as_ref()
    }

    pub fn has_opened(&self) -> bool {
        matches!(self.opened, Some(Ok(())))
    }

    pub fn has_failed_to_open(&self) -> bool {
        matches!(self.opened, Some(Err(_)))
    }

    /// Takes in the answer to the request to open, and says whether it has just come.
    pub fn poll_open(&mut self) -> bool {
        if self.opened.is_some() {
            return false;
        }
        let Some(answer) = self.requests.claim(OPEN) else { return false };
        let opened = answer.and_then(|reply| match reply {
            Reply::Opened { info, staging, free_stalls } => {
                self.info = *info;
                self.staging.address = staging;
                if self.phase == Phase::Opening {
                    self.phase = Phase::Open;
                    self.requests.spares.is_allowed = !free_stalls;
                }
                Ok(())
            }
            other => Err(unexpected(&other)),
        });
        if opened.is_err() {
            self.begin_closing();
        }
        self.opened = Some(opened);
        true
    }

    /// Hands the link to its supervisor, which destroys its `leftovers`.
    pub fn begin_closing(&mut self) {
        if self.phase < Phase::Closing {
            self.phase = Phase::Closing;
            self.requests.spares.is_allowed = false;
            self.requests.free_spares();
            self.requests.abandon_all();
            self.channel.phases.intend(Intent::Dismiss);
        }
        self.channel.progress.ring_regardless();
    }

    /// Closes it for good. A worker is killed, which is quicker than having it destroy what it holds.
    pub fn retire(&mut self, why: &str) {
        self.role = Role::Retired;
        self.begin_closing();
        if self.channel.has_worker() {
            self.channel.lose(&lost(why));
        }
    }

    /// For its supervisor, which makes the last two steps.
    pub fn advance_to(&mut self, phase: Phase) {
        debug_assert!(Phase::Closing <= self.phase && self.phase < phase);
        self.phase = phase;
        self.channel.progress.ring();
    }
}
