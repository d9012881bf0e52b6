//! Launching a graph: checking what it is given, and ordering it as its calls would be.

use super::graph;
use crate::model::argument::uses::put_scalar;
use crate::model::argument::{Argument, Arguments, Given, Pointer, Role, Target};
use crate::model::error::{Error, Result, fail};
use crate::model::id::Kind;
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::Access;
use crate::model::work::command::{Command, Mark};
use crate::runtime::handles::graph::{Graph, Need, Taker, Typed};
use crate::runtime::handles::object::Object;
use crate::runtime::handles::pinned::Teller;
use crate::runtime::handles::place::Place;
use crate::runtime::instance::scope::Scope;
use crate::runtime::instance::with;
use crate::runtime::link::wait::Poll;
use crate::runtime::ops::pinned_use;
use crate::runtime::ops::stream::submit;

/// More than a copy or a launch takes in a queue, apart from its scalars.
const COMMAND_BYTES: usize = 64;

/// What one launch has of its own.
#[derive(Default)]
struct Prepared {
    scalars: Vec<u8>,
    /// The copies into the graph's inputs and out of its outputs, and the host's ends of those.
    before: Vec<Command<'static>>,
    after: Vec<Command<'static>>,
    ends: Vec<Need>,
}

/// The arguments are its inputs, its outputs and its scalars.
pub fn launch<'a>(stream: u64, id: u64, arguments: impl Arguments<'a>) -> Result<()> {
    submit(stream, |scope, stream| {
        let Prepared { scalars, before, after, ends } = prepare(scope, id, arguments.clone())?;
        let Graph { number, needs, latest, .. } = graph(scope, id)?;
        let (command, needs) = (Command::Graph { graph: *number, scalars: &scalars }, needs.clone());
        let mut earlier = order_of(scope, needs.iter().chain(&ends))?;
        earlier.extend(Some(latest.get()).filter(|mark| mark.stream != stream));
        if let Poll::Wait(wait) = scope.link.tell_failures(stream) {
            return Ok(Poll::Wait(wait));
        }
        let pinned = Vec::from_iter(needs.iter().chain(&ends).filter(|need| Kind::Pinned.is_of(need.id)));
        for need in &pinned {
            if let Poll::Wait(wait) = pinned_use::make_way(scope, stream, need.id, need.used.clone())? {
                return Ok(Poll::Wait(wait));
            }
        }
        let pushed = match ends.len() {
            0 => scope.link.push(stream, &earlier, Some(command)),
            copies => {
                let bytes = (copies + 1) * COMMAND_BYTES + scalars.len();
                scope.link.push_all(stream, &earlier, bytes, before.into_iter().chain([command]).chain(after))
            }
        };
        if let Poll::Ready(()) = pushed {
            note(scope, stream, id, needs.iter().chain(&ends))?;
            for need in pinned {
                if !need.copied.is_empty() {
                    pinned_use::note_copy(scope, stream, need.id, need.copied.clone(), Teller::Wait)?;
                } else if need.access == Access::Write {
                    pinned_use::note_write(scope, stream, need.id, Teller::Wait)?;
                }
            }
        }
        Ok(pushed)
    })
}

/// Fails as `launch` would, and queues nothing.
pub fn check<'a>(stream: u64, id: u64, arguments: impl Arguments<'a>) -> Result<()> {
    with(stream, Kind::Stream, |scope| {
        scope.stream(stream)?;
        let Prepared { ends, .. } = prepare(scope, id, arguments)?;
        order_of(scope, graph(scope, id)?.needs.iter().chain(&ends)).map(drop)
    })
}

/// Checks what a buffer is to hold at a launch against what the graph takes it for.
pub fn check_element(id: u64, buffer: u64, holds: Element) -> Result<()> {
    with(id, Kind::Graph, |scope| {
        let need = graph(scope, id)?.needs.iter().find(|need| need.id == buffer);
        check_type(need.and_then(|need| need.typed.as_ref()), holds)
    })
}

fn check_type(typed: Option<&Typed>, holds: Element) -> Result<()> {
    typed.map_or(Ok(()), |Typed { wanted, taker }| holds.check(*wanted).map_err(|why| taker.as_use().blame(why)))
}

