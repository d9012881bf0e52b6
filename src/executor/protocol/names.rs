//! Naming the work that was running when a device was lost. A command stays in its stream's queue until it has
//! finished, so the queues say what that work was. The host adds the names of the streams and kernels.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rangemap::RangeMap;
use serde_json::json;

use super::queue::Queue;
use crate::diagnostics::log::log;
use crate::diagnostics::trace;
use crate::model::image::mangled::source_name;
use crate::model::kernel::Kernel;
use crate::model::kernel::shape::Shape;
use crate::model::library::{Library, split_number};
use crate::model::loss::{MAX_SUSPECTS, Suspect};
use crate::model::text::without_middle;
use crate::model::work::command::Command;
use crate::model::work::graph::Step;
use crate::model::work::pointers::Pointers;
use crate::model::work::request::Resource;
use crate::os::clock::Time;

/// The most kernels that are named after the first of a stream.
const MAX_LATER: usize = 3;
/// A template's name can be longer than a whole message.
const MAX_NAME_BYTES: usize = 255;
/// The most durable buffers that are named, and the most bytes for each.
const MAX_DURABLES: usize = 6;
const MAX_LABEL_BYTES: usize = 64;

#[derive(Default)]
pub struct Names {
    pub ordinal: u32,
    /// By number.
    pub streams: BTreeMap<u64, NamedStream>,
    pub modules: BTreeMap<u64, Arc<[Kernel]>>,
    pub libraries: BTreeMap<u32, Arc<Library>>,
    /// By number.
    pub graphs: BTreeMap<u64, NamedGraph>,
    /// What each durable buffer is called, by its addresses.
    pub durables: RangeMap<u64, String>,
    /// Once the device is lost. Longest running first.
    pub suspects: Vec<Suspect>,
}

/// A stream, as the host knows it.
pub struct NamedStream {
    pub id: u64,
    pub label: String,
    pub queue: Arc<Queue>,
}

pub struct NamedGraph {
    /// Its label in quotes, or its id.
    pub name: String,
    pub steps: Vec<Step>,
}

impl Names {
    pub fn forget(&mut self, resource: Resource) {
        match resource {
            Resource::Stream(number) => drop(self.streams.remove(&number)),
            Resource::Module(module) => drop(self.modules.remove(&module)),
            Resource::Graph(number) => drop(self.graphs.remove(&number)),
            Resource::Durable { address, bytes } => self.durables.remove(address..address + bytes.max(1)),
            _ => {}
        }
    }

