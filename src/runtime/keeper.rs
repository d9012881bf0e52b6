//! A link's keeper: the thread that does what is due while the host is making no call, and that takes the link down.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::instance::Instance;
use super::link::Link;
use super::requests::unexpected;
use super::settings::Mode;
use super::state::State;
use super::table::Object;
use super::watchdog::Watchdog;
use super::{restart, shutdown, story};
use crate::executor::{Channel, Executor};
use crate::model::command::{OPEN, Reply, Request};
use crate::model::error::{Result, lost};
use crate::os::clock::Time;
use crate::os::thread::{self, Thread};

/// A standby starts this much later, so that making its context does not slow the first work after an open or restart.
const STANDBY_DELAY: Duration = Duration::from_millis(150);

/// Makes a link and starts its keeper, which starts the executor. Gives the link's key.
pub fn start(instance: &'static Instance, state: &mut State, ordinal: u32, in_worker: bool) -> Result<u64> {
    state.check_open(state.owner)?;
    // Links that failed to open have stayed for their errors to be read.
    state.links.retain(|_, link| {
        let is_read = link.has_ended && state.gpus.get(&link.ordinal).is_none_or(|gpu| gpu.candidate != link.key);
        link.keeper.take_if(|_| is_read).into_iter().for_each(Thread::join);
        !is_read
    });
    state.gpus.retain(|_, gpu| state.links.contains_key(&gpu.link));

    let earlier = state.gpus.get(&ordinal).map(|gpu| &state.links[&gpu.link]);
    let gpu = earlier.filter(|link| link.opened == Some(Ok(()))).map(|link| &link.info);
    let executor = Executor::new(&state.settings.surroundings, in_worker, gpu)?;
    executor.channel.is_confined.store(state.settings.mode == Mode::InProcess, SeqCst);
    let (key, hang_timeout_ms) = (instance.ids.serial()?, state.settings.hang_timeout_ms);
    let mut link = Box::new(Link::new(key, ordinal, executor.channel.clone(), hang_timeout_ms != 0)?);
    link.keeper = Some(thread::spawn(c"cuhold-keeper", move || {
        let channel = executor.channel.clone();
        await_turn(instance, key, &channel);
        let executor = executor.start();
        keep(instance, key, &channel, Watchdog::new(hang_timeout_ms));
        // Dropping a stranded executor's thread detaches it.
        executor.filter(|_| !channel.is_stranded.load(SeqCst)).into_iter().for_each(Thread::join);
        end(instance, key, &channel);
    })?);
    state.links.insert(key, link);
    Ok(key)
}

fn await_turn(instance: &Instance, key: u64, channel: &Channel) {
    let turn = Time::after(STANDBY_DELAY);
    loop {
        let ticket = channel.progress.ticket();
        if !instance.lock().link(key).is_standby || turn.has_passed() || channel.is_lost() {
            return;
        }
        channel.progress.sleep(ticket, turn);
    }
}

fn keep(instance: &'static Instance, key: u64, channel: &Channel, mut watchdog: Watchdog) {
    let start = Time::now();
    loop {
        let ticket = channel.progress.ticket();
        let mut state = instance.lock();
        let link = state.link(key);
        if link.opened.is_none() && poll_open(link) {
            story::opened(link, start);
            instance.changed.ring();
        }
        if tend(link) {
            break;
        }
        let alarm = watchdog.inspect(link).min(link.requests.spares.expiry.unwrap_or(Time::NEVER));
        let alarm = alarm.min(channel.judge_abort());
        if channel.is_lost() {
            restart::after_loss(instance, &mut state, key);
            instance.changed.ring();
        }
        drop(state);
        channel.progress.sleep(ticket, alarm);
    }
    let limit = if channel.has_worker() { watchdog.end_by() } else { Time::NEVER };
    loop {
        let ticket = channel.progress.ticket();
        if limit.has_passed() {
            channel.lose(&lost("its worker hung as it was closing"));
        }
        let alarm = limit.min(channel.judge_abort());
        if channel.is_gone() {
            return;
        }
        channel.progress.sleep(ticket, alarm);
    }
}

