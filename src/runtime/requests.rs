//! Requests to a link's executor, their answers, and the count of what it holds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustc_hash::FxHashMap;

use super::instance::Instance;
use super::spares::Spares;
use super::state::Scope;
use super::tally::Tally;
use super::wait::{Deadline, Poll, Wait};
use crate::executor::{Channel, MAX_CALLS, MAX_DESTROYS, Reader, Writer};
use crate::model::command::{OPEN, Reply, Request, Thing};
use crate::model::error::{Error, Result, Status, error, lost};
use crate::os::memory::Mapping;

pub struct Requests {
    channel: Arc<Channel>,
    writer: Writer,
    reader: Reader,
    next: u64,
    /// Sent and not answered: calls, each with whether its caller still wants the answer; and things to destroy,
    /// each with whether it is still counted as live.
    calls: FxHashMap<u64, (Request, bool)>,
    destroys: FxHashMap<u64, (Thing, bool)>,
    unclaimed: FxHashMap<u64, Result<Reply>>,
    /// To be destroyed, in this order, when there is room for more requests. So a close never waits for room.
    unsent: VecDeque<(Thing, bool)>,
    pub spares: Spares,
    /// What the executor holds, and the part of that which has been closed.
    pub live: Tally,
    pub doomed: Tally,
    /// What it has destroyed; shutdown starts the count again.
    pub destroyed: Tally,
    /// What will stay in this process for good: things in a stranded context, and memory that the driver kept.
    pub abandoned: u64,
}

impl Requests {
    pub fn open(channel: Arc<Channel>, open: Request, staging: Arc<Mapping>) -> Result<Self> {
        let (writer, reader) = (Writer::new(channel.requests.clone()), Reader::new(channel.answers.clone()));
        let (calls, destroys, unclaimed, unsent, spares, live, doomed, destroyed) = Default::default();
        let mut requests = Self {
            channel,
            writer,
            reader,
            next: OPEN,
            calls,
            destroys,
            unclaimed,
            unsent,
            spares,
            live,
            doomed,
            destroyed,
            abandoned: 0,
        };
        requests.send(open, Some(staging)).map(|_| requests)
    }

    pub fn is_idle(&self) -> bool {
        self.calls.is_empty() && self.destroys.is_empty() && self.unsent.is_empty()
    }

    /// Whether things are being closed faster than the executor destroys them.
    pub fn is_backlogged(&self) -> bool {
        self.unsent.len() > 4 * MAX_DESTROYS
    }

    /// Only a request with a region can fail.
    pub fn send(&mut self, request: Request, region: Option<Arc<Mapping>>) -> Result<u64> {
        self.write(request, region).inspect(|&number| _ = self.calls.insert(number, (request, true)))
    }

    fn write(&mut self, request: Request, region: Option<Arc<Mapping>>) -> Result<u64> {
        self.channel.send_request(&mut self.writer, self.next, request, region)?;
        self.next += 1;
        Ok(self.next - 1)
    }

    /// A buffer of this size that needs no request.
    pub fn take_spare(&mut self, bytes: u64) -> Option<u64> {
        self.spares.take(bytes).inspect(|&address| self.live.add(Thing::Buffer { address, bytes }))
    }

    /// Has the spares freed, before any later request unless very much else is waiting to be.
    pub fn free_spares(&mut self) {
        self.unsent.extend(self.spares.drain().map(|thing| (thing, false)));
        self.flush();
    }

    /// Whether things wait to be sent behind buffers that the executor will free without waiting for kernels.
    pub fn is_behind_with_frees(&self) -> bool {
        let is_buffer = |(thing, _): &(Thing, bool)| matches!(thing, Thing::Buffer { .. });
        self.spares.is_allowed && !self.unsent.is_empty() && self.destroys.values().any(is_buffer)
    }

    /// The bytes that unanswered requests may yet allocate.
    pub fn bytes_asked_for(&self) -> u64 {
        let bytes = |(request, _): &(Request, bool)| if let Request::Allocate { bytes } = request { *bytes } else { 0 };
        self.calls.values().map(bytes).fold(0, u64::saturating_add)
    }

