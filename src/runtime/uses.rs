//! The work that could use a buffer, which is all that its close waits for.
//!
//! That is the commands that name it, and those that could come by its address. A kernel or a stream call that is given
//! the buffer may leave its address where later ones find it. The host may give an address to anything at all.

use std::cell::{Cell, OnceCell, RefCell};

use super::link::Link;
use crate::model::command::Mark;

const NEVER: u64 = u64::MAX;

/// It changes through a shared reference, as a launch looks at its kernel and its buffers together.
pub struct Uses {
    /// In or at the end of the latest command that names it, and of the latest on each other stream.
    latest: Cell<Mark>,
    earlier: OnceCell<Box<RefCell<Vec<Mark>>>>,
    /// The number of the first launch or stream call that could have its address without naming it.
    loose_from: Cell<u64>,
}

impl Default for Uses {
    fn default() -> Self {
        Self { latest: Cell::new(Mark::START), earlier: OnceCell::new(), loose_from: Cell::new(NEVER) }
    }
}

impl Uses {
    #[inline(always)]
    pub fn add(&self, mark: Mark, link: &Link) {
        let earlier = self.latest.replace(mark);
        if earlier.stream != mark.stream && !link.has_finished(earlier) {
            self.keep(earlier, link);
        }
    }

    #[inline(never)]
    fn keep(&self, mark: Mark, link: &Link) {
        let mut earlier = self.earlier.get_or_init(Box::default).borrow_mut();
        match earlier.iter_mut().find(|known| known.stream == mark.stream) {
            Some(known) => *known = mark,
            None => {
                earlier.retain(|&known| !link.has_finished(known));
                earlier.push(mark);
            }
        }
    }

    /// The link's next launch or stream call may leave the address for others.
    #[inline(always)]
    pub fn let_loose(&self, link: &Link) {
        self.loose_from.set(self.loose_from.get().min(link.next_launch()));
    }

    /// The host has the address.
    pub fn expose(&self) {
        self.loose_from.set(0);
    }

    pub fn is_exposed(&self) -> bool {
        self.loose_from.get() == 0
    }

    /// The ends of all the work that could use it.
    pub fn marks(&self, link: &mut Link) -> Vec<Mark> {
        link.reap();
        let mut marks = link.launches_from(self.loose_from.get());
        marks.extend(self.latest.get().if_any());
        self.earlier.get().into_iter().for_each(|earlier| marks.extend(&*earlier.borrow()));
        marks.retain_mut(|mark| {
            // A command that was refused at its call may have left a mark past the end.
            mark.position = mark.position.min(link.mark(mark.stream).position);
            !link.has_finished(*mark)
        });
        marks
    }
}
