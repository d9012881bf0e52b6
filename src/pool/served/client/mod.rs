//! A client's side. It has no thread until a watch is made: whoever submits or waits also collects the answers.

pub mod connect;
mod flights;
mod reservation;
mod watches;

use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use self::flights::Flights;
use self::reservation::Room;
use super::protocol::area::Area;
use super::protocol::catalog::{self, Catalog, Interface, replaced_job, unknown_job};
use super::protocol::request::Request;
use crate::model::argument::Arguments;
use crate::model::error::{Error, Result, Status, error};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::events::is_too_soon;
use crate::os::lock::{Lock, rank};
use crate::os::socket::Packets;
use crate::os::{Descriptor, thread};
use crate::pool::data::keep_open::KeepOpen;
use crate::pool::data::layout::{Layout, Sizes};
use crate::pool::data::ticket::Ticket;
use crate::runtime::ops::watch::WatchQueue;
use crate::runtime::ops::{Deadline, extension};

/// How often calls look at the socket, which is all that tells of an owner that has died.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Remote {
    /// The id of the instance that it belongs to.
    pub owner: u64,
    /// Such as `the pool at "/run/gpu.sock"`.
    name: String,
    socket: Packets,
    area: Area,
    flights: Lock<Flights, { rank::SCHEDULE }>,
    /// How many answers have settled their tickets.
    collected: AtomicU64,
    /// The room of outputs that were left in the shared memory, and are no longer needed.
    returned: Lock<Vec<Room>>,
    has_returned: AtomicBool,
    next_look: AtomicU64,
    watches: Arc<WatchQueue>,
    /// Whether the thread for watches started, once that has been tried.
    watcher: OnceLock<Result<()>>,
}

/// A connection that lasts for as long as this is held: by its handle, and by each of its jobs and tickets.
pub struct OpenRemote {
    remote: Arc<Remote>,
    keep_open: Arc<KeepOpen>,
}

pub struct RemoteJob {
    pub name: String,
    pub interface: Interface,
    stamp: u64,
    /// The number of the latest catalog that is known to have it, or 0.
    found_in: AtomicU64,
}

impl Deref for OpenRemote {
    type Target = Remote;

    fn deref(&self) -> &Remote {
        &self.remote
    }
}

impl Drop for OpenRemote {
    fn drop(&mut self) {
        self.end(error!(Closed, "the connection to {} was closed", self.name));
    }
}

impl OpenRemote {
    pub fn of(id: u64) -> Result<Arc<Self>> {
        extension::look(id, Kind::Remote, Arc::<Self>::clone)
    }

    /// Gives a run's ticket, and its request.
    pub fn prepare<'a>(
        &self,
        job: &RemoteJob,
        sizes: Sizes<'_>,
        grids: &[[u32; 3]],
        scalars: impl Arguments<'a>,
    ) -> Result<(Ticket, Vec<u8>)> {
        let layout = Arc::new(Layout::of(sizes));
        self.area.share.check_run(layout.bytes)?;
        let request = Request::write(&job.name, job.stamp, sizes, grids, scalars)?;
        Ok((Ticket::new(self.keep_open.clone(), layout), request))
    }
}

impl Remote {
    pub fn catalog(&self) -> Result<Catalog> {
        self.check()?;
        catalog::read(&self.area.catalog()?)
    }

    pub fn job(&self, name: &str) -> Result<RemoteJob> {
        let mut catalog = self.catalog()?;
        let (name, interface) = catalog.remove_entry(name).ok_or_else(|| unknown_job(name, catalog.keys()))?;
        Ok(RemoteJob { name, stamp: interface.stamp(), interface, found_in: 0.into() })
    }

