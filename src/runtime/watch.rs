//! Watches, and the thread that fires them. It is apart from the keeper, so a slow callback delays only other watches.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::OwnedFd;

use super::ids::check_kind;
use super::instance::Instance;
use super::link::{Covered, Link};
use super::pool;
use super::state::{Scope, State};
use super::stream::work_of;
use super::table::{Entry, Object};
use super::wait::{RETRY, RUNS_CALLBACKS, Wait};
use crate::executor::{CAPACITY, Channel};
use crate::gate;
use crate::model::command::Mark;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::socket::Signal;
use crate::os::thread::{self, Thread};

/// In place of a stream's number in a mark: one whose position is a time, and two that no stream ever reaches.
const CLOCK: u64 = u64::MAX - 2;
const LOSS: u64 = u64::MAX - 1;
const RESTART: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum When {
    Done,
    Room,
    Lost,
    Restarted,
}

pub type Action = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
pub struct Watches {
    /// By the mark that each is waiting for, and its id.
    waiting: BTreeMap<(Mark, u64), Watch>,
    /// The stream to look at first, so that a busy one cannot starve the rest.
    turn: u64,
    /// Watches for a loss or a restart that are to fire with these results.
    ended: VecDeque<((Mark, u64), Result<()>)>,
    pub notifier: Option<Thread>,
}

struct Watch {
    /// The marks to wait for after the present one.
    further: Vec<Mark>,
    /// The work whose failures it reports, as a wait would.
    work: Vec<Covered>,
    action: Action,
}

impl Watches {
    pub fn cancel(&mut self, mark: Mark, id: u64) {
        self.waiting.remove(&(mark, id));
    }

    pub fn cancel_all(&mut self) {
        self.waiting.clear();
    }

    pub fn restart_ended(&mut self, outcome: &Result<()>) {
        self.end_from(RESTART, outcome);
    }

    /// Fires the watches for a loss or a restart, neither of which can come any more.
    pub fn end_notices(&mut self, why: &Result<()>) {
        self.end_from(LOSS, why);
    }

    fn end_from(&mut self, stream: u64, result: &Result<()>) {
        let keys = self.waiting.range((Mark { stream, position: 0 }, 0)..);
        self.ended.extend(keys.map(|(&key, _)| (key, result.clone())));
    }

    /// The first watch of the first stream from `stream` on.
    fn first_from(&self, stream: u64) -> Option<(Mark, u64)> {
        self.waiting.range((Mark { stream, position: 0 }, 0)..).next().map(|(&key, _)| key)
    }
}

pub fn call(id: u64, when: When, action: Action) -> Result<u64> {
    let kind = match (Kind::of(id), &when) {
        (Some(Kind::Ticket), When::Done) | (Some(Kind::Pool), When::Room) => return pool::watch(id, action),
        (_, When::Lost | When::Restarted) => Kind::Device,
        (Some(kind @ (Kind::Device | Kind::Event | Kind::Transfer)), When::Done) => kind,
        (Some(kind), When::Done) if kind != Kind::Stream => {
            fail!(
                InvalidArgument,
                "{id:#x} is {}, but only a device, stream, event, transfer or ticket is ever done",
                kind.noun()
            )
        }
        _ => check_kind(id, Kind::Stream).map(|()| Kind::Stream)?,
    };
    let instance = Instance::of(id, kind)?;
    let mut state = instance.lock();
    let (key, mut further, work) = if let When::Lost | When::Restarted = when {
        let stream = if let When::Lost = when { LOSS } else { RESTART };
        (state.device(id)?.0.key, vec![Mark { stream, position: 0 }], Vec::new())
    } else {
        let mut scope = state.scope(id)?;
        awaited(&mut scope, id, kind, when).map(|(marks, work)| (scope.link.key, marks, work))?
    };
    let link = state.link(key);
    if link.watches.notifier.is_none() {
        let channel = link.channel.clone();
        link.watches.notifier = Some(thread::spawn(c"cuhold-notifier", move || notify(instance, key, &channel))?);
    }
    let (mark, ordinal) = (further.pop().unwrap_or(Mark { stream: CLOCK, position: 0 }), link.ordinal);
    let watch = state.table.insert(Entry { link: key, ordinal, object: Object::Watch(mark) })?;
    let link = state.link(key);
    link.watches.waiting.insert((mark, watch), Watch { further, work, action });
    link.ring_at(mark);
    Ok(watch)
}

