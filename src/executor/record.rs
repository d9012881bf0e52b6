//! What was running when a device was lost. The streams' queues are the record: a command stays in its queue until it
//! has finished. The host adds only the names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::queue::{CAPACITY, Queue, Reader, decode};
use crate::model::command::{Command, Launch, Mark, Thing};
use crate::model::shape::Shape;
use crate::model::signature::Kernel;
use crate::os::clock::Time;
use crate::os::log::log;
use crate::os::trace;

/// The most streams, and the most later kernels of each, that a cause names.
const NAMED: usize = 3;

#[derive(Default)]
pub struct Record {
    pub ordinal: u32,
    /// By number: each one's handle, and its queue.
    pub streams: BTreeMap<u64, (u64, Arc<Queue>)>,
    pub modules: BTreeMap<u64, Arc<[Kernel]>>,
}

impl Queue {
    fn at_head<T>(self: &Arc<Self>, read: impl FnOnce(Command<'_>) -> Option<T>) -> Option<T> {
        let mut scratch = Vec::new();
        read(decode(Reader::new(self.clone()).peek(&mut scratch).ok()??.bytes).ok()?)
    }

    /// The mark that the stream is waiting for, if its first unfinished command is such a wait.
    pub fn awaited(self: &Arc<Self>) -> Option<Mark> {
        self.at_head(|command| if let Command::After(mark) = command { Some(mark) } else { None })
    }

    pub fn is_at_call(self: &Arc<Self>) -> bool {
        self.at_head(|command| (command == Command::Call).then_some(())).is_some()
    }
}

impl Record {
    pub fn forget(&mut self, thing: Thing) {
        match thing {
            Thing::Stream(number) => drop(self.streams.remove(&number)),
            Thing::Module(module) => drop(self.modules.remove(&module)),
            _ => {}
        }
    }

    /// Tells the log and the timeline of a loss, and gives its cause with the suspects. A worker that is no longer
    /// wanted is lost too, which is no error unless it had work.
    pub(super) fn tell(&self, cause: &str, is_dismissed: bool) -> String {
        let (ordinal, suspects) = (self.ordinal, self.describe());
        let whole = format!("{cause}.{suspects}");
        if is_dismissed && suspects.is_empty() {
            log!(Debug, "GPU {ordinal}: {whole}");
        } else {
            log!(Error, "GPU {ordinal}: {whole}");
            trace::moment("lost", || json!({ "gpu": ordinal, "cause": whole }));
        }
        whole
    }

    /// A sentence on the unfinished work, longest running first; or nothing if there is none.
    fn describe(&self) -> String {
        let mut busy: Vec<_> = self.streams.values().filter(|(_, queue)| queue.tail.get() > queue.done.get()).collect();
        busy.sort_by_cached_key(|(_, queue)| {
            (queue.awaited().is_some(), queue.running_since.load(Relaxed).wrapping_sub(1))
        });
        let named: Vec<_> =
            busy.iter().take(NAMED).filter_map(|(id, queue)| self.describe_stream(*id, queue)).collect();
        match busy.len() {
            _ if named.is_empty() => String::new(),
            ..=NAMED => format!(" Suspected: {}.", named.join("; ")),
            count => format!(" Suspected: {}; and work on {} more streams.", named.join("; "), count - NAMED),
        }
    }

    /// Names the first unfinished kernel or, if there is none, the first other command.
    fn describe_stream(&self, id: u64, queue: &Arc<Queue>) -> Option<String> {
        let (mut reader, mut scratch) = (Reader::new(queue.clone()), Vec::new());
        let (mut launches, mut other): (Vec<(u64, Shape)>, _) = (Vec::new(), None);
        // A corrupt tail could be anywhere.
        let start = reader.position;
        while reader.position.wrapping_sub(start) < CAPACITY
            && let Ok(Some(record)) = reader.peek(&mut scratch)
            && let Ok(command) = decode(record.bytes)
            && launches.len() <= NAMED
        {
            reader.position = record.end;
            let mut note = |Launch { function, shape, .. }| {
                if launches.iter().all(|known| known.0 != function) {
                    launches.push((function, shape));
                }
            };
            match command {
                Command::Launch(launch, _) => note(launch),
                Command::Replay(all) => Launch::steps_in(all).0.for_each(note),
                command => other = other.or_else(|| describe_other(command)),
            }
        }
        let first = launches.first().map(|&(function, Shape { grid, block, shared_bytes, .. })| {
            let name = self.name_of(function);
            format!("the kernel {name} (grid {grid:?}, block {block:?}, {shared_bytes} bytes of dynamic shared memory)")
        });
        let mut text = format!("{} on stream {id:#x}, ", first.or(other)?);
        text += &match queue.running_since.load(Relaxed) {
            0 => "not yet started".to_owned(),
            since => format!("unfinished after {} ms", Time(since).elapsed().as_millis()),
        };
        let later: Vec<_> = launches.iter().skip(1).take(NAMED).map(|&(function, _)| self.name_of(function)).collect();
        Some(if later.is_empty() { text } else { format!("{text}, then {}", later.join(", ")) })
    }

    fn name_of(&self, function: u64) -> String {
        let kernel = self.modules.values().flat_map(|kernels| kernels.iter()).find(|k| k.function == function);
        kernel.map_or_else(|| format!("at {function:#x}"), |kernel| format!("{:?}", kernel.name))
    }
}

fn describe_other(command: Command<'_>) -> Option<String> {
    Some(match command {
        Command::Upload { bytes, .. } => format!("an upload of {bytes} bytes"),
        Command::Download { bytes, .. } => format!("a download of {bytes} bytes"),
        Command::Copy { bytes, .. } => format!("a copy of {bytes} bytes"),
        Command::Fill { bytes, .. } => format!("a fill of {bytes} bytes"),
        Command::Call => "a stream call".to_owned(),
        _ => return None,
    })
}
