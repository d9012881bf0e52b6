//! The watches on one link, and which of them is due.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Link;
use crate::model::error::Result;
use crate::model::work::command::Mark;
use crate::os::clock::Time;
use crate::os::thread::Thread;
use crate::runtime::handles::covered::Covered;
use crate::runtime::handles::object::{Awaited, Object};
use crate::runtime::handles::table::Table;

/// What a watch waits for, and its id.
type Key = (Awaited, u64);

const FIRST: Awaited = Awaited::Mark(Mark { stream: 0, position: 0 });

#[derive(Default)]
pub struct Watches {
    waiting: BTreeMap<Key, Watch>,
    /// Where to start looking, so that a busy stream cannot starve the rest.
    turn: Option<Awaited>,
    /// Watches for a loss or a restart that are to fire with these results.
    ended: VecDeque<(Key, Result<()>)>,
    pub notifier: Option<Thread>,
}

#[derive(Default)]
pub struct Watch {
    /// The marks to wait for after the present one.
    pub further: Vec<Mark>,
    /// The work whose failures it reports, as a wait would.
    pub work: Vec<Covered>,
}

/// How many streams' bulk copies are being waited for.
pub enum Bulk {
    /// With how long to poll for it. The bus is idle from its end until the host has heard of that.
    One(Duration),
    /// They keep the bus busy while the host hears of one.
    Several,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn add(&mut self, awaited: Awaited, id: u64, watch: Watch) {
        self.waiting.insert((awaited, id), watch);
    }

    pub fn cancel(&mut self, awaited: Awaited, id: u64) {
        self.waiting.remove(&(awaited, id));
    }

    pub fn cancel_all(&mut self) {
        self.waiting.clear();
    }

    /// Makes the watches for a loss or a step of a restart due. The caller rings the link's bell.
    pub fn fire(&mut self, awaited: Awaited, result: &Result<()>) {
        let keys = self.waiting.range((awaited, 0)..=(awaited, u64::MAX));
        self.ended.extend(keys.map(|(&key, _)| (key, result.clone())));
    }

    /// When the first watch for a time is due.
    pub fn alarm(&self) -> Time {
        match self.first_from(Awaited::Time(Time(0))) {
            Some((Awaited::Time(time), _)) => time,
            _ => Time::NEVER,
        }
    }

    fn first_from(&self, awaited: Awaited) -> Option<Key> {
        self.waiting.range((awaited, 0)..).next().map(|(&key, _)| key)
    }

    /// The first watch of each stream from `start` on, and then the first for a time.
    fn firsts_from(&self, start: Awaited) -> impl Iterator<Item = Key> {
        let firsts = std::iter::successors(self.first_from(start), |&(awaited, _)| self.first_from(after(awaited)?));
        firsts.take_while(|&(awaited, _)| awaited < Awaited::Loss)
    }
}

/// The start of the next stream's watches.
fn after(awaited: Awaited) -> Option<Awaited> {
    let Awaited::Mark(Mark { stream, .. }) = awaited else { return None };
    Some(Awaited::Mark(Mark { stream: stream + 1, position: 0 }))
}

impl Link {
    /// Takes a watch that is due, with its result. If there is none, the link's bell will ring for the next.
    pub fn take_due_watch(&mut self, table: &mut Table) -> Option<(u64, Result<()>)> {
        while let Some((key, result)) = self.watches.ended.pop_front() {
            if self.watches.waiting.remove(&key).is_some() {
                return Some((key.1, result));
            }
        }
        loop {
            if let Err(loss) = self.channel.check() {
                let key = self.watches.first_from(FIRST).filter(|&(awaited, _)| awaited <= Awaited::Loss)?;
                self.watches.waiting.remove(&key);
                return Some((key.1, Err(loss)));
            }
            let (awaited, id) = self.find_due()?;
            self.watches.turn = after(awaited);
            let mut watch = self.watches.waiting.remove(&(awaited, id))?;
            let Some(next) = watch.further.pop().map(Awaited::Mark) else {
                return Some((id, self.report(&watch.work)));
            };
            // At shutdown the handle has gone before the watch.
            if let Ok(entry) = table.get(id) {
                entry.object = Object::Watch(Some(next));
            }
            self.watches.add(next, id, watch);
        }
    }

    /// `None` unless each watch that may soon be due waits for a stream that has a bulk copy.
    pub fn awaited_bulk(&self) -> Option<Bulk> {
        let mut found = None;
        for (awaited, _) in self.watches.firsts_from(FIRST) {
            let Awaited::Mark(Mark { stream, .. }) = awaited else { return None };
            let stream = self.streams.get(&stream).filter(|it| it.writer.queue.done.get() < it.bulk_end)?;
            found =
                Some(if found.is_none() { Bulk::One(stream.writer.queue.copies.remaining()) } else { Bulk::Several });
        }
        found
    }

    fn find_due(&self) -> Option<Key> {
        let turn = self.watches.turn.unwrap_or(FIRST);
        let earlier = self.watches.firsts_from(FIRST).take_while(|&(awaited, _)| awaited < turn);
        self.watches.firsts_from(turn).chain(earlier).find(|&(awaited, _)| match awaited {
            Awaited::Mark(mark) => self.has_finished(mark) || self.arm(mark),
            Awaited::Time(time) => time.has_passed(),
            _ => false,
        })
    }
}
