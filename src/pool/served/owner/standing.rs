//! Keeping a client whose runs lose the GPU from taking it from the others.
//!
//! Each loss stops every client for a restart. So a client that is under suspicion has one run in the pool at a time,
//! which runs alone. After each loss that it causes, it rests for as long as that held the others up.

use crate::os::clock::Time;
use crate::pool::schedule::member_state::Phase;
use crate::pool::state::Pool;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    #[default]
    Full,
    /// A run of its was in a loss, and none has succeeded since.
    Suspected,
    /// That run lost its device in each of its tries. Its next runs get one each.
    Convicted,
}

#[derive(Clone, Copy, Default)]
enum Rest {
    #[default]
    None,
    /// It begins when this member is back. The run that lost the member went into the pool at that time.
    Owed(usize, Time),
    Until(Time),
}

#[derive(Default)]
pub struct Standing {
    pub trust: Trust,
    rest: Rest,
}

impl Standing {
    pub fn is_resting(&self) -> bool {
        !matches!(self.rest, Rest::None)
    }

    pub fn owe_rest(&mut self, member: usize, since: Time) {
        self.rest = Rest::Owed(member, since);
    }

    /// Begins or ends its rest, if that is due.
    pub fn look(&mut self, pool: &Pool) {
        match self.rest {
            Rest::Owed(member, since) if !matches!(pool.lock().members[member].phase, Phase::Restarting) => {
                self.rest = Rest::Until(Time::after(since.elapsed()));
            }
            Rest::Until(end) if end.has_passed() => self.rest = Rest::None,
            _ => {}
        }
    }
}
