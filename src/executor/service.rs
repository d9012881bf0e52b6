//! The service thread: it owns the context, answers requests, and starts and stops the feeders.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

use super::channel::{Channel, Job, LANES, lane_of};
use super::feeder::{self, Feed, Shared, feed_key};
use super::hold::Hold;
use super::queue::{Queue, Reader, Writer};
use super::{enlist, is_fatal, lose, spawn};
use crate::engine::{self, Context, Memory, Pinned, Stream};
use crate::model::command::{HOUSE_STREAM, Reply, Request, Thing, is_pageable};
use crate::model::error::{Result, error, fail};
use crate::model::image::Image;
use crate::model::variables;
use crate::os::clock::Time;
use crate::os::lock;
use crate::os::log::log;
use crate::os::memory::Mapping;
use crate::os::thread::{self, Thread};

/// The slowest that a healthy driver pins, unpins or allocates memory.
const SLOWEST_BYTES_PER_MS: u64 = 256 << 10;

/// Starts an executor, whose first request is already in the channel. It ends after answering `Close`, or after
/// failing to open.
pub(super) fn start(channel: Arc<Channel>) -> Result<Thread> {
    let serve = move |channel: &Arc<Channel>| {
        let mut requests = Reader::new(channel.requests.clone());
        let mut answers = Writer::new(channel.answers.clone());
        let Some(Job { number, request: Request::Open { ordinal, is_watched }, region }) =
            channel.receive_request(&mut requests)?
        else {
            fail!(Internal, "an executor's first request was not to open");
        };
        let staging = region?.ok_or_else(|| error!(Internal, "the staging memory is missing"))?;
        let context = match Context::retain(ordinal) {
            Ok(context) => context,
            Err(error) => return channel.send_answer(&mut answers, &(number, Err(error))),
        };
        let mut service = Service::new(channel.clone(), context.clone(), is_watched, requests, answers);
        let last = match service.open(staging) {
            Ok(reply) => {
                let served = service.run(number, reply, &context).inspect_err(|error| lose(channel, error.clone()));
                served.map(|close| (close, Ok(())))
            }
            Err(error) => Ok((number, Err(error))),
        };
        let closed = service.close(&context).and(context.clone().release());
        if let Some(error) = closed.err().filter(|_| !channel.is_lost()) {
            log!(Warn, "while closing GPU {ordinal}: {}", error.message);
        }
        let (number, result) = last?;
        let result = result.map(|()| Reply::Closed { unfreed_blocks: service.memory.unfreed(&context) });
        channel.send_answer(&mut service.answers, &(number, result))
    };
    let ended = channel.clone();
    spawn(c"cuhold-service", channel.clone(), move || serve(&channel), move || ended.give_up())
}

struct Service {
    shared: Arc<Shared>,
    requests: Reader,
    answers: Writer,
    memory: Memory,
    pinned: Pinned,
    feeders: [Option<Thread>; LANES],
    /// Requests that wait for a quiet GPU.
    held: VecDeque<Job>,
}

impl Service {
    fn new(channel: Arc<Channel>, context: Arc<Context>, is_watched: bool, requests: Reader, answers: Writer) -> Self {
        let (memory, pinned) = (Memory::new(&context), Pinned::new(&context));
        let shared = Shared {
            channel,
            context,
            stamps: <_>::default(),
            feeds: <_>::default(),
            stopping: false.into(),
            is_watched,
            staging: 0.into(),
            spoilt: <_>::default(),
        };
        let (feeders, held) = Default::default();
        Self { shared: Arc::new(shared), requests, answers, memory, pinned, feeders, held }
    }

    fn open(&mut self, staging: Arc<Mapping>) -> Result<Reply> {
        let shared = self.shared.clone();
        shared.channel.shared.get_or_init(|| Arc::downgrade(&shared));
        enlist(&shared.channel, shared.context.info.ordinal)?;
        shared.context.bind()?;
        self.memory.open(&shared.context)?;
        self.create_stream(HOUSE_STREAM, shared.channel.house.clone())?;
        // Last, so that a failed open has nothing to unpin, which would need a quiet GPU.
        let staging = self.pinned.pin(staging)?;
        shared.staging.store(staging, Relaxed);
        Ok(Reply::Opened {
            staging,
            info: Box::new(shared.context.info.clone()),
            free_stalls: self.memory.free_stalls(),
        })
    }

