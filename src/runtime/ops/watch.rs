//! Making watches: on a link, or in a queue whose owner says when they are due.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::executor::CAPACITY;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::model::work::command::Mark;
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::Lock;
use crate::runtime::callback::{self, Stop};
use crate::runtime::handles::ids::check_kind;
use crate::runtime::handles::object::{Awaited, Object};
use crate::runtime::handles::table::{Entry, NO_LINK};
use crate::runtime::instance::Instance;
use crate::runtime::instance::scope::Scope;
pub use crate::runtime::instance::state::Action;
use crate::runtime::lifecycle::dispatch::{Next, dispatch, start_notifier};
use crate::runtime::lifecycle::restart::add_restorer;
use crate::runtime::link::wait::{RETRY, Wait};
use crate::runtime::link::watches::Watch;

#[derive(Clone, Copy)]
pub enum When {
    Done,
    Room,
    Lost,
    Restoring,
    Restarted,
}

/// Has `action` called once, when the condition holds for a device, a stream, an event, a transfer or a result.
pub fn watch(id: u64, when: When, action: Action) -> Result<u64> {
    let kind = match (Kind::of(id), when) {
        (_, When::Lost | When::Restoring | When::Restarted) => Kind::Device,
        (Some(kind @ (Kind::Device | Kind::Event | Kind::Transfer | Kind::Result)), When::Done) => kind,
        (Some(kind), When::Done) if kind != Kind::Stream => {
            fail!(
                InvalidArgument,
                "{id:#x} is {}, but only a device, stream, event, transfer, result or ticket is ever done",
                kind.noun()
            )
        }
        _ => Kind::Stream,
    };
    check_kind(id, kind)?;
    let instance = Instance::of(id, kind)?;
    let mut state = instance.lock();
    let (key, (awaited, watch)) = match when {
        When::Lost => (state.device(id)?.0.key, (Awaited::Loss, Watch::default())),
        When::Restoring => (state.device(id)?.0.key, (Awaited::Restoring, Watch::default())),
        When::Restarted => (state.device(id)?.0.key, (Awaited::RestartEnd, Watch::default())),
        When::Done | When::Room => {
            let mut scope = state.scope(id)?;
            (scope.link.key, for_progress(&mut scope, id, kind, when)?)
        }
    };
    start_notifier(instance, state.link(key))?;
    let ordinal = state.link(key).ordinal;
    let id = state.table.insert(Entry { link: key, ordinal, object: Object::Watch(Some(awaited)) })?;
    state.watch_actions.insert(id, action);
    if let (Awaited::Restoring, Some(gpu)) = (awaited, state.gpus.get_mut(&ordinal)) {
        add_restorer(instance, gpu, id);
    }
    let link = state.link(key);
    link.watches.add(awaited, id, watch);
    match awaited {
        Awaited::Mark(mark) => link.ring_at(mark),
        _ => link.channel.progress.ring(),
    }
    Ok(id)
}

/// What a watch for finished work or for room waits for first, and the rest of it.
fn for_progress(scope: &mut Scope<'_>, id: u64, kind: Kind, when: When) -> Result<(Awaited, Watch)> {
    const NOW: Awaited = Awaited::Time(Time(0));
    if kind == Kind::Transfer {
        let awaited = match scope.link.transfers.get(&id).and_then(|transfer| transfer.waits_for) {
            Some(Wait::Mark(mark)) => Awaited::Mark(mark),
            Some(Wait::Answer | Wait::Retry) => Awaited::Time(Time::after(RETRY)),
            None => NOW,
        };
        return Ok((awaited, Watch::default()));
    }
    if kind == Kind::Result {
        return Ok((Awaited::Mark(scope.awaiting(id)?.end), Watch::default()));
    }
    let mut work = scope.work_of(id)?;
    let mut further: Vec<Mark> = work.iter().map(|work| work.mark).collect();
    if let When::Room = when {
        for mark in &mut further {
            mark.position = mark.position.saturating_sub(CAPACITY / 2);
        }
        work.clear();
    }
    Ok((further.pop().map_or(NOW, Awaited::Mark), Watch { further, work }))
}

/// Makes a watch of the instance `owner` that fires when its id is put in a [`WatchQueue`].
pub fn watch_by_queue(owner: u64, action: Action) -> Result<u64> {
    let mut state = Instance::of(owner, Kind::Instance)?.lock();
    state.check_open(owner)?;
    let id = state.table.insert(Entry { link: NO_LINK, ordinal: 0, object: Object::Watch(None) })?;
    state.watch_actions.insert(id, action);
    Ok(id)
}

/// Watches that are due, with their results.
#[derive(Default)]
pub struct WatchQueue {
    due: Lock<VecDeque<(u64, Result<()>)>>,
    is_closed: AtomicBool,
    /// Whether the latest watch came at a slow pace.
    is_slow: AtomicBool,
    bell: Bell,
}

impl WatchQueue {
    pub fn push(&self, watch: u64, result: Result<()>) {
        self.push_paced(watch, result, false);
    }

    /// If such watches are due at a pace that `is_slow`, the next is not worth polling for.
    pub fn push_paced(&self, watch: u64, result: Result<()>, is_slow: bool) {
        self.is_slow.store(is_slow, SeqCst);
        self.due.lock().push_back((watch, result));
        self.bell.ring();
    }

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.bell.ring();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    /// It rings for a watch that is due, and at the close.
    pub fn bell(&self) -> &Bell {
        &self.bell
    }

    pub fn has_due(&self) -> bool {
        !self.due.lock().is_empty()
    }

    /// Fires the watches on this thread, until the queue is closed and empty.
    pub fn serve(&self, owner: u64) -> Result<(), Stop> {
        self.fire_until(owner, || self.is_closed())
    }

    /// Fires the watches on this thread, until the queue is empty.
    pub fn fire_due(&self, owner: u64) -> Result<(), Stop> {
        self.fire_until(owner, || true)
    }

    fn fire_until(&self, owner: u64, may_end: impl Fn() -> bool) -> Result<(), Stop> {
        let instance = Instance::of(owner, Kind::Instance).map_err(|_| Stop::Exiting)?;
        dispatch(instance, &self.bell, |_| match self.due.lock().pop_front() {
            Some((watch, result)) => Next::Fire(watch, result),
            None if may_end() => Next::End,
            None if self.is_slow.load(SeqCst) => Next::Rest,
            None => Next::Sleep(Time::NEVER),
        })?;
        callback::finish();
        Ok(())
    }
}
