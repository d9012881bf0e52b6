//! The queues between the host and the engine, and the threads that consume them.
//!
//! An executor serves one instance on one GPU. Its service thread answers requests, some of which may block. Its
//! feeder threads issue the streams' commands and report their completion, and make no call that can block.

mod abort;
mod assertion;
mod board;
mod channel;
mod failures;
mod feeder;
mod greeting;
mod hold;
mod local;
mod note;
mod pageable;
mod post;
mod queue;
mod record;
mod service;
mod spoilt;
mod track;
mod vigil;
mod window;
mod worker;

pub use channel::{Channel, LANES, MAX_CALLS, MAX_DESTROYS, lane_of, without_advice};
pub use failures::KEPT as KEPT_FAILURES;
pub use local::Local;
pub use queue::{CAPACITY, Counter, Queue, Reader, Writer, encode};
pub use record::{MAX_SUSPECTS, Named, Suspect};
pub use spoilt::{MAX_CAUSE_BYTES, SPOILT_ADVICE};
pub use worker::serve_worker;

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};

use self::channel::Side;
use self::post::Post;
use self::worker::Worker;
pub use crate::engine::check_usable as check_usable_here;
use crate::model::command::OPEN;
use crate::model::device::DeviceInfo;
use crate::model::error::{Error, Result, Status};
use crate::model::text::without_middle;
use crate::os::surroundings::Surroundings;
use crate::os::thread::{self, Thread};
use crate::os::{lock, plug_standard_streams};
use crate::{engine, gate};

/// An executor that has not been started.
pub struct Executor {
    pub channel: Arc<Channel>,
    worker: Option<Worker>,
}

impl Executor {
    /// `gpu` is the one that an earlier executor opened, if this one is to take its place.
    pub fn new(surroundings: &Arc<Surroundings>, in_worker: bool, gpu: Option<&DeviceInfo>) -> Result<Self> {
        plug_standard_streams();
        if !in_worker {
            let post = Post::Thread { regions: Mutex::default(), answers: Mutex::default() };
            let channel = Channel::new(post, Side::Both)?;
            channel.surroundings.get_or_init(|| surroundings.clone());
            return Ok(Self { channel, worker: None });
        }
        let surroundings = gpu.map_or_else(|| surroundings.clone(), |gpu| surroundings.showing_only(gpu).into());
        Worker::prepare(surroundings).map(|(channel, worker)| Self { channel, worker: Some(worker) })
    }

    /// Its first request must be in the channel. The thread ends with the executor: after `Close`, or a failed `Open`.
    pub fn start(self) -> Option<Thread> {
        let started = match self.worker {
            Some(worker) => worker.start(self.channel.clone()),
            None => service::start(self.channel.clone()),
        };
        started.map_err(|error| self.channel.fail_to_start(error)).ok()
    }
}

impl Channel {
    /// Answers `Open` in place of an executor that never ran.
    fn fail_to_start(&self, mut error: Error) {
        // Short enough for the queue, as the host cannot post to itself.
        error.message = without_middle(&error.message, 460);
        let _ = self.send_answer(&mut Writer::new(self.answers.clone()), &(OPEN, Err(error)));
        self.give_up();
    }

    /// Makes sure that an executor that has failed to open ends.
    pub fn dismiss_failed(&self) {
        self.is_closing.store(true, SeqCst);
        if let Post::Process(socket) = &self.post {
            socket.hang_up();
        }
    }
}

/// The executors of this process, which a fault reaches all of. Taken only after `gate::claim_driver`.
static CHANNELS: Mutex<Vec<Weak<Channel>>> = Mutex::new(Vec::new());

fn enlist(channel: &Arc<Channel>, ordinal: u32) -> Result<()> {
    let mut channels = lock(&CHANNELS);
    channels.retain(|channel| channel.strong_count() > 0);
    channels.push(Arc::downgrade(channel));
    engine::check_usable(ordinal)
}

/// Gives up the device, for an error that leaves the executor unable to go on.
fn report_loss(channel: &Channel, cause: &Error) {
    channel.lose(cause);
    if let Some(fault) = engine::fault() {
        lock(&CHANNELS).iter().filter_map(Weak::upgrade).for_each(|channel| channel.lose(fault));
    }
}

/// `report_loss` on an executor's thread, which at exit goes no further.
fn lose(channel: &Channel, cause: Error) {
    report_loss(channel, &cause);
    if cause.status == Status::Exiting {
        thread::sleep_forever();
    }
}

/// Whether an error concerns the whole device, and not only the command that met it.
fn is_fatal(error: &Error) -> bool {
    matches!(error.status, Status::DeviceLost | Status::Exiting)
}

/// Starts a thread whose failure or panic loses the device.
fn spawn(
    name: &'static CStr,
    channel: Arc<Channel>,
    body: impl FnOnce() -> Result<()> + Send + 'static,
    at_end: impl FnOnce() + Send + 'static,
) -> Result<Thread> {
    thread::spawn(name, move || {
        let body = || match channel.surroundings.get() {
            Some(surroundings) => surroundings.apply(body),
            None => body(),
        };
        if let Err(error) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|p| Err(Error::from_panic(&*p))) {
            lose(&channel, error);
        }
        if gate::is_exiting() {
            thread::sleep_forever();
        }
        at_end();
    })
}
