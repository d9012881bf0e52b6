//! Making a graph from what was recorded, for the host or as a twin.
//!
//! Its functions are captured on a stream of its own, which lasts as long as it does. So what a library keeps for a
//! stream or its thread, such as a workspace, is the graph's alone.

mod launch;
mod steps;

use std::sync::Arc;

use self::launch::order_of;
pub use self::launch::{check, check_element, launch};
use super::memory::{self, Filling};
use super::record::recorder;
use super::{close, stream};
use crate::executor::NamedGraph;
use crate::model::argument::Role;
use crate::model::error::{Result, error, fail};
use crate::model::id::Kind;
use crate::model::work::append;
use crate::model::work::command::{Command, Mark};
use crate::model::work::request::Request;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::graph::{Graph, Need, Script};
use crate::runtime::handles::ids::overtaken;
use crate::runtime::handles::object::Object;
use crate::runtime::handles::recipes::Recipe;
use crate::runtime::handles::uses::Uses;
use crate::runtime::instance::scope::Scope;
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::instance::{Instance, with};
use crate::runtime::lifecycle::restart::prepare_standby;
use crate::runtime::link::wait::{Poll, Wait};

/// So that a launch fits in a stream's queue together with its copies.
const MAX_SCALAR_BYTES: usize = 32 << 10;
/// Of each of its own buffers, as the driver aligns an allocation.
const ALIGNMENT: u64 = 256;

/// Closes the recorder, whether or not this succeeds.
pub fn end(id: u64) -> Result<u64> {
    let instance = Instance::of(id, Kind::Recorder)?;
    let finish = || {
        let (device, is_durable, script) = with(id, Kind::Recorder, |scope| {
            recorder(scope, id).map(|recorder| (recorder.device, recorder.is_durable, recorder.script.clone()))
        })?;
        if script.calls.is_empty() {
            fail!(InvalidArgument, "nothing was recorded, and a graph needs a launch, a call, a copy or a fill");
        }
        if let Some(bytes @ MAX_SCALAR_BYTES..) = script.interface.scalar_ranges().last().map(|last| last.end) {
            fail!(
                InvalidArgument,
                "a graph's scalars must have under {MAX_SCALAR_BYTES} bytes, and these have {bytes}"
            );
        }
        let graph = make(device, &script, &Vec::from_iter(script.needs.iter().map(|need| need.id)))?;
        let kept = if is_durable { keep(instance, id, graph, script) } else { Ok(()) };
        kept.map(|()| graph).inspect_err(|_| drop(close(graph)))
    };
    let graph = finish().map_err(overtaken);
    let _ = close(id);
    graph
}

/// Gives the graph a recipe, which needs what its recorder's does.
fn keep(instance: &'static Instance, recorder: u64, graph: u64, script: Script) -> Result<()> {
    let mut state = instance.lock();
    state.scope(recorder)?;
    let ordinal = state.scope(graph)?.link.ordinal;
    let held = state.table.recipes.of_handle(recorder).expect("an open recorder on a living link has its recipe");
    let needs = held.needs[..script.needs.len()].to_vec();
    let mut recipe = Recipe::new(needs, move |device, twins| make(device, &script, twins));
    recipe.reads_needs = false;
    state.table.recipes.add(ordinal, graph, recipe);
    prepare_standby(instance, &mut state, ordinal);
    Ok(())
}

/// Handles that are closed when this is dropped.
struct Closing(Vec<u64>);

impl Closing {
    fn add(&mut self, id: u64) -> u64 {
        self.0.push(id);
        id
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|&id| drop(close(id)));
    }
}

