//! Closed buffers that no work uses any more, kept for a moment so that an allocation of the same size needs no
//! request. To the host and in every count they are already freed.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::work::request::Resource;
use crate::os::clock::Time;

const LIFE: Duration = Duration::from_millis(20);
const MAX_COUNT: usize = 1024;

#[derive(Default)]
pub struct Spares {
    /// Not where freeing needs a quiet GPU, since an allocation that is short of memory needs spares freed at once.
    pub is_allowed: bool,
    /// Addresses, by size.
    kept: FxHashMap<u64, Vec<u64>>,
    count: usize,
    pub bytes: u64,
    /// When the supervisor is to free them all.
    pub expiry: Option<Time>,
}

impl Spares {
    pub fn has_room(&self) -> bool {
        self.is_allowed && self.count < MAX_COUNT
    }

    /// Gives `true` if the supervisor must be told of a new expiry.
    pub fn keep(&mut self, address: u64, bytes: u64) -> bool {
        self.kept.entry(bytes).or_default().push(address);
        self.count += 1;
        self.bytes += bytes;
        let is_first = self.expiry.is_none();
        self.expiry.get_or_insert_with(|| Time::after(LIFE));
        is_first
    }

    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let address = self.kept.get_mut(&bytes)?.pop()?;
        self.count -= 1;
        self.bytes -= bytes;
        Some(address)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Resource> + use<> {
        self.count = 0;
        self.bytes = 0;
        self.expiry = None;
        let of_size = |(bytes, addresses): (u64, Vec<u64>)| {
            addresses.into_iter().map(move |address| Resource::Buffer { address, bytes })
        };
        std::mem::take(&mut self.kept).into_iter().flat_map(of_size)
    }
}
