//! A run whose inputs are still being copied, at once or in pieces.

use std::ptr;

use crate::model::error::{Result, fail};
use crate::pool::data::loan::Places;
use crate::runtime::ops::extension::{self, FOR_THE_GPU};

/// Dropping it gives the run up.
pub struct Draft {
    /// The id of the instance whose threads help with the copies.
    owner: u64,
    /// For each input: where its next byte goes, and how many are missing.
    missing: Vec<(usize, u64)>,
    /// It owns that memory.
    queue: Box<dyn FnOnce() -> Result<()> + Send>,
}

/// Copies the inputs that are there, and gives what a draft is to know of the others.
///
/// # Safety
/// Each target is writable for its input's size. An input is whole, or else empty, and each place has room for it.
pub(super) unsafe fn fill(
    owner: u64,
    targets: &[Option<*mut u8>],
    (inputs, sizes): (&[&[u8]], &[u64]),
    places: &Places,
) -> Vec<(usize, u64)> {
    let fill_one = |(index, &target): (usize, &Option<*mut u8>)| {
        let Some(to) = target else { return (0, 0) };
        let (from, bytes) = match places.get(index) {
            Some(Some(place)) => (place.pointer().cast_const(), sizes[index] as usize),
            _ => (inputs[index].as_ptr(), inputs[index].len()),
        };
        // SAFETY: the caller's contract, and a target is never the host's memory.
        unsafe { extension::copy(owner, from, to, bytes, FOR_THE_GPU) };
        (to.expose_provenance(), sizes[index] - bytes as u64)
    };
    targets.iter().enumerate().map(fill_one).collect()
}

impl Draft {
    /// Gives `None` if nothing is missing, and the run has been queued.
    ///
    /// # Safety
    /// `missing` came from `fill`, whose targets last as long as `queue`.
    pub(super) unsafe fn new(
        owner: u64,
        missing: Vec<(usize, u64)>,
        queue: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<Option<Box<Self>>> {
        Box::new(Self { owner, missing, queue: Box::new(queue) }).queue_if_whole()
    }

    /// Gives it back unless it is whole.
    pub(super) fn queue_if_whole(self: Box<Self>) -> Result<Option<Box<Self>>> {
        if self.missing.iter().all(|&(_, bytes)| bytes == 0) { (self.queue)().map(|()| None) } else { Ok(Some(self)) }
    }

    /// Adds the next bytes of an input.
    pub(super) fn write(&mut self, index: u32, piece: &[u8]) -> Result<()> {
        let (count, bytes) = (self.missing.len(), piece.len());
        let Some((next, missing)) = self.missing.get_mut(index as usize) else {
            fail!(InvalidArgument, "the run has {count} inputs, so none at index {index}");
        };
        if bytes as u64 > *missing {
            fail!(InvalidArgument, "{bytes} bytes are given, but input {index} lacks only {missing}");
        }
        if bytes > 0 {
            // SAFETY: `queue` keeps the missing bytes' memory, which nothing else uses until it is called.
            unsafe {
                extension::copy(self.owner, piece.as_ptr(), ptr::with_exposed_provenance_mut(*next), bytes, FOR_THE_GPU)
            };
        }
        *next += bytes;
        *missing -= bytes as u64;
        Ok(())
    }
}
