//! What a link knows of its guest: the host's own CUDA code, in stream calls, adopted objects and entered threads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::executor::{Channel, Queue};
use crate::model::error::Result;
use crate::model::work::command::Mark;
use crate::model::work::request::Resource;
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

/// With so many threads, further streams' calls wait for one.
const MAX_THREADS: usize = 64;

/// Work for a guest thread.
pub enum Task {
    Call(StreamCall),
    Destroy(Adopted),
    /// Wait for the host's own kernels before a teardown's first destructor, which must be told if one faults.
    AwaitOwnWork,
}

#[derive(Default)]
pub struct Guest {
    pub threads: Vec<Thread>,
    /// Each stream's calls that have not begun, in order. A stream stays until its last has returned.
    calls: BTreeMap<u64, VecDeque<StreamCall>>,
    /// The streams whose call is under way.
    calling: BTreeSet<u64>,
    /// Destructors run one at a time, and in order.
    pub is_destroying: bool,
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
    /// How many tensors other libraries have of each buffer, by the owner of its memory.
    pub lent: FxHashMap<Resource, usize>,
    /// The buffers whose loans have ended with no stamp. They stay until the teardown.
    pub unstamped: Vec<u64>,
    /// A thread has entered, and may have left kernels of its own running.
    pub may_have_own_work: bool,
    /// Destructors that have run, and those that were passed over; shutdown starts the counts again.
    pub destroyed: u64,
    pub abandoned: u64,
}

impl Guest {
    /// How many threads keep every stream from waiting for another, once `stream` has a call or, for `None`, there is
    /// an adopted object.
    pub fn threads_needed(&self, stream: Option<u64>) -> usize {
        let is_new = stream.is_some_and(|stream| !self.calls.contains_key(&stream));
        (self.calls.len() + usize::from(is_new) + usize::from(self.adopted > 0 || stream.is_none())).min(MAX_THREADS)
    }

    /// Has a guest thread run its destructor.
    pub fn destroy(&mut self, adopted: Adopted, channel: &Channel) {
        self.due.push_back(adopted);
        channel.progress.ring();
    }

    /// Whether the stream has come to a call that is waiting for a guest thread.
    pub fn is_queueing(&self, stream: u64) -> bool {
        let first = self.calls.get(&stream).and_then(VecDeque::front);
        first.is_some_and(|call| call.queue.reached.get() >= call.mark.position && call.queue.is_at_call())
    }

    pub fn end_loan(&mut self, owner: Resource) {
        let count = self.lent.remove(&owner).unwrap_or_default();
        self.lent.extend((count > 1).then(|| (owner, count - 1)));
    }

    pub fn add_call(&mut self, call: StreamCall) {
        self.calls.entry(call.mark.stream).or_default().push_back(call);
        self.unfinished_calls += 1;
    }

    pub fn end_call(&mut self, stream: u64) {
        self.unfinished_calls -= 1;
        self.calling.remove(&stream);
        if self.calls.get(&stream).is_some_and(VecDeque::is_empty) {
            self.calls.remove(&stream);
        }
    }

    /// If there is none yet, the link's bell will ring when a stream comes to its next call.
    pub fn take_task(&mut self, is_lost: bool, is_closing: bool) -> Option<Task> {
        if !self.is_destroying && !self.due.is_empty() {
            self.is_destroying = true;
            let is_last_moment = is_closing && self.entered == 0 && self.unfinished_calls == 0;
            if is_last_moment && std::mem::take(&mut self.may_have_own_work) {
                return Some(Task::AwaitOwnWork);
            }
            return self.due.pop_front().map(Task::Destroy);
        }
        let is_reached = |call: &StreamCall| is_lost || call.queue.reached.arm(call.mark.position);
        let in_turn = self.calls.range(self.turn..).chain(self.calls.range(..self.turn));
        let mut free = in_turn.filter(|(stream, _)| !self.calling.contains(stream));
        let (&stream, _) = free.find(|(_, calls)| calls.front().is_some_and(is_reached))?;
        self.turn = stream + 1;
        self.calling.insert(stream);
        self.calls.get_mut(&stream)?.pop_front().map(Task::Call)
    }
}
