//! What an executor's threads share.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::graphs::Graphs;
use super::spoilt::Spoilt;
use crate::engine::{Context, Issued, Libraries, Opening, Slabs, Stamps, Stream};
use crate::executor::protocol::board::{bit_of, lane_of};
use crate::executor::protocol::channel::Channel;
use crate::executor::protocol::queue::{Queue, Writer};
use crate::model::error::Result;
use crate::model::work::command::{Command, STAGING_BLOCK_BYTES, ZEROING_STREAM};
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::{Lock, rank};
use crate::os::thread::{self, Thread};

/// How often a drain looks whether the streams have stopped.
const LOOK_AGAIN: Duration = Duration::from_millis(2);

/// A stream's queue, and the driver's stream that it feeds.
pub struct Feed {
    pub queue: Arc<Queue>,
    pub stream: Stream,
    pub caller: Caller,
    /// While it is writing durable memory. It is here so that it can be closed after a loss.
    pub opening: Lock<Option<Opening>, { rank::OPENING }>,
    pub is_opened: AtomicBool,
}

impl Feed {
    /// Follows what is spoilt through a command, and tells whoever reads it.
    #[cold]
    pub fn spread(&self, shared: &Shared, command: Command<'_>, end: u64) {
        let Some(error) = shared.change_spoilt(|spoilt| spoilt.follow(command)) else { return };
        if let Some(download) = command.copying()
            && let block = download.to.wrapping_sub(shared.staging.load(Relaxed)) / STAGING_BLOCK_BYTES as u64
            && let Some(cell) = shared.channel.downloads.get(block as usize)
        {
            cell.set(0, &error);
            // The host will use this part of staging for something else.
            shared.change_spoilt(|spoilt| spoilt.clear(download.written()));
        } else {
            // The host reads pinned memory without a call, so only its wait can tell it.
            self.queue.failures.push(end, &error);
        }
    }

    /// Tells the host that the GPU has come this far, and gives the time.
    pub fn publish(&self, shared: &Shared, finished: Issued, is_running: bool) -> Time {
        self.queue.commands_done.store(finished.commands, Relaxed);
        self.queue.done.publish(finished.position, &shared.channel.progress);
        let now = Time::now();
        self.queue.running_since.store(if is_running { now.0 } else { 0 }, Relaxed);
        shared.context.quiet.finishes.fetch_add(1, Relaxed);
        now
    }
}

/// The thread that runs a stream's functions, and how the feeder reaches it.
#[derive(Default)]
pub struct Caller {
    /// From the stream's first function on.
    pub thread: Lock<Option<Thread>>,
    pub bell: Bell,
    pub task: Lock<Task>,
    /// Where the latest task ends, or `Caller::END` to end the thread.
    pub given: AtomicU64,
    /// Where the latest task ends that it has finished.
    pub returned: AtomicU64,
}

#[derive(Default)]
pub struct Task {
    pub command: Vec<u8>,
    /// Where that lies in the stream's queue.
    pub place: Range<u64>,
    /// If the caller has the whole stream: how much of it has finished, and how much has a checkpoint.
    pub whole: Option<(Issued, Issued)>,
}

impl Caller {
    pub const END: u64 = u64::MAX;

    /// The queue's `released` cannot say this after a loss, which ends the stream calls that follow a function at once.
    fn is_busy(&self) -> bool {
        ![Self::END, self.returned.load(Acquire)].contains(&self.given.load(Acquire))
    }
}

/// A thread that is in a library's code.
pub struct InLibrary {
    pub since: Time,
    /// The queue of the stream whose function that is.
    pub queue: Option<Arc<Queue>>,
}

pub struct Shared {
    pub channel: Arc<Channel>,
    pub context: Arc<Context>,
    pub stamps: Stamps,
    pub feeds: Lock<BTreeMap<FeedKey, Arc<Feed>>, { rank::FEEDS }>,
    pub stopping: AtomicBool,
    /// A watchdog must see each command end, or it would take a batch of slow ones for a hang.
    pub is_watched: bool,
    /// The address of the staging memory.
    pub staging: AtomicU64,
    /// How many streams are in bulk copies, as their feeders last counted them.
    pub bulk_streams: AtomicU64,
    /// How many of the host's threads are waiting for work to be issued. Meanwhile streams have no window.
    pub hurries: AtomicU64,
    pub spoilt: Lock<Spoilt>,
    pub slabs: Slabs,
    pub libraries: Libraries,
    pub graphs: Graphs,
    pub results: Lock<Writer, { rank::RESULTS }>,
    /// By the thread's id. It is kept only for a watchdog.
    pub in_library: Lock<BTreeMap<u32, InLibrary>>,
}

impl Shared {
    /// Waits for all work in the context, once the feeders have stopped.
    pub fn drain(&self) -> Result<()> {
        // A stream call or a function that is under way may yet launch something.
        let is_lent = |queue: &Queue| queue.reached.get() > queue.released.load(Acquire);
        // Aborted work may never end, and a wait inside the driver would hold up exit.
        let is_running = |stream: &Stream| self.channel.was_aborted() && stream.is_idle() == Ok(false);
        let is_busy = |feed: &Arc<Feed>| is_lent(&feed.queue) || feed.caller.is_busy() || is_running(&feed.stream);
        while self.context.verify().is_ok() && self.feeds.lock().values().any(is_busy) {
            std::thread::sleep(LOOK_AGAIN);
        }
        self.context.synchronize()
    }

    /// Fails if a kernel has faulted, even one that no feeder is following. The context is current.
    pub fn look_for_fault(&self) -> Result<()> {
        self.context.verify()?;
        let ask = || self.feeds.lock().get(&feed_key(ZEROING_STREAM)).map_or(Ok(true), |feed| feed.stream.is_idle());
        self.context.beside_captures(ask).map(drop)
    }

    /// Runs a library's code on this thread, at a time when nothing is being captured.
    pub fn run_library<T>(&self, queue: Option<&Arc<Queue>>, body: impl FnOnce() -> T) -> T {
        let _busy = self.context.library_code.await_entry();
        self.observe(queue, body)
    }

    /// Runs a library's code on this thread, where the observer can see it.
    pub fn observe<T>(&self, queue: Option<&Arc<Queue>>, body: impl FnOnce() -> T) -> T {
        if !self.is_watched {
            return body();
        }
        thread_local!(static ID: u32 = thread::id());
        let id = ID.with(|id| *id);
        self.in_library.lock().insert(id, InLibrary { since: Time::now(), queue: queue.cloned() });
        let result = body();
        self.in_library.lock().remove(&id);
        result
    }

    pub fn change_spoilt<T>(&self, change: impl FnOnce(&mut Spoilt) -> T) -> T {
        let mut spoilt = self.spoilt.lock();
        let was_empty = spoilt.is_empty();
        let result = change(&mut spoilt);
        for (address, is_spoilt) in spoilt.durable_news.drain(..) {
            self.channel.spoilt_durables.set(address, is_spoilt);
        }
        if spoilt.is_empty() != was_empty {
            self.channel.has_spoilt.store(was_empty.into(), Release);
        }
        result
    }
}

/// Lane, bit and stream, so that the streams behind one bit lie together.
type FeedKey = (usize, u32, u64);

pub fn feed_key(stream: u64) -> FeedKey {
    (lane_of(stream), bit_of(stream), stream)
}
