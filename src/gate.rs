//! The process's state: running, exiting or forked. Every driver call passes through here.
//!
//! There is no lock, so that a fork cannot leave one held.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use crate::model::error::{Error, Result, error};
use crate::os::clock::Time;
use crate::os::fork::{SlowCalls, wiped};
use crate::os::paging::OurFaults;
use crate::os::{environment, exit, library};

/// How long exit waits for the driver calls under way.
const EXIT_PATIENCE: Duration = Duration::from_millis(800);
/// How much of that it leaves threads to come to rest, before it looks whether any is compiling.
const SETTLING: Duration = Duration::from_millis(200);
/// The fewest page faults between two looks that it takes for that. NVIDIA's compiler has several hundred a second.
const COMPILERS_FAULTS: u64 = 64;
/// How long it may wait for the driver's compiler, which crashes if the driver is torn down under it.
const COMPILING: Duration = Duration::from_secs(60);
/// How long it may wait for a GPU to open. That takes its turn behind every other process that is opening one.
const OPENING: Duration = Duration::from_secs(10);

/// The latest generation given out, in this process or in those that it was forked from.
static LATEST_GENERATION: AtomicU32 = AtomicU32::new(0);
/// The generation in which cuhold began to use the driver, or 0.
static DRIVER_GENERATION: AtomicU32 = AtomicU32::new(0);

#[cfg(not(loom))]
library::at_load!(on_load);

/// Does what cannot wait, because the host may change directory, fork or replace its files before its first call.
extern "C" fn on_load() {
    library::home();
    environment::installation();
    library::earlier_copy();
    generation();
    watch_main_thread();
}

/// A number that is different in a forked child, and never 0.
pub fn generation() -> u32 {
    let word = &wiped().generation;
    if word.load(Acquire) == 0 {
        let next = LATEST_GENERATION.fetch_add(1, Relaxed) + 1;
        let _ = word.compare_exchange(0, next, SeqCst, SeqCst);
    }
    word.load(Acquire)
}

/// Fails if cuhold began to use the driver in a process that this one was forked from.
pub fn check_driver() -> Result<()> {
    if [0, generation()].contains(&DRIVER_GENERATION.load(SeqCst)) { Ok(()) } else { Err(forked()) }
}

/// Notes that this process is about to initialise the driver. Fails as `check_driver` does.
pub fn claim_driver() -> Result<()> {
    let _ = DRIVER_GENERATION.compare_exchange(0, generation(), SeqCst, SeqCst);
    check_driver()
}

pub fn forked() -> Error {
    error!(
        Forked,
        "this process was forked after CUDA was initialised, so it cannot use CUDA in-process; use auto or isolated \
         mode, fork before opening a device (listing devices is safe), or exec in the child"
    )
}

pub fn is_exiting() -> bool {
    wiped().is_exiting.load(SeqCst)
}

pub fn check() -> Result<()> {
    if is_exiting() { Err(exiting()) } else { Ok(()) }
}

#[cold]
pub fn exiting() -> Error {
    error!(Exiting, "the process is exiting, so the GPU can no longer be used; finish GPU work before exit begins")
}

/// Leave to call the driver. Exit waits a while for it to be dropped.
pub struct Pass(&'static AtomicU32);

pub fn pass() -> Result<Pass> {
    // Feeders pass all the time, so threads take the counts in turn, and rarely share one.
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Relaxed));
    let counts = &wiped().calls;
    enter(&counts[NUMBER.with(|number| number % counts.len())].0)
}

/// A pass that exit waits for until it is as old as `OPENING`.
pub fn pass_to_open() -> Result<Pass> {
    slow_pass(&wiped().openings, OPENING)
}

/// A pass that exit waits for until it is as old as `COMPILING`.
pub fn pass_to_compile() -> Result<Pass> {
    slow_pass(&wiped().compiles, COMPILING)
}

fn slow_pass(kind: &'static SlowCalls, patience: Duration) -> Result<Pass> {
    kind.awaited_until.fetch_max(Time::after(patience).0, SeqCst);
    enter(&kind.count)
}

fn enter(count: &'static AtomicU32) -> Result<Pass> {
    let pass = Pass(count);
    // This and `close` each announce themselves and then look for the other, so at least one of them sees it.
    pass.0.fetch_add(1, SeqCst);
    check().map(|()| pass)
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

/// A pass for the host's own CUDA code on a thread of ours. If that code calls `exit`, the pass is not waited for.
pub struct GuestPass {
    _pass: Pass,
}

thread_local!(static GUEST_IN: Cell<u32> = const { Cell::new(0) });

pub fn guest_pass() -> Result<GuestPass> {
    pass().map(|_pass| GuestPass { _pass }).inspect(|_| GUEST_IN.set(generation()))
}

impl Drop for GuestPass {
    fn drop(&mut self) {
        GUEST_IN.set(0);
    }
}

/// Exit handlers run newest first, and ours must run before the driver's. So it is registered again after each of the
/// moments at which the driver may have registered one.
#[derive(Clone, Copy)]
pub enum Moment {
    Init,
    DriverInitialised,
    ContextMade,
    ModuleLoaded,
    /// With a worker none of those comes, and the host has made more globals since `Init`.
    DeviceOpened,
}

pub fn watch_exit(after: Moment) {
    static REGISTERED: [AtomicBool; 5] = [const { AtomicBool::new(false) }; 5];
    if !REGISTERED[after as usize].swap(true, Relaxed) {
        exit::at_exit(close);
    }
}

/// For when a library's code may have registered exit handlers of its own.
pub fn watch_exit_again() {
    exit::at_exit(close);
}

/// On the main thread, arranges for the gate to close before any exit handler runs.
pub fn watch_main_thread() {
    // A fork makes its caller the main thread.
    thread_local!(static ASKED_IN: Cell<u32> = const { Cell::new(0) });
    if ASKED_IN.replace(generation()) != generation() {
        exit::at_main_thread_exit(close);
    }
}

extern "C" fn close() {
    #[cfg(not(loom))]
    crate::os::crash::end_if_reporting();
    wiped().is_exiting.store(true, SeqCst);
    // A second thread that exits meanwhile waits too, or it would tear the driver down for the first.
    if wiped().exit_has_waited.load(Acquire) {
        return;
    }
    let own = u32::from(GUEST_IN.get() == generation());
    wait_while_compiling(|| wiped().calls.iter().map(|count| count.0.load(SeqCst)).fold(0, u32::wrapping_add) == own);
    for kind in [&wiped().openings, &wiped().compiles] {
        wait(Time(kind.awaited_until.load(SeqCst)), || kind.count.load(SeqCst) == 0);
    }
    wiped().exit_has_waited.store(true, Release);
}

/// Waits for `EXIT_PATIENCE`, and as long again each time that our threads have brought in memory meanwhile. Nothing
/// else shows that CUDA is compiling a library's kernels, which it does inside the call that first uses them.
fn wait_while_compiling(is_over: impl Fn() -> bool) {
    let start = Time::now();
    let mut deadline = Time::after(EXIT_PATIENCE);
    if wait(Time::after(SETTLING), &is_over) {
        return;
    }
    let mut faults = OurFaults::now();
    while !wait(deadline, &is_over) && start.elapsed() < COMPILING / 2 {
        let earlier = std::mem::replace(&mut faults, OurFaults::now());
        if faults.since(&earlier) < COMPILERS_FAULTS {
            return;
        }
        deadline = Time::after(start.elapsed());
    }
}

/// Says whether it was over in time.
fn wait(deadline: Time, is_over: impl Fn() -> bool) -> bool {
    while !is_over() {
        if deadline.has_passed() {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    true
}
