//! Holding what has been closed, and staging that is in use, until the work before it has finished.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::Link;
use crate::executor::lane_of;
use crate::model::command::{Mark, Thing};
use crate::runtime::staging::Extent;
use crate::runtime::table::{Object, Remains};

impl Link {
    /// Destroys a thing once the work before these marks has finished.
    pub fn bury(&mut self, thing: impl Into<Remains>, marks: &[Mark]) {
        let thing = thing.into();
        match thing {
            Remains::Thing(thing) => self.doom(thing),
            Remains::Adopted(_) => self.guest.doomed += 1,
        }
        if marks.is_empty() {
            self.destroy(thing);
            return self.requests.flush();
        }
        let thing = Arc::new(thing);
        for &mark in marks {
            if !self.has_finished(mark) && !self.is_void() {
                let graves = &mut self.streams.get_mut(&mark.stream).expect("it has not finished").graves;
                graves.insert(graves.partition_point(|grave| grave.0 <= mark.position), (mark.position, thing.clone()));
                self.ring_at(mark);
            }
        }
        self.release(thing);
        self.requests.flush();
    }

    /// Counts a thing as closed. No command can use it any more, and its address may be given out again.
    #[inline(always)]
    pub fn doom(&mut self, thing: Thing) {
        if self.has_failed() {
            self.failed.remove(&thing);
        }
        self.requests.doom(thing);
    }

    /// Frees staging memory once its stream has finished the work so far.
    pub fn lease_until_finished(&mut self, extent: Extent) {
        let position = self.mark(extent.stream).position;
        match self.streams.get_mut(&extent.stream).filter(|stream| stream.is_busy) {
            Some(stream) => stream.leases.push_back((position, extent)),
            None => self.staging.free(extent),
        }
    }

    /// Frees the stream's leases that have ended, and gives the end of the next.
    pub fn reap_leases(&mut self, number: u64) -> Option<Mark> {
        let stream = self.streams.get_mut(&number)?;
        while let Some(&(position, extent)) = stream.leases.front() {
            if position > stream.writer.queue.done.get() {
                return Some(Mark { stream: number, position });
            }
            stream.leases.pop_front();
            self.staging.free(extent);
        }
        None
    }

    /// On a lost device no work will finish, and the executor makes sure that none is running before it destroys
    /// anything. So once the host's stream calls have returned, nothing is in use.
    fn is_void(&self) -> bool {
        self.channel.is_lost() && self.guest.unfinished_calls == 0
    }

    /// Releases all that finished work was holding.
    #[inline(always)]
    pub fn reap(&mut self) {
        if !self.busy.is_empty() {
            self.reap_busy();
        }
    }

    #[inline(never)]
    fn reap_busy(&mut self) {
        let is_lost = self.is_void();
        let mut busy = std::mem::take(&mut self.busy);
        let mut released = Vec::new();
        busy.retain(|&number| {
            let has_leases = self.reap_leases(number).is_some();
            let Some(stream) = self.streams.get_mut(&number) else { return false };
            let done = if is_lost { u64::MAX } else { stream.writer.queue.done.get() };
            let passed = stream.graves.partition_point(|grave| grave.0 <= done);
            released.extend(stream.graves.drain(..passed).map(|grave| grave.1));
            stream.is_busy = done < stream.writer.tail() || has_leases && !is_lost;
            stream.is_busy
        });
        self.busy = busy;
        released.into_iter().for_each(|thing| self.release(thing));
    }

    fn release(&mut self, thing: Arc<Remains>) {
        Arc::into_inner(thing).into_iter().for_each(|thing| self.destroy(thing));
    }

    fn destroy(&mut self, thing: Remains) {
        let thing = match thing {
            Remains::Thing(thing) => thing,
            Remains::Adopted(adopted) => return self.guest.destroy(adopted, &self.channel),
        };
        if let Thing::Stream(_) | Thing::Module(_) = thing {
            self.channel.record().forget(thing);
        }
        if let Thing::Stream(number) = thing
            && let Some(stream) = self.streams.remove(&number)
        {
            self.close_account(number, &stream);
            self.lane_load[lane_of(number)] -= 1;
            stream.leases.into_iter().for_each(|(_, extent)| self.staging.free(extent));
            stream.graves.into_iter().for_each(|(_, thing)| self.release(thing));
        }
        self.requests.destroy(thing);
    }

    /// Takes in the executor's answers, and sends it what can now be destroyed.
    pub fn tidy(&mut self) {
        self.requests.collect();
        self.reap();
        self.requests.flush();
    }

    /// Hands the link to its keeper, and gives the list of what it is to destroy.
    pub fn begin_teardown(&mut self) -> &mut VecDeque<Object> {
        if self.leftovers.is_none() {
            self.requests.spares.is_allowed = false;
            self.requests.free_spares();
            self.requests.abandon_all();
            self.channel.is_dismissed.store(true, SeqCst);
        }
        self.channel.progress.ring_regardless();
        self.leftovers.get_or_insert_default()
    }

    /// The next mark of each stream at which something can be released.
    pub fn next_graves(&self) -> impl Iterator<Item = Mark> {
        let first = |&stream| Some(Mark { stream, position: self.streams.get(&stream)?.graves.front()?.0 });
        self.busy.iter().filter_map(first)
    }
}
