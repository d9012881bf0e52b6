//! Host memory that the members' copy engines reach, and which parts of it unfinished runs are using.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::claim::Claim;
use crate::model::error::{Bytes, Result, fail};
use crate::os::lock::Lock;
use crate::os::memory::{Shareable, physical_bytes};

/// A member pins it when a run first needs it there, and again after a restart.
pub struct Region {
    pub memory: Shareable,
    pub bytes: u64,
    /// To the members.
    pub is_read_only: bool,
    pub uses: Lock<Uses>,
    _on_drop: Option<Claim>,
}

/// An offset in a region, which it keeps mapped.
#[derive(Clone)]
pub struct Place {
    pub region: Arc<Region>,
    pub offset: u64,
}

impl Region {
    pub fn new(bytes: u64, is_read_only: bool, on_drop: Option<Claim>) -> Result<Arc<Self>> {
        if bytes > physical_bytes() {
            fail!(OutOfMemory, "could not pin {}: the machine has only {}", Bytes(bytes), Bytes(physical_bytes()));
        }
        let memory = Shareable::new(bytes as usize)?;
        Ok(Arc::new(Self { memory, bytes, is_read_only, uses: Lock::default(), _on_drop: on_drop }))
    }
}

impl Place {
    pub fn pointer(&self) -> *mut u8 {
        self.region.memory.mapping.start().wrapping_add(self.offset as usize)
    }

    pub fn plus(&self, bytes: u64) -> Self {
        Self { region: self.region.clone(), offset: self.offset + bytes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Read,
    Write,
    /// By a run that has been cancelled, and whose last copies are under way.
    LastWrite,
}

/// Any number of reads may share a byte, and a write shares none. No range is empty.
#[derive(Default)]
pub struct Uses {
    /// How many there are of each start and end.
    reads: BTreeMap<(u64, u64), usize>,
    /// No read is longer.
    longest_read: u64,
    /// By their starts, with their ends.
    writes: BTreeMap<u64, (u64, Usage)>,
}

impl Uses {
    /// Adds a use, or else gives one that is in its way.
    pub fn add(&mut self, Range { start, end }: Range<u64>, usage: Usage) -> Result<(), Usage> {
        if let Some((_, &(_, write))) = self.writes.range(..end).next_back().filter(|(_, (stop, _))| *stop > start) {
            return Err(write);
        }
        if usage == Usage::Read {
            *self.reads.entry((start, end)).or_default() += 1;
            self.longest_read = self.longest_read.max(end - start);
            return Ok(());
        }
        let mut near = self.reads.range((start.saturating_sub(self.longest_read), 0)..(end, 0));
        if near.any(|(&(_, stop), _)| stop > start) {
            return Err(Usage::Read);
        }
        self.writes.insert(start, (end, usage));
        Ok(())
    }

    pub fn note_last_write(&mut self, Range { start, end }: Range<u64>) {
        self.writes.insert(start, (end, Usage::LastWrite));
    }

    pub fn remove(&mut self, Range { start, end }: Range<u64>, usage: Usage) {
        match self.reads.get_mut(&(start, end)) {
            _ if usage != Usage::Read => drop(self.writes.remove(&start)),
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.reads.remove(&(start, end))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Usage::*;
    use super::*;

    #[test]
    fn a_write_shares_no_byte_with_any_other_use() {
        let mut uses = Uses::default();
        for (range, usage) in [(0..100, Read), (0..100, Read), (10..20, Read), (100..110, Write), (120..130, Write)] {
            assert_eq!(uses.add(range, usage), Ok(()));
        }
        uses.note_last_write(120..130);
        assert_eq!(uses.add(99..100, Write), Err(Read));
        assert_eq!(uses.add(109..120, Read), Err(Write));
        assert_eq!(uses.add(110..121, Write), Err(LastWrite));
        assert_eq!(uses.add(110..120, Write), Ok(()));
        uses.remove(0..100, Read);
        assert_eq!(uses.add(50..60, Write), Err(Read));
        uses.remove(0..100, Read);
        assert_eq!(uses.add(20..100, Write), Ok(()));
    }
}
