//! The host's own CUDA code, as a guest of a link: stream calls, adopted objects, and the thread that runs both.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::copy::note_use;
use super::instance::{Instance, with};
use super::link::Link;
use super::shutdown::discard;
use super::state::{Scope, State};
use super::stream::submit;
use super::table::{Entry, Object, newest_first};
use super::wait::{Deadline, Poll, RUNS_CALLBACKS, Wait};
use crate::executor::{Channel, Local, Queue};
use crate::gate;
use crate::model::command::{Command, HOUSE_STREAM, Mark};
use crate::model::error::{Result, error, fail};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::thread::{self, Thread};

/// The most buffers that a stream call names, and the most handles that an adopted object needs.
pub const MAX_NAMED: usize = 4096;

/// Gets `Ok` with the context current, or the loss.
pub type Destructor = Box<dyn FnOnce(Result<()>) + Send + Sync>;
/// Gets the raw stream, or the loss, and the buffers' addresses. A failure reads "returned ...".
pub type StreamFunction = Box<dyn FnOnce(Result<usize>, &[u64]) -> Result<(), String> + Send>;

pub struct Adopted {
    destructor: Destructor,
    needs: Vec<u64>,
}

struct Call {
    mark: Mark,
    queue: Arc<Queue>,
    addresses: Vec<u64>,
    function: StreamFunction,
}

enum Task {
    Call(Call),
    Destroy(Adopted),
    /// Before a teardown's first destructor, which must be told if the host's own kernels are about to fault.
    AwaitOwnWork,
}

#[derive(Default)]
pub struct Guest {
    pub thread: Option<Thread>,
    /// Each stream's calls, in order.
    calls: BTreeMap<u64, VecDeque<Call>>,
    /// The stream to look at first, so that a busy one cannot starve the rest.
    turn: u64,
    /// Adopted objects that nothing needs any more.
    due: VecDeque<Adopted>,
    /// Stream calls that have not returned.
    pub unfinished_calls: usize,
    /// Adopted objects that are not yet destroyed, and those of them that are closed and needed by nothing.
    pub adopted: u64,
    pub doomed: u64,
    /// Threads between enter and leave.
    pub entered: usize,
    /// A thread has entered, and may have left kernels of its own running.
    pub may_have_own_work: bool,
    /// Destructors that have run, and those that were passed over; shutdown starts the counts again.
    pub destroyed: u64,
    pub abandoned: u64,
    /// A shutdown's deadline has passed, so no more of the host's code may start.
    pub is_silenced: bool,
    pub is_dismissed: bool,
}

impl Guest {
    pub fn destroy(&mut self, adopted: Adopted, channel: &Channel) {
        self.due.push_back(adopted);
        channel.progress.ring();
    }

    /// Whether the stream has come to a call that is waiting for its turn on the guest thread.
    pub fn is_queueing(&self, stream: u64) -> bool {
        let first = self.calls.get(&stream).and_then(VecDeque::front);
        first.is_some_and(|call| call.queue.reached.get() >= call.mark.position && call.queue.is_at_call())
    }

    /// With nothing to do yet, it has armed the bell for the next call.
    fn take_task(&mut self, is_lost: bool, is_ending: bool) -> Option<Task> {
        let is_last_moment = is_ending && !self.due.is_empty() && self.entered == 0 && self.unfinished_calls == 0;
        if is_last_moment && !self.is_silenced && std::mem::take(&mut self.may_have_own_work) {
            return Some(Task::AwaitOwnWork);
        }
        if let Some(adopted) = self.due.pop_front() {
            return Some(Task::Destroy(adopted));
        }
        let is_reached = |call: &Call| is_lost || call.queue.reached.arm(call.mark.position);
        let mut in_turn = self.calls.range(self.turn..).chain(self.calls.range(..self.turn));
        let (&stream, _) = in_turn.find(|(_, calls)| calls.front().is_some_and(is_reached))?;
        self.turn = stream + 1;
        let calls = self.calls.get_mut(&stream)?;
        let call = calls.pop_front();
        if calls.is_empty() {
            self.calls.remove(&stream);
        }
        call.map(Task::Call)
    }
}

/// Makes sure that the link can run the host's code.
fn welcome(instance: &'static Instance, link: &mut Link) -> Result<()> {
    link.channel.local()?;
    if link.guest.thread.is_none() {
        let (key, channel) = (link.key, link.channel.clone());
        link.guest.thread = Some(thread::spawn(c"cuhold-guest", move || serve(instance, key, &channel))?);
    }
    Ok(())
}

pub fn adopt(device: u64, destructor: Destructor, needs: &[u64]) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    let mut state = instance.lock();
    let mut scope = state.scope(device)?;
    for &id in needs {
        match Kind::of(id) {
            Some(
                kind @ (Kind::Instance
                | Kind::Transfer
                | Kind::Watch
                | Kind::Pool
                | Kind::Job
                | Kind::Ticket
                | Kind::Image),
            ) => {
                fail!(InvalidArgument, "{id:#x} is {}, which an adopted object cannot need", kind.noun())
            }
            kind => scope.object(id, kind.unwrap_or(Kind::Buffer)).map(drop)?,
        }
    }
    welcome(instance, scope.link)?;
    let id = scope.insert(Object::Adopted(Adopted { destructor, needs: needs.to_vec() }))?;
    needs.iter().for_each(|&id| scope.table.need(id));
    scope.link.guest.adopted += 1;
    Ok(id)
}