    /// Logs and traces a loss, and gives its cause followed by the suspects. Killing a worker that is no longer wanted
    /// also counts as a loss, but is logged as an error only if it had work.
    pub fn report_loss(&mut self, cause: &str, is_dismissed: bool) -> String {
        let ordinal = self.ordinal;
        let suspects = self.name_suspects();
        let durables = if cause.contains("CUDA_ERROR_ILLEGAL_ADDRESS") { self.name_durables() } else { String::new() };
        let whole = format!("{cause}.{suspects}{durables}");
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
        busy.sort_by_cached_key(|NamedStream { queue, .. }| {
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

    /// A sentence on the durable buffers that the unfinished work was given, if any. The driver does not say which
    /// address was illegal, or why.
    fn name_durables(&self) -> String {
        let mut given = BTreeSet::new();
        let mut add = |parameters: &[u8], pointers: Pointers<'_>| {
            let found = pointers.each_in(parameters).filter_map(|(at, _)| self.durables.get_key_value(&at));
            given.extend(found.map(|(range, name)| (range.start, name.as_str())));
        };
        for NamedStream { queue, .. } in self.streams.values().filter(|_| !self.durables.is_empty()) {
            queue.each_unfinished(|command| {
                self.each_step(command, |step| match step {
                    Command::Launch(launch, pointers) => add(launch.parameters, pointers),
                    Command::Function(call) => add(call.parameters, call.pointers),
                    _ => {}
                });
                true
            });
        }
        let mut names =
            Vec::from_iter(given.iter().take(MAX_DURABLES).map(|&(_, name)| without_middle(name, MAX_LABEL_BYTES)));
        if given.len() > MAX_DURABLES {
            names.push(format!("and {} more", given.len() - MAX_DURABLES));
        }
        match names.join(", ") {
            names if names.is_empty() => names,
            names => format!(" That work was given durable buffers, which a kernel can only read: {names}."),
        }
    }

    fn graph_of(&self, command: Command<'_>) -> Option<&NamedGraph> {
        let (Command::Graph { graph, .. } | Command::Capture { graph, .. }) = command else { return None };
        self.graphs.get(&graph)
    }

    /// Shows `visit` the steps of a job or a graph, and any other command as it is.
    fn each_step(&self, command: Command<'_>, mut visit: impl FnMut(Command<'_>)) {
        match (command, self.graph_of(command)) {
            (_, Some(graph)) => graph.steps.iter().map(Step::command).for_each(visit),
            (Command::Replay(all), _) => all.steps().0.for_each(visit),
            _ => visit(command),
        }
    }

    /// Names the first unfinished kernel or function or, if there is none, the first other command.
    fn describe(&self, NamedStream { id, label, queue }: &NamedStream) -> Option<(Suspect, String)> {
        // A function has no shape.
        let mut launches: Vec<(u64, Option<Shape>)> = Vec::new();
        let (mut other, mut graph) = (None, None);
        queue.each_unfinished(|command| {
            let was_first = launches.is_empty();
            let mut add = |function, shape: Option<Shape>| {
                let is_other =
                    |known: &(u64, Option<Shape>)| (known.0, known.1.is_some()) != (function, shape.is_some());
                if launches.len() <= MAX_LATER && launches.iter().all(is_other) {
                    launches.push((function, shape));
                }
            };
            self.each_step(command, |step| match step {
                Command::Launch(launch, _) => add(launch.function, Some(launch.shape)),
                Command::Function(call) => add(call.function, None),
                _ if other.is_none() => other = describe_other(step),
                _ => {}
            });
            if was_first && !launches.is_empty() {
                graph = self.graph_of(command);
            }
            launches.len() <= MAX_LATER
        });
        let name_of = |&(number, shape): &(u64, Option<Shape>)| {
            let name = if shape.is_some() { self.kernel_name(number) } else { self.function_name(number) };
            name.map_or_else(|| format!("{number:#x}"), |name| without_middle(&name, MAX_NAME_BYTES))
        };
        let names: Vec<_> = launches.iter().take(1 + MAX_LATER).map(name_of).collect();
        let first = launches.first().map(|(_, shape)| match shape {
            Some(Shape { grid, block, shared_bytes, .. }) => {
                let shape = format!("grid {grid:?}, block {block:?}, {shared_bytes} bytes of dynamic shared memory");
                format!("the kernel {:?} ({shape})", names[0])
            }
            None => format!("the function {:?}", names[0]),
        });
        let stream = if label.is_empty() { format!("{id:#x}") } else { format!("{label:?}") };
        let running_ms = match queue.running_since.load(Relaxed) {
            0 => None,
            since => Some(Time(since).elapsed().as_millis() as u64),
        };
        let state = running_ms.map_or("not yet started".to_owned(), |ms| format!("unfinished after {ms} ms"));
        let graph = graph.map(|it| format!(" in the graph {}", without_middle(&it.name, MAX_LABEL_BYTES)));
        let mut text = format!("{}{} on stream {stream}, {state}", first.or(other)?, graph.unwrap_or_default());
        if let Some(later @ [_, ..]) = names.get(1..) {
            text += &format!(", then {}", Vec::from_iter(later.iter().map(|name| format!("{name:?}"))).join(", "));
        }
        let kernel = names.into_iter().next().unwrap_or_default();
        Some((Suspect { stream: *id, label: label.clone(), kernel, running_ms: running_ms.unwrap_or(0) }, text))
    }

    fn kernel_name(&self, function: u64) -> Option<String> {
        let kernel = self.modules.values().flat_map(|kernels| kernels.iter()).find(|k| k.function == function)?;
        Some(source_name(&kernel.name).to_string())
    }

    fn function_name(&self, function: u64) -> Option<String> {
        let (library, index) = split_number(function);
        Some(self.libraries.get(&library)?.functions.get(index)?.signature.name.clone())
    }
}

fn describe_other(command: Command<'_>) -> Option<String> {
    Some(match command {
        Command::Upload { bytes, .. } => format!("an upload of {bytes} bytes"),
        Command::Download { bytes, .. } => format!("a download of {bytes} bytes"),
        Command::Copy { bytes, .. } => format!("a copy of {bytes} bytes"),
        Command::Pitched(copy) => format!("a pitched copy of {} bytes", copy.rows.bytes()),
        Command::Fill { bytes, .. } => format!("a fill of {bytes} bytes"),
        Command::Call => "a stream call".to_owned(),
        _ => return None,
    })
}
