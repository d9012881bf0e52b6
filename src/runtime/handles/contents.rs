//! A durable buffer's place in its slab, and whether a loss has left what is there whole.

use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Weak};

use rangemap::RangeSet;

use super::slab::Slab;
use crate::executor::{Channel, Queue};
use crate::os::clock::Time;
use crate::os::lock::Lock;
use crate::os::memory::Mapping;

/// The handles of several links may share it. Its room is given back when the last has gone.
pub struct Contents {
    pub slab: Arc<Slab>,
    pub offset: u64,
    pub bytes: u64,
    pub history: Lock<History>,
}

/// Ranges are offsets in the buffer.
#[derive(Default)]
pub struct History {
    /// How many writes have been queued, and when the latest was.
    pub writes: u64,
    pub written_at: Option<Time>,
    /// All that those were to.
    pub written: RangeSet<u64>,
    /// What a write has begun on and not come to, or a failure has spoilt.
    doubtful: RangeSet<u64>,
    /// Oldest first: writes that may not have finished, and those that a loss interrupted and are to be made again.
    unfinished: Vec<Queued>,
    pub interrupted: Vec<Write>,
    /// Several instances have it. Whoever orders their writes also repeats them.
    pub is_shared: bool,
}

/// A write, and the position in a stream's queue at which it ends.
pub struct Queued {
    pub write: Write,
    pub link: Weak<Channel>,
    pub queue: Arc<Queue>,
    pub end: u64,
}

#[derive(Clone)]
pub struct Write {
    pub range: Range<u64>,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    /// A link's staging memory, and an offset. Nothing reuses it until the write has finished.
    Staged(Arc<Mapping>, usize),
    Value(Vec<u8>),
    /// A buffer, which a loss takes with it; or pinned memory, which the host may change.
    Fleeting,
}

impl Contents {
    /// For room that has been taken in the slab.
    pub fn new(slab: Arc<Slab>, offset: u64, bytes: u64) -> Arc<Self> {
        Arc::new(Self { slab, offset, bytes, history: Lock::default() })
    }

    /// Whether no restart can have it. This is known only once the link that wrote it is lost.
    pub fn is_lost(&self) -> bool {
        self.slab.is_gone() || !self.history.lock().doubtful.is_empty()
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.slab.give_back(self.offset, self.bytes);
    }
}

impl History {
    /// `replaced` is what the write is sure to replace.
    pub fn add(&mut self, queued: Queued, replaced: Range<u64>) {
        self.writes += 1;
        self.written_at = Some(Time::now());
        self.written.insert(queued.write.range.clone());
        self.doubtful.remove(replaced);
        self.is_being_written();
        self.unfinished.push(queued);
    }

    pub fn doubt(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.doubtful.insert(range);
        }
    }

    pub fn trust(&mut self) {
        self.doubtful.clear();
    }

    /// For a try at repeating the interrupted writes that has failed. The next begins from the first again.
    pub fn forget_unfinished(&mut self) {
        self.unfinished.clear();
        self.trust();
    }

    /// It also forgets the writes that have finished. Each follows the one before, whatever their streams.
    pub fn is_being_written(&mut self) -> bool {
        let finished = self.unfinished.iter().rposition(|queued| queued.queue.done.get() >= queued.end);
        self.unfinished.drain(..finished.map_or(0, |at| at + 1));
        !self.unfinished.is_empty()
    }

    /// Whether it holds what the host has put there, and will go on doing so.
    pub fn is_settled(&mut self) -> bool {
        !self.is_being_written() && self.doubtful.is_empty() && self.interrupted.is_empty()
    }

    /// For a loss of the link that has this channel. Says whether any write of its was unfinished.
    pub fn interrupt(&mut self, link: &Channel, may_repeat: bool) -> bool {
        self.is_being_written();
        let stopped = Vec::from_iter(self.unfinished.extract_if(.., |queued| ptr::eq(queued.link.as_ptr(), link)));
        for Queued { write, .. } in &stopped {
            match write.source {
                Source::Staged(..) | Source::Value(_) if may_repeat && !self.is_shared => {
                    self.interrupted.push(write.clone())
                }
                _ => self.doubt(write.range.clone()),
            }
        }
        !stopped.is_empty()
    }
}
