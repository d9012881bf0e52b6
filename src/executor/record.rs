//! What was running when a device was lost. The streams' queues are the record: a command stays in its queue until it
//! has finished. The host adds only the names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::queue::{CAPACITY, Queue, Reader, decode};
use crate::model::command::{Command, Launch, Mark, Thing};
use crate::model::mangled::source_name;
use crate::model::shape::Shape;
use crate::model::signature::Kernel;
use crate::model::text::without_middle;
use crate::os::clock::Time;
use crate::os::log::log;
use crate::os::trace;

/// The most streams that a cause names, and the most later kernels of each.
pub const MAX_SUSPECTS: usize = 3;
const MAX_LATER: usize = 3;
/// A template's name can be longer than a whole message.
const MAX_NAME_BYTES: usize = 255;

#[derive(Default)]
pub struct Record {
    pub ordinal: u32,
    /// By number.
    pub streams: BTreeMap<u64, Named>,
    pub modules: BTreeMap<u64, Arc<[Kernel]>>,
    /// Once the device is lost. Longest running first.
    pub suspects: Vec<Suspect>,
}

/// A stream, as the host knows it.
pub struct Named {
    pub id: u64,
    pub label: String,
    pub queue: Arc<Queue>,
}

/// A stream that had unfinished work at a loss.
#[derive(Clone)]
pub struct Suspect {
    pub stream: u64,
    pub label: String,
    /// Its first unfinished kernel; or empty, if it had only other work.
    pub kernel: String,
    pub running_ms: u64,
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
    pub(super) fn tell(&mut self, cause: &str, is_dismissed: bool) -> String {
        let (ordinal, suspects) = (self.ordinal, self.name_suspects());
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
    fn name_suspects(&mut self) -> String {
        let mut busy: Vec<_> = self.streams.values().filter(|it| it.queue.tail.get() > it.queue.done.get()).collect();
        busy.sort_by_cached_key(|Named { queue, .. }| {
            (queue.awaited().is_some(), queue.running_since.load(Relaxed).wrapping_sub(1))
        });
        let (suspects, named): (_, Vec<_>) = busy.iter().take(MAX_SUSPECTS).filter_map(|it| self.describe(it)).unzip();
        self.suspects = suspects;
        match busy.len() {
            _ if named.is_empty() => String::new(),
            ..=MAX_SUSPECTS => format!(" Suspected: {}.", named.join("; ")),
            count => format!(" Suspected: {}; and work on {} more streams.", named.join("; "), count - MAX_SUSPECTS),
        }
    }

    /// Names the first unfinished kernel or, if there is none, the first other command.
    fn describe(&self, Named { id, label, queue }: &Named) -> Option<(Suspect, String)> {
        let (mut reader, mut scratch) = (Reader::new(queue.clone()), Vec::new());
        let (mut launches, mut other): (Vec<(u64, Shape)>, _) = (Vec::new(), None);
        // A corrupt tail could be anywhere.
        let start = reader.position;
        while reader.position.wrapping_sub(start) < CAPACITY
            && let Ok(Some(record)) = reader.peek(&mut scratch)
            && let Ok(command) = decode(record.bytes)
            && launches.len() <= MAX_LATER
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
        let names: Vec<_> = launches.iter().take(1 + MAX_LATER).map(|&(function, _)| self.name_of(function)).collect();
        let first = launches.first().map(|(_, Shape { grid, block, shared_bytes, .. })| {
            let shape = format!("grid {grid:?}, block {block:?}, {shared_bytes} bytes of dynamic shared memory");
            format!("the kernel {:?} ({shape})", names[0])
        });
        let stream = if label.is_empty() { format!("{id:#x}") } else { format!("{label:?}") };
        let running_ms = match queue.running_since.load(Relaxed) {
            0 => None,
            since => Some(Time(since).elapsed().as_millis() as u64),
        };
        let state = running_ms.map_or("not yet started".to_owned(), |ms| format!("unfinished after {ms} ms"));
        let mut text = format!("{} on stream {stream}, {state}", first.or(other)?);
        if let Some(later @ [_, ..]) = names.get(1..) {
            text += &format!(", then {}", Vec::from_iter(later.iter().map(|name| format!("{name:?}"))).join(", "));
        }
        let kernel = names.into_iter().next().unwrap_or_default();
        Some((Suspect { stream: *id, label: label.clone(), kernel, running_ms: running_ms.unwrap_or(0) }, text))
    }

    fn name_of(&self, function: u64) -> String {
        let kernel = self.modules.values().flat_map(|kernels| kernels.iter()).find(|k| k.function == function);
        kernel.map_or_else(|| format!("{function:#x}"), |it| without_middle(&source_name(&it.name), MAX_NAME_BYTES))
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