/// `ids` are the handles of the script's needs, or of their twins.
fn make(device: u64, script: &Script, ids: &[u64]) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    let deadline = &instance.deadline()?;
    let mut own = Closing(Vec::new());
    let stream = own.add(stream::create(device)?);
    let (addresses, zeroing) = allocate(device, &script.interface.sizes, &mut own)?;

    let (id, number, bytes) = with(stream, Kind::Stream, |scope| {
        let (steps, needs) = steps::resolve(scope, script, ids, &addresses, zeroing)?;
        let has_functions = needs.iter().any(|need| Kind::Function.is_of(need.id));
        let kept = own.0.iter().copied().filter(|&id| id != stream || has_functions).collect();
        let (number, interface) = (scope.table.ids.serial()?, script.interface.clone());
        let (needs, latest, uses) = (needs.into(), Mark::START.into(), Uses::default());
        let graph = Box::new(Graph { number, needs, given: ids.len(), kept, interface, addresses, latest, uses });
        let held = Vec::from_iter(graph.held());
        let id = scope.insert(Object::Graph(graph))?;
        held.into_iter().for_each(|id| scope.table.need(id));
        ids.iter().for_each(|&id| scope.table.add_window(id));
        let mut bytes = Vec::new();
        append(&mut bytes, &steps);
        scope.link.channel.names.lock().graphs.insert(number, NamedGraph { name: format!("{id:#x}"), steps });
        Ok((id, number, bytes))
    })?;
    let finish = || {
        let region = Some(Arc::new(instance.channel_of(id)?.map(bytes.len())?.holding(&bytes)));
        RoundTrip { instance, id, deadline, what: "the graph to be made", region }
            .ask(|_| Ok(Poll::Ready(Request::AddGraph { graph: number })), |_, _| Ok(()))?;
        capture(instance, stream, id, deadline)
    };
    finish().map(|()| id).inspect_err(|_| drop(close(id)))
}

/// Makes a graph's own buffers. Gives their addresses, and the fill that zeroes its outputs and scratch.
///
/// Those share an allocation. Each input has its own, so that a copy into it overwrites all that a failure has spoilt.
fn allocate(
    device: u64,
    sizes: &[Vec<u64>; 3],
    own: &mut Closing,
) -> Result<([Vec<u64>; 3], Option<Command<'static>>)> {
    let mut alloc = |bytes: u64| memory::address(own.add(memory::alloc(device, bytes, Filling::Unspecified)?));
    let inputs = sizes[Role::Input as usize].iter().map(|&bytes| alloc(bytes)).collect::<Result<_>>()?;
    let mut total = Some(0_u64);
    let mut place = |bytes: &u64| {
        let start = total.unwrap_or_default();
        total = total.and_then(|total| total.checked_add(*bytes)?.checked_next_multiple_of(ALIGNMENT));
        (*bytes > 0).then_some(start)
    };
    let offsets = [Role::Output, Role::Scratch].map(|role| Vec::from_iter(sizes[role as usize].iter().map(&mut place)));
    let bytes = total.ok_or_else(|| error!(OutOfMemory, "a graph's outputs and scratch have over 2^64 bytes"))?;
    let to = if bytes == 0 { 0 } else { alloc(bytes)? };
    // As anywhere, a buffer of no bytes is a null pointer.
    let [outputs, scratch] = offsets.map(|all| all.into_iter().map(|at| at.map_or(0, |at| to + at)).collect());
    Ok(([inputs, outputs, scratch], (bytes > 0).then_some(Command::Fill { to, bytes, value: 0, value_bytes: 4 })))
}

fn graph<'a>(scope: &'a Scope<'_>, id: u64) -> Result<&'a Graph> {
    let Object::Graph(graph) = scope.look(id, Kind::Graph)? else { unreachable!("it is a graph's id") };
    Ok(graph)
}

/// That runs its functions' host code, and so takes its turn among the calls on their objects.
fn capture(instance: &Instance, stream: u64, id: u64, deadline: &Deadline) -> Result<()> {
    let work = with(stream, Kind::Stream, |scope| {
        let stream = scope.stream(stream)?.number;
        // Only this call is told of a failure, and no wait on the device.
        scope.link.cover(stream).log.lock().reported = u64::MAX;
        let graph = graph(scope, id)?;
        let objects: Vec<Need> = graph.needs.iter().filter(|need| Kind::Object.is_of(need.id)).cloned().collect();
        let command = Command::Capture { graph: graph.number, deadline: deadline.at.0 };
        let after = order_of(scope, &objects)?;
        if let Poll::Wait(_) = scope.link.push(stream, &after, Some(command)) {
            fail!(Internal, "a new stream had no room");
        }
        launch::note(scope, stream, id, &objects).map(|()| scope.link.cover(stream))
    })?;
    instance.until(id, deadline, "the graph to be captured, which waits for functions that are running", |scope| {
        if !scope.link.has_finished(work.mark) {
            return Ok(Poll::Wait(Wait::Mark(work.mark)));
        }
        work.log.lock().between(0, work.mark.position).map_or(Ok(Poll::Ready(())), Err)
    })
}
