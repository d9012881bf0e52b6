//! Calling a library's function: checking the call, queueing it, and reading its result.

mod durable;

use std::borrow::Cow;
use std::sync::Arc;

use self::durable::recipe_for;
pub use self::durable::{Origin, make};
use super::guest::MAX_NAMED;
use super::pinned_use::around_code;
use super::stream::submit;
use super::{Life, record};
use crate::model::argument::layout::lay_out;
use crate::model::argument::{Arguments, Gap, ObjectName, Target, tagged};
use crate::model::error::{Error, Result, fail};
use crate::model::id::Kind;
use crate::model::kernel::parameter::Access;
use crate::model::library::{Item, Library};
use crate::model::work::command::{Command, Invocation, Purpose};
use crate::model::work::pointers::Pointers;
use crate::model::work::request::Resource;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::overtaken;
use crate::runtime::handles::made::{Awaiting, Made};
use crate::runtime::handles::object::Object;
use crate::runtime::handles::place::Place;
use crate::runtime::handles::uses::Uses;
use crate::runtime::instance::scope::Scope;
use crate::runtime::instance::{Instance, with};
use crate::runtime::lifecycle::close::close;
use crate::runtime::link::wait::{Poll, Wait};

/// A call whose arguments have been checked and laid out.
#[derive(Clone)]
pub struct Call {
    pub library: Arc<Library>,
    pub index: usize,
    pub argument_count: usize,
    pub parameters: Vec<u8>,
    pub pointers: Vec<u8>,
    /// The handles of its buffers, views and objects.
    pub named: Vec<(u64, Access)>,
    /// For a call that makes a durable object.
    pub durable: Option<Origin>,
}

impl Call {
    pub fn invocation(&self, purpose: Purpose) -> Invocation<'_> {
        Invocation {
            function: self.library.functions[self.index].signature.function,
            purpose,
            argument_count: self.argument_count as u32,
            parameters: &self.parameters,
            pointers: Pointers(&self.pointers),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Launch,
    /// With the life of any object that it makes.
    ForResult(Life),
    /// A step of the run that began at this position.
    Step(u64),
}

impl Manner {
    fn has_result(self) -> bool {
        matches!(self, Self::ForResult(_))
    }
}

/// Gives the result's handle, or 0 if none is wanted.
pub fn start<'a>(stream: u64, function: u64, arguments: impl Arguments<'a>, manner: Manner) -> Result<u64> {
    if Kind::Recorder.is_of(stream) && manner == Manner::Launch {
        return record::code(stream, function, None, arguments).map(|()| 0);
    }
    let mut result = 0;
    submit(stream, |scope, number| {
        let call = prepare(scope, function, arguments.clone(), manner)?;
        queue(scope, number, &call, manner, &mut result)
    })
    .map(|()| result)
}

/// The same, for a caller that has checked it.
pub fn start_checked(stream: u64, call: &Call, manner: Manner) -> Result<u64> {
    let mut result = 0;
    submit(stream, |scope, number| queue(scope, number, call, manner, &mut result)).map(|()| result)
}

/// Fails as `start` would, and queues nothing.
pub fn check<'a>(stream: u64, function: u64, arguments: impl Arguments<'a>, manner: Manner) -> Result<()> {
    with(stream, Kind::Stream, |scope| {
        scope.stream(stream)?;
        prepare(scope, function, arguments, manner).map(drop)
    })
}

