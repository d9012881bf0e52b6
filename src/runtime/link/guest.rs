//! What a link knows of its guest: the host's own CUDA code, in stream calls, adopted objects and entered threads.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::executor::{Channel, Queue};
use crate::model::error::Result;
use crate::model::work::command::Mark;
use crate::os::thread::Thread;
use crate::runtime::handles::object::Adopted;

/// Gets the raw stream, or the loss, and the buffers' addresses. A failure reads "returned ...".
pub type StreamFunction = Box<dyn FnOnce(Result<usize>, &[u64]) -> Result<(), String> + Send>;

pub struct StreamCall {
    pub mark: Mark,
    pub queue: Arc<Queue>,
    pub addresses: Vec<u64>,
    pub function: StreamFunction,
}

/// Work for the guest thread.
pub enum Task {
    Call(StreamCall),
    Destroy(Adopted),
    /// Wait for the host's own kernels before a teardown's first destructor, which must be told if one faults.
    AwaitOwnWork,
}

#[derive(Default)]
pub struct Guest {
    pub thread: Option<Thread>,
    /// Each stream's calls, in order.
    calls: BTreeMap<u64, VecDeque<StreamCall>>,
    /// The stream to look at first, so that a busy one cannot starve the rest.
    turn: u64,
    /// Adopted objects that nothing needs any more.
    due: VecDeque<Adopted>,
    /// Stream calls that have not returned.
    pub unfinished_calls: usize,
    /// Adopted objects that are not yet destroyed, and those of them that are closed and needed by nothing.
    pub adopted: u64,
    pub closed: u64,
    /// Threads between enter and leave.
    pub entered: usize,
    /// A thread has entered, and may have left kernels of its own running.
    pub may_have_own_work: bool,
    /// Destructors that have run, and those that were passed over; shutdown starts the counts again.
    pub destroyed: u64,
    pub abandoned: u64,
}

impl Guest {
    /// Has the guest thread run its destructor.
    pub fn destroy(&mut self, adopted: Adopted, channel: &Channel) {
        self.due.push_back(adopted);
        channel.progress.ring();
    }

    /// Whether the stream has come to a call that is waiting for its turn on the guest thread.
    pub fn is_queueing(&self, stream: u64) -> bool {
        let first = self.calls.get(&stream).and_then(VecDeque::front);
        first.is_some_and(|call| call.queue.reached.get() >= call.mark.position && call.queue.is_at_call())
    }

    pub fn add_call(&mut self, call: StreamCall) {
        self.calls.entry(call.mark.stream).or_default().push_back(call);
        self.unfinished_calls += 1;
    }

    /// If there is none yet, the link's bell will ring when a stream comes to its next call.
    pub fn take_task(&mut self, is_lost: bool, is_closing: bool) -> Option<Task> {
        let is_last_moment = is_closing && !self.due.is_empty() && self.entered == 0 && self.unfinished_calls == 0;
        if is_last_moment && std::mem::take(&mut self.may_have_own_work) {
            return Some(Task::AwaitOwnWork);
        }
        if let Some(adopted) = self.due.pop_front() {
            return Some(Task::Destroy(adopted));
        }
        let is_reached = |call: &StreamCall| is_lost || call.queue.reached.arm(call.mark.position);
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
