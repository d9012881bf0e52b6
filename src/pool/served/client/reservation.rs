//! A run's room in the memory that a client shares with the owner: while its inputs are written, and its outputs read.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::{OpenRemote, Remote};
use crate::model::error::Result;
use crate::pool::data::layout::ALIGNMENT;
use crate::pool::data::ticket::Ticket;
use crate::pool::served::protocol::request;
use crate::runtime::ops::{self, Deadline};

/// A run that the owner has not been told of. Dropping it gives the room back.
pub struct Reservation {
    remote: Arc<Remote>,
    /// Until it is ordered.
    ticket: Option<Arc<Ticket>>,
    pub slot: u32,
    block: u64,
    request_bytes: u64,
}

impl OpenRemote {
    /// With `leaves_outputs`, the ticket reads its outputs where the owner puts them, and so keeps its room.
    pub fn reserve(
        &self,
        ticket: &Arc<Ticket>,
        request: &[u8],
        leaves_outputs: bool,
        deadline: &Deadline,
    ) -> Result<Reservation> {
        let request_bytes = request.len() as u64;
        let block_bytes = request::block_bytes(request_bytes, &ticket.layout);
        let (slot, block) = self.wait(deadline, "room in this client's share of the pool", || {
            let reserved = self.flights.lock().reserve(ticket, block_bytes, leaves_outputs.then_some(&self.remote));
            reserved.or_else(|| ops::instance::check(self.owner).err().map(Err))
        })?;
        self.area.write(block, request);
        Ok(Reservation { remote: self.remote.clone(), ticket: Some(ticket.clone()), slot, block, request_bytes })
    }
}

impl Reservation {
    /// The memory for each input, which lasts as long as this does. The padding after it is zeroed.
    pub fn targets(&self, spans: &[(u64, u64)]) -> Vec<Option<*mut u8>> {
        let (area, start) = (&self.remote.area, self.block + request::inputs_offset(self.request_bytes));
        let target = |&(offset, bytes): &(u64, u64)| {
            let padding = bytes.next_multiple_of(ALIGNMENT) - bytes;
            area.write(start + offset + bytes, &[0; ALIGNMENT as usize][..padding as usize]);
            Some(area.pointer(start + offset, bytes))
        };
        spans.iter().map(target).collect()
    }

    pub fn order(mut self) {
        self.ticket = None;
        self.remote.flights.lock().order(&self.remote.area, self.slot, self.request_bytes as u32);
        self.remote.wake_owner();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(ticket) = &self.ticket {
            self.remote.flights.lock().give_up(self.slot, ticket, &self.remote.watches);
            self.remote.area.news().bell.ring();
        }
    }
}

/// A block of the shared memory, and what it counts for in the client's share.
#[derive(Clone)]
pub struct Room {
    pub block: Range<u64>,
    pub bytes: u64,
}

/// Outputs that are still in their block.
pub struct Left {
    pub remote: Arc<Remote>,
    pub room: Room,
    pub bytes: u64,
}

impl Deref for Left {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let start = self.remote.area.pointer(self.room.block.start, self.bytes);
        // SAFETY: the connection keeps the block mapped, and neither side writes to it until this has given it back.
        unsafe { std::slice::from_raw_parts(start, self.bytes as usize) }
    }
}

impl Drop for Left {
    /// This may happen under the lock of the flights, so it leaves the room for the next who collects.
    fn drop(&mut self) {
        self.remote.returned.lock().push(self.room.clone());
        self.remote.has_returned.store(true, SeqCst);
        self.remote.area.news().bell.ring();
    }
}
