//! The regions that a member's executor has pinned. Pinning is slow, so another thread waits for it while runs go on.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::area::Area;
use crate::model::error::{Error, Result};
use crate::os::lock::Lock;
use crate::os::thread::{self, Thread};
use crate::pool::data::cargo::Large;
use crate::pool::data::region::{Place, Region};
use crate::runtime::ops::pinned;
use crate::runtime::ops::sequence::Progress;

#[derive(Default)]
pub struct Pins {
    /// By the region's own address, which the weak reference keeps from being reused.
    pinned: FxHashMap<usize, (Weak<Region>, Area)>,
    pinning: Option<Pinning>,
    /// For the next run that needs this region.
    failure: Option<(Arc<Region>, Error)>,
}

struct Pinning {
    region: Arc<Region>,
    thread: Thread,
    outcome: Arc<Lock<Option<Result<Area>>>>,
}

fn key(region: &Arc<Region>) -> usize {
    Arc::as_ptr(region).addr()
}

impl Pins {
    /// Says whether all that the run needs is pinned. If not, try again after `collect` has given `true`.
    pub fn prepare(&mut self, device: u64, large: &Large) -> Result<bool> {
        let Some(region) = large.regions().find(|region| !self.pinned.contains_key(&key(region))) else {
            return Ok(true);
        };
        if let Some((_, why)) = self.failure.take_if(|(failed, _)| Arc::ptr_eq(failed, region)) {
            return Err(why);
        }
        if self.pinning.is_none() {
            self.pinning = Some(Pinning::start(device, region.clone())?);
        }
        Ok(false)
    }

    /// Says whether some pinning has ended, which also rings the device's bell.
    pub fn collect(&mut self) -> bool {
        let Some(outcome) = self.pinning.as_ref().and_then(|pinning| pinning.outcome.lock().take()) else {
            return false;
        };
        let Pinning { region, thread, .. } = self.pinning.take().expect("it has an outcome");
        thread.join();
        match outcome {
            Ok(area) => drop(self.pinned.insert(key(&region), (Arc::downgrade(&region), area))),
            Err(why) => self.failure = Some((region, why)),
        }
        true
    }

    /// The executor's address for a place of a run that has been prepared.
    pub fn address_of(&self, place: &Place) -> u64 {
        self.pinned[&key(&place.region)].1.address + place.offset
    }

    /// Whether any that it has pinned is gone.
    pub fn has_unneeded(&self) -> bool {
        self.pinned.values().any(|(region, _)| region.strong_count() == 0)
    }

    /// Unpins those, which waits for every kernel.
    pub fn free_unneeded(&mut self) {
        self.pinned.retain(|_, (region, _)| region.strong_count() > 0);
    }
}

impl Pinning {
    fn start(device: u64, region: Arc<Region>) -> Result<Self> {
        let progress = Progress::of(device)?;
        let outcome = Arc::<Lock<_>>::default();
        let (shared, result) = (region.clone(), outcome.clone());
        let thread = thread::spawn(c"cuhold-pinner", move || {
            let pinned = pinned::pin_shared(device, &shared.memory, shared.is_read_only);
            *result.lock() = Some(pinned.map(|(id, address)| Area { id, address, bytes: shared.bytes }));
            progress.bell().ring();
        })?;
        Ok(Self { region, thread, outcome })
    }
}

impl Drop for Pins {
    /// The device has been lost, or is being shut down, so the thread does not wait for long.
    fn drop(&mut self) {
        if let Some(pinning) = self.pinning.take() {
            pinning.thread.join();
        }
    }
}
