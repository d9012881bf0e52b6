//! A job's commands, as one command.

use serde::{Deserialize, Serialize};

use super::Command;
use crate::model::work::as_block;

/// Commands of a job that the stream is likely to be given again, with few changes, and so worth making a graph of.
/// They are whole runs, or the part of one that lies between functions that may not be captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay<'a> {
    /// Our own kernel, with which each run starts and ends. It moves the run's data.
    pub mover: u64,
    /// Where the run began. The command is passed over if one has failed since.
    pub since: u64,
    pub has_functions: bool,
    /// Launches, and calls of functions.
    #[serde(serialize_with = "as_block")]
    pub commands: &'a [u8],
}

impl<'a> Replay<'a> {
    /// The job's steps, and how many runs of them it has.
    pub fn steps(self) -> (impl Iterator<Item = Command<'a>> + Clone, usize) {
        let all = Command::each_in(self.commands);
        let is_mover =
            move |it: &Command<'_>| matches!(it, Command::Launch(launch, _) if launch.function == self.mover);
        let runs = all.clone().filter(is_mover).count() / 2;
        (all.skip_while(is_mover).take_while(move |step| !is_mover(step)), runs.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::kernel::shape::Shape;
    use crate::model::work::command::Launch;

    #[test]
    fn a_batch_has_the_steps_of_one_run() {
        let steps_of = |functions: &[u64]| {
            let mut launches = Vec::new();
            for &function in functions {
                Launch { function, shape: Shape::default(), parameters: &[] }.append_to(&mut launches);
            }
            let (steps, runs) = Replay { mover: 9, since: 0, has_functions: false, commands: &launches }.steps();
            let function_of = |step| if let Command::Launch(launch, _) = step { launch.function } else { 0 };
            (Vec::from_iter(steps.map(function_of)), runs)
        };
        assert_eq!(steps_of(&[9, 1, 2, 1, 9, 9, 1, 2, 1, 9]), (vec![1, 2, 1], 2));
        assert_eq!([steps_of(&[1, 2, 9]), steps_of(&[9])], [(vec![1, 2], 1), (vec![], 1)]);
    }
}
