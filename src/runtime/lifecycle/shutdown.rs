//! Shutting an instance down. This kills its handles, and waits while each link's supervisor takes that down.

use std::sync::Arc;

use crate::gate;
use crate::model::error::{Result, Status, fail, lost};
use crate::model::id::Kind;
use crate::os::thread::Thread;
use crate::runtime::callback;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::shut_down;
use crate::runtime::handles::object::{Awaited, Object};
use crate::runtime::instance::gpu::Gpu;
use crate::runtime::instance::state::{Report, Shutdown, State};
use crate::runtime::instance::{Instance, Locked, entered, inventory};
use crate::runtime::link::phase::{Phase, Role};
use crate::runtime::link::tally::Tally;

/// At exit it succeeds without doing anything.
pub fn shutdown(id: u64, timeout_ms: u32, report: &mut Report) -> Result<()> {
    match Instance::of(id, Kind::Instance).and_then(|instance| begin_and_wait(instance, id, timeout_ms, report)) {
        Err(error) if error.status == Status::Exiting => Ok(()),
        result => result,
    }
}

fn begin_and_wait(instance: &Instance, id: u64, timeout_ms: u32, report: &mut Report) -> Result<()> {
    let deadline = Deadline::new(timeout_ms)?;
    let mut state = instance.lock();
    if state.owner == id && timeout_ms != 0 && entered::is_inside(instance) {
        fail!(WouldDeadlock, "this thread has entered one of the instance's devices; call cuhold_leave first");
    }
    callback::may_wait_for_restart(timeout_ms)?;
    if state.owner != id {
        *report = state.unread_report.take_if(|(owner, _)| *owner == id).unwrap_or_default().1;
        return Ok(());
    }
    if state.shutdown.is_none() {
        instance.begin_closing();
        begin(&mut state);
        instance.changed.ring();
    }
    // Dropping a hook calls the host, so these are dropped only after `wait` has let go of the lock.
    let _hooks: Vec<_> = state.gpus.values_mut().filter_map(|gpu| gpu.restore.take()).collect();
    wait(instance, state, &deadline, report)
}

/// Kills the handles, and hands what they stood for to the supervisors.
fn begin(state: &mut State) {
    inventory::log_left_open(state);
    for listener in &state.listeners {
        listener.inbox.close();
    }
    let has_destructors = state.links.values().any(|link| link.guest.adopted > 0);
    for link in state.links.values_mut() {
        link.requests.collect();
        link.requests.destroyed = Tally::default();
        link.guest.destroyed = 0;
        link.guest.abandoned = 0;
        for never_to_come in [Awaited::Loss, Awaited::Restoring, Awaited::RestartEnd] {
            link.watches.fire(never_to_come, &Err(shut_down()));
        }
        link.begin_closing();
        // A worker that holds nothing of the host's is not waited for.
        if link.channel.has_worker() && (link.role == Role::Standby || link.opened().is_none()) {
            link.retire("its instance was shut down");
        }
    }
    let left_open = inventory::count(state);
    state.shutdown = Some(Shutdown { left_open, waiters: 0, is_overdue: false, has_destructors });
    for entry in state.table.drain().filter(|entry| !matches!(entry.object, Object::Event(None))) {
        if let Some(link) = state.links.get_mut(&entry.link) {
            link.leftovers.push_back(entry.object);
        }
    }
    if let Some(copier) = &state.copier {
        copier.stop();
    }
}

fn wait<'a>(instance: &'a Instance, mut state: Locked<'a>, deadline: &Deadline, report: &mut Report) -> Result<()> {
    let id = state.owner;
    let _quiet: Vec<_> = state.links.values().map(|link| link.channel.ask_for_quiet()).collect();
    if let Some(shutdown) = &mut state.shutdown {
        shutdown.waiters += 1;
    }
    // Another caller may conclude it.
    while state.owner == id {
        let epoch = instance.changed.epoch();
        *report = count(&state);
        if is_over(&state) {
            conclude(instance, state, None);
            break;
        }
        if deadline.at.has_passed() {
            let what = match state.links.values().any(|link| !link.guest.lent.is_empty()) {
                true => "another library to delete the DLPack tensors that it was given",
                false => "work, callbacks, entered threads and the driver to finish",
            };
            give_up(state);
            return Err(deadline.missed(&format!("{what} (things left: {})", report.remaining)));
        }
        drop(state);
        // Only exit ends the wait here. A missed deadline is for the next turn to notice, under the lock.
        deadline.sleep(instance.changed, epoch, "").or_else(|_| gate::check())?;
        state = instance.lock();
    }
    Ok(())
}