pub fn signal(id: u64, when: When) -> Result<(u64, OwnedFd)> {
    gate::check()?;
    let (signal, descriptor) = Signal::new()?;
    let fire = |result: Result<()>| signal.send(&result.map_or_else(|error| error.status as i32, |()| 0).to_ne_bytes());
    Ok((call(id, when, Box::new(fire))?, descriptor))
}

/// The marks to wait for, and the work to report on.
fn awaited(scope: &mut Scope<'_>, id: u64, kind: Kind, when: When) -> Result<(Vec<Mark>, Vec<Covered>)> {
    if kind == Kind::Transfer {
        let mark = scope.transfer(id)?.as_ref().and_then(|transfer| transfer.waits_for).map(|wait| match wait {
            Wait::Mark(mark) => mark,
            Wait::Answer | Wait::Retry => Mark { stream: CLOCK, position: Time::after(RETRY).0 },
        });
        return Ok((mark.into_iter().collect(), Vec::new()));
    }
    let mut work = work_of(scope, id)?;
    let mut marks: Vec<Mark> = work.iter().map(|work| work.mark).collect();
    if let When::Room = when {
        marks.iter_mut().for_each(|mark| mark.position = mark.position.saturating_sub(CAPACITY / 2));
        work.clear();
    }
    Ok((marks, work))
}

fn notify(instance: &Instance, key: u64, channel: &Channel) {
    RUNS_CALLBACKS.set(true);
    let generation = gate::generation();
    // A callback may fork, and the child's copy of this thread must not go on with the parent's state.
    while gate::generation() == generation {
        let ticket = channel.progress.ticket();
        let mut state = instance.lock();
        let due = take_due(&mut state, key);
        let is_unwanted = state.is_unwanted(key);
        let link = state.link(key);
        if due.is_none() && is_unwanted && link.watches.waiting.is_empty() {
            return;
        }
        let alarm = link
            .watches
            .first_from(CLOCK)
            .filter(|(mark, _)| mark.stream == CLOCK)
            .map_or(Time::NEVER, |(mark, _)| Time(mark.position));
        drop(state);
        match due {
            _ if gate::is_exiting() => return,
            Some((action, result)) => action(result),
            None => channel.progress.sleep(ticket, alarm),
        }
    }
}

/// Closes a watch that is due, and gives what to do. With none due, it has armed the bell for the next.
fn take_due(state: &mut State, key: u64) -> Option<(Action, Result<()>)> {
    let link = state.links.get_mut(&key)?;
    while let Some(((mark, id), result)) = link.watches.ended.pop_front() {
        if let Some(watch) = link.watches.waiting.remove(&(mark, id)) {
            let _ = state.table.close(id);
            return Some((watch.action, result));
        }
    }
    loop {
        let health = link.channel.check();
        let due = if health.is_ok() { find_due(link) } else { link.watches.first_from(0) };
        let (mark, id) = due.filter(|(mark, _)| mark.stream != RESTART)?;
        let mut watch = link.watches.waiting.remove(&(mark, id))?;
        // At shutdown the handle has gone before the watch.
        match watch.further.pop().filter(|_| health.is_ok()) {
            Some(next) => {
                state.table.get(id).into_iter().for_each(|entry| entry.object = Object::Watch(next));
                link.watches.waiting.insert((next, id), watch);
            }
            None => {
                let _ = state.table.close(id);
                return Some((watch.action, health.and_then(|()| link.report(&watch.work))));
            }
        }
    }
}

fn find_due(link: &mut Link) -> Option<(Mark, u64)> {
    let watches = &link.watches;
    let firsts = |from| {
        std::iter::successors(watches.first_from(from), |(mark, _)| watches.first_from(mark.stream.checked_add(1)?))
    };
    let mut in_turn = firsts(watches.turn).chain(firsts(0).take_while(|(mark, _)| mark.stream < watches.turn));
    let due = in_turn.find(|&(mark, _)| match mark.stream {
        CLOCK => Time(mark.position).has_passed(),
        LOSS | RESTART => false,
        _ => link.has_finished(mark) || link.arm(mark),
    })?;
    link.watches.turn = due.0.stream.wrapping_add(1);
    Some(due)
}