fn end(instance: &Instance, key: u64, channel: &Channel) {
    instance.changed.ring();
    while let ticket = channel.progress.ticket()
        && !instance.lock().is_unwanted(key)
    {
        channel.progress.sleep(ticket, Time::NEVER);
    }
    let mut state = instance.lock();
    let link = state.link(key);
    link.guest.is_dismissed = true;
    let threads = [link.watches.notifier.take(), link.guest.thread.take()];
    drop(state);
    channel.progress.ring();
    threads.into_iter().flatten().for_each(Thread::join);

    let mut state = instance.lock();
    let link = state.link(key);
    link.requests.collect();
    let has_stranded_context = channel.is_stranded.load(SeqCst) && link.opened == Some(Ok(()));
    state.abandoned += std::mem::take(&mut link.requests.abandoned) + u64::from(has_stranded_context);
    if state.link(key).is_retired && state.shutdown.is_none() {
        let mut link = state.links.remove(&key);
        let earlier = std::mem::replace(&mut state.last_keeper, link.as_mut().and_then(|link| link.keeper.take()));
        drop(state);
        earlier.into_iter().for_each(Thread::join);
    } else {
        state.link(key).has_ended = true;
        shutdown::conclude_if_unawaited(instance, state);
    }
    instance.changed.ring();
}

/// Takes in the answer to the request to open, and says whether it has come.
fn poll_open(link: &mut Link) -> bool {
    link.opened = link.requests.claim(OPEN).map(|answer| match answer? {
        Reply::Opened { info, staging, free_stalls } => {
            link.requests.spares.is_allowed = !free_stalls && link.leftovers.is_none();
            (link.info, link.staging.address) = (*info, staging);
            Ok(())
        }
        other => Err(unexpected(&other)),
    });
    link.opened.is_some()
}

/// Does what can be done now, and has the bell rung when there is more. Gives `true` once the executor is ending.
///
/// This is the order of teardown: finish the work, and wait for entered threads to leave; destroy what was closed
/// earlier, then what was left open; and last have the executor destroy its own objects and release the context.
fn tend(link: &mut Link) -> bool {
    match link.opened {
        None => {
            link.requests.ring_at_answer();
            return false;
        }
        Some(Err(_)) => {
            link.channel.dismiss_failed();
            return true;
        }
        Some(Ok(())) => {}
    }
    link.tidy();
    if link.requests.spares.expiry.is_some_and(Time::has_passed) {
        link.requests.free_spares();
    }
    link.next_graves().for_each(|mark| link.ring_at(mark));
    if link.leftovers.is_none() || link.guest.entered > 0 || link.guest.unfinished_calls > 0 && link.channel.is_lost() {
        return false;
    }
    if let Some(&unfinished) = link.mark_all().first() {
        link.ring_at(unfinished);
        return false;
    }
    // The executor and the guest thread take turns, so that the order holds between them too.
    while link.guest.doomed == 0
        && let Some(leftovers) = &mut link.leftovers
        && let Some(object) = leftovers.front()
        && (link.requests.is_idle() || !matches!(object, Object::Adopted(_)))
    {
        if let Some(remains) = leftovers.pop_front().and_then(Object::into_unneeded) {
            link.bury(remains, &[]);
        }
    }
    if !link.requests.is_idle() {
        link.requests.flush();
        link.requests.ring_at_answer();
        return false;
    }
    if link.guest.adopted > 0 {
        return false;
    }
    link.channel.is_closing.store(true, SeqCst);
    // A worker that is about to be killed has not been told to destroy its things, so it must not release the context.
    if !(link.channel.has_worker() && link.channel.is_gone()) {
        let _ = link.requests.send(Request::Close, None);
    }
    true
}
