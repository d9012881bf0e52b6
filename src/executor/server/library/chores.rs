//! The library thread, which does for the service thread what runs a library's code outside any stream.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{PATIENCE, is_worker, observer};
use crate::executor::protocol::channel::Received;
use crate::executor::server::shared::Shared;
use crate::executor::server::threads::is_fatal;
use crate::model::error::{Result, error, lost};
use crate::model::text::without_middle;
use crate::model::work::request::Reply;
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::Lock;
use crate::os::thread::Thread;

const MAX_TITLE_BYTES: usize = 400;

pub enum Chore {
    Load {
        path: PathBuf,
        source: PathBuf,
        deadline: Time,
    },
    Destroy(u64),
    /// Wait for a stream's caller to end, which runs the destructors of its thread-locals.
    Join(Thread),
}

/// The service thread's side. It gives the thread one chore at a time.
#[derive(Default)]
pub struct Chores {
    waiting: VecDeque<(Received, Chore)>,
    /// The request that is being seen to, and when to give the device up for it.
    current: Option<(Received, Time)>,
    desk: Arc<Desk>,
    /// The library thread and, for a watchdog, the observer. They start when they are first needed.
    threads: Vec<Thread>,
    /// A library's code may have run. Graphs start these threads without any.
    has_loaded: bool,
}

#[derive(Default)]
struct Desk {
    chore: Lock<Option<Chore>>,
    outcome: Lock<Option<Result<Reply>>>,
    is_ending: AtomicBool,
    bell: Bell,
}

impl Chores {
    pub fn add(&mut self, request: Received, chore: Chore) {
        self.waiting.push_back((request, chore));
    }

    pub fn has_loaded(&self) -> bool {
        self.has_loaded
    }

    pub fn is_under_way(&self) -> bool {
        self.current.is_some()
    }

    pub fn is_done(&self) -> bool {
        self.desk.outcome.lock().is_some()
    }

    /// When `advance` must be called again, if the service's bell does not ring first.
    pub fn alarm(&self) -> Time {
        self.current.as_ref().map_or(Time::NEVER, |&(_, limit)| limit)
    }

    /// Gives a request whose chore is over, with how that went; or else starts the next.
    pub fn advance(&mut self, shared: &Arc<Shared>) -> Option<(Received, Result<Reply>)> {
        if let Some((_, limit)) = &mut self.current {
            let Some(outcome) = self.desk.outcome.lock().take() else {
                return limit.has_passed().then(|| *limit = give_up(shared)).and(None);
            };
            shared.channel.chore.clear();
            return self.current.take().map(|(request, _)| (request, outcome));
        }
        let (request, chore) = self.waiting.pop_front()?;
        let patience = if shared.is_watched { Time::after(PATIENCE) } else { Time::NEVER };
        let (title, limit) = match &chore {
            Chore::Load { path, deadline, .. } => {
                if let Err(why) = self.prepare_to_load(shared, *deadline) {
                    return Some((request, Err(why)));
                }
                (format!("loading the library {path:?}"), *deadline)
            }
            Chore::Destroy(object) => match shared.libraries.title_of(*object) {
                Some(title) => (format!("running {title}"), patience),
                None => return Some((request, Ok(Reply::Done))),
            },
            // A stream has a caller without any library if a graph was captured on it.
            Chore::Join(_) => match self.start_thread(shared) {
                Ok(()) => ("running the destructors of a library's thread-locals".to_owned(), patience),
                Err(why) => return Some((request, Err(why))),
            },
        };
        shared.channel.chore.set(0, &error!(DeviceLost, "{}", without_middle(&title, MAX_TITLE_BYTES)));
        shared.channel.chore_turns.fetch_add(1, Relaxed);
        self.current = Some((request, limit));
        *self.desk.chore.lock() = Some(chore);
        self.desk.bell.ring();
        None
    }

    fn prepare_to_load(&mut self, shared: &Arc<Shared>, deadline: Time) -> Result<()> {
        shared.channel.check()?;
        if deadline.has_passed() {
            return Err(error!(
                Timeout,
                "timed out waiting for earlier libraries to load, and objects to be destroyed"
            ));
        }
        self.start_thread(shared)?;
        if shared.is_watched && self.threads.len() == 1 {
            self.threads.push(observer::start(shared)?);
        }
        self.has_loaded = true;
        Ok(())
    }

    fn start_thread(&mut self, shared: &Arc<Shared>) -> Result<()> {
        if self.threads.is_empty() {
            let desk = self.desk.clone();
            self.threads.push(super::start(c"cuhold-library", shared, move |shared| serve(shared, &desk))?);
        }
        Ok(())
    }

    /// Ends its threads, once the feeders have been told to stop. The library thread stays asleep if the destructors
    /// of libraries' thread-locals may not run.
    pub fn end(&mut self, shared: &Shared, may_run_libraries: bool) {
        shared.channel.observer.ring();
        self.threads.drain(1.min(self.threads.len())..).for_each(Thread::join);
        if let Some(thread) = self.threads.pop().filter(|_| may_run_libraries && self.current.is_none()) {
            self.desk.is_ending.store(true, SeqCst);
            self.desk.bell.ring();
            thread.join();
        }
    }
}

/// Nothing can stop a library's code but the end of its process, and meanwhile no other library can load there.
fn give_up(shared: &Shared) -> Time {
    if is_worker(shared) {
        shared.channel.lose(&lost("a library's code had not returned by its deadline"));
    }
    Time::NEVER
}

fn serve(shared: &Shared, desk: &Desk) -> Result<()> {
    loop {
        let epoch = desk.bell.epoch();
        let chore = desk.chore.lock().take();
        match chore {
            Some(chore) => {
                let outcome = shared.run_library(None, || unless_faulted(shared, perform(shared, chore)));
                *desk.outcome.lock() = Some(outcome);
                shared.channel.service.ring();
            }
            None if desk.is_ending.load(SeqCst) => return Ok(()),
            None => desk.bell.sleep(epoch, Time::NEVER),
        }
    }
}

/// A fault in a library's setup or destructor would otherwise be met by the next work, and blamed on that.
fn unless_faulted(shared: &Shared, outcome: Result<Reply>) -> Result<Reply> {
    let context = &shared.context;
    match context.verify().and_then(|()| context.bind()).and_then(|()| shared.look_for_fault()) {
        Err(why) if is_fatal(&why) => Err(why),
        _ => outcome,
    }
}

fn perform(shared: &Shared, chore: Chore) -> Result<Reply> {
    match chore {
        Chore::Load { path, source, .. } => {
            shared.libraries.load(&shared.context, &path, &source).map(|library| Reply::Library(Box::new(library)))
        }
        // SAFETY: the host destroys an object once, after the calls that take it; or else those have been drained.
        Chore::Destroy(object) => unsafe { shared.libraries.destroy(&shared.context, object) }.map(|()| Reply::Done),
        Chore::Join(thread) => {
            thread.join();
            Ok(Reply::Done)
        }
    }
}
