//! All that the host and one executor share.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use serde::{Deserialize, Serialize};

use super::assertion::with_assertion;
use super::board::Board;
use super::feeder::Shared;
use super::post::Post;
use super::queue::{Queue, Reader, Writer, decode, encode};
use super::record::Record;
use crate::engine;
use crate::model::command::{Reply, Request};
use crate::model::error::{Error, Result, Status, error, lost};
use crate::os::bell::Bell;
use crate::os::lock;
use crate::os::memory::Mapping;
use crate::os::relay::Relay;
use crate::os::surroundings::Surroundings;

/// The most feeder threads of one executor. Each serves the streams of one lane.
pub const LANES: usize = 8;
/// The most requests whose answers the host has not read: to destroy, whose answers are tiny, and others. With so few,
/// neither queue can fill. They are counted apart because destroying may have to wait for a quiet GPU.
pub const MAX_DESTROYS: usize = 2048;
pub const MAX_CALLS: usize = 128;
/// How the cause of a loss ends.
const RESTART_ADVICE: &str = " Restart the device to go on";
const PROCESS_ADVICE: &str = " In in-process mode only a new process can go on";
/// A larger answer goes by post.
const MAX_INLINE_BYTES: usize = 512;

/// The cause of a loss, for those who do not restart the device themselves.
pub fn without_advice(cause: &str) -> &str {
    cause.trim_end_matches(RESTART_ADVICE).trim_end_matches(PROCESS_ADVICE)
}

/// The host chooses a stream's lane by choosing its number.
pub fn lane_of(stream: u64) -> usize {
    stream as usize % LANES
}

/// The stream's bit in its lane's `pending`, which it may share with others.
pub(super) fn bit_of(stream: u64) -> u32 {
    (stream / LANES as u64) as u32 % u64::BITS
}

/// A host and a worker each have one of their own, over the same memory.
pub struct Channel {
    board: Arc<Mapping>,
    pub requests: Arc<Queue>,
    pub answers: Arc<Queue>,
    /// The queue of `HOUSE_STREAM`.
    pub house: Arc<Queue>,
    pub(super) post: Post,
    pub(super) side: Side,
    /// Our own copy of why the device is lost, which nothing in shared memory can change.
    cause: OnceLock<Error>,
    record: Mutex<Record>,
    /// The host has begun to take the link down, and wants no more answers for its calls.
    pub is_dismissed: AtomicBool,
    /// The executor has been told to end, so its ending is no loss.
    pub is_closing: AtomicBool,
    is_gone: AtomicBool,
    /// The executor's threads may be stuck in the driver for good, and nothing that they hold will be destroyed.
    pub is_stranded: AtomicBool,
    /// After an abort in this process: the time by which the work must have ended. Otherwise 0.
    pub(super) drain_by: AtomicU64,
    /// After a loss: the feeders have stopped, and the GPU is running none of our work.
    pub(super) is_drained: AtomicBool,
    /// Its instance's mode allows no worker in its place.
    pub is_confined: AtomicBool,
    /// The watchdog has found nothing to watch, and new work must ring `progress`.
    pub is_dozing: AtomicBool,
    /// The worker's process id, from its start until it has ended; otherwise 0.
    pub worker: AtomicU32,
    /// Set by an executor in this process.
    pub(super) shared: OnceLock<Weak<Shared>>,
    /// What the threads of an executor in the host read in place of the environment.
    pub(super) surroundings: OnceLock<Arc<Surroundings>>,
    /// In the host: the worker's standard error.
    pub(super) relay: OnceLock<Relay>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Both,
    Host,
    Worker,
}

pub type Answer = (u64, Result<Reply>);

/// A request as the executor receives it.
pub(super) struct Job {
    pub number: u64,
    pub request: Request,
    pub region: Result<Option<Arc<Mapping>>>,
}

#[derive(Serialize, Deserialize)]
enum Envelope<A> {
    Inline(A),
    ByPost,
}

/// While it is held, the executor pauses streams for as long as it takes to find a quiet moment.
pub struct Hurry(Arc<Channel>);

impl Drop for Hurry {
    fn drop(&mut self) {
        self.0.hurry.fetch_sub(1, SeqCst);
    }
}

impl std::ops::Deref for Channel {
    type Target = Board;

    fn deref(&self) -> &Board {
        // SAFETY: the mapping is page-aligned and large enough, and a board is all atomics, valid in any state.
        unsafe { &*self.board.start().cast() }
    }
}

impl Channel {
    /// The host makes the memory and posts it to a worker, which receives it in the same order.
    pub(super) fn new(post: Post, side: Side) -> Result<Arc<Self>> {
        let region = |bytes| match side {
            Side::Both => post.map(bytes).map(Arc::new),
            Side::Host => post.map(bytes).map(Arc::new).and_then(|region| post.send_region(&region).map(|()| region)),
            Side::Worker => post.receive_region(),
        };
        let queue = || Queue::over(region(Queue::BYTES)?);
        let (board, requests, answers, house) = (region(size_of::<Board>())?, queue()?, queue()?, queue()?);
        assert_eq!(board.bytes(), size_of::<Board>());
        if side != Side::Worker {
            house.issue_track();
        }
        let (cause, record, is_dismissed, is_closing, is_gone, is_stranded, is_dozing, worker) = Default::default();
        let (drain_by, is_drained, is_confined, shared, surroundings, relay) = Default::default();
        Ok(Arc::new(Self {
            board,
            requests,
            answers,
            house,
            post,
            side,
            cause,
            record,
            is_dismissed,
            is_closing,
            is_gone,
            is_stranded,
            drain_by,
            is_drained,
            is_confined,
            is_dozing,
            worker,
            shared,
            surroundings,
            relay,
        }))
    }