/// At the deadline: kills the workers, and lets no more of the host's functions start.
fn give_up(mut state: Locked<'_>) {
    if let Some(shutdown) = &mut state.shutdown {
        shutdown.waiters -= 1;
        shutdown.is_overdue = true;
    }
    for listener in &state.listeners {
        listener.inbox.discard();
    }
    for link in state.links.values_mut() {
        link.watches.cancel_all();
        if link.channel.has_worker() && link.phase() != Phase::Ended {
            link.channel.lose(&lost("its worker was killed at the deadline of a shutdown"));
        }
        link.channel.progress.ring();
    }
    state.watch_actions.clear();
    let dependents: Vec<_> = state.dependents.iter().map(|dependent| dependent.give_up.clone()).collect();
    drop(state);
    for give_up in dependents {
        give_up();
    }
}

fn is_over(state: &State) -> bool {
    state.compiles == 0
        && state.listeners.is_empty()
        && state.dependents.is_empty()
        && state.links.values().all(|link| link.phase() == Phase::Ended)
        && !state.gpus.values().any(Gpu::is_restarting)
}

/// For a thread that has just ended something that a shutdown waits for. If that was the last, and every caller of
/// shutdown has timed out, this concludes it.
pub fn note_ended(instance: &Instance, state: Locked<'_>) {
    if state.shutdown.as_ref().is_some_and(|shutdown| shutdown.waiters == 0) && is_over(&state) {
        let report = Some((state.owner, count(&state)));
        conclude(instance, state, report);
    } else {
        drop(state);
    }
    instance.changed.ring();
}

/// `note_ended`, for a thread that has taken its own handle out of the state. It leaves that for the next to join.
pub fn note_thread_ended(instance: &Instance, mut state: Locked<'_>, own: Option<Thread>) {
    let earlier = std::mem::replace(&mut state.last_thread, own);
    note_ended(instance, state);
    if let Some(earlier) = earlier {
        earlier.join();
    }
}

/// Frees the host's side, and the slot.
fn conclude(instance: &Instance, mut state: Locked<'_>, unread_report: Option<(u64, Report)>) {
    let vacant = State { unread_report, ..State::new(instance.ids, instance.changed, 0, Arc::default()) };
    let State { links, gpus, copier, last_thread, .. } = std::mem::replace(&mut *state, vacant);
    drop(state);
    let supervisors = links.into_values().filter_map(|link| link.supervisor);
    let restarts = gpus.into_values().filter_map(|gpu| gpu.thread);
    supervisors.chain(last_thread).chain(restarts).for_each(Thread::join);
    if let Some(copier) = copier {
        copier.join();
    }
    instance.vacate();
}

fn count(state: &State) -> Report {
    let left_open = state.shutdown.as_ref().map_or(0, |shutdown| shutdown.left_open);
    let remaining = (state.dependents.len() + state.listeners.len()) as u64;
    let mut report = Report { left_open, remaining, abandoned: state.abandoned, ..Report::default() };
    for link in state.links.values() {
        let has_ended = link.phase() == Phase::Ended;
        if !link.channel.is_stranded() {
            let destroyed = if link.twins.is_backstage { Tally::default() } else { link.requests.destroyed };
            report.destroyed = report.destroyed.combine(destroyed, u64::saturating_add);
            report.contexts += u64::from(has_ended && link.has_opened() && link.role != Role::Retired);
        }
        report.adopted += link.guest.destroyed;
        report.abandoned += link.guest.abandoned + link.requests.abandoned;
        report.remaining += link.requests.live.resources() + link.guest.adopted + u64::from(!has_ended);
    }
    report
}
