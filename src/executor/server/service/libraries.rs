//! The requests that the service thread leaves to the library thread.

use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use super::Service;
use crate::engine;
use crate::executor::protocol::channel::Received;
use crate::executor::server::library::chores::Chore;
use crate::executor::server::shared::{Caller, feed_key};
use crate::model::error::Result;
use crate::model::work::request::{Request, Resource};
use crate::os::clock::Time;
use crate::os::file;

/// How often a drain looks whether the library thread has finished.
const LOOK_AGAIN: Duration = Duration::from_millis(2);

impl Service {
    pub(super) fn chore_for(&mut self, received: &Received) -> Option<Chore> {
        match (received.request, &received.region) {
            (Request::LoadLibrary { deadline }, Ok(Some(region))) => {
                // SAFETY: the host filled the region before it sent the request, and does not touch it again.
                let mut names =
                    unsafe { region.contents() }.split(|&byte| byte == 0).map(|it| file::name_from(it).into());
                Some(Chore::Load { path: names.next()?, source: names.next()?, deadline: Time(deadline) })
            }
            (Request::Destroy(Resource::Object(object)), _) => {
                self.prepare_to_destroy();
                Some(Chore::Destroy(object))
            }
            (Request::Destroy(Resource::Stream(stream)), _) => {
                let feed = self.shared.feeds.lock().get(&feed_key(stream)).cloned()?;
                let thread = feed.caller.thread.lock().take()?;
                self.prepare_to_destroy();
                self.may_run_libraries().then(|| {
                    feed.caller.given.store(Caller::END, Release);
                    feed.caller.bell.ring();
                    Chore::Join(thread)
                })
            }
            _ => None,
        }
    }

    /// Not once their CUDA calls can only fail, as many a destructor then ends the process; unless there are none.
    pub(super) fn may_run_libraries(&self) -> bool {
        !self.chores.has_loaded() || (engine::fault().is_none() && self.shared.context.verify().is_ok())
    }

    pub(super) fn advance_chores(&mut self) -> Result<()> {
        while let Some((received, outcome)) = self.chores.advance(&self.shared) {
            self.lose_if_fatal(&outcome);
            match received.request {
                // The rest of it is as for anything else.
                Request::Destroy(_) => self.answer(received)?,
                _ => self.shared.channel.send_answer(&mut self.answers, &(received.number, outcome))?,
            }
        }
        Ok(())
    }

    /// For a drain: a library's code that is under way may yet use a buffer.
    pub(super) fn await_chore(&self) {
        while self.chores.is_under_way() && !self.chores.is_done() && self.shared.context.verify().is_ok() {
            std::thread::sleep(LOOK_AGAIN);
        }
    }
}
