//! Dropping references: one by `close`, or all of an instance's by `shutdown`.

use std::sync::MutexGuard;
use std::sync::atomic::Ordering::SeqCst;

use super::ids::never_issued;
use super::instance::Instance;
use super::state::{State, shut_down};
use super::table::{Buffer, Entry, Object};
use super::tally::Tally;
use super::wait::Deadline;
use super::{enter, inventory, pool, restart};
use crate::gate;
use crate::model::command::Thing;
use crate::model::error::{Result, Status, fail, lost};
use crate::model::id::Kind;
use crate::os::thread::Thread;

#[derive(Default)]
pub struct Report {
    pub left_open: u64,
    pub contexts: u64,
    pub destroyed: Tally,
    pub adopted: u64,
    pub abandoned: u64,
    pub remaining: u64,
}

/// A shutdown that has begun.
pub struct Shutdown {
    left_open: u64,
    /// Calls that are waiting for it. With none, the last of our threads to end concludes it.
    waiters: usize,
}

/// At exit, close and shutdown succeed without doing anything.
fn unless_exiting(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.status == Status::Exiting { Ok(()) } else { Err(error) })
}

pub fn close(id: u64) -> Result<()> {
    if id == 0 || gate::is_exiting() {
        return Ok(());
    }
    let kind = Kind::of(id).ok_or_else(|| never_issued(id))?;
    if kind == Kind::Instance {
        fail!(InvalidArgument, "{id:#x} is an instance; end it with cuhold_shutdown");
    }
    unless_exiting(Instance::of(id, kind).and_then(|instance| {
        if instance.ids.is_inherited(id) {
            return Ok(());
        }
        let mut state = instance.lock();
        if let Some(entry) = state.table.close(id)? {
            discard(&mut state, id, entry);
        }
        Ok(())
    }))
}

/// Destroys what a closed handle stood for, once the work so far that could use it has finished.
pub(super) fn discard(state: &mut State, id: u64, Entry { link, object, .. }: Entry) {
    if let Object::Pooled(pool::Handle::Watch(notice)) = &object {
        notice.cancel();
    }
    if let Object::Transfer(Some(transfer)) = object {
        return transfer.abandon(state, None);
    }
    let Some(link) = state.links.get_mut(&link) else { return };
    let marks = match object {
        Object::Watch(mark) => {
            link.watches.cancel(mark, id);
            // A retired link's notifier ends with its last watch.
            return link.leftovers.iter().for_each(|_| link.channel.progress.ring());
        }
        Object::Device
        | Object::Event(None)
        | Object::Transfer(_)
        | Object::Pooled(_)
        | Object::Image(_)
        | Object::Stale { .. } => {
            return;
        }
        // What the general path below comes to when there are no marks, at much less cost to a warm allocation.
        Object::Buffer(Buffer { address, bytes, owner: None, .. }) if link.is_idle() => {
            let thing = Thing::Buffer { address, bytes };
            link.requests.collect();
            link.doom(thing);
            link.requests.destroy(thing);
            return link.requests.flush();
        }
        Object::Stream(stream) => vec![link.mark(stream.number)],
        Object::Event(Some(ref recording)) => vec![recording.work.mark],
        Object::Buffer(ref buffer @ Buffer { owner: None, .. }) => {
            let mut marks = buffer.uses.marks(link);
            marks.extend(link.failure_marks(buffer.thing()));
            marks
        }
        Object::Buffer(_) | Object::Pinned(_) | Object::Module(_) | Object::Kernel(..) | Object::Adopted(_) => {
            link.mark_all()
        }
    };
    link.requests.collect();
    if let Some(thing) = object.into_unneeded() {
        link.bury(thing, &marks);
    }
    link.requests.flush();
}

pub fn shutdown(id: u64, timeout_ms: u32, report: &mut Report) -> Result<()> {
    unless_exiting(Instance::of(id, Kind::Instance).and_then(|instance| {
        let deadline = Deadline::new(timeout_ms)?;
        let mut state = instance.lock();
        if state.owner == id && timeout_ms != 0 && enter::is_inside(instance) {
            fail!(WouldDeadlock, "this thread has entered one of the instance's devices; call cuhold_leave first");
        }
        restart::check_not_restoring(timeout_ms)?;
        if state.owner != id {
            *report = state.unread_report.take_if(|(owner, _)| *owner == id).unwrap_or_default().1;
            return Ok(());
        }
        if state.shutdown.is_none() {
            instance.begin_closing();
            begin(&mut state);
            instance.changed.ring();
        }
        // These are released after `finish` has let go of the lock.
        let _hooks: Vec<_> = state.gpus.values_mut().filter_map(|gpu| gpu.restore.take()).collect();
        finish(instance, state, &deadline, report)
    }))
}

