//! A member's workspaces: finding one for a batch, and giving back the memory that they no longer need.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::area::Spares;
use super::loaded::Loaded;
use super::pins::Pins;
use super::workspace::{Finished, Workspace, needs};
use crate::model::error::{Result, error};
use crate::os::clock::Time;
use crate::pool::data::cargo::Cargo;
use crate::pool::data::run::Run;
use crate::pool::data::staging::{KEPT_FOR, Staging};
use crate::pool::schedule::MEMBER_BYTES;
use crate::pool::schedule::batch::Batch;
use crate::runtime::ops::memory;
use crate::runtime::ops::sequence::Progress;

#[derive(Default)]
pub struct Workspaces {
    all: Vec<Workspace>,
    spares: Spares,
    pub pins: Pins,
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

    /// Whether it has runs in flight, and all are large.
    pub fn has_only_large_runs(&self) -> bool {
        !self.is_idle() && self.iter().all(|workspace| workspace.is_free() || workspace.is_for_large_runs)
    }

    /// Puts the batch into a free workspace that it fits. Gives `false` if it must wait for `pins` first.
    pub fn launch(&mut self, device: u64, batch: &mut Batch, loaded: &mut Loaded, staging: &Staging) -> Result<bool> {
        if let Cargo::Large(large) = &mut batch[0].cargo {
            large.make_room_for_outputs(staging)?;
            if !self.pins.prepare(device, large)? {
                return Ok(false);
            }
        }
        let at = self.find(device, batch)?;
        self.all[at].launch(batch, loaded, &self.pins).map(|()| true)
    }

    /// As for one workspace.
    pub fn collect(&mut self, finished: &mut Vec<Finished>, doubtful: &mut Vec<Run>) -> Result<()> {
        self.all.iter_mut().try_for_each(|workspace| workspace.collect(finished, doubtful, &self.pins))
    }

    /// Takes the runs off a device that is lost or closing, once it can no longer write to the host's pinned memory.
    pub fn take_runs(&mut self, progress: &Progress, staging: &Staging) -> Vec<Run> {
        let is_writing = self.iter().any(|workspace| workspace.flight.as_ref().is_some_and(|it| it.writing.is_some()));
        let is_stuck = is_writing && !progress.await_end();
        for flight in self.all.iter_mut().filter_map(|workspace| workspace.flight.as_mut()) {
            if let Some(block) = flight.take_outputs() {
                staging.hold_back(block, progress.clone());
            }
            if let Some(writing) = flight.writing.take_if(|_| is_stuck) {
                writing.give_up(error!(
                    DeviceLost,
                    "the run's device was lost while it wrote to pinned memory, and is not known to have stopped; \
                    do not use that memory again"
                ));
            }
        }
        self.iter_mut().flat_map(Workspace::take_batch).collect()
    }

    /// The index of a free workspace that the batch fits.
    fn find(&mut self, device: u64, batch: &Batch) -> Result<usize> {
        let is_large = batch[0].cargo.large().is_some();
        let is_open = |workspace: &Workspace| workspace.is_free() && workspace.is_for_large_runs == is_large;
        if let Some(at) = self.iter().position(|workspace| is_open(workspace) && workspace.fits(batch)) {
            return Ok(at);
        }
        if !self.iter().any(is_open) {
            self.all.push(Workspace::new(device, is_large)?);
        }
        let at = self.iter().position(is_open).expect("one is free");
        let is_crowded = self.iter().map(Workspace::bytes).sum::<u64>() + batch[0].layout.bytes > MEMBER_BYTES;
        if is_crowded || self.all[at].make_room(device, needs(batch), &mut self.spares).is_err() {
            self.free_memory(|_| true);
            if self.is_idle() {
                self.unpin();
            }
            self.all[at].make_room(device, needs(batch), &mut self.spares)?;
        }
        Ok(at)
    }

    /// Gives back the pinned memory that no run needs, which waits for every kernel.
    fn unpin(&mut self) {
        self.spares.free();
        self.pins.free_unneeded();
    }

    /// Sees that it has so many for small runs.
    pub fn prepare(&mut self, device: u64, count: usize) -> Result<()> {
        for _ in self.iter().filter(|workspace| !workspace.is_for_large_runs).count()..count {
            let mut workspace = Workspace::new(device, false)?;
            workspace.make_room(device, (0, 0), &mut self.spares)?;
            self.all.push(workspace);
        }
        Ok(())
    }

    /// Says whether there was any such workspace.
    fn free_memory(&mut self, is_due: impl Fn(&Workspace) -> bool) -> bool {
        let due = self.all.iter_mut().filter(|workspace| workspace.is_free() && is_due(workspace));
        due.map(|workspace| workspace.free_memory(&mut self.spares)).count() > 0
    }

    /// Gives back all the memory that no run is using.
    pub fn trim(&mut self, device: u64, staging: &Staging) -> Result<()> {
        staging.sweep(Duration::ZERO);
        self.free_memory(|_| true);
        if self.is_idle() {
            self.unpin();
        }
        memory::trim(device)
    }

    /// Gives back what has gone unused. Says whether another look could find more.
    pub fn look(&mut self, device: u64, previous_look: Time, staging: &Staging) -> Result<bool> {
        let has_staging = staging.sweep(KEPT_FOR);
        self.iter_mut().for_each(Workspace::look);
        let has_freed = self.free_memory(Workspace::is_wasteful);
        if self.iter().filter_map(Workspace::started).all(|start| start > previous_look) {
            self.unpin();
        }
        if has_freed {
            memory::trim(device)?;
        }
        let has_pinned = has_staging || !self.spares.is_empty() || self.pins.has_unneeded();
        Ok(!self.is_idle() || has_pinned || self.iter().any(Workspace::is_large))
    }
}
