//! A member's slots: finding one for a batch, and giving back the memory that they no longer need.

use std::ops::{Deref, DerefMut};

use super::area::Spares;
use super::batch::Batch;
use super::schedule::MEMBER_BYTES;
use super::slot::Slot;
use crate::model::error::Result;
use crate::os::clock::Time;
use crate::runtime::memory;

#[derive(Default)]
pub struct Slots {
    all: Vec<Slot>,
    spares: Spares,
}

impl Deref for Slots {
    type Target = [Slot];

    fn deref(&self) -> &[Slot] {
        &self.all
    }
}

impl DerefMut for Slots {
    fn deref_mut(&mut self) -> &mut [Slot] {
        &mut self.all
    }
}

impl Slots {
    pub fn is_idle(&self) -> bool {
        self.iter().all(Slot::is_free)
    }

    /// A free slot that the batch fits.
    pub fn find(&mut self, device: u64, batch: &Batch) -> Result<&mut Slot> {
        if let Some(at) = self.iter().position(|slot| slot.is_free() && slot.fits(batch)) {
            return Ok(&mut self[at]);
        }
        if !self.iter().any(Slot::is_free) {
            self.all.push(Slot::new(device)?);
        }
        let at = self.iter().position(Slot::is_free).expect("one is free");
        let is_crowded = self.iter().map(Slot::bytes).sum::<u64>() + batch[0].layout.bytes > MEMBER_BYTES;
        if is_crowded || self.all[at].make_room(device, batch, &mut self.spares).is_err() {
            self.free_memory(|_| true);
            if self.is_idle() {
                self.spares.free();
            }
            self.all[at].make_room(device, batch, &mut self.spares)?;
        }
        Ok(&mut self[at])
    }

    /// Says whether there was any such slot.
    fn free_memory(&mut self, is_due: impl Fn(&Slot) -> bool) -> bool {
        let due = self.all.iter_mut().filter(|slot| slot.is_free() && is_due(slot));
        due.map(|slot| slot.free_memory(&mut self.spares)).count() > 0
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
        self.iter_mut().for_each(Slot::look);
        let has_freed = self.free_memory(Slot::is_wasteful);
        if self.iter().filter_map(Slot::started).all(|start| start > previous_look) {
            self.spares.free();
        }
        if has_freed {
            memory::trim(device)?;
        }
        Ok(!self.is_idle() || !self.spares.is_empty() || self.iter().any(Slot::is_large))
    }
}
