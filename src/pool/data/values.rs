//! A pool's variables. Setting one changes no member: it makes new [`Values`], which the runs submitted from then on
//! carry. A member takes on a run's values before it starts that run, in `member/globals.rs`.
//!
//! So a set is one step under the pool's lock, and an old value lives as long as the runs that carry it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use crate::model::error::{Error, error};

/// The variables as they were at one moment.
#[derive(Default)]
pub struct Values {
    /// How many sets came before.
    pub serial: u64,
    /// By the number of the variable's asset. One that is absent has the value that its module starts with.
    pub set: BTreeMap<u32, Value>,
    era: Arc<Era>,
}

#[derive(Clone)]
pub struct Value {
    /// That of the first `Values` to have it.
    pub serial: u64,
    pub bytes: Arc<Vec<u8>>,
    /// The era that ended when the variable was first set.
    pub unset: Weak<Era>,
}

/// A stretch of time that ends whenever a variable is set for the first time. Each run keeps its own era alive, and each
/// era the next. So once the era before a variable's first set has gone, no run can want the module's own value for it.
#[derive(Default)]
pub struct Era {
    next: OnceLock<Arc<Era>>,
}

impl Drop for Era {
    /// A loop, since recursion through a long chain would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut era) = next.and_then(Arc::into_inner) {
            next = era.next.take();
        }
    }
}

/// A variable that the members have found.
#[derive(Clone, Copy)]
pub struct Known {
    /// Its asset's.
    pub number: u32,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Variables {
    pub known: BTreeMap<Vec<u8>, Known>,
    pub current: Arc<Values>,
    /// The latest serial that `charge` has seen.
    charged: u64,
}

impl Variables {
    /// Gives the values that were current.
    pub fn set(&mut self, number: u32, bytes: Arc<Vec<u8>>) -> Arc<Values> {
        let serial = self.current.serial + 1;
        let mut set = self.current.set.clone();
        let mut era = self.current.era.clone();
        let unset = match set.get(&number) {
            Some(earlier) => earlier.unset.clone(),
            None => {
                let ended = Arc::downgrade(&era);
                era = era.next.get_or_init(Arc::default).clone();
                ended
            }
        };
        set.insert(number, Value { serial, bytes, unset });
        std::mem::replace(&mut self.current, Arc::new(Values { serial, set, era }))
    }

    /// The bytes of those values that no earlier run carries. They count against the queue's limit with this run.
    pub fn charge(&mut self, values: &Values) -> u64 {
        if values.serial <= self.charged {
            return 0;
        }
        let charged = std::mem::replace(&mut self.charged, values.serial);
        values.set.values().filter(|value| value.serial > charged).map(|value| value.bytes.len() as u64).sum()
    }
}

pub fn wrong_size(name: &[u8], given: u64, bytes: u64) -> Error {
    error!(InvalidArgument, "the value has {given} bytes, but the variable {:?} has {bytes}", shown(name))
}

pub fn shown(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(variables: &mut Variables, number: u32, bytes: usize) -> Weak<Vec<u8>> {
        variables.set(number, Arc::new(vec![0; bytes]));
        Arc::downgrade(&variables.current.set[&number].bytes)
    }

    #[test]
    fn a_value_lives_while_it_is_current_or_a_run_carries_it() {
        let mut variables = Variables::default();
        let carried = set(&mut variables, 1, 4);
        let run = variables.current.clone();
        let skipped = set(&mut variables, 1, 4);
        let current = set(&mut variables, 1, 4);
        assert_eq!([&carried, &skipped, &current].map(Weak::strong_count), [1, 0, 1]);
        drop(run);
        assert_eq!(carried.strong_count(), 0);
    }

    #[test]
    fn a_modules_own_value_is_wanted_while_any_run_from_before_the_first_set_lives() {
        let mut variables = Variables::default();
        let run = variables.current.clone();
        for number in [1, 2, 2, 3] {
            set(&mut variables, number, 4);
        }
        let wanted = || variables.current.set.values().filter(|value| value.unset.strong_count() > 0).count();
        assert_eq!(wanted(), 3);
        drop(run);
        assert_eq!(wanted(), 0);
    }

    #[test]
    fn a_value_is_charged_to_the_first_run_that_carries_it() {
        let mut variables = Variables::default();
        let charges = [&[(1, 100), (2, 10), (2, 10)][..], &[], &[(2, 10)]].map(|sets| {
            for &(number, bytes) in sets {
                set(&mut variables, number, bytes);
            }
            variables.charge(&variables.current.clone())
        });
        assert_eq!(charges, [110, 0, 10]);
    }
}
