//! Pools: running jobs on several executors, so that none is lost or delivered twice.
//!
//! Each member of a pool is a private instance with one device, and a thread that runs it. All that must outlive a
//! member (modules, constants, values, each run's inputs) is kept here, in ordinary memory. The lock of the pool's
//! schedule may be taken under the owning instance's, and so may a member instance's; never the other way round.

mod area;
mod batch;
mod globals;
mod member;
mod notice;
mod plan;
mod schedule;
mod seat;
mod shift;
mod slot;
mod slots;

pub mod asset;
pub mod job;
pub mod run;
pub mod status;
pub mod ticket;
pub mod variable;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use self::member::Member;
pub(super) use self::notice::{Notice, watch};
use self::schedule::Schedule;
use crate::gate;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::os::bell::Bell;
use crate::os::lock;
use crate::os::thread::{self, Thread};
use crate::runtime::instance::Instance;
use crate::runtime::table::{Entry, NO_LINK, Object};
use crate::runtime::wait::Deadline;
use crate::runtime::{Mode, Report, Settings, init, listing, shutdown};

pub const MAX_MEMBERS: usize = 64;
const MAX_IN_FLIGHT: u32 = 256;
const MAX_QUEUE: u32 = 1 << 20;
/// A member's own calls are not those of the host, whose timeout may be too short for them.
const LEAST_MEMBER_TIMEOUT_MS: u32 = 60_000;
/// How long a run that no one wants may stay on the GPU before its worker is killed.
const UNWANTED_LIMIT: Duration = Duration::from_secs(10);

/// For each number, 0 is the default.
pub struct Options<'a> {
    pub ordinals: &'a [u32],
    pub workers_per_gpu: u32,
    pub in_flight: u32,
    pub queue_limit: u32,
    pub tries: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub members: u32,
    pub left_out: u32,
    pub waiting: u64,
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub retried: u64,
}

pub struct Pool {
    instance: &'static Instance,
    /// That instance's id.
    owner: u64,
    members: Vec<Member>,
    schedule: Mutex<Schedule>,
    /// Rung when the queue has room, an asset is installed, or a member's phase changes.
    changed: Bell,
    notices: notice::Queue,
    /// Nothing needs it any more, and so it has no runs.
    is_closed: AtomicBool,
    /// A shutdown's deadline has passed.
    is_given_up: AtomicBool,
}

/// What a pool's handle, and each of its jobs, tickets and watches, has a share in.
pub struct Lease(Arc<Pool>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.notices.bell.ring();
    }
}

pub enum Handle {
    Pool(Arc<Lease>),
    Job(Arc<job::Job>),
    Ticket(ticket::Claim),
    Watch(Arc<Notice>),
}

impl Handle {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Pool(_) => Kind::Pool,
            Self::Job(_) => Kind::Job,
            Self::Ticket(_) => Kind::Ticket,
            Self::Watch(_) => Kind::Watch,
        }
    }

    fn into_entry(self) -> Entry {
        Entry { link: NO_LINK, ordinal: 0, object: Object::Pooled(self) }
    }
}

/// Looks up a handle of one of the kinds above.
fn find<T>(id: u64, kind: Kind, pick: impl FnOnce(&Handle) -> Option<T>) -> Result<T> {
    let mut state = Instance::of(id, kind)?.lock();
    let picked = if let Object::Pooled(handle) = &state.table.get(id)?.object { pick(handle) } else { None };
    Ok(picked.expect("an id has the kind of its object"))
}

fn lease_of(pool: u64) -> Result<Arc<Lease>> {
    find(pool, Kind::Pool, |handle| if let Handle::Pool(lease) = handle { Some(lease.clone()) } else { None })
}

pub fn create(owner: u64, options: &Options<'_>) -> Result<u64> {
    let instance = Instance::of(owner, Kind::Instance)?;
    let deadline = instance.deadline()?;
    instance.renew_surroundings(&mut instance.lock(), owner, false)?;
    let settings = instance.lock().settings.clone();
    let within = |name, value: u32, default, limit| match value {
        0 => Ok(default),
        _ if value > limit => fail!(InvalidArgument, "`{name}` is {value}, past the limit of {limit}"),
        _ => Ok(value),
    };
    let workers = within("workers_per_gpu", options.workers_per_gpu, 1, MAX_MEMBERS as u32)?;
    let in_flight = within("in_flight", options.in_flight, 16, MAX_IN_FLIGHT)?;
    let queue_limit = within("queue_limit", options.queue_limit, 1024, MAX_QUEUE)?;
    let tries = within("tries", options.tries, 3, u32::MAX)?;
    let ordinals = match options.ordinals {
        [] => listing::all_ordinals(&settings.surroundings, &deadline)?,
        given => given.to_vec(),
    };
    let ordinals: Vec<u32> = (0..workers).flat_map(|_| ordinals.iter().copied()).collect();
    if ordinals.len() > MAX_MEMBERS {
        fail!(InvalidArgument, "a pool may have {MAX_MEMBERS} members, not {}", ordinals.len());
    }

    // A watchdog would take a batch of runs that have turned slow for a hang.
    let batch_limit = if options.in_flight == 0 && settings.hang_timeout_ms == 0 { batch::MAX_RUNS } else { 1 };

    let settings = Settings {
        mode: if settings.mode == Mode::InProcess { Mode::InProcess } else { Mode::Isolated },
        call_timeout_ms: settings.call_timeout_ms.max(LEAST_MEMBER_TIMEOUT_MS),
        has_fixed_surroundings: true,
        ..Settings::clone(&settings)
    };
    let mut pool = Pool {
        instance,
        owner,
        members: Vec::new(),
        schedule: Schedule::new(&ordinals, in_flight as usize, batch_limit, queue_limit as usize, tries).into(),
        changed: Bell::default(),
        notices: <_>::default(),
        is_closed: false.into(),
        is_given_up: false.into(),
    };
    for ordinal in ordinals {
        let member = init(settings.clone()).inspect_err(|_| pool.dismiss_members(0))?;
        pool.members.push(Member::new(member, ordinal));
    }
    let pool = Arc::new(pool);
    let lease = start(&pool).inspect_err(|_| pool.dismiss_members(0))?;
    pool.wait(&deadline, "the pool's GPUs to open", |schedule| schedule.verdict_on_opening())?;
    pool.insert(Handle::Pool(lease))
}