pub fn call(stream: u64, function: StreamFunction, buffers: impl Iterator<Item = u64> + Clone) -> Result<()> {
    let instance = Instance::of(stream, Kind::Stream)?;
    let mut function = Some(function);
    submit(stream, |scope, number| {
        let (mut addresses, mut owners, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for id in buffers.clone() {
            let buffer = scope.look_at_buffer(id)?;
            buffer.uses.let_loose(scope.link);
            addresses.push(buffer.address);
            owners.push(buffer.thing());
            after.extend(buffer.written());
        }
        let link = &mut *scope.link;
        welcome(instance, link)?;
        let pushed = link.push_using(number, &after, &owners, Command::Call);
        if let (Poll::Ready(()), Some(queue)) = (&pushed, link.queue(number))
            && let Some(function) = function.take()
        {
            let mark = link.mark(number);
            if queue.reached.arm(mark.position) {
                link.channel.progress.ring();
            }
            link.guest.calls.entry(number).or_default().push_back(Call { mark, queue, addresses, function });
            link.guest.unfinished_calls += 1;
        }
        note_use(scope, number, buffers.clone()).map(|()| pushed)
    })
}

/// The host cannot know when the zeroing of a new buffer ends, so this waits for it. That never depends on a callback.
pub fn pointer(id: u64) -> Result<u64> {
    let instance = Instance::of(id, Kind::Buffer)?;
    let deadline = Deadline::even_in_callback(instance.call_timeout_ms());
    with(id, Kind::Buffer, |scope| scope.link.channel.local().map(drop))?;
    instance.until(id, &deadline, "the buffer to be zeroed", |scope: &mut Scope<'_>| {
        let buffer = scope.buffer(id)?;
        buffer.uses.expose();
        let (address, zeroed) = (buffer.address, Mark { stream: HOUSE_STREAM, position: buffer.zeroed });
        Ok(if scope.link.has_finished(zeroed) { Poll::Ready(address) } else { Poll::Wait(Wait::Mark(zeroed)) })
    })
}

/// The addresses that a stream call could have written if it named no buffer.
fn exposed(state: &State, link: u64) -> Vec<u64> {
    let address = |(_, entry): (u64, &Entry)| match &entry.object {
        Object::Buffer(buffer) if entry.link == link && buffer.uses.is_exposed() => Some(buffer.address),
        _ => None,
    };
    state.table.iter().filter_map(address).collect()
}

fn serve(instance: &Instance, key: u64, channel: &Channel) {
    RUNS_CALLBACKS.set(true);
    let generation = gate::generation();
    let mut has_worked = false;
    loop {
        let ticket = channel.progress.ticket();
        let mut state = instance.lock();
        let link = state.link(key);
        let Some(task) = link.guest.take_task(channel.is_lost(), link.leftovers.is_some()) else {
            if link.guest.is_dismissed {
                return;
            }
            drop(state);
            let has_rung = || channel.progress.ticket() != ticket;
            if !(std::mem::take(&mut has_worked) && thread::spin(thread::spin_time(), has_rung)) {
                channel.progress.sleep(ticket, Time::NEVER);
            }
            continue;
        };
        let is_silenced = link.guest.is_silenced;
        drop(state);
        let Ok(pass) = gate::guest_pass() else { thread::sleep_forever() };
        let finish = run(task, channel, is_silenced);
        // The host's code may have forked, and the child's copy of this thread must not go on with the parent's state.
        if gate::generation() != generation {
            return std::mem::forget(pass);
        }
        drop(pass);
        finish(&mut instance.lock(), key);
        has_worked = true;
    }
}

type Finish = Box<dyn FnOnce(&mut State, u64)>;

/// Runs the host's code, and gives what is then to be done under the lock.
fn run(task: Task, channel: &Channel, is_silenced: bool) -> Finish {
    match task {
        Task::Call(Call { mark, queue, addresses, function }) => {
            let mut failure = Some(error!(Closed, "a stream call was passed over, as shutdown's deadline had passed"));
            if !is_silenced {
                let result = channel
                    .in_context(|local| function(local.and_then(|local| local.raw_stream(mark.stream)), &addresses));
                failure = result.err().map(|how| error!(Driver, "the function of cuhold_stream_call {how}"));
            }
            Box::new(move |state, key| {
                let may_spoil = failure.is_some() || state.link(key).channel.has_spoilt();
                let addresses = if may_spoil && addresses.is_empty() { exposed(state, key) } else { addresses };
                let link = state.link(key);
                link.channel.end_call(&queue, mark, &addresses, failure.as_ref());
                link.guest.unfinished_calls -= 1;
                if link.channel.is_lost() {
                    link.channel.progress.ring();
                }
            })
        }
        Task::AwaitOwnWork => {
            let _ = channel.in_context(|local| local?.synchronize());
            Box::new(|_, _| ())
        }
        Task::Destroy(Adopted { destructor, needs }) => {
            if !is_silenced {
                channel.in_context(|local| destructor(local.and_then(Local::look_for_fault)));
            }
            Box::new(move |state, key| {
                let link = state.link(key);
                link.guest.adopted -= 1;
                link.guest.doomed -= 1;
                *if is_silenced { &mut link.guest.abandoned } else { &mut link.guest.destroyed } += 1;
                link.channel.progress.ring();
                let unneeded = needs.iter().filter_map(|&id| Some((id, (id, state.table.unneed(id)?)))).collect();
                newest_first(unneeded).for_each(|(id, entry)| discard(state, id, entry));
            })
        }
    }
}
