//! The last step of a restart, in which the host reloads what was lost: in a hook on our thread, or from its own event
//! loop. Either way, a failure loses the new link, so that the next try starts from a clean one.

use std::sync::Arc;

use super::{FailedTry, Restart};
use crate::executor::Channel;
use crate::gate;
use crate::model::error::{Result, Status, error, fail, lost};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::thread;
use crate::runtime::callback::{self, Callback};
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::shut_down;
use crate::runtime::handles::object::Awaited;
use crate::runtime::instance::Instance;
use crate::runtime::instance::gpu::{Gpu, Restore, Restorer, Restoring};
use crate::runtime::instance::state::State;
use crate::runtime::lifecycle::close::close;
use crate::runtime::link::phase::Role;

impl Restart {
    /// `device` is a handle for the hook's use, which this closes.
    pub(super) fn run_hook(&self, key: u64, restore: &Restore, device: u64) -> Result<(), FailedTry> {
        let channel = self.channel(key)?;
        let hook = Callback::RestoreHook { channel: Arc::as_ptr(&channel).addr() };
        // In a forked child the error is never seen, since `run` notices the fork itself.
        let result = callback::run(hook, || (restore.run)(device)).map_err(|_| gate::exiting())?;
        // Work that the hook left running is part of it: a fault there must count as a failed try.
        let finished = if result.is_ok() { self.instance.wait_for_work(device, u32::MAX) } else { Ok(()) };
        let _ = close(device);
        match (finished, result) {
            _ if channel.is_dismissed() => {}
            (Err(why), _) if why.status != Status::Closed => channel.lose(&why),
            (_, Err(how)) => channel.lose(&lost(format_args!("the restore hook {how}"))),
            _ => {}
        }
        Ok(channel.check()?)
    }

    /// Fires the watches of the hosts that restore from an event loop, and waits for their reports.
    pub(super) fn await_restorers(&self, key: u64) -> Result<(), FailedTry> {
        let channel = self.channel(key)?;
        if !self.call_restorers() {
            return Ok(());
        }
        let is_late = !self.await_reports()?;

        let mut state = self.instance.lock();
        let called = self.gpu(&mut state).restorers.extract_if(.., |it| it.progress != Restoring::NotDue);
        let failures =
            called.filter_map(|it| if let Restoring::Done(Err(how)) = it.progress { Some(how) } else { None });
        let failures: Vec<String> = failures.collect();
        drop(state);
        if is_late {
            // It may still be running, and would then get in the way of another try.
            let why = format!("the restore hook timed out after {} ms", self.instance.call_timeout_ms());
            channel.lose(&lost(&why));
            return Err(FailedTry::for_good(error!(Timeout, "{why}")));
        }
        if let Some(how) = failures.first() {
            channel.lose(&lost(format_args!("the restore hook {how}")));
        }
        Ok(channel.check()?)
    }

    /// Gives `false` if a host's deadline passes first.
    fn await_reports(&self) -> Result<bool> {
        let earliest = |state: &mut State| self.gpu(state).restorers.iter().filter_map(Restorer::due_by).min();
        let mut due_by = Some(Time::NEVER);
        while let Some(time) = due_by {
            let changed = |state: &mut State| Some(earliest(state)).filter(|&now| now != due_by);
            let Some(now) = self.wait(time, "the restore hook to return", changed)? else { return Ok(false) };
            due_by = now;
        }
        Ok(true)
    }

    /// Says whether there are any. They call from threads that we cannot know, so the device is opened to all.
    fn call_restorers(&self) -> bool {
        let state = &mut *self.instance.lock();
        let restorers = &mut self.gpu(state).restorers;
        if restorers.is_empty() {
            return false;
        }
        for restorer in restorers {
            restorer.progress = Restoring::Due(Time::NEVER);
        }
        for link in state.links.values_mut().filter(|link| link.ordinal == self.ordinal) {
            if link.role == Role::Restoring {
                link.role = Role::Serving;
            }
            link.watches.fire(Awaited::Restoring, &Ok(()));
            link.channel.progress.ring();
        }
        self.instance.changed.ring();
        true
    }

    fn channel(&self, key: u64) -> Result<Arc<Channel>> {
        Ok(self.instance.lock().links.get(&key).ok_or_else(shut_down)?.channel.clone())
    }
}

/// Has restarts wait for the host that has just made this watch. If one is waiting for it already, its time starts now.
pub fn add_restorer(instance: &Instance, gpu: &mut Gpu, watch: u64) {
    let thread = thread::id();
    for earlier in gpu.restorers.iter_mut().filter(|it| it.thread == thread && it.due_by() == Some(Time::NEVER)) {
        earlier.progress = Restoring::Due(Deadline::even_in_callback(instance.call_timeout_ms()).at);
        instance.changed.ring();
    }
    gpu.restorers.push(Restorer { watch, thread, progress: Restoring::NotDue });
}

/// Takes the report of the host whose watch has told it to restore the device.
pub fn report_restored(watch: u64, failure: Option<&str>) -> Result<()> {
    let instance = Instance::of(watch, Kind::Watch)?;
    let mut state = instance.lock();
    let mut restorers = state.gpus.values_mut().flat_map(|gpu| &mut gpu.restorers);
    let Some(restorer) = restorers.find(|it| it.watch == watch && it.due_by().is_some()) else {
        fail!(Closed, "no restart is waiting to hear from the watch {watch:#x}: it has not fired, or it is too late");
    };
    restorer.progress = Restoring::Done(failure.map_or(Ok(()), |why| Err(format!("failed: {why}"))));
    instance.changed.ring();
    Ok(())
}