/// Kills the handles, and hands the rest to the keepers.
fn begin(state: &mut State) {
    inventory::log_left_open(state);
    state.listeners.iter().for_each(|listener| listener.inbox.close());
    for link in state.links.values_mut() {
        link.requests.collect();
        link.requests.destroyed = Tally::default();
        (link.guest.destroyed, link.guest.abandoned) = (0, 0);
        link.watches.end_notices(&Err(shut_down()));
        link.begin_teardown();
        // A worker that holds nothing of the host's is not waited for.
        if link.channel.has_worker() && (link.is_standby || link.opened.is_none()) {
            link.is_retired = true;
            link.channel.lose(&lost("its instance was shut down"));
        }
    }
    state.shutdown = Some(Shutdown { left_open: state.table.len() as u64, waiters: 0 });
    for entry in state.table.drain().filter(|entry| !matches!(entry.object, Object::Event(None))) {
        if let Some(leftovers) = state.links.get_mut(&entry.link).and_then(|link| link.leftovers.as_mut()) {
            leftovers.push_back(entry.object);
        }
    }
    state.copier.iter().for_each(|copier| copier.stop());
}

fn finish<'a>(
    instance: &'a Instance,
    mut state: MutexGuard<'a, State>,
    deadline: &Deadline,
    report: &mut Report,
) -> Result<()> {
    let id = state.owner;
    let _hurries: Vec<_> = state.links.values().map(|link| link.channel.hurry()).collect();
    state.shutdown.iter_mut().for_each(|shutdown| shutdown.waiters += 1);
    // Another caller may conclude it.
    while state.owner == id {
        let ticket = instance.changed.ticket();
        *report = count(&state);
        if is_over(&state) {
            conclude(instance, state, None);
            break;
        }
        if deadline.at.has_passed() {
            give_up(&mut state);
            let what = "work, callbacks, entered threads and the driver to finish";
            return Err(deadline.missed(&format!("{what} ({} things remain)", report.remaining)));
        }
        drop(state);
        // The deadline is for the next turn to notice, under the lock.
        deadline.sleep(&instance.changed, ticket, "").or_else(|_| gate::check())?;
        state = instance.lock();
    }
    Ok(())
}

fn give_up(state: &mut State) {
    state.shutdown.iter_mut().for_each(|shutdown| shutdown.waiters -= 1);
    state.listeners.iter().for_each(|listener| listener.inbox.discard());
    state.pools.iter().for_each(|(pool, _)| pool.give_up());
    for link in state.links.values_mut() {
        link.watches.cancel_all();
        link.guest.is_silenced = true;
        if link.channel.has_worker() && !link.has_ended {
            link.channel.lose(&lost("its worker was killed at the deadline of a shutdown"));
        }
        link.channel.progress.ring();
    }
}

fn is_over(state: &State) -> bool {
    state.compiles == 0
        && state.listeners.is_empty()
        && state.pools.is_empty()
        && state.links.values().all(|link| link.has_ended)
        && state.gpus.values().all(|gpu| !gpu.is_restarting)
}

/// For one of our threads that is about to end.
pub(super) fn conclude_if_unawaited(instance: &Instance, state: MutexGuard<'_, State>) {
    if state.shutdown.as_ref().is_some_and(|shutdown| shutdown.waiters == 0) && is_over(&state) {
        let report = Some((state.owner, count(&state)));
        conclude(instance, state, report);
    }
}

/// Frees the host's side, and the slot.
fn conclude(instance: &Instance, mut state: MutexGuard<'_, State>, unread_report: Option<(u64, Report)>) {
    let vacant = State { unread_report, ..State::new(instance.ids, 0, <_>::default()) };
    let State { links, gpus, copier, last_keeper, .. } = std::mem::replace(&mut *state, vacant);
    drop(state);
    let keepers = links.into_values().filter_map(|link| link.keeper).chain(last_keeper);
    keepers.chain(gpus.into_values().filter_map(|gpu| gpu.thread)).for_each(Thread::join);
    copier.into_iter().for_each(|copier| copier.join());
    instance.vacate();
}

fn count(state: &State) -> Report {
    let left_open = state.shutdown.as_ref().map_or(0, |shutdown| shutdown.left_open);
    let remaining = (state.pools.len() + state.listeners.len()) as u64;
    let mut report = Report { left_open, remaining, abandoned: state.abandoned, ..Report::default() };
    for link in state.links.values() {
        let had_context = link.has_ended && link.opened == Some(Ok(())) && !link.is_retired;
        if !link.channel.is_stranded.load(SeqCst) {
            report.destroyed = report.destroyed.combine(link.requests.destroyed, u64::saturating_add);
            report.contexts += u64::from(had_context);
        }
        report.adopted += link.guest.destroyed;
        report.abandoned += link.guest.abandoned + link.requests.abandoned;
        report.remaining += link.requests.live.things() + link.guest.adopted + u64::from(!link.has_ended);
    }
    report
}
