//! What a graph does: commands, with gaps for the scalars of each launch.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::append;
use super::command::{Command, Invocation, Launch};

/// One of a graph's commands.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    command: Vec<u8>,
    /// Each is an offset in the command's bytes, and what goes there of the scalars' bytes.
    gaps: Vec<(usize, Range<usize>)>,
}

impl Step {
    /// The offsets of `gaps` are in the command's parameters.
    pub fn new(command: Command<'_>, gaps: impl IntoIterator<Item = (usize, Range<usize>)>) -> Self {
        let mut step = Self { command: Vec::new(), gaps: Vec::new() };
        append(&mut step.command, &command);
        if let Command::Launch(Launch { parameters, .. }, _) | Command::Function(Invocation { parameters, .. }) =
            step.command()
        {
            let start = parameters.as_ptr().addr() - step.command.as_ptr().addr();
            step.gaps = gaps.into_iter().map(|(at, scalar)| (start + at, scalar)).collect();
        }
        step
    }

    pub fn command(&self) -> Command<'_> {
        postcard::from_bytes(&self.command).expect("only a command's parameters change")
    }

    pub fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// Fills its gaps, and says whether that has changed it.
    pub fn fill(&mut self, scalars: &[u8]) -> bool {
        let mut has_changed = false;
        for (at, scalar) in &self.gaps {
            let (old, new) = (&mut self.command[*at..][..scalar.len()], &scalars[scalar.clone()]);
            has_changed |= old != new;
            old.copy_from_slice(new);
        }
        has_changed
    }

    /// Whether it can be part of one of the driver's graphs. What a function makes of a scalar is known only by calling
    /// it, and the driver makes a pageable copy during the call.
    pub fn can_be_captured(&self) -> bool {
        match self.command() {
            Command::Function(_) => !self.has_gaps(),
            other => !other.is_pageable(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::kernel::shape::Shape;

    #[test]
    fn scalars_land_in_the_parameters() {
        let launch =
            |parameters| Command::Launch(Launch { function: 7, shape: Shape::default(), parameters }, <_>::default());
        let mut step = Step::new(launch(&[1, 0, 0, 2, 0]), [(1, 1..3), (4, 0..1)]);
        assert!(step.fill(&[7, 8, 9]) && !step.fill(&[7, 8, 9]));
        assert_eq!(step.command(), launch(&[1, 8, 9, 2, 7]));
    }
}