    /// Where the answers' tail will be, at least, once there is another.
    pub fn next_answer(&self) -> u64 {
        self.reader.position + 1
    }

    /// Has the link's bell rung at the next answer, or now.
    pub fn ring_at_answer(&self) {
        if self.channel.answers.tail.arm(self.next_answer()) {
            self.channel.progress.ring();
        }
    }

    #[inline(always)]
    pub fn collect(&mut self) {
        if !self.calls.is_empty() || !self.destroys.is_empty() {
            self.read_answers();
        }
    }

    #[inline(never)]
    fn read_answers(&mut self) {
        let is_gone = self.channel.is_gone();
        // With nothing asked, nothing is read: so a corrupt worker cannot keep this loop going.
        while !(self.calls.is_empty() && self.destroys.is_empty()) {
            match self.channel.receive_answer(&mut self.reader) {
                Ok(Some((number, result))) => match self.accept(number, result) {
                    true => continue,
                    false => self.channel.lose(&lost("its executor gave an answer that fits no request")),
                },
                Ok(None) => {}
                Err(why) => self.channel.lose(&why),
            }
            break;
        }
        if is_gone {
            let cause = self.channel.check().err().unwrap_or_else(|| lost("its executor has ended"));
            let numbers: Vec<u64> = self.calls.keys().chain(self.destroys.keys()).copied().collect();
            numbers.into_iter().for_each(|number| _ = self.accept(number, Err(cause.clone())));
        }
    }

    /// Gives `false`, and does nothing, for an answer that a sound executor would not have given.
    fn accept(&mut self, number: u64, mut result: Result<Reply>) -> bool {
        if let Some((thing, is_live)) = self.destroys.remove(&number) {
            self.finish_destroy(thing, is_live);
            return true;
        }
        let fits = |&(request, _): &(Request, bool)| result.as_ref().map_or(true, |reply| reply.fits(request));
        let Some((_, is_wanted)) = self.calls.get(&number).copied().filter(fits) else { return false };
        self.calls.remove(&number);
        if result.as_ref().is_err_and(|error| error.status == Status::DeviceLost) {
            result = self.channel.check().and(result);
        }
        // A worker's memory goes with its process.
        if let (Ok(Reply::Closed { unfreed_blocks }), false) = (&result, self.channel.has_worker()) {
            self.abandoned += unfreed_blocks;
        }
        made(&result).into_iter().for_each(|thing| self.live.add(thing));
        if is_wanted {
            self.unclaimed.insert(number, result);
        } else {
            self.discard(&result);
        }
        true
    }

    fn finish_destroy(&mut self, thing: Thing, is_live: bool) {
        if is_live {
            self.count_destroyed(thing);
        }
        self.abandoned += u64::from(self.channel.is_stranded.load(SeqCst));
    }

    #[inline(always)]
    fn count_destroyed(&mut self, thing: Thing) {
        self.live = self.live.combine(Tally::of(thing), u64::saturating_sub);
        self.doomed = self.doomed.combine(Tally::of(thing), u64::saturating_sub);
        self.destroyed.add(thing);
    }

    pub fn claim(&mut self, number: u64) -> Option<Result<Reply>> {
        self.collect();
        self.unclaimed.remove(&number)
    }

    /// No one wants the answer any more, so whatever it makes is destroyed.
    fn abandon(&mut self, number: u64) {
        if let Some((_, is_wanted)) = self.calls.get_mut(&number) {
            *is_wanted = false;
        } else if let Some(result) = self.unclaimed.remove(&number) {
            self.discard(&result);
        }
        self.flush();
    }

    /// Abandons the requests of the host's calls.
    pub fn abandon_all(&mut self) {
        let numbers: Vec<u64> = self.calls.keys().chain(self.unclaimed.keys()).copied().collect();
        numbers.into_iter().filter(|&number| number != OPEN).for_each(|number| self.abandon(number));
    }

