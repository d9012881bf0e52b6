//! The threads that make calls which may wait.
//!
//! libuv's pool will not do: four waits would hold up every file and DNS call, and a stuck one would block exit. These
//! threads are never joined. Only a few run calls at once, but a call that is taking long stops counting.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

/// How many tasks run at once, apart from those that have been running for `LONG_TASK`.
const MAX_SHORT_TASKS: usize = 4;
const LONG_TASK: Duration = Duration::from_millis(10);
const MAX_THREADS: usize = 256;
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// For how long a thread polls for the next task before it sleeps: about what waking it would cost.
const SPIN_TIME: Duration = Duration::from_micros(50);

type Task = Box<dyn FnOnce() + Send>;

struct State {
    tasks: VecDeque<Task>,
    /// When each running task started.
    running: Vec<Instant>,
    threads: usize,
    /// Set by a shutdown and cleared by the next task: an idle thread ends without waiting for `IDLE_TIMEOUT`.
    ends_when_idle: bool,
}

static STATE: Mutex<State> =
    Mutex::new(State { tasks: VecDeque::new(), running: Vec::new(), threads: 0, ends_when_idle: false });
static CHANGED: Condvar = Condvar::new();
/// Whether a thread is about to look at the queue without being woken. Changed only under the lock.
static IS_SPINNING: AtomicBool = AtomicBool::new(false);

fn lock() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `task`, which must not panic, on one of the threads.
pub fn submit(task: Task) -> io::Result<()> {
    let mut state = lock();
    wake_or_spawn(&mut state)?;
    state.ends_when_idle = false;
    state.tasks.push_back(task);
    Ok(())
}

/// Ends the threads without the usual wait for more work.
pub fn end_when_idle() {
    lock().ends_when_idle = true;
    CHANGED.notify_all();
}

/// Polls for at most `limit`. It soon yields, in case the thread that it waits for needs this core.
pub fn spin_while(limit: Duration, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while condition() {
        match start.elapsed() {
            spent if spent >= limit => break,
            spent if spent >= Duration::from_micros(8) => thread::yield_now(),
            _ => std::hint::spin_loop(),
        }
    }
}

/// Has a free thread look at the queue. Fails only if there is no thread at all.
fn wake_or_spawn(state: &mut State) -> io::Result<()> {
    if IS_SPINNING.swap(false, Relaxed) {
        return Ok(());
    }
    if state.threads > state.running.len() {
        CHANGED.notify_one();
    } else if state.threads < MAX_THREADS {
        match thread::Builder::new().name("cuhold-node".into()).spawn(serve) {
            Ok(_) => state.threads += 1,
            Err(error) if state.threads == 0 => return Err(error),
            Err(_) => {}
        }
    }
    Ok(())
}

fn serve() {
    let mut state = lock();
    let mut idle_since = Instant::now();
    loop {
        let short_tasks = state.running.iter().filter(|started| started.elapsed() < LONG_TASK).count();
        if short_tasks < MAX_SHORT_TASKS
            && let Some(task) = state.tasks.pop_front()
        {
            let started = Instant::now();
            state.running.push(started);
            if !state.tasks.is_empty() {
                wake_or_spawn(&mut state).expect("this thread exists");
            }
            drop(state);
            task();
            state = lock();
            let index = state.running.iter().position(|&other| other == started).expect("pushed above");
            state.running.swap_remove(index);
            idle_since = Instant::now();
            if state.tasks.is_empty() && !IS_SPINNING.swap(true, Relaxed) {
                drop(state);
                spin_while(SPIN_TIME, || IS_SPINNING.load(Relaxed));
                state = lock();
                IS_SPINNING.store(false, Relaxed);
            }
        } else if state.tasks.is_empty() && (state.ends_when_idle || idle_since.elapsed() >= IDLE_TIMEOUT) {
            state.threads -= 1;
            return;
        } else {
            let pause = if state.tasks.is_empty() { IDLE_TIMEOUT } else { LONG_TASK };
            state = CHANGED.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
