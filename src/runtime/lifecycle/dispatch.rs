//! The dispatcher of watches. Each link that has watches runs it on a thread of its own, and so does each pool. So a
//! slow callback delays only the other watches of that link or pool.

use std::time::Duration;

use crate::gate;
use crate::model::error::Result;
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::thread;
use crate::runtime::callback::{self, Callback, Stop};
use crate::runtime::instance::Instance;
use crate::runtime::instance::state::State;
use crate::runtime::link::Link;
use crate::runtime::link::watches::Bulk;

/// What a dispatcher is to do.
pub enum Next {
    /// Fire the watch of this id, with this result, unless it has been cancelled.
    Fire(u64, Result<()>),
    /// Wait for the bell, at most until this time.
    Sleep(Time),
    /// Wait for the bell, which is in no hurry.
    Rest,
    /// Poll the bell, at most for this long.
    Poll(Duration),
    End,
}

/// `next` runs under the lock, and in the same turn the watch is closed. So a watch is either cancelled or fired.
pub fn dispatch(instance: &Instance, bell: &Bell, mut next: impl FnMut(&mut State) -> Next) -> Result<(), Stop> {
    let mut has_fired = false;
    while !gate::is_exiting() {
        let epoch = bell.epoch();
        let mut state = instance.lock();
        match next(&mut state) {
            Next::Fire(id, result) => {
                // At shutdown the handle has gone already.
                let _ = state.table.close(id);
                let action = state.watch_actions.remove(&id);
                drop(state);
                if let Some(action) = action {
                    callback::run(Callback::Brief, || action(result))?;
                    has_fired = true;
                }
            }
            Next::Sleep(until) => {
                drop(state);
                // One watch is often followed closely by another.
                if !(has_fired && thread::spin(thread::spin_time(), || bell.epoch() != epoch)) {
                    bell.sleep(epoch, until);
                }
                has_fired = false;
            }
            Next::Rest => {
                drop(state);
                bell.sleep(epoch, Time::NEVER);
            }
            Next::Poll(limit) => {
                drop(state);
                thread::spin(limit, || bell.epoch() != epoch);
            }
            Next::End => return Ok(()),
        }
    }
    Err(Stop::Exiting)
}

/// Starts the link's dispatcher, unless it has one.
pub fn start_notifier(instance: &'static Instance, link: &mut Link) -> Result<()> {
    if link.watches.notifier.is_none() {
        let (key, channel) = (link.key, link.channel.clone());
        let run = move || {
            let _ = dispatch(instance, &channel.progress, |state| next_on_link(state, key));
        };
        link.watches.notifier = Some(thread::spawn(c"cuhold-notifier", run)?);
    }
    Ok(())
}

fn next_on_link(state: &mut State, key: u64) -> Next {
    let is_unwanted = state.is_unwanted(key);
    let link = state.links.get_mut(&key).expect("a link outlives its threads");
    match link.take_due_watch(&mut state.table) {
        Some((id, result)) => Next::Fire(id, result),
        None if is_unwanted && link.watches.is_empty() => Next::End,
        None => match link.awaited_bulk() {
            Some(Bulk::One(limit)) if !limit.is_zero() => Next::Poll(limit),
            Some(Bulk::Several) => Next::Rest,
            _ => Next::Sleep(link.watches.alarm()),
        },
    }
}
