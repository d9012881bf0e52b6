//! The ways in which a call waits. Each lets go of the instance's lock while it does.

use std::sync::Arc;

use super::Instance;
use super::scope::Scope;
use super::state::State;
use crate::executor::Channel;
use crate::model::error::{Result, Status, fail};
use crate::model::work::request::{Reply, Request};
use crate::os::memory::Mapping;
use crate::runtime::deadline::Deadline;
use crate::runtime::link::wait::{Poll, Wait};

impl Instance {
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

    /// Waits for the work so far that a device, a stream or an event covers, and reports its first failure.
    ///
    /// The wait goes on if the handle is closed meanwhile, or the instance begins to shut down: the work still
    /// finishes.
    pub fn wait_for_work(&self, id: u64, timeout_ms: u32) -> Result<()> {
        let deadline = Deadline::new(timeout_ms)?;
        let mut state = self.lock();
        let key = state.table.get(id)?.link;
        let waits = state.scope(id).and_then(|mut scope| {
            if let Some(recipe) = scope.table.recipes.of_handle(id).filter(|it| it.dropped_download_on > it.told_of) {
                recipe.told_of = recipe.dropped_download_on;
                fail!(Stale, "the stream's write to pinned memory was dropped when its device was lost; make it again");
            }
            let work = scope.work_of(id)?;
            Ok((Vec::from_iter(work.iter().map(|work| scope.link.blocker(Wait::Mark(work.mark)))), work))
        });
        drop(state);
        let work = waits.and_then(|(blockers, work)| {
            blockers.iter().try_for_each(|blocker| blocker.wait(&deadline, "the GPU's work to finish")).map(|()| work)
        });
        let State { links, table, .. } = &mut *self.lock();
        let link = links.get_mut(&key);
        if work.as_ref().is_err_and(|why| why.status == Status::DeviceLost)
            && link.as_ref().is_none_or(|link| link.channel.is_lost())
            && let Some(recipe) = table.recipes.of_handle(id)
        {
            recipe.told_of = recipe.told_of.max(key);
        }
        work.and_then(|work| link.map_or(Ok(()), |link| link.report(&work)))
    }

    /// The channel of a handle's link, for making the region that goes with a request.
    pub fn channel_of(&self, id: u64) -> Result<Arc<Channel>> {
        Ok(self.lock().scope(id)?.link.channel.clone())
    }
}

/// One request to the executor of a handle's link, and the wait for its answer.
pub struct RoundTrip<'a> {
    pub instance: &'a Instance,
    pub id: u64,
    pub deadline: &'a Deadline,
    /// What is being waited for, should the deadline pass.
    pub what: &'a str,
    pub region: Option<Arc<Mapping>>,
}

impl RoundTrip<'_> {
    /// Sends the request that `prepare` makes, and gives its reply to `finish`. Both run under the lock. If anything
    /// fails, whatever the request made is destroyed.
    pub fn ask<T>(
        mut self,
        mut prepare: impl FnMut(&mut Scope<'_>) -> Result<Poll<Request>>,
        finish: impl FnOnce(&mut Scope<'_>, Reply) -> Result<T>,
    ) -> Result<T> {
        let (key, number) = self.instance.until(self.id, self.deadline, self.what, |scope| {
            scope.link.tidy();
            if !scope.link.requests.has_room() {
                return Ok(Poll::Wait(Wait::Answer));
            }
            Ok(match prepare(scope)? {
                Poll::Ready(request) => {
                    Poll::Ready((scope.link.key, scope.link.requests.send(request, self.region.take())?))
                }
                Poll::Wait(wait) => Poll::Wait(wait),
            })
        })?;
        let result = self.await_answer(key, number, finish);
        if result.is_err()
            && let Some(link) = self.instance.lock().links.get_mut(&key)
        {
            link.requests.abandon(number);
        }
        result
    }

    fn await_answer<T>(
        &self,
        key: u64,
        number: u64,
        finish: impl FnOnce(&mut Scope<'_>, Reply) -> Result<T>,
    ) -> Result<T> {
        loop {
            let mut state = self.instance.lock();
            let mut scope = state.link_scope(key)?;
            if let Some(answer) = scope.link.requests.claim(number) {
                let reply = answer?;
                let made = reply.made();
                let result = finish(&mut scope, reply);
                if let (Err(_), Some(resource)) = (&result, made) {
                    scope.link.free_after(resource, &[]);
                }
                return result;
            }
            let blocker = scope.link.blocker(Wait::Answer);
            drop(state);
            blocker.wait(self.deadline, self.what)?;
        }
    }
}