    fn discard(&mut self, result: &Result<Reply>) {
        if let Some(thing) = made(result) {
            self.doom(thing);
            self.destroy(thing);
        }
    }

    /// Notes that `destroy` will be called for the thing.
    #[inline(always)]
    pub fn doom(&mut self, thing: Thing) {
        self.doomed.add(thing);
    }

    pub fn destroy(&mut self, thing: Thing) {
        match thing {
            Thing::Buffer { address, bytes } if self.spares.has_room() => {
                self.count_destroyed(thing);
                if self.spares.keep(address, bytes) {
                    self.channel.progress.ring();
                }
            }
            _ => self.unsent.push_back((thing, true)),
        }
    }

    /// Sends what there is room for, and leaves the rest, and any abandoned request's answer, to the keeper.
    #[inline(always)]
    pub fn flush(&mut self) {
        if !self.unsent.is_empty() || !self.calls.is_empty() {
            self.send_unsent();
        }
    }

    #[inline(never)]
    fn send_unsent(&mut self) {
        let is_gone = self.channel.is_gone();
        while (is_gone || self.destroys.len() < MAX_DESTROYS)
            && let Some((thing, is_live)) = self.unsent.pop_front()
        {
            if is_gone {
                self.finish_destroy(thing, is_live);
            } else if let Ok(number) = self.write(Request::Destroy(thing), None) {
                self.destroys.insert(number, (thing, is_live));
            }
        }
        if !self.unsent.is_empty() || self.calls.values().any(|&(_, is_wanted)| !is_wanted) {
            self.ring_at_answer();
        }
    }
}

fn made(result: &Result<Reply>) -> Option<Thing> {
    result.as_ref().ok()?.made()
}

pub fn unexpected(reply: &Reply) -> Error {
    error!(Internal, "the executor gave the wrong kind of answer: {reply:?}")
}

/// The channel of a handle's link, for making the region that goes with a request.
pub fn channel_of(instance: &Instance, id: u64) -> Result<Arc<Channel>> {
    Ok(instance.lock().scope(id)?.link.channel.clone())
}

/// One request to the executor of a handle's link.
pub struct Question<'a> {
    pub instance: &'a Instance,
    pub id: u64,
    pub deadline: &'a Deadline,
    /// What is being waited for, should the deadline pass.
    pub what: &'a str,
    pub region: Option<Arc<Mapping>>,
}

impl Question<'_> {
    /// Sends the request that `prepare` makes, and gives its reply to `finish`. Both run under the lock. If anything
    /// fails, whatever the request made is destroyed.
    pub fn ask<T>(
        mut self,
        mut prepare: impl FnMut(&mut Scope<'_>) -> Result<Poll<Request>>,
        finish: impl FnOnce(&mut Scope<'_>, Reply) -> Result<T>,
    ) -> Result<T> {
        let (key, number) = self.instance.until(self.id, self.deadline, self.what, |scope| {
            scope.link.tidy();
            if scope.link.requests.calls.len() >= MAX_CALLS {
                return Ok(Poll::Wait(Wait::Answer));
            }
            Ok(match prepare(scope)? {
                Poll::Ready(request) => {
                    Poll::Ready((scope.link.key, scope.link.requests.send(request, self.region.take())?))
                }
                Poll::Wait(wait) => Poll::Wait(wait),
            })
        })?;
        let answered = || loop {
            let mut state = self.instance.lock();
            let mut scope = state.link_scope(key)?;
            if let Some(result) = scope.link.requests.claim(number) {
                let thing = made(&result);
                return finish(&mut scope, result?)
                    .inspect_err(|_| thing.into_iter().for_each(|t| scope.link.bury(t, &[])));
            }
            let blocker = scope.link.blocker(Wait::Answer);
            drop(state);
            blocker.wait(self.deadline, self.what)?;
        };
        answered().inspect_err(|_| {
            if let Some(link) = self.instance.lock().links.get_mut(&key) {
                link.requests.abandon(number);
            }
        })
    }
}
