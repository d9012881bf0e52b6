//! Asking for a restart, by a call or automatically. A thread of our own does it, so that callers can share one restart
//! and give up on it.

use std::cell::Cell;
use std::sync::Arc;

use super::instance::Instance;
use super::keeper;
use super::link::Link;
use super::replace::Restart;
use super::requests::Question;
use super::state::{State, shut_down};
use super::wait::{Deadline, Poll, RUNS_CALLBACKS};
use crate::executor::Suspect;
use crate::gate;
use crate::model::command::Request;
use crate::model::error::{Error, Result, Status, fail, lost};
use crate::model::id::Kind;
use crate::os::log::log;
use crate::os::thread::{self, Thread};

thread_local! {
    /// While this thread runs or releases a restore hook: the address of the channel that is reserved for it.
    pub(super) static RESTORING: Cell<usize> = const { Cell::new(0) };
}

/// The host's restore hook. Its last reference must not be dropped under the instance's lock.
pub struct Restore {
    /// Gets a handle of the device. A failure reads "returned ...".
    pub(super) run: Box<dyn Fn(u64) -> Result<(), String> + Send + Sync>,
    release: Box<dyn Fn() + Send + Sync>,
    generation: u32,
}

impl Restore {
    pub fn new(
        run: impl Fn(u64) -> Result<(), String> + Send + Sync + 'static,
        release: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self { run: Box::new(run), release: Box::new(release), generation: gate::generation() }
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        if !gate::is_exiting() && gate::generation() == self.generation {
            (self.release)();
        }
    }
}

/// What an instance knows of one GPU, through every link that it has had to it.
#[derive(Default)]
pub struct Gpu {
    /// The keys of the link that the device's handles refer to, of the one that a restart is trying, and of the
    /// standby. Each is 0 if there is none.
    pub link: u64,
    pub candidate: u64,
    pub standby: u64,
    pub is_restarting: bool,
    /// What the restart is waiting for.
    pub stage: String,
    /// How many restarts have ended, how many of them well, and how the latest did.
    pub rounds: u64,
    pub restarts: u64,
    pub failure: Option<Error>,
    /// What the latest restart began from.
    pub cause: Option<Error>,
    pub suspects: Vec<Suspect>,
    is_automatic: bool,
    pub restore: Option<Arc<Restore>>,
    pub thread: Option<Thread>,
}

pub fn restart(device: u64, timeout_ms: u32) -> Result<()> {
    let instance = Instance::of(device, Kind::Device)?;
    let deadline = Deadline::new(timeout_ms)?;
    let mut state = instance.lock();
    let (ordinal, has_worker) = state.device(device).map(|(link, _)| (link.ordinal, link.channel.has_worker()))?;
    let owner = state.owner;
    drop(state);
    // That another library has destroyed the context comes to light only when the executor has something to do.
    if !has_worker && timeout_ms != 0 {
        let question =
            Question { instance, id: device, deadline: &deadline, what: "the driver to answer", region: None };
        match question.ask(|_| Ok(Poll::Ready(Request::Memory)), |_, _| Ok(())) {
            Err(error) if error.status == Status::Timeout => return Err(error),
            _ => {}
        }
    }
    restart_gpu(instance, owner, ordinal, &deadline)
}

/// The hook is made only once nothing can fail, because dropping it releases the host's context.
pub fn automate(device: u64, restore: impl FnOnce() -> Option<Restore>) -> Result<()> {
    let mut state = Instance::of(device, Kind::Device)?.lock();
    let (link, gpu) = state.device(device)?;
    gpu.is_automatic = true;
    let earlier = std::mem::replace(&mut gpu.restore, restore().map(Arc::new));
    link.channel.progress.ring();
    drop(state);
    drop(earlier);
    Ok(())
}

pub fn abort(device: u64) -> Result<()> {
    let mut state = Instance::of(device, Kind::Device)?.lock();
    let (link, _) = state.device(device)?;
    // A device that another library destroyed has no work left, and can still be restarted in this process.
    if !link.channel.is_lost() {
        link.channel.abort(&lost("cuhold_device_abort was called"));
    }
    Ok(())
}