    /// Serves until `Close`, and gives its number. It is answered once the context has been released.
    fn run(&mut self, opened: u64, reply: Reply, context: &Context) -> Result<u64> {
        let channel = self.shared.channel.clone();
        let mut hold = Hold::new(context);
        channel.send_answer(&mut self.answers, &(opened, Ok(reply)))?;
        loop {
            let ticket = channel.service.ticket();
            channel.service_turns.fetch_add(1, Relaxed);
            if channel.is_draining() && channel.is_lost() {
                self.prepare_to_destroy();
            }
            if context.is_stranded() {
                context.verify()?;
            }
            let job = channel.receive_request(&mut self.requests)?;
            let had_work = job.is_some();
            match job {
                Some(job) if self.needs_quiet(job.request) => self.held.push_back(job),
                Some(job) => self.answer(job)?,
                None => {}
            }

            self.drop_late_loads()?;
            if self.held.is_empty() {
                hold.reset();
            } else if let Some(_quiet) = hold.poll(channel.hurry.load(Relaxed) != 0) {
                while let Some(job) = self.held.pop_front() {
                    if let Request::Close = job.request {
                        self.unpin_all(context);
                        return Ok(job.number);
                    }
                    self.answer(job)?;
                }
            }

            if had_work && thread::spin(thread::spin_time(), || self.requests.has_more()) {
                continue;
            }
            if self.memory.due().has_passed() {
                let settled = self.memory.settle();
                self.heed(&settled);
            }
            if !self.requests.has_more() {
                channel.service.sleep(ticket, if self.held.is_empty() { self.memory.due() } else { hold.next_poll() });
            }
        }
    }

    /// Whether the driver would wait for running kernels.
    fn needs_quiet(&self, request: Request) -> bool {
        match request {
            Request::Load { .. } | Request::Global { .. } | Request::Destroy(Thing::Module(_)) | Request::Close => true,
            Request::Destroy(Thing::Pinned { address, .. }) => !is_pageable(address),
            Request::Destroy(Thing::Buffer { .. }) => self.memory.free_stalls(),
            _ => false,
        }
    }

    /// Refuses the loads that no one is waiting for any more.
    fn drop_late_loads(&mut self) -> Result<()> {
        let is_late = |job: &Job| matches!(job.request, Request::Load { deadline, .. } if Time(deadline).has_passed());
        while let Some(job) = self.held.iter().position(is_late).and_then(|at| self.held.remove(at)) {
            let late = error!(Timeout, "the GPU's streams were never idle, which loading a module needs; load earlier");
            self.shared.channel.send_answer(&mut self.answers, &(job.number, Err(late)))?;
        }
        Ok(())
    }

    fn answer(&mut self, job: Job) -> Result<()> {
        log!(Debug, "{:x?}", job.request);
        let verified = self.shared.context.verify();
        self.heed(&verified);
        let channel = self.shared.channel.clone();
        channel.slow_until.store(slow_until(job.request).0, Relaxed);
        let mut result = match job.request {
            Request::Destroy(thing) => self.destroy(thing).map(|()| Reply::Done),
            request => channel.check().and(verified).and_then(|()| self.perform(request, job.region?)),
        };
        channel.service_turns.fetch_add(1, Relaxed);
        channel.slow_until.store(0, Relaxed);
        self.heed(&result);
        if let (Request::Destroy(thing), Err(error)) = (job.request, &result) {
            if !channel.is_lost() {
                log!(Warn, "destroying {thing:x?} failed: {}", error.message);
            }
            result = Ok(Reply::Done);
        }
        channel.send_answer(&mut self.answers, &(job.number, result))
    }

    fn heed<T>(&self, result: &Result<T>) {
        if let Some(error) = result.as_ref().err().filter(|error| is_fatal(error)) {
            lose(&self.shared.channel, error.clone());
        }
    }

    fn perform(&mut self, request: Request, region: Option<Arc<Mapping>>) -> Result<Reply> {
        let Shared { context, stamps, .. } = &*self.shared;
        Ok(match (request, region) {
            (Request::CreateStream { stream }, Some(region)) => {
                self.create_stream(stream, Queue::over(region)?)?;
                Reply::Made(Thing::Stream(stream))
            }
            (Request::Allocate { bytes }, _) => match self.memory.allocate(bytes)? {
                Some(address) => {
                    self.shared.change_spoilt(|spoilt| spoilt.add_buffer(address, bytes));
                    Reply::Made(Thing::Buffer { address, bytes })
                }
                None => self.perform(Request::Memory, None)?,
            },
            (Request::Pin { bytes }, Some(region)) => {
                Reply::Made(Thing::Pinned { address: self.pinned.pin(region)?, bytes })
            }
            (Request::Load { .. }, Some(region)) => {
                // SAFETY: the host filled the region before it sent the request, and does not touch it again.
                let image = unsafe { region.contents() };
                let (module, kernels) = engine::load(context, image)?;
                let constants = Image::check(without_nul(image)).map(variables::constants).unwrap_or_default();
                self.shared.change_spoilt(|spoilt| spoilt.add_module(module, &kernels, constants));
                Reply::Loaded(Thing::Module(module), kernels)
            }
            (Request::Global { module }, Some(region)) => {
                // SAFETY: as for a load.
                let name = unsafe { region.contents() };
                // SAFETY: a module is unloaded only after the requests that were sent before.
                let (address, bytes) = unsafe { engine::global(context, module, name) }?;
                let name = String::from_utf8_lossy(without_nul(name));
                self.shared.change_spoilt(|spoilt| spoilt.add_variable(module, &name, address..address + bytes));
                Reply::Range { address, bytes }
            }
            (Request::Occupancy { function, threads, shared_bytes }, _) => {
                // SAFETY: a module is unloaded only after the requests that were sent before.
                let (threads, blocks) = unsafe { engine::occupancy(context, function, threads, shared_bytes) }?;
                Reply::Occupancy { threads, blocks }
            }
            (Request::Mapped { address }, _) => Reply::Range { address: self.pinned.mapped(address)?, bytes: 0 },
            (Request::Memory, _) => self.memory.usage().map(|(total, free)| Reply::Memory { total, free })?,
            (Request::Trim, _) => self.memory.trim().map(|()| Reply::Done)?,
            (Request::Elapsed { start, end }, _) => {
                // SAFETY: only this thread destroys stamps.
                Reply::Elapsed { milliseconds: unsafe { stamps.elapsed(context, start, end) }? }
            }
            (request, _) => fail!(Internal, "the request {request:?} is out of place"),
        })
    }