fn prepare<'a>(scope: &Scope<'_>, id: u64, arguments: impl Arguments<'a>, manner: Manner) -> Result<Call> {
    let Object::Function(library, index) = scope.look(id, Kind::Function)? else { unreachable!("it is a function's") };
    let function = &library.functions[*index];
    let signature = &function.signature;
    if function.makes.is_some() && !manner.has_result() {
        fail!(InvalidArgument, "the function {:?} makes an object, which a launch would drop; call it", signature.name);
    }
    let argument_count = arguments.len();
    let (mut parameters, mut pointers, mut named, mut extents) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut durable = (manner == Manner::ForResult(Life::Durable)).then(|| Origin { code: id, places: Vec::new() });
    let mut place = |at, offset| durable.iter_mut().for_each(|origin| origin.places.push((at, offset)));
    lay_out(signature, arguments, &mut parameters, |gap, at| match gap {
        Gap::Pointer(Target::Buffer { id, offset, length }, access, wanted) => {
            let buffer = scope.look_at_buffer(id)?;
            buffer.element.check(wanted)?;
            let address = buffer.pointer_to(Place { id, offset }, length.unwrap_or(0))?;
            named.push((id, access));
            place(at, offset);
            Pointers::append(&mut pointers, at, access, offset == buffer.bytes);
            extents.extend(signature.extent_for(at).map(|at| (at, length.unwrap_or(buffer.bytes - offset))));
            Ok(address)
        }
        Gap::Pointer(Target::Pinned { id, offset, length }, access, _) => {
            let pinned = scope.look_at_pinned(id)?;
            let address = pinned.pointer_to(Place { id, offset }, length.unwrap_or(0))?;
            named.push((id, access));
            place(at, offset);
            Pointers::append(&mut pointers, at, access, offset == pinned.bytes);
            extents.extend(signature.extent_for(at).map(|at| (at, length.unwrap_or(pinned.bytes - offset))));
            Ok(address)
        }
        Gap::View(kind, id, index) => {
            let (view, _) = scope.look_at_view(id, kind)?;
            if index == 0 {
                named.push((id, view.access()));
                place(at, 0);
            }
            Ok(view.words[index])
        }
        Gap::Object(ObjectName::Handle(id), access, wanted) => {
            let Object::Made(made) = scope.look(id, Kind::Object)? else { unreachable!("it is an object's id") };
            named.push((id, access));
            place(at, 0);
            made.check(library, wanted).map(|()| made.number)
        }
        _ => fail!(InvalidArgument, "it stands for something of a pool's, and so is only for its jobs and objects"),
    })?;
    for (at, bytes) in extents {
        parameters[at..at + 8].copy_from_slice(&bytes.to_le_bytes());
    }
    if signature.parameters.is_none() {
        let explain = |why: Error| why.after(format_args!("for the function {:?}, ", signature.name));
        tagged::read(&parameters, argument_count).map_err(explain)?;
    }
    let call = Call { library: library.clone(), index: *index, argument_count, parameters, pointers, named, durable };
    recipe_for(scope, &call).map(|_| call)
}

/// What the call's objects and views need. Through an object that it only reads, it only reads those.
fn needs_of(scope: &Scope<'_>, named: &[(u64, Access)]) -> Result<Vec<(u64, Access)>> {
    let mut needs = Vec::new();
    for &(id, access) in named {
        match Kind::of(id) {
            Some(Kind::Object) => {
                let Object::Made(made) = scope.look(id, Kind::Object)? else { unreachable!("it is an object's id") };
                needs.extend(made.needs.iter().map(|&(need, kept)| (need, access.min(kept))));
            }
            Some(kind) if Kind::is_view(id) => needs.push((scope.look_at_view(id, kind)?.0.buffer, access)),
            _ => {}
        }
    }
    Ok(each_once(needs))
}

/// With the most that is done to each.
fn each_once(mut all: Vec<(u64, Access)>) -> Vec<(u64, Access)> {
    all.sort_unstable_by(|a, b| b.cmp(a));
    all.dedup_by_key(|&mut (id, _)| id);
    all
}