    pub fn has_worker(&self) -> bool {
        self.side == Side::Host
    }

    /// Memory that can go with a request.
    pub fn map(&self, bytes: usize) -> Result<Mapping> {
        self.post.map(bytes)
    }

    pub fn new_queue(&self) -> Result<Arc<Queue>> {
        Queue::over(Arc::new(self.map(Queue::BYTES)?)).inspect(|queue| queue.issue_track())
    }

    /// The names that the cause of a loss will use.
    pub fn record(&self) -> MutexGuard<'_, Record> {
        // A loss is put into words before any name can be forgotten.
        self.is_lost();
        lock(&self.record)
    }

    pub fn hurry(self: &Arc<Self>) -> Hurry {
        self.hurry.fetch_add(1, SeqCst);
        self.service.ring();
        Hurry(self.clone())
    }

    /// Tells the stream's feeder that its queue has more.
    pub fn announce(&self, stream: u64) {
        let lane = &self.lanes[lane_of(stream)];
        if lane.pending.fetch_or(1 << bit_of(stream), SeqCst) == 0 {
            lane.bell.ring();
        }
        self.rouse();
    }

    fn rouse(&self) {
        if self.is_dozing.load(Relaxed) && self.is_dozing.swap(false, Relaxed) {
            // A worker that was stopped in the middle of a ring has left the bell thinking that no one sleeps.
            self.progress.ring_regardless();
        }
    }

    #[inline]
    fn cause(&self) -> Option<&Error> {
        self.cause.get().or_else(|| if self.loss.is_full() { self.read_cause() } else { None })
    }

    #[cold]
    fn read_cause(&self) -> Option<&Error> {
        self.loss.read().map(|(_, cause)| self.latch(&cause))
    }

    pub fn is_lost(&self) -> bool {
        self.cause().is_some()
    }

    /// Fails with the first cause, if the device is lost.
    pub fn check(&self) -> Result<()> {
        self.cause().cloned().map_or(Ok(()), Err)
    }

    /// Keeps the first cause, and wakes everyone. A worker is killed.
    pub fn lose(&self, cause: &Error) {
        self.loss.post(0, cause);
        self.latch(self.loss.read().as_ref().map_or(cause, |(_, first)| first));
    }

    #[cold]
    fn latch(&self, cause: &Error) -> &Error {
        let cause = self.cause.get_or_init(|| match (self.side, cause.status) {
            (Side::Worker, _) | (Side::Both, Status::Exiting) => cause.clone(),
            (_, status) => {
                let cause = if status == Status::DeviceLost { cause.clone() } else { lost(&cause.message) };
                let cause = with_assertion(cause.message, self.relay.get());
                let mut record = lock(&self.record);
                let told = record.tell(&cause, self.is_dismissed.load(SeqCst));
                let is_incurable = self.is_confined.load(SeqCst) && engine::check_usable(record.ordinal).is_err();
                error!(DeviceLost, "{told}{}", if is_incurable { PROCESS_ADVICE } else { RESTART_ADVICE })
            }
        });
        if let (Side::Host, Post::Process(socket)) = (self.side, &self.post) {
            self.is_gone.store(true, SeqCst);
            socket.hang_up();
        }
        self.lanes.iter().map(|lane| &lane.bell).chain([&self.service]).for_each(Bell::ring);
        self.progress.ring_regardless();
        cause
    }

    /// Whether the executor will answer no more, and has or will have let go of everything that it ever can.
    pub fn is_gone(&self) -> bool {
        self.is_gone.load(SeqCst)
    }

    pub(super) fn give_up(&self) {
        self.is_gone.store(true, SeqCst);
        self.progress.ring_regardless();
    }

    /// Fails, and sends nothing, if the region cannot be sent.
    pub fn send_request(
        &self,
        to: &mut Writer,
        number: u64,
        request: Request,
        region: Option<Arc<Mapping>>,
    ) -> Result<()> {
        region.iter().try_for_each(|region| self.post.send_region(region))?;
        let mut record = Vec::with_capacity(64);
        encode(&mut record, &(number, request, region.is_some()), false);
        if to.push(&record).is_err() {
            self.lose(&lost("the executor answered requests that it had not read"));
        }
        self.service.ring();
        self.rouse();
        Ok(())
    }

    pub(super) fn receive_request(&self, requests: &mut Reader) -> Result<Option<Job>> {
        Ok(requests.take()?.map(|(number, request, has_region): (_, _, bool)| Job {
            number,
            request,
            region: has_region.then(|| self.post.receive_region()).transpose(),
        }))
    }

    pub(super) fn send_answer(&self, answers: &mut Writer, answer: &Answer) -> Result<()> {
        let mut record = Vec::with_capacity(64);
        encode(&mut record, &Envelope::Inline(answer), false);
        if record.len() > MAX_INLINE_BYTES {
            let bytes = postcard::to_stdvec(answer).map_err(|why| error!(Internal, "an answer is unwritable: {why}"));
            self.post.send_answer(bytes?)?;
            record.clear();
            encode(&mut record, &Envelope::<()>::ByPost, false);
        }
        answers.push(&record).map_err(|_| error!(Internal, "the host left too many answers unread"))?;
        answers.queue.tail.publish(answers.tail(), &self.progress);
        Ok(())
    }

    pub fn receive_answer(&self, answers: &mut Reader) -> Result<Option<Answer>> {
        let open = |envelope| match envelope {
            Envelope::Inline(answer) => Ok(answer),
            Envelope::ByPost => decode(&self.post.receive_answer()?),
        };
        answers.take()?.map(open).transpose()
    }
}
