//! A link's supervisor: the thread that starts its executor, does what falls due while the host is making no call, and
//! takes the link down.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;

use super::watchdog::Watchdog;
use super::{close, shutdown, teardown};
use crate::diagnostics::log::log;
use crate::diagnostics::trace;
use crate::executor::{self, Channel, Executor, Intent};
use crate::model::device::version_name;
use crate::model::error::{Result, lost};
use crate::model::work::request::Request;
use crate::os::clock::Time;
use crate::os::thread::{self, Thread};
use crate::runtime::instance::Instance;
use crate::runtime::instance::settings::{Mode, Settings};
use crate::runtime::instance::state::State;
use crate::runtime::link::Link;
use crate::runtime::link::phase::{Phase, Role};

/// A standby starts this much later, so that making its context does not slow the first work after an open or restart.
const STANDBY_DELAY: Duration = Duration::from_millis(30);

/// Called under the lock, with the link's key, each time that the supervisor finds it lost.
pub type OnLoss = fn(&'static Instance, &mut State, u64);

struct Supervisor {
    instance: &'static Instance,
    key: u64,
    channel: Arc<Channel>,
    on_loss: OnLoss,
}

/// Makes a link and starts its supervisor. Gives the link's key.
pub fn start(
    instance: &'static Instance,
    state: &mut State,
    ordinal: u32,
    in_worker: bool,
    on_loss: OnLoss,
) -> Result<u64> {
    state.check_open(state.owner)?;
    forget_failed_links(state);

    let environment = state.settings.environment.clone();
    let executor = if in_worker {
        let earlier = state.gpus.get(&ordinal).map(|gpu| &state.links[&gpu.link]);
        Executor::in_worker(environment, earlier.filter(|link| link.has_opened()).map(|link| &link.info))?
    } else {
        Executor::in_process(environment, state.settings.mode != Mode::InProcess)?
    };
    let key = instance.ids.serial()?;
    let Settings { hang_timeout_ms, has_standby, is_in_pool, limits, .. } = *state.settings;
    let reserves_slots = has_standby || is_in_pool;
    let open = Request::Open { ordinal, is_watched: hang_timeout_ms != 0, reserves_slots, limits };
    let mut link = Box::new(Link::new(key, ordinal, executor.channel.clone(), open)?);
    let supervisor = Supervisor { instance, key, channel: executor.channel.clone(), on_loss };
    link.supervisor = Some(thread::spawn(c"cuhold-link", move || supervisor.run(executor, hang_timeout_ms))?);
    state.links.insert(key, link);
    Ok(key)
}

/// Links that failed to open have stayed so that their errors could be read.
fn forget_failed_links(state: &mut State) {
    state.links.retain(|_, link| {
        let is_candidate = state.gpus.get(&link.ordinal).is_some_and(|gpu| gpu.candidate == link.key);
        if link.phase() != Phase::Ended || is_candidate {
            return true;
        }
        if let Some(supervisor) = link.supervisor.take() {
            supervisor.join();
        }
        false
    });
    state.gpus.retain(|_, gpu| state.links.contains_key(&gpu.link));
}

impl Supervisor {
    fn run(&self, executor: Executor, hang_timeout_ms: u32) {
        self.delay_standby();
        let executor = executor.start();
        let mut watchdog = Watchdog::new(hang_timeout_ms);
        self.supervise(&mut watchdog);
        self.await_executors_end(&watchdog);
        // A stranded executor's thread may never end, and is detached by being dropped.
        if let Some(executor) = executor.filter(|_| !self.channel.is_stranded()) {
            executor.join();
        }
        self.instance.changed.ring();
        self.join_other_threads();
        self.end();
    }

    fn delay_standby(&self) {
        let end = Time::after(STANDBY_DELAY);
        loop {
            let epoch = self.channel.progress.epoch();
            let is_standby = self.instance.lock().link(self.key).role == Role::Standby;
            if !is_standby || end.has_passed() || self.channel.is_lost() {
                return;
            }
            self.channel.progress.sleep(epoch, end);
        }
    }

    /// Returns once the executor has been told to end.
    fn supervise(&self, watchdog: &mut Watchdog) {
        let Self { instance, key, ref channel, on_loss } = *self;
        let start = Time::now();
        loop {
            let epoch = channel.progress.epoch();
            channel.notice_loss();
            let mut state = instance.lock();
            close::let_go_for_objects(&mut state, key);
            let is_held = state.shutdown.is_some() && state.stream_users > 0;
            let link = state.link(key);
            if link.poll_open() {
                log_open(link, start);
                instance.changed.ring();
            }
            if do_what_is_due(link, is_held) {
                return;
            }
            let spares_expiry = link.requests.spares.expiry.unwrap_or(Time::NEVER);
            let alarm = watchdog.inspect(link).min(spares_expiry).min(executor::strand_if_overdue(channel));
            if channel.is_lost() {
                on_loss(instance, &mut state, key);
                instance.changed.ring();
            }
            drop(state);
            channel.progress.sleep(epoch, alarm);
        }
    }

    fn await_executors_end(&self, watchdog: &Watchdog) {
        let channel = &self.channel;
        let limit = if channel.has_worker() { watchdog.end_by() } else { Time::NEVER };
        loop {
            let epoch = channel.progress.epoch();
            channel.notice_loss();
            if limit.has_passed() {
                channel.lose(&lost("its worker hung as it was closing"));
            }
            let alarm = limit.min(executor::strand_if_overdue(channel));
            if channel.is_gone() {
                return;
            }
            channel.progress.sleep(epoch, alarm);
        }
    }

    /// They are needed for as long as a device's handle refers to the link, which may be well after it has closed.
    fn join_other_threads(&self) {
        while let epoch = self.channel.progress.epoch()
            && !self.instance.lock().is_unwanted(self.key)
        {
            self.channel.progress.sleep(epoch, Time::NEVER);
        }
        let mut state = self.instance.lock();
        let link = state.link(self.key);
        link.advance_to(Phase::Joining);
        let (notifier, guests) = (link.watches.notifier.take(), std::mem::take(&mut link.guest.threads));
        let twin_maker = link.twins.thread.take();
        drop(state);
        notifier.into_iter().chain(twin_maker).chain(guests).for_each(Thread::join);
    }

    fn end(&self) {
        let mut state = self.instance.lock();
        let link = state.link(self.key);
        link.requests.collect();
        link.advance_to(Phase::Ended);
        let is_retired = link.role == Role::Retired;
        let has_stranded_context = self.channel.is_stranded() && link.has_opened();
        state.abandoned += std::mem::take(&mut link.requests.abandoned) + u64::from(has_stranded_context);
        if is_retired && state.shutdown.is_none() {
            // Freeing its memory is slow, so the link is dropped after the lock.
            let mut link = state.links.remove(&self.key);
            shutdown::note_thread_ended(self.instance, state, link.as_mut().and_then(|link| link.supervisor.take()));
        } else {
            // It stays, for the report of a shutdown or for its error to be read.
            shutdown::note_ended(self.instance, state);
        }
    }
}

/// Gives `true` once the executor is ending. Otherwise the link's bell will ring when there is more to do.
fn do_what_is_due(link: &mut Link, is_held: bool) -> bool {
    if link.opened().is_none() {
        link.requests.ring_at_answer();
        return false;
    }
    if link.has_failed_to_open() {
        link.channel.phases.intend(Intent::End);
        link.channel.attachments.hang_up();
        return true;
    }
    link.tidy();
    if link.requests.spares.expiry.is_some_and(Time::has_passed) {
        link.requests.free_spares();
    }
    if !link.objects.dying.is_empty() || link.requests.is_holding() {
        link.requests.ring_at_answer();
    }
    for mark in link.next_frees() {
        link.ring_at(mark);
    }
    link.phase() == Phase::Closing && !is_held && teardown::advance(link)
}

/// For a link whose executor has just answered the request to open.
fn log_open(link: &Link, since: Time) {
    let Link { ordinal, info, .. } = link;
    let place = match link.channel.worker.load(Relaxed) {
        _ if !link.channel.has_worker() => "this process".to_owned(),
        0 => "a worker".to_owned(),
        worker if link.role == Role::Standby => format!("a standby worker, process {worker}"),
        worker => format!("a worker, process {worker}"),
    };
    let failure = link.opened().and_then(|opened| opened.as_ref().err());
    match failure {
        None => {
            let version = version_name(info.driver_version);
            let ms = since.elapsed().as_millis();
            log!(Info, "opened GPU {ordinal} ({}, CUDA {version}) in {place}, after {ms} ms", info.name);
        }
        Some(_) if link.role == Role::Retired => return,
        Some(why) => log!(Warn, "could not open GPU {ordinal} in {place}: {}", why.message),
    }
    trace::span("open", since, || json!({ "gpu": ordinal, "in": place, "failure": failure.map(|why| &why.message) }));
}
