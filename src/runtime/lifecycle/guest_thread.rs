//! A link's guest threads, which run the host's own CUDA code: its stream calls, and adopted objects' destructors.

use std::sync::Arc;

use super::close::let_go;
use crate::executor::{Channel, Local, Queue};
use crate::gate;
use crate::model::error::{Error, Result, error};
use crate::model::work::command::Mark;
use crate::os::clock::Time;
use crate::os::thread;
use crate::runtime::callback::{self, Callback, Stop};
use crate::runtime::handles::object::{Adopted, Object};
use crate::runtime::instance::Instance;
use crate::runtime::instance::state::State;
use crate::runtime::link::Link;
use crate::runtime::link::guest::{StreamCall, Task};
use crate::runtime::link::phase::Phase;

/// Makes sure that the link can run the host's code, and has a thread for a call on `stream`, or for a destructor.
pub fn start(instance: &'static Instance, link: &mut Link, stream: Option<u64>) -> Result<()> {
    Local::of(&link.channel)?;
    if link.guest.threads.len() < link.guest.threads_needed(stream) {
        let (key, channel) = (link.key, link.channel.clone());
        link.guest.threads.push(thread::spawn(c"cuhold-guest", move || serve(instance, key, &channel))?);
    }
    Ok(())
}

fn serve(instance: &Instance, key: u64, channel: &Channel) {
    let mut has_worked = false;
    loop {
        let epoch = channel.progress.epoch();
        let mut state = instance.lock();
        let may_call_host = !state.is_shutdown_overdue();
        let link = state.link(key);
        let phase = link.phase();
        let task = link.guest.take_task(channel.is_lost(), phase >= Phase::Closing);
        drop(state);
        let Some(task) = task else {
            if phase >= Phase::Joining {
                return;
            }
            // One call is often followed closely by another.
            if !(has_worked && thread::spin(thread::spin_time(), || channel.progress.epoch() != epoch)) {
                channel.progress.sleep(epoch, Time::NEVER);
            }
            has_worked = false;
            continue;
        };
        let Ok(pass) = gate::guest_pass() else { thread::sleep_forever() };
        let outcome = callback::run(Callback::Brief, || run(task, channel, may_call_host));
        if let Err(Stop::Forked) = outcome {
            // The child's count of passes started again from 0.
            std::mem::forget(pass);
            return;
        }
        drop(pass);
        let Ok(done) = outcome else { thread::sleep_forever() };
        finish(done, &mut instance.lock(), key);
        has_worked = true;
    }
}

/// A task whose host's code has run, or has been passed over.
enum Done {
    Call { mark: Mark, queue: Arc<Queue>, addresses: Vec<u64>, failure: Option<Error> },
    Destructor { needs: Vec<u64>, has_run: bool },
    Wait,
}

fn run(task: Task, channel: &Channel, may_call_host: bool) -> Done {
    match task {
        Task::Call(StreamCall { mark, queue, addresses, function }) => {
            let failure = if may_call_host {
                let call =
                    |local: Result<&Local>| function(local.and_then(|it| it.raw_stream(mark.stream)), &addresses);
                let result = Local::in_context(channel, call);
                result.err().map(|how| error!(Driver, "the function of cuhold_stream_call {how}"))
            } else {
                Some(error!(Closed, "a stream call was passed over, as shutdown's deadline had passed"))
            };
            Done::Call { mark, queue, addresses, failure }
        }
        Task::AwaitOwnWork => {
            if may_call_host {
                let _ = Local::in_context(channel, |local| local?.synchronize());
            }
            Done::Wait
        }
        Task::Destroy(Adopted { destructor, needs }) => {
            if may_call_host {
                Local::in_context(channel, |local| destructor(local.and_then(Local::look_for_fault)));
            }
            Done::Destructor { needs, has_run: may_call_host }
        }
    }
}

fn finish(done: Done, state: &mut State, key: u64) {
    match done {
        Done::Call { mark, queue, mut addresses, failure } => {
            if addresses.is_empty() && (failure.is_some() || state.link(key).channel.has_spoilt()) {
                addresses = exposed(state, key, failure.is_some());
            }
            let link = state.link(key);
            Local::end_call(&link.channel, &queue, mark, &addresses, failure.as_ref());
            link.guest.end_call(mark.stream);
            if link.channel.is_lost() {
                link.channel.progress.ring();
            }
        }
        Done::Destructor { needs, has_run } => {
            let link = state.link(key);
            link.guest.is_destroying = false;
            link.guest.adopted -= 1;
            link.guest.closed -= 1;
            if has_run {
                link.guest.destroyed += 1;
            } else {
                link.guest.abandoned += 1;
            }
            link.channel.progress.ring();
            let_go(state, &needs);
        }
        Done::Wait => state.link(key).guest.is_destroying = false,
    }
}

/// The addresses that a stream call could have used if it named no buffer. The host cannot cure one that is out of its
/// reach, so that takes a call's own failure, and passes none on to the next.
fn exposed(state: &State, link: u64, has_failed: bool) -> Vec<u64> {
    let address = |(id, object): (u64, &Object)| match object {
        Object::Buffer(buffer) if buffer.uses.is_exposed() && (has_failed || state.table.is_within_reach(id)) => {
            Some(buffer.address)
        }
        _ => None,
    };
    state.table.all_on(link).filter_map(address).collect()
}