/// Whether this is one of our threads, and is running a restore hook or any other function of the host's.
pub fn is_in_callback() -> bool {
    RUNS_CALLBACKS.get() || RESTORING.get() != 0
}

/// Refuses a call that waits for restarts, inside a restore hook.
pub(super) fn check_not_restoring(timeout_ms: u32) -> Result<()> {
    if timeout_ms != 0 && RESTORING.get() != 0 {
        fail!(WouldDeadlock, "a restore hook cannot wait for a restart or a shutdown; return a failure instead");
    }
    Ok(())
}

pub(super) fn restart_gpu(instance: &'static Instance, owner: u64, ordinal: u32, deadline: &Deadline) -> Result<()> {
    check_not_restoring(deadline.timeout_ms)?;
    let mut joined = None;
    loop {
        let ticket = instance.changed.ticket();
        let mut state = instance.lock();
        // By now the slot may be another instance's.
        state.check_open(owner)?;
        let State { gpus, links, .. } = &mut *state;
        let gpu = gpus.get_mut(&ordinal).ok_or_else(shut_down)?;
        if joined.is_some_and(|round| gpu.rounds > round) {
            return gpu.failure.clone().map_or(Ok(()), Err);
        }
        if !gpu.is_restarting {
            let Some(link) = links.get(&gpu.link).filter(|link| link.channel.is_lost()) else { return Ok(()) };
            begin(instance, gpu, link)?;
        }
        joined = Some(gpu.rounds);
        if deadline.at.has_passed() {
            return Err(deadline.missed(&gpu.stage));
        }
        drop(state);
        deadline.sleep(&instance.changed, ticket, "").or_else(|_| gate::check())?;
    }
}

/// For the keeper of a lost link. A restart that has given up is not begun again by itself.
pub(super) fn after_loss(instance: &'static Instance, state: &mut State, key: u64) {
    let link = &state.links[&key];
    if let Some(gpu) = state.gpus.get_mut(&link.ordinal)
        && gpu.is_automatic
        && gpu.link == key
        && !gpu.is_restarting
        && gpu.failure.is_none()
        && state.shutdown.is_none()
        && link.channel.is_lost()
    {
        gpu.failure = begin(instance, gpu, link).err();
    }
}

/// Starts a standby if there should be one. Without it a restart is only slower, so a failure is not an error.
pub(super) fn keep_standby(instance: &'static Instance, state: &mut State, ordinal: u32) {
    let Some(gpu) = state.gpus.get(&ordinal).filter(|gpu| state.settings.has_standby && gpu.standby == 0) else {
        return;
    };
    if let Some(why) = state.links.get(&gpu.link).and_then(|link| link.info.bars_overlap()) {
        return log!(Warn, "GPU {ordinal} has no standby: {why}");
    }
    match keeper::start(instance, state, ordinal, true) {
        Ok(key) => (state.link(key).is_standby, state.gpus.entry(ordinal).or_default().standby) = (true, key),
        Err(why) => log!(Warn, "GPU {ordinal} has no standby: {}", why.message),
    }
}

fn begin(instance: &'static Instance, gpu: &mut Gpu, lost: &Link) -> Result<()> {
    gate::check()?;
    let ordinal = lost.ordinal;
    // Not joined under the lock: it may be running the destructors of a hook's thread-locals, which may call us.
    let earlier = gpu.thread.take();
    gpu.thread = Some(thread::spawn(c"cuhold-restart", move || {
        earlier.into_iter().for_each(Thread::join);
        Restart { instance, ordinal }.run();
    })?);
    (gpu.is_restarting, gpu.stage) = (true, "the device to restart".to_owned());
    if gpu.failure.is_none() {
        (gpu.cause, gpu.suspects) = (lost.channel.check().err(), lost.channel.record().suspects.clone());
    }
    Ok(())
}
