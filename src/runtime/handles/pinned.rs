//! A pinned buffer, and the work that writes to it.

use std::sync::Arc;

use rangemap::RangeMap;

use super::covered::Covered;
use super::place::Place;
use crate::model::error::{Result, fail};
use crate::model::work::command::Mark;
use crate::os::memory::Mapping;

pub struct Pinned {
    pub mapping: Arc<Mapping>,
    /// The executor's name for the memory.
    pub address: u64,
    pub bytes: u64,
    /// Where kernels find it, if they can.
    pub for_kernels: Option<u64>,
    /// On each stream, the latest command that may write to it, and the latest transfer that does.
    pub written: Vec<Written>,
    /// By offset, the end of the latest copy into it. Its ranges may serve different streams, which must not wait for
    /// each other.
    pub copies: RangeMap<u64, Mark>,
}

pub struct Written {
    pub work: Covered,
    pub teller: Teller,
}

/// The host reads pinned memory without a call. This is what tells it of a write that has failed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Teller {
    Wait,
    Transfer,
    /// Its transfer has ended.
    Told,
}

impl Pinned {
    pub fn new(mapping: Arc<Mapping>, address: u64, bytes: u64) -> Self {
        Self { mapping, address, bytes, for_kernels: None, written: Vec::new(), copies: RangeMap::new() }
    }

    /// A kernel's pointer to `bytes` bytes at a place in it.
    pub fn pointer_to(&self, place: Place, bytes: u64) -> Result<u64> {
        let Some(address) = self.for_kernels else {
            fail!(Unsupported, "the driver will not let kernels reach pinned memory here; upload it to a buffer first");
        };
        place.within("pinned buffer", address, self.bytes, bytes)
    }
}