    fn create_stream(&mut self, number: u64, queue: Arc<Queue>) -> Result<()> {
        let (lane, shared) = (lane_of(number), self.shared.clone());
        if self.feeders[lane].is_none() {
            let feeder = spawn(c"cuhold-feeder", shared.channel.clone(), move || feeder::run(&shared, lane), || ())?;
            self.feeders[lane] = Some(feeder);
        }
        let feed = Arc::new(Feed { stream: Stream::create(&self.shared.context, queue.track())?, queue });
        lock(&self.shared.feeds).insert(feed_key(number), feed);
        Ok(())
    }

    fn stop_feeders(&mut self) {
        self.shared.stopping.store(true, Release);
        self.shared.channel.lanes.iter().for_each(|lane| lane.bell.ring());
        self.feeders.iter_mut().filter_map(Option::take).for_each(Thread::join);
    }

    /// Makes it true that nothing queued uses what the host asks to destroy, which after a loss the host cannot know.
    /// Gives `false` if the context is gone, and its objects must be forgotten instead.
    fn prepare_to_destroy(&mut self) -> bool {
        let channel = self.shared.channel.clone();
        if channel.is_lost() && !channel.is_drained.load(SeqCst) {
            self.stop_feeders();
            self.heed(&self.shared.drain());
            channel.is_drained.store(true, SeqCst);
            channel.progress.ring();
        }
        self.shared.context.is_alive()
    }

    fn destroy(&mut self, thing: Thing) -> Result<()> {
        let is_alive = self.prepare_to_destroy();
        self.shared.change_spoilt(|spoilt| spoilt.forget(thing));
        let Shared { context, stamps, feeds, .. } = &*self.shared;
        // SAFETY: the host destroys each thing once, after the work that uses it; and see `prepare_to_destroy`.
        unsafe {
            match thing {
                Thing::Stream(number) => {
                    let feed = lock(feeds).remove(&feed_key(number));
                    feed.filter(|_| is_alive).map_or(Ok(()), |feed| feed.stream.destroy())
                }
                Thing::Pinned { address, .. } => self.pinned.unpin(context, address),
                _ if !is_alive => Ok(()),
                Thing::Stamp(number) => stamps.destroy(context, number),
                Thing::Module(module) => {
                    let graphs = lock(feeds).values().map(|feed| feed.stream.drop_graphs()).fold(Ok(()), Result::and);
                    graphs.and(engine::unload(context, module))
                }
                Thing::Buffer { address, .. } => self.memory.free(address),
            }
        }
    }

    /// The part of closing that needs a quiet GPU.
    fn unpin_all(&mut self, context: &Context) {
        self.heed(&context.verify());
        self.prepare_to_destroy();
        // SAFETY: the host closes only after all work has finished; and see `prepare_to_destroy`.
        if let Err(error) = unsafe { self.pinned.unpin_all(context) } {
            log!(Debug, "while unpinning: {}", error.message);
        }
    }

    /// Destroys what `open` made.
    fn close(&mut self, context: &Context) -> Result<()> {
        self.stop_feeders();
        self.heed(&context.verify());
        let stream = self.destroy(Thing::Stream(HOUSE_STREAM));
        // SAFETY: the feeders have stopped, and the host has destroyed its buffers.
        unsafe { stream.and(self.pinned.unpin_all(context)).and(self.memory.close(context)) }
    }
}

fn without_nul(bytes: &[u8]) -> &[u8] {
    bytes.strip_suffix(b"\0").unwrap_or(bytes)
}

/// How long a request may keep the driver from other work before a watchdog begins to count.
fn slow_until(request: Request) -> Time {
    match request {
        Request::Load { deadline } => Time(deadline),
        Request::Allocate { bytes } | Request::Pin { bytes } | Request::Destroy(Thing::Pinned { bytes, .. })
            if bytes >= SLOWEST_BYTES_PER_MS =>
        {
            Time::after(Duration::from_millis(bytes / SLOWEST_BYTES_PER_MS))
        }
        _ => Time(0),
    }
}