fn queue(scope: &mut Scope<'_>, stream: u64, call: &Call, manner: Manner, result: &mut u64) -> Result<Poll<()>> {
    let function = &call.library.functions[call.index];
    let recipe = recipe_for(scope, call)?;
    let needs = needs_of(scope, &call.named)?;
    if call.named.len() + needs.len() > MAX_NAMED {
        fail!(InvalidArgument, "the call's objects need more than {MAX_NAMED} buffers and objects in all");
    }
    let used = || call.named.iter().chain(&needs).copied();
    let (mut after, mut owners) = (Vec::new(), Vec::new());
    let (mut parameters, mut pointers) = (Cow::from(&call.parameters), Cow::from(&call.pointers));
    let mut add_pointer =
        |address, access| Pointers::append_word(parameters.to_mut(), pointers.to_mut(), address, access);
    // Whoever waits for a result is told of its failure. That spoils no object, nor what only an object can reach.
    let inside_objects = if manner.has_result() { Access::Read } else { Access::Write };
    let is_open = |id| scope.table.look(id).is_ok();
    let is_within_reach = |id| scope.table.is_within_reach(id);
    let mut changes_objects = false;
    for (place, (id, access)) in used().enumerate() {
        match &scope.table.look_at_needed(id)?.object {
            Object::Buffer(buffer) => {
                after.extend(buffer.written().filter(|mark| mark.stream != stream));
                owners.extend(scope.link.has_failed().then(|| buffer.resource()));
                if place >= call.named.len() && buffer.bytes > 0 {
                    add_pointer(buffer.address, if is_within_reach(id) { access } else { access.min(inside_objects) });
                }
            }
            Object::Made(made) => {
                add_pointer(made.address(), access.min(inside_objects));
                after.push(made.changed.get());
                if access == Access::Write {
                    made.uses.add_named_to(&mut after);
                    changes_objects = true;
                }
            }
            Object::Pinned(pinned) => {
                if let Some(address) = pinned.for_kernels.filter(|_| place >= call.named.len() && is_within_reach(id)) {
                    add_pointer(address, access);
                }
            }
            Object::View(view) if is_open(id) => add_pointer(scope.look_at_needed_buffer(view.buffer)?.address, access),
            Object::View(_) => {}
            _ => unreachable!("a call on a living link names buffers and objects"),
        }
    }
    let purpose = match manner {
        Manner::Launch => Purpose::Launch { changes_objects },
        Manner::Step(since) => Purpose::Step { since },
        Manner::ForResult(_) => scope.table.make_room().and(scope.table.ids.serial()).map(Purpose::Result)?,
    };
    let invocation = Invocation { parameters: &parameters, pointers: Pointers(&pointers), ..call.invocation(purpose) };
    let launch = scope.link.next_launch();
    let push = |scope: &mut Scope<'_>| scope.link.push_using(stream, &after, &owners, Command::Function(invocation));
    let pushed = around_code(scope, stream, used(), push)?;
    let is_queued = matches!(pushed, Poll::Ready(()));
    let covered = (is_queued && (changes_objects || manner.has_result())).then(|| scope.link.cover(stream));
    // Even a push that found no room may have queued a command to spoil a buffer.
    let end = scope.link.end_of(stream);
    for (id, access) in used() {
        match (&scope.table.look_at_needed(id)?.object, &covered) {
            (Object::Buffer(buffer), _) => {
                // The function may keep the address in a global.
                buffer.uses.may_escape(launch);
                scope.link.note_use(&buffer.uses, end);
            }
            (Object::Made(made), covered) if is_queued => {
                scope.link.note_use(&made.uses, end);
                if let (Access::Write, Some(covered)) = (access, covered) {
                    made.changed.set(covered.mark);
                }
            }
            _ => {}
        }
    }
    let (Purpose::Result(number), Some(covered)) = (purpose, covered) else { return Ok(pushed) };

    let made = function.makes.map(|of| {
        let needs = each_once(used().collect());
        needs.iter().for_each(|&(id, _)| scope.table.need(id));
        scope.link.requests.live.add(Resource::Object(number));
        let uses = Uses::default();
        scope.link.note_use(&uses, end);
        Box::new(Made { number, library: call.library.clone(), of, needs, changed: covered.mark.into(), uses })
    });
    scope.link.results.expect(number);
    *result = scope.insert(Object::Result(Box::new(Awaiting { number, end, work: covered, made, object: 0 })))?;
    if let Some(recipe) = recipe {
        scope.table.recipes.add(scope.link.ordinal, *result, recipe);
    }
    Ok(pushed)
}

/// Waits for the call and its work. Gives what it returned, and the handle of its object or 0.
pub fn wait(id: u64, deadline: &Deadline) -> Result<(Vec<Item>, u64)> {
    Instance::of(id, Kind::Result)?.until(id, deadline, "the function and its work to finish", |scope| {
        let Awaiting { number, end, ref work, .. } = *scope.awaiting(id)?;
        let work = work.clone();
        if !scope.link.has_finished(end) {
            return Ok(Poll::Wait(Wait::Mark(end)));
        }
        let items = scope.link.results.read(&scope.link.channel, number)?;
        scope.link.report(&[work])?;
        scope.table.make_room()?;
        if let Some(made) = scope.awaiting(id)?.made.take() {
            let object = scope.insert(Object::Made(made))?;
            scope.awaiting(id)?.object = object;
            scope.table.recipes.pass_on(id, object);
        }
        Ok(Poll::Ready((items, scope.awaiting(id)?.object)))
    })
}

/// `wait`, for a result that is then closed. If this fails, any object that the call makes is destroyed.
pub fn finish(id: u64, deadline: &Deadline) -> Result<(Vec<Item>, u64)> {
    let outcome = wait(id, deadline).map_err(overtaken);
    let _ = close(id);
    outcome
}

/// The number by which the executor knows an object.
pub fn number_of(id: u64) -> Result<u64> {
    with(id, Kind::Object, |scope| match scope.look(id, Kind::Object)? {
        Object::Made(made) => Ok(made.number),
        _ => unreachable!("it is an object's id"),
    })
}
