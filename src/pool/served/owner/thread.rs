//! The thread that serves a pool's clients, and gives them their turns.
//!
//! It keeps only as many of their runs in the pool as keep the members busy. The rest wait with their clients, and the
//! next turn goes to the client that has the fewest in the pool. So a newcomer never waits behind another's backlog.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::connection::{Breach, Connection};
use super::entrance::{DOOR, Entrance, LISTENER};
use super::wakers::Wakers;
use super::{Ended, Load, Server};
use crate::diagnostics::log::log;
use crate::gate;
use crate::model::error::Result;
use crate::os::clock::Time;
use crate::os::events::{Event, Events};
use crate::os::fork::between_forks;
use crate::os::thread;
use crate::pool::data::job::Job;
use crate::pool::schedule::MEMBER_BYTES;
use crate::pool::state::OpenPool;

const ALARM: u64 = DOOR - 1;
/// How often it looks at its sockets while it is busy, and at a client's rest.
const LOOK_AT_SOCKETS: Duration = Duration::from_micros(200);
const LOOK_AT_REST: Duration = Duration::from_millis(2);
/// The most turns that it gives before it looks for results again.
const TURNS_AT_ONCE: usize = 16;

pub struct Thread {
    pool: Arc<OpenPool>,
    server: Arc<Server>,
    entrance: Entrance,
    events: Events,
    /// In the order of their numbers.
    connections: Vec<Connection>,
    load: Load,
    /// It admits no more at this load.
    full: Load,
    /// What a run counts for unless it can go in a batch, when it counts for 1.
    turns_alone: usize,
    latest_turn: u64,
    /// From the first time that the clients are a crowd.
    wakers: Option<Wakers>,
    /// Kept for its capacity.
    ended: Vec<Ended>,
}

impl Thread {
    pub fn new(pool: Arc<OpenPool>, server: Arc<Server>, entrance: Entrance) -> Result<Self> {
        let events = Events::new()?;
        events.add(&server.alarm.0, ALARM)?;
        entrance.open(&events)?;
        let (in_flight, batch_limit) = pool.lock().limits();
        let members = pool.members.len();
        // A batch for each stream, and as many again from which to make the next ones.
        let turns_alone = 2 * batch_limit;
        let full = Load { turns: members * (in_flight + 1) * turns_alone, bytes: 2 * members as u64 * MEMBER_BYTES };
        let (connections, load, wakers, ended) = Default::default();
        Ok(Self { pool, server, entrance, events, connections, load, full, turns_alone, latest_turn: 0, wakers, ended })
    }

    pub fn run(mut self) {
        let mut last_change = Time(0);
        let mut next_look = Time(0);
        while !self.server.is_stopping.load(SeqCst) && !gate::is_exiting() {
            let has_changed = self.answer() | self.read_orders() | self.give_turns();
            self.ring();
            if has_changed {
                last_change = Time::now();
            }
            let idle = last_change.elapsed();
            // After a change there may be turns left to give, however long the thread was kept from the processor.
            let has_met = if !has_changed && idle >= thread::spin_time() {
                self.sleep()
            } else if next_look.has_passed() {
                next_look = Time::after(LOOK_AT_SOCKETS);
                self.see_to_sockets(Time(0))
            } else {
                if !has_changed {
                    thread::relax(idle);
                }
                false
            };
            // A new client's first run follows at once.
            if has_met {
                last_change = Time::now();
            }
        }
        self.answer();
        self.connections.drain(..).for_each(|connection| connection.end(&self.pool));
    }

    fn find(&self, number: u64) -> Option<usize> {
        self.connections.binary_search_by_key(&number, |it| it.client.number).ok()
    }

    /// Sees to the runs that have left the pool, and says whether there were any.
    fn answer(&mut self) -> bool {
        if !(self.server.has_ended_runs.load(SeqCst) && self.server.has_ended_runs.swap(false, SeqCst)) {
            return false;
        }
        let mut all = std::mem::take(&mut self.ended);
        std::mem::swap(&mut all, &mut self.server.ended.lock());
        for ended in all.drain(..) {
            self.load.turns -= ended.load.turns;
            self.load.bytes -= ended.load.bytes;
            if let Some(at) = self.find(ended.client) {
                self.connections[at].note_end(ended, &self.pool);
            }
        }
        self.ended = all;
        true
    }

