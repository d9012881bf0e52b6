//! Launching a graph that the host has recorded.

use super::graphs::{Captured, Graph, Piece};
use super::shared::{Feed, Shared};
use super::threads::is_fatal;
use crate::diagnostics::log::log;
use crate::engine::Stream;
use crate::model::error::{Error, Result};
use crate::model::work::command::Command;
use crate::model::work::graph::Step;

impl Graph {
    /// Issues the launch that ends at `end`, and gives the entries that it took. It fails only if the device is lost.
    /// `issue` gets the commands that were not captured.
    pub fn launch(
        &mut self,
        shared: &Shared,
        feed: &Feed,
        scalars: &[u8],
        end: u64,
        mut issue: impl FnMut(Command<'_>) -> Result<()>,
    ) -> Result<u64> {
        let mut entries = 0;
        for piece in &mut self.pieces {
            match piece {
                Piece::Captured(captured) => entries += captured.launch(shared, feed, &mut self.steps, scalars, end)?,
                Piece::Issued(index) => {
                    self.steps[*index].fill(scalars);
                    issue(self.steps[*index].command())?;
                }
            }
        }
        Ok(entries)
    }

    /// For a launch that cannot even begin.
    pub fn refuse(&self, shared: &Shared, feed: &Feed, end: u64, why: &Error) {
        refuse(shared, feed, &self.steps, end, why);
    }
}

/// Spoils all that the steps were to write, and tells the stream's waits.
fn refuse(shared: &Shared, feed: &Feed, steps: &[Step], end: u64, why: &Error) {
    let why = why.clone().after(format_args!("for a graph, "));
    shared.change_spoilt(|spoilt| steps.iter().for_each(|step| spoilt.refuse(step.command(), &why)));
    feed.queue.failures.push(end, &why);
}

impl Captured {
    fn launch(&mut self, shared: &Shared, feed: &Feed, all: &mut [Step], scalars: &[u8], end: u64) -> Result<u64> {
        let steps = &mut all[self.steps.clone()];
        let set = self.set(&feed.stream, steps, scalars);
        // SAFETY: the host keeps all that the steps use until the graph is destroyed.
        match set.and_then(|()| unsafe { feed.stream.launch_graph(&self.executable, steps) }) {
            Ok(entries) => {
                if shared.channel.has_spoilt() {
                    steps.iter().for_each(|step| feed.spread(shared, step.command(), end));
                }
                Ok(entries)
            }
            Err(why) if is_fatal(&why) => Err(why),
            Err(why) => {
                log!(Warn, "the driver refused a graph: {}", why.message);
                refuse(shared, feed, steps, end, &why);
                Ok(1)
            }
        }
    }

    /// Sets the kernels whose scalars differ from those of the latest launch.
    fn set(&mut self, stream: &Stream, steps: &mut [Step], scalars: &[u8]) -> Result<()> {
        let mut result = Ok(());
        if scalars.is_empty() || self.scalars.as_deref() == Some(scalars) {
            return result;
        }
        for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.has_gaps()) {
            if (step.fill(scalars) || self.scalars.is_none())
                && let Command::Launch(launch, _) = step.command()
            {
                // SAFETY: the host checked the scalars against this kernel.
                result = result.and_then(|()| unsafe { stream.set_launch(&self.executable, index, launch) });
            }
        }
        self.scalars = result.is_ok().then(|| scalars.to_vec());
        result
    }
}
