//! A member's workspaces: finding one for a batch, and giving back the memory that they no longer need.

use std::ops::{Deref, DerefMut};

use super::area::Spares;
use super::workspace::Workspace;
use crate::model::error::Result;
use crate::os::clock::Time;
use crate::pool::schedule::MEMBER_BYTES;
use crate::pool::schedule::batch::Batch;
use crate::runtime::ops::memory;

#[derive(Default)]
pub struct Workspaces {
    all: Vec<Workspace>,
    spares: Spares,
}

impl Deref for Workspaces {
    type Target = [Workspace];

    fn deref(&self) -> &[Workspace] {
        &self.all
    }
}

impl DerefMut for Workspaces {
    fn deref_mut(&mut self) -> &mut [Workspace] {
        &mut self.all
    }
}

impl Workspaces {
    pub fn is_idle(&self) -> bool {
        self.iter().all(Workspace::is_free)
    }

    /// A free workspace that the batch fits.
    pub fn find(&mut self, device: u64, batch: &Batch) -> Result<&mut Workspace> {
        if let Some(at) = self.iter().position(|workspace| workspace.is_free() && workspace.fits(batch)) {
            return Ok(&mut self[at]);
        }
        if !self.iter().any(Workspace::is_free) {
            self.all.push(Workspace::new(device)?);
        }
        let at = self.iter().position(Workspace::is_free).expect("one is free");
        let is_crowded = self.iter().map(Workspace::bytes).sum::<u64>() + batch[0].layout.bytes > MEMBER_BYTES;
        if is_crowded || self.all[at].make_room(device, batch, &mut self.spares).is_err() {
            self.free_memory(|_| true);
            if self.is_idle() {
                self.spares.free();
            }
            self.all[at].make_room(device, batch, &mut self.spares)?;
        }
        Ok(&mut self[at])
    }

    /// Says whether there was any such workspace.
    fn free_memory(&mut self, is_due: impl Fn(&Workspace) -> bool) -> bool {
        let due = self.all.iter_mut().filter(|workspace| workspace.is_free() && is_due(workspace));
        due.map(|workspace| workspace.free_memory(&mut self.spares)).count() > 0
    }

    /// Gives back all the memory that no run is using.
    pub fn trim(&mut self, device: u64) -> Result<()> {
        self.free_memory(|_| true);
        if self.is_idle() {
            self.spares.free();
        }
        memory::trim(device)
    }

    /// Gives back what has gone unused. Says whether another look could find more.
    pub fn look(&mut self, device: u64, previous_look: Time) -> Result<bool> {
        self.iter_mut().for_each(Workspace::look);
        let has_freed = self.free_memory(Workspace::is_wasteful);
        if self.iter().filter_map(Workspace::started).all(|start| start > previous_look) {
            self.spares.free();
        }
        if has_freed {
            memory::trim(device)?;
        }
        Ok(!self.is_idle() || !self.spares.is_empty() || self.iter().any(Workspace::is_large))
    }
}
