//! A client's runs that have no answer yet, and the room that they take. This is plain logic, under one lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::Remote;
use super::reservation::{Left, Room};
use crate::model::argument::Role;
use crate::model::error::{Error, Result, Status};
use crate::model::gaps::Gaps;
use crate::pool::data::staging::Outputs;
use crate::pool::data::ticket::Ticket;
use crate::pool::served::protocol::area::{Answer, Area, MESSAGE_BYTES, Order, Share};
use crate::runtime::ops::watch::WatchQueue;

pub struct Flights {
    share: Share,
    slots: Vec<Option<Flight>>,
    vacant: Vec<u32>,
    gaps: Gaps,
    /// Of their buffers.
    bytes: u64,
    ordered: u64,
    pub answered: u64,
    /// A run has found no room, and none has been made since.
    is_short: bool,
    /// Why the connection has ended, once it has.
    pub end: Option<Error>,
    watched: usize,
    pub room_watches: Vec<u64>,
    pub loss_watches: Vec<u64>,
}

struct Flight {
    ticket: Arc<Ticket>,
    room: Room,
    /// Set if its outputs are to stay in their block.
    keeper: Option<Arc<Remote>>,
    is_ordered: bool,
    is_cancelled: bool,
    is_watched: bool,
}

impl Flights {
    pub fn new(area: &Area) -> Self {
        let mut gaps = Gaps::default();
        gaps.give(area.blocks());
        Self {
            share: area.share,
            slots: (0..area.share.runs).map(|_| None).collect(),
            vacant: (0..area.share.runs).rev().collect(),
            gaps,
            bytes: 0,
            ordered: 0,
            answered: 0,
            is_short: false,
            end: None,
            watched: 0,
            room_watches: Vec::new(),
            loss_watches: Vec::new(),
        }
    }

    /// Gives a slot and the start of a block, or `None` if there is no room yet.
    pub fn reserve(
        &mut self,
        ticket: &Arc<Ticket>,
        block_bytes: u64,
        keeper: Option<&Arc<Remote>>,
    ) -> Option<Result<(u32, u64)>> {
        if let Some(why) = &self.end {
            return Some(Err(why.clone()));
        }
        let start = self.gaps.find(block_bytes).filter(|_| self.bytes + ticket.layout.bytes <= self.share.bytes);
        let Some((start, slot)) = start.and_then(|start| Some((start, self.vacant.pop()?))) else {
            self.is_short = true;
            return None;
        };
        let block = start..start + block_bytes;
        self.gaps.take(block.clone());
        self.bytes += ticket.layout.bytes;
        self.slots[slot as usize] = Some(Flight {
            ticket: ticket.clone(),
            room: Room { block, bytes: ticket.layout.bytes },
            keeper: keeper.cloned(),
            is_ordered: false,
            is_cancelled: false,
            is_watched: false,
        });
        Some(Ok((slot, start)))
    }

    /// For a run that was never ordered.
    pub fn give_up(&mut self, slot: u32, ticket: &Arc<Ticket>, watches: &WatchQueue) {
        if let Some(flight) = self.slots[slot as usize].take_if(|flight| Arc::ptr_eq(&flight.ticket, ticket)) {
            self.vacant.push(slot);
            self.watched -= usize::from(flight.is_watched);
            self.free(flight.room);
            self.fire_if_due(watches);
        }
    }

    pub fn free(&mut self, Room { block, bytes }: Room) {
        self.gaps.give(block);
        self.bytes -= bytes;
        self.is_short = false;
    }

    /// Tells the owner of a slot whose block has been filled, or with 0 bytes that its run is cancelled.
    pub fn order(&mut self, area: &Area, slot: u32, request_bytes: u32) {
        if let Some(flight) = &mut self.slots[slot as usize] {
            flight.is_ordered = true;
            area.put_order(self.ordered, Order { slot, request_bytes, block: flight.room.block.start });
            self.ordered += 1;
        }
    }

    /// The slot may have gone to a later run.
    fn of(&mut self, slot: u32, ticket: &Arc<Ticket>) -> Option<&mut Flight> {
        self.slots[slot as usize].as_mut().filter(|flight| Arc::ptr_eq(&flight.ticket, ticket))
    }

    pub fn cancel(&mut self, area: &Area, slot: u32, ticket: &Arc<Ticket>) {
        if self
            .of(slot, ticket)
            .is_some_and(|flight| !std::mem::replace(&mut flight.is_cancelled, true) && flight.is_ordered)
        {
            self.order(area, slot, 0);
        }
    }

    pub fn note_watch(&mut self, slot: u32, ticket: &Arc<Ticket>) {
        if self.of(slot, ticket).is_some_and(|flight| !std::mem::replace(&mut flight.is_watched, true)) {
            self.watched += 1;
        }
    }

    /// Whether an answer could make a watch due.
    pub fn is_watched(&self) -> bool {
        self.watched > 0 || !self.room_watches.is_empty()
    }

    /// Gives `false` at an answer that no owner would have written.
    pub fn take_answers(&mut self, area: &Area, watches: &WatchQueue) -> bool {
        let answered = area.news().answered.load(SeqCst);
        while self.answered != answered {
            let Answer { slot, status, message_bytes } = area.answer(self.answered);
            let flight = self.slots.get_mut(slot as usize).and_then(|flight| flight.take_if(|it| it.is_ordered));
            let Some(Flight { ticket, room, keeper, is_cancelled, is_watched, .. }) = flight else { return false };
            let (start, bytes) = (room.block.start, ticket.layout.bytes_of(Role::Output));
            let keeper = keeper.filter(|_| status == 0 && !is_cancelled);
            if keeper.is_none() {
                self.free(room.clone());
            }
            if !is_cancelled {
                ticket.settle(match (status, keeper) {
                    (_, Some(remote)) => Ok(Outputs::Shared(Box::new(Left { remote, room, bytes }))),
                    (0, _) => area.read(start, bytes).map(|outputs| ticket.pass_on(outputs)),
                    _ => area.read(start, MESSAGE_BYTES.min(message_bytes.into())).and_then(|message| {
                        let status = Status::ALL.get(usize::from(status) - 1).copied().unwrap_or(Status::Internal);
                        Err(Error { status, message: String::from_utf8_lossy(&message).into_owned() })
                    }),
                });
            }
            self.answered += 1;
            self.vacant.push(slot);
            self.watched -= usize::from(is_watched);
            self.is_short = false;
        }
        self.fire_if_due(watches);
        true
    }

    /// Says whether it had not ended already.
    pub fn end(&mut self, why: Error, watches: &WatchQueue) -> bool {
        if self.end.is_some() {
            return false;
        }
        for flight in self.slots.iter_mut().filter_map(Option::take) {
            flight.ticket.settle(Err(why.clone()));
        }
        self.watched = 0;
        self.end = Some(why);
        self.fire_if_due(watches);
        true
    }

    pub fn fire_if_due(&mut self, watches: &WatchQueue) {
        if let Some(why) = &self.end {
            for watch in self.room_watches.drain(..).chain(self.loss_watches.drain(..)) {
                watches.push(watch, Err(why.clone()));
            }
        } else if !self.is_short && 2 * self.vacant.len() >= self.slots.len() && 2 * self.bytes <= self.share.bytes {
            self.room_watches.drain(..).for_each(|watch| watches.push(watch, Ok(())));
        }
    }
}