fn prepare<'a>(scope: &mut Scope<'_>, id: u64, mut arguments: impl Arguments<'a>) -> Result<Prepared> {
    let mut prepared = Prepared::default();
    let interface = &graph(scope, id)?.interface;
    let [inputs, outputs, _] = interface.sizes.each_ref().map(Vec::len);
    let (scalars, count) = (interface.scalars.len(), arguments.len());
    if count != inputs + outputs + scalars {
        let ends =
            if inputs + outputs == 0 { String::new() } else { format!("{inputs} inputs, {outputs} outputs and ") };
        fail!(InvalidArgument, "the graph takes {ends}{scalars} scalars, but got {count} arguments");
    }
    for (role, count) in [(Role::Input, inputs), (Role::Output, outputs)] {
        for (index, argument) in arguments.by_ref().take(count).enumerate() {
            let name = if role == Role::Input { "input" } else { "output" };
            let explain = |why: Error| why.after(format_args!("for {name} {index}, "));
            argument.read().and_then(|it| prepared.add_end(scope, id, (role, index), it)).map_err(explain)?;
        }
    }
    for (index, (scalar, takers)) in arguments.zip(&graph(scope, id)?.interface.scalars).enumerate() {
        put_scalar(scalar, takers.iter().map(Taker::as_use), &mut prepared.scalars)
            .map_err(|why| why.after(format_args!("scalar {index}")))?;
    }
    Ok(prepared)
}

impl Prepared {
    fn add_end(
        &mut self,
        scope: &mut Scope<'_>,
        id: u64,
        (role, index): (Role, usize),
        given: Argument<'_>,
    ) -> Result<()> {
        let Graph { interface, addresses, .. } = graph(scope, id)?;
        let (own, bytes) = (addresses[role as usize][index], interface.sizes[role as usize][index]);
        let is_output = role == Role::Output;
        let Argument::Pointer(Pointer {
            target: Target::Buffer { id, offset, length } | Target::Pinned { id, offset, length },
            holds,
        }) = given
        else {
            fail!(InvalidArgument, "a buffer or pinned memory is needed");
        };
        if let Some(length) = length.filter(|&length| length < bytes) {
            fail!(InvalidArgument, "it has {length} bytes, but the graph copies {bytes}");
        }
        let typed = if is_output || holds.is_none() { None } else { interface.typed[index].as_ref() };
        check_type(typed, holds.unwrap_or_default())?;
        let place = Place { id, offset };
        let copy = if Kind::Pinned.is_of(id) {
            match (scope.pinned_address_of(place, bytes)?, is_output) {
                (to, true) => Command::Download { to, from: own, bytes },
                (from, false) => Command::Upload { to: own, from, bytes },
            }
        } else {
            let buffer = scope.look_at_buffer(id)?;
            check_type(typed, buffer.element)?;
            if is_output && buffer.contents.is_some() {
                fail!(Unsupported, "a graph cannot write to a durable buffer or variable; copy to that afterwards");
            }
            match (scope.address_of(place, bytes)?, is_output) {
                (to, true) => Command::Copy { to, from: own, bytes },
                (from, false) => Command::Copy { to: own, from, bytes },
            }
        };
        if bytes > 0 {
            self.ends.push(Need::in_copy(id, offset..offset + bytes, is_output));
            if is_output { &mut self.after } else { &mut self.before }.push(copy);
        }
        Ok(())
    }
}

/// The unfinished work that a use of these must follow. It fails if a buffer now holds another type than is wanted.
pub(super) fn order_of<'a>(scope: &Scope<'_>, needs: impl IntoIterator<Item = &'a Need>) -> Result<Vec<Mark>> {
    let mut after = Vec::new();
    let is_pending = |mark: &Mark| !scope.link.has_finished(*mark);
    for need in needs {
        match &scope.table.look_at_needed(need.id)?.object {
            Object::Buffer(buffer) => {
                check_type(need.typed.as_ref(), buffer.element)?;
                after.extend(buffer.written().filter(is_pending));
            }
            Object::Kernel(module, _) => after.extend(module.written().filter(is_pending)),
            Object::Made(made) => {
                after.push(made.changed.get());
                if need.access == Access::Write {
                    made.uses.add_named_to(&mut after);
                }
            }
            _ => {}
        }
    }
    Ok(after)
}

/// Makes the stream's work so far the latest use of the graph and of these.
pub(super) fn note<'a>(
    scope: &mut Scope<'_>,
    stream: u64,
    id: u64,
    needs: impl IntoIterator<Item = &'a Need>,
) -> Result<()> {
    let end = scope.link.end_of(stream);
    let graph = graph(scope, id)?;
    graph.latest.set(end);
    scope.link.note_use(&graph.uses, end);
    for need in needs {
        match &mut scope.table.get_needed(need.id)?.object {
            Object::Buffer(buffer) => {
                scope.link.note_use(&buffer.uses, end);
                if !need.copied.is_empty() {
                    buffer.set_written(scope.link.mark(stream));
                }
            }
            Object::Made(made) => {
                scope.link.note_use(&made.uses, end);
                if need.access == Access::Write {
                    made.changed.set(scope.link.mark(stream));
                }
            }
            _ => {}
        }
    }
    Ok(())
}
