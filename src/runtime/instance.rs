//! Instances, and the slots that hold them.
//!
//! A slot is never freed, so finding one needs no lock and no count. A forked child leaves each inherited slot's lock
//! and state alone, and puts in its place a new slot made from the parts that can be read without the lock.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use super::ids::{Ids, check_kind, never_issued};
use super::settings::Settings;
use super::state::{Scope, State};
use super::table::NO_LINK;
use super::wait::{Deadline, Poll};
use crate::gate::{self, Moment};
use crate::model::error::{Result, fail};
use crate::model::id::{self, Kind, SLOTS};
use crate::os::bell::Bell;
use crate::os::{lock, trace};

static TABLE: [AtomicPtr<Instance>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];

/// A slot, and the instance that is in it.
pub(super) struct Instance {
    generation: u32,
    /// Kept in reach, or a leak checker would fail a forked child at its exit.
    _inherited: Option<&'static Self>,
    pub ids: &'static Ids,
    is_claimed: AtomicBool,
    /// The instance's id, from its init until its shutdown begins.
    open: AtomicU64,
    /// The state's settings, for a forked child, which cannot take the lock. They are alive while `open` is set.
    settings: AtomicPtr<Settings>,
    call_timeout_ms: AtomicU32,
    state: Mutex<State>,
    /// Rung when a link has opened, is lost or has ended, a restart has ended, or shutdown has begun.
    pub changed: Bell,
}

pub fn init(settings: Settings) -> Result<u64> {
    gate::check()?;
    let settings = Arc::new(settings.settle()?);
    settings.surroundings.apply(trace::start)?;
    gate::watch_exit(Moment::Init);
    gate::watch_main_thread();

    let Some(instance) = (0..SLOTS).map(Instance::in_slot).find(|slot| !slot.is_claimed.swap(true, Acquire)) else {
        fail!(OutOfMemory, "a process may have {SLOTS} instances at a time; shut some down");
    };
    let id = instance.ids.issue(Kind::Instance)?;
    instance.call_timeout_ms.store(settings.call_timeout_ms, Relaxed);
    instance.settings.store(Arc::as_ptr(&settings).cast_mut(), Relaxed);
    let mut state = instance.lock();
    (state.owner, state.settings, state.shutdown) = (id, settings, None);
    instance.open.store(id, Release);
    Ok(id)
}

pub fn read_environment(id: u64) -> Result<()> {
    let instance = Instance::of(id, Kind::Instance)?;
    instance.renew_surroundings(&mut instance.lock(), id, true)
}

pub fn check(id: u64) -> Result<()> {
    let kind = Kind::of(id).ok_or_else(|| never_issued(id))?;
    let mut state = Instance::of(id, kind)?.lock();
    if kind == Kind::Instance {
        return state.check_open(id);
    }
    if state.table.get(id)?.link == NO_LINK { Ok(()) } else { state.scope(id).map(drop) }
}

impl Instance {
    /// This process's slot at `index`, made on first use.
    #[cold]
    fn in_slot(index: usize) -> &'static Self {
        let generation = gate::generation();
        loop {
            let current = TABLE[index].load(Acquire);
            // SAFETY: a pointer in the table is null, or came from a box that is never freed.
            let inherited = match unsafe { current.as_ref() } {
                Some(slot) if slot.generation == generation => return slot,
                other => other,
            };
            let new = Box::into_raw(Box::new(Self::new(index, generation, inherited)));
            if TABLE[index].compare_exchange(current, new, AcqRel, Acquire).is_err() {
                // SAFETY: another thread's slot went in instead, so no one else has seen this one.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }

    fn new(index: usize, generation: u32, inherited: Option<&'static Self>) -> Self {
        let ids = Box::leak(Box::new(Ids::new(index, inherited.map(|slot| slot.ids))));
        let open = inherited.map_or(0, |slot| slot.open.load(Acquire));
        // SAFETY: the instance was open at the fork, and this process never changes or frees an inherited slot's state.
        let settings = inherited.filter(|_| open != 0).map(|slot| unsafe { &*slot.settings.load(Relaxed) }.clone());
        let settings = Arc::new(settings.unwrap_or_default());
        Self {
            generation,
            _inherited: inherited,
            ids,
            is_claimed: (open != 0).into(),
            open: open.into(),
            settings: Arc::as_ptr(&settings).cast_mut().into(),
            call_timeout_ms: settings.call_timeout_ms.into(),
            state: Mutex::new(State::new(ids, open, settings)),
            changed: Bell::default(),
        }
    }

    /// The slot that issued a handle of this kind, whether or not the handle is still open. Fails at exit.
    #[inline(always)]
    pub fn of(id: u64, kind: Kind) -> Result<&'static Self> {
        gate::check()?;
        check_kind(id, kind)?;
        // SAFETY: as in `in_slot`.
        let slot = unsafe { TABLE[id::slot(id)].load(Acquire).as_ref() };
        let slot =
            slot.map(|slot| if slot.generation == gate::generation() { slot } else { Self::in_slot(id::slot(id)) });
        slot.filter(|slot| slot.ids.has_issued(id)).ok_or_else(|| never_issued(id))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn call_timeout_ms(&self) -> u32 {
        self.call_timeout_ms.load(Relaxed)
    }

    /// The deadline of a call that has no timeout of its own.
    pub fn deadline(&self) -> Result<Deadline> {
        Deadline::new(self.call_timeout_ms())
    }

    /// On a thread of the host's: copies the environment again, unless the instance `id` already depends on its copy.
    pub fn renew_surroundings(&self, state: &mut State, id: u64, is_asked: bool) -> Result<()> {
        state.check_open(id)?;
        let is_unused = state.pools.is_empty() && state.links.values().all(|link| matches!(link.opened, Some(Err(_))));
        let is_due = is_unused && (is_asked || !state.settings.has_fixed_surroundings);
        if !is_due && (!is_asked || state.settings.has_fixed_surroundings) {
            return Ok(());
        }
        let mut settings = Settings::clone(&state.settings);
        if is_due {
            settings.surroundings = settings.surroundings.recapture()?.into();
        }
        settings.has_fixed_surroundings |= is_asked;
        let settings = Arc::new(settings);
        // Before the old ones are freed, for a child that is forked meanwhile.
        self.settings.store(Arc::as_ptr(&settings).cast_mut(), Release);
        state.settings = settings;
        Ok(())
    }

    /// From now on a forked child does not inherit the instance.
    pub fn begin_closing(&self) {
        self.open.store(0, Release);
    }

    /// Lets a later instance have the slot.
    pub fn vacate(&self) {
        self.is_claimed.store(false, Release);
    }

    /// Repeats `attempt` on the handle's link, waiting without the lock for whatever it names, until it is ready.
    pub fn until<T>(
        &self,
        id: u64,
        deadline: &Deadline,
        what: &str,
        mut attempt: impl FnMut(&mut Scope<'_>) -> Result<Poll<T>>,
    ) -> Result<T> {
        loop {
            let mut state = self.lock();
            let mut scope = state.scope(id)?;
            let blocker = match attempt(&mut scope)? {
                Poll::Ready(value) => return Ok(value),
                Poll::Wait(wait) => scope.link.blocker(wait),
            };
            drop(state);
            blocker.wait(deadline, what)?;
        }
    }
}

/// Runs `action` once on the handle's link, which must be healthy.
pub(super) fn with<T>(id: u64, kind: Kind, action: impl FnOnce(&mut Scope<'_>) -> Result<T>) -> Result<T> {
    action(&mut Instance::of(id, kind)?.lock().scope(id)?)
}
