//! A client's watches, and the thread that the first one starts.

use std::sync::Arc;

use super::{LOOK_EVERY, OpenRemote, Remote};
use crate::model::error::Result;
use crate::os::clock::Time;
use crate::os::thread;
use crate::pool::data::ticket::Ticket;
use crate::runtime::ops::watch::{Action, watch_by_queue};
use crate::runtime::ops::{Stop, extension};

impl OpenRemote {
    pub fn watch_ticket(&self, ticket: &Arc<Ticket>, slot: u32, action: Action) -> Result<u64> {
        self.watch(action, |watch| {
            ticket.add_watch(watch);
            self.flights.lock().note_watch(slot, ticket);
        })
    }

    /// Watches for the connection's end, or else for room.
    pub fn watch_connection(&self, is_for_loss: bool, action: Action) -> Result<u64> {
        self.watch(action, |watch| {
            let flights = &mut *self.flights.lock();
            if is_for_loss { &mut flights.loss_watches } else { &mut flights.room_watches }.push(watch);
            flights.fire_if_due(&self.watches);
        })
    }

    fn watch(&self, action: Action, add: impl FnOnce(u64)) -> Result<u64> {
        let start = || {
            let remote = self.remote.clone();
            extension::spawn(self.owner, c"cuhold-client", move || remote.fire_watches(), || {})
        };
        self.watcher.get_or_init(start).clone()?;
        let watch = watch_by_queue(self.owner, action)?;
        add(watch);
        // If the thread sleeps on the shared bell, it need only wake for a watch that is due already.
        self.watches.bell().ring();
        if self.watches.has_due() {
            self.area.news().bell.ring();
        }
        Ok(watch)
    }
}

impl Remote {
    /// It sleeps on the shared bell only while it must, since the owner pays for waking it.
    fn fire_watches(&self) -> Result<(), Stop> {
        let bells = [self.watches.bell(), &self.area.news().bell];
        loop {
            let epochs = bells.map(|bell| bell.epoch());
            let is_closed = self.watches.is_closed();
            self.collect();
            self.watches.fire_due(self.owner)?;
            if is_closed {
                return Ok(());
            }
            let flights = self.flights.lock();
            let (is_watched, awaits_loss) = (flights.is_watched(), !flights.loss_watches.is_empty());
            drop(flights);
            let (bell, epoch) = (bells[usize::from(is_watched)], epochs[usize::from(is_watched)]);
            if !(is_watched && self.may_spin() && thread::spin(thread::spin_time(), || bell.epoch() != epoch)) {
                bell.sleep(epoch, if is_watched || awaits_loss { Time::after(LOOK_EVERY) } else { Time::NEVER });
            }
        }
    }
}