fn start(pool: &Arc<Pool>) -> Result<Arc<Lease>> {
    let mut state = pool.instance.lock();
    state.check_open(pool.owner)?;
    let kept = pool.clone();
    state.pools.push((pool.clone(), thread::spawn(c"cuhold-pool", move || keep(&kept))?));
    Ok(Arc::new(Lease(pool.clone())))
}

/// The pool's own thread: it starts the members, fires watches until the pool is closed, and takes it down.
fn keep(pool: &Arc<Pool>) {
    let start = |index| {
        let shared = pool.clone();
        let started = thread::spawn(c"cuhold-member", move || member::run(&shared, index));
        started.map_err(|why| pool.update(|schedule| schedule.leave_out(index, why))).ok()
    };
    let threads: Vec<Thread> = (0..pool.members.len()).filter_map(start).collect();
    if !notice::serve(pool) {
        return;
    }
    pool.members.iter().for_each(Member::poke);
    // A shutdown that times out kills its workers.
    pool.dismiss_members(UNWANTED_LIMIT.as_millis() as u32);
    pool.dismiss_members(u32::MAX);
    threads.into_iter().for_each(Thread::join);

    let mut state = pool.instance.lock();
    let own = state.pools.iter().position(|(other, _)| Arc::ptr_eq(other, pool)).map(|at| state.pools.remove(at).1);
    let earlier = std::mem::replace(&mut state.last_keeper, own);
    shutdown::conclude_if_unawaited(pool.instance, state);
    pool.instance.changed.ring();
    earlier.into_iter().for_each(Thread::join);
}

impl Pool {
    fn lock(&self) -> MutexGuard<'_, Schedule> {
        lock(&self.schedule)
    }

    /// Changes the schedule, and tells whoever that may concern.
    fn update<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.lock();
        let result = change(&mut schedule);
        let (concerned, is_news) = (schedule.concerned(), std::mem::take(&mut schedule.has_news));
        let (doomed, notices) = (schedule.take_hopeless(), schedule.take_room_watches());
        drop(schedule);
        (0..self.members.len())
            .filter(|index| concerned >> index & 1 != 0)
            .for_each(|index| self.members[index].poke());
        doomed.into_iter().for_each(|(run, error)| run.ticket.settle(Err(error)));
        notices.into_iter().for_each(|notice| self.notices.push(notice, Ok(())));
        if is_news {
            self.changed.ring();
        }
        result
    }

    /// Repeats `attempt` until it gives something.
    fn wait<T>(
        &self,
        deadline: &Deadline,
        what: &str,
        mut attempt: impl FnMut(&mut Schedule) -> Option<Result<T>>,
    ) -> Result<T> {
        loop {
            let ticket = self.changed.ticket();
            let failure = match self.update(&mut attempt) {
                Some(Ok(value)) => return Ok(value),
                other => other.and_then(Result::err),
            };
            // Exit and shutdown stop the members, which is then not the reason to give.
            gate::check()?;
            self.instance.lock().check_open(self.owner)?;
            failure.map_or(Ok(()), Err)?;
            deadline.sleep(&self.changed, ticket, what)?;
        }
    }

    fn insert(&self, handle: Handle) -> Result<u64> {
        let mut state = self.instance.lock();
        state.check_open(self.owner)?;
        state.table.insert(handle.into_entry())
    }

    fn dismiss_members(&self, timeout_ms: u32) {
        for member in &self.members {
            let _ = shutdown(member.instance, timeout_ms, &mut Report::default());
        }
    }

    fn is_ending(&self) -> bool {
        self.is_closed.load(SeqCst) || self.is_given_up.load(SeqCst) || gate::is_exiting()
    }

    /// Kills the workers, and lets no more callbacks start.
    pub(super) fn give_up(&self) {
        self.is_given_up.store(true, SeqCst);
        self.members.iter().for_each(Member::poke);
        self.dismiss_members(0);
    }
}