    /// Fails as a run of it would for the job's own sake, or if the owner has gone.
    pub fn check_job(&self, job: &RemoteJob) -> Result<()> {
        let number = self.area.catalog_number();
        if job.found_in.load(Relaxed) == number {
            return self.check();
        }
        if self.job(&job.name)?.stamp != job.stamp {
            return Err(replaced_job(&job.name));
        }
        job.found_in.store(number, Relaxed);
        Ok(())
    }

    /// Fails if the owner has gone.
    pub fn check(&self) -> Result<()> {
        self.look_at_socket();
        self.flights.lock().end.clone().map_or(Ok(()), Err)
    }

    fn may_spin(&self) -> bool {
        self.area.news().is_crowded.load(Relaxed) == 0
    }

    fn wake_owner(&self) {
        let sleeps = &self.area.head().owner_sleeps.0;
        if sleeps.load(SeqCst) != 0
            && sleeps.swap(0, SeqCst) != 0
            && let Err(why) = self.socket.send(&[0], None::<Descriptor>)
            // A full socket wakes it too.
            && !is_too_soon(&why)
        {
            self.look_at_socket();
            self.end(error!(Disconnected, "the owner of {} could not be woken: {why}; connect again", self.name));
        }
    }

    pub fn cancel(&self, ticket: &Arc<Ticket>, slot: u32, why: Error) {
        ticket.settle(Err(why));
        self.flights.lock().cancel(&self.area, slot, ticket);
        self.wake_owner();
        self.area.news().bell.ring();
    }

    /// Settles the tickets whose answers have come, and all of them if the owner has gone.
    pub fn collect(&self) {
        self.take_answers();
        if self.area.news().has_ended.load(SeqCst) != 0 || Time(self.next_look.load(Relaxed)).has_passed() {
            self.look_at_socket();
        }
    }

    fn take_answers(&self) {
        if self.area.news().answered.load(SeqCst) == self.collected.load(SeqCst) && !self.has_returned.load(SeqCst) {
            return;
        }
        let mut flights = self.flights.lock();
        if self.has_returned.load(SeqCst) && self.has_returned.swap(false, SeqCst) {
            self.returned.lock().drain(..).for_each(|room| flights.free(room));
        }
        let are_sound = flights.take_answers(&self.area, &self.watches);
        self.collected.store(flights.answered, SeqCst);
        drop(flights);
        if !are_sound {
            self.end(error!(Disconnected, "the memory that is shared with {} has been overwritten", self.name));
        }
    }

    fn look_at_socket(&self) {
        self.next_look.store(Time::after(LOOK_EVERY).0, Relaxed);
        if !self.socket.receive().is_err_and(|why| is_too_soon(&why)) {
            self.take_answers();
            self.end(error!(Disconnected, "the owner of {} has ended, or has hung up; connect again", self.name));
        }
    }

    /// Fails the unfinished runs and the watches, unless it has ended already.
    fn end(&self, why: Error) {
        if self.flights.lock().end(why, &self.watches) {
            self.socket.hang_up();
            self.area.news().bell.ring();
        }
    }

    /// Repeats `attempt`, as answers come, until it gives something.
    pub fn wait<T>(
        &self,
        deadline: &Deadline,
        what: &str,
        mut attempt: impl FnMut() -> Option<Result<T>>,
    ) -> Result<T> {
        let news = self.area.news();
        let mut may_spin = self.may_spin();
        loop {
            let epoch = news.bell.epoch();
            self.collect();
            if let Some(outcome) = attempt() {
                return outcome;
            }
            let spin_time = || thread::spin_time().min(deadline.at.remaining());
            if std::mem::take(&mut may_spin) && thread::spin(spin_time(), || news.bell.epoch() != epoch) {
                continue;
            }
            match deadline.sleep(&news.bell, epoch, what) {
                // An owner that has died is the better reason to give.
                Err(why) if why.status == Status::Timeout && deadline.timeout_ms != 0 => {
                    self.look_at_socket();
                    return attempt().unwrap_or(Err(why));
                }
                slept => slept?,
            }
        }
    }
}