    fn read_orders(&mut self) -> bool {
        let mut has_read = false;
        for at in (0..self.connections.len()).rev() {
            let connection = &mut self.connections[at];
            if connection.has_orders() {
                has_read = true;
                if let Err(Breach(what)) = connection.read_orders(&self.pool) {
                    log!(Warn, "client {} of a pool is disconnected, because {what}", connection.client.number);
                    self.disconnect(at);
                }
            }
        }
        has_read
    }

    fn give_turns(&mut self) -> bool {
        let first_turn = self.latest_turn;
        let turns_for = |job: &Job| if job.is_brief.load(Relaxed) { 1 } else { self.turns_alone };
        for _ in 0..TURNS_AT_ONCE {
            let has_room = self.load.turns < self.full.turns && self.load.bytes < self.full.bytes;
            let wanting = self.connections.iter_mut().take_while(|_| has_room).filter(|it| it.wants_turn());
            let Some(connection) = wanting.min_by_key(|it| (it.admitted, it.last_turn)) else { break };
            self.latest_turn += 1;
            connection.last_turn = self.latest_turn;
            let Load { turns, bytes } = connection.take_turn(&self.pool, &self.server, turns_for);
            self.load.turns += turns;
            self.load.bytes += bytes;
        }
        self.latest_turn != first_turn
    }

    /// Wakes the clients that have new answers. That is slow, so it comes after the members have been given more work.
    fn ring(&mut self) {
        if self.connections.iter().any(|it| it.has_unrung_answers) {
            let busy = self.connections.iter().filter(|it| it.is_busy() || it.has_unrung_answers).count();
            let wakers = (busy > thread::cores().div_ceil(4)).then(|| &*self.wakers.get_or_insert_with(Wakers::start));
            self.connections.iter_mut().filter(|it| it.has_unrung_answers).for_each(|it| it.ring(wakers));
        }
    }

    fn announce_sleep(&self, is_asleep: bool) {
        self.server.is_asleep.store(is_asleep, SeqCst);
        for connection in &self.connections {
            connection.client.area.head().owner_sleeps.0.store(is_asleep.into(), SeqCst);
        }
    }

    /// Says whether a client has come.
    fn sleep(&mut self) -> bool {
        self.announce_sleep(true);
        let until = if self.server.has_ended_runs.load(SeqCst) || self.connections.iter().any(Connection::has_orders) {
            Time(0)
        } else if self.connections.iter().any(|it| it.standing.is_resting()) {
            Time::after(LOOK_AT_REST)
        } else {
            self.entrance.paused_until
        };
        let has_met = self.see_to_sockets(until);
        self.announce_sleep(false);
        has_met
    }

    /// Waits for an event at most until that time. Says whether a client has come.
    fn see_to_sockets(&mut self, until: Time) -> bool {
        let mut events = self.events.wait(until);
        // Those who have gone make room for those who come.
        events.sort_unstable_by_key(|event| event.key);
        let mut has_met = false;
        for Event { key, has_hung_up } in events {
            match (key, self.find(key)) {
                (ALARM, _) => self.server.alarm.silence(),
                (DOOR, _) if has_hung_up => self.entrance.close_door(&self.events),
                (DOOR | LISTENER, _) => {
                    self.connections.extend(self.entrance.take(
                        key,
                        self.connections.len(),
                        &self.server,
                        &self.events,
                    ));
                    has_met = true;
                }
                (_, Some(at)) if has_hung_up => self.disconnect(at),
                (_, Some(at)) => self.connections[at].socket.discard(),
                (_, None) => {}
            }
        }
        self.entrance.resume_if_due(&self.events);
        self.connections.iter_mut().for_each(|it| it.standing.look(&self.pool));
        has_met
    }

    fn disconnect(&mut self, at: usize) {
        let connection = self.connections.remove(at);
        log!(Info, "client {} of a pool has gone", connection.client.number);
        self.server.forget(connection.client.number);
        self.events.remove(&connection.socket);
        between_forks(|| connection.end(&self.pool));
    }
}
