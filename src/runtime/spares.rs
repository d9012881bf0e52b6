//! Closed buffers that no work uses any more, kept for a moment so that an allocation of the same size needs no
//! request. To the host and in every count they are already freed.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::command::Thing;
use crate::os::clock::Time;

const LIFE: Duration = Duration::from_millis(20);
const MAX_COUNT: usize = 1024;

#[derive(Default)]
pub struct Spares {
    /// Not set where freeing needs a quiet GPU: an allocation that is short of memory must be able to count on it.
    pub is_allowed: bool,
    /// Addresses, by size.
    kept: FxHashMap<u64, Vec<u64>>,
    count: usize,
    pub bytes: u64,
    /// When the keeper is to free them all.
    pub expiry: Option<Time>,
}

impl Spares {
    pub fn has_room(&self) -> bool {
        self.is_allowed && self.count < MAX_COUNT
    }

    /// Gives `true` if the keeper must be told of a new expiry.
    pub fn keep(&mut self, address: u64, bytes: u64) -> bool {
        self.kept.entry(bytes).or_default().push(address);
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
        let is_first = self.expiry.is_none();
        self.expiry.get_or_insert_with(|| Time::after(LIFE));
        is_first
    }

    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        self.kept.get_mut(&bytes)?.pop().inspect(|_| (self.count, self.bytes) = (self.count - 1, self.bytes - bytes))
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Thing> + use<> {
        (self.count, self.bytes, self.expiry) = (0, 0, None);
        let of_size = |(bytes, addresses): (u64, Vec<u64>)| {
            addresses.into_iter().map(move |address| Thing::Buffer { address, bytes })
        };
        std::mem::take(&mut self.kept).into_iter().flat_map(of_size)
    }
}
