//! Recording calls in place of queueing them. Each is checked as it would be otherwise, and one that is refused leaves
//! the recorder as it was.

use std::ops::Range;

use super::durable::Life;
use crate::model::argument::layout::lay_out;
use crate::model::argument::{Arguments, Gap, ObjectName, Role, Target, tagged};
use crate::model::error::{Error, Result, fail};
use crate::model::id::Kind;
use crate::model::kernel::Kernel;
use crate::model::kernel::element::Element;
use crate::model::kernel::shape::Shape;
use crate::model::library::{Capture, Library};
use crate::model::rows::{Copying, Rows, Way};
use crate::model::work::command::Command;
use crate::model::work::pointers::Pointers;
use crate::runtime::handles::graph::{Code, Filler, Interface, Need, Recorded, Recorder, Script, Taker, Typed};
use crate::runtime::handles::object::Object;
use crate::runtime::handles::place::{Direction, Place};
use crate::runtime::handles::recipes::Recipe;
use crate::runtime::instance::scope::Scope;
use crate::runtime::instance::with;

const MAX_CALLS: usize = 8192;
/// Of inputs, of outputs, of scratch buffers and of scalars.
pub const MAX_INDEXES: usize = 256;

/// `sizes` are those of the graph's inputs, outputs and scratch buffers.
pub fn begin(device: u64, life: Life, sizes: [Vec<u64>; 3]) -> Result<u64> {
    with(device, Kind::Device, |scope| {
        let interface = Interface { typed: vec![None; sizes[Role::Input as usize].len()], sizes, scalars: Vec::new() };
        let script = Script { interface, ..Script::default() };
        let (number, is_durable) = (scope.table.ids.serial()?, life == Life::Durable);
        let recorder = Recorder { number, device, is_durable, script, known: <_>::default() };
        let id = scope.insert(Object::Recorder(Box::new(recorder)))?;
        if is_durable {
            // It keeps the recipes of what is closed before the recording ends. No twin is made from it.
            let recipe = Recipe::new(Vec::new(), |_, _| fail!(Internal, "a recorder is not made again"));
            scope.table.recipes.add(scope.link.ordinal, id, recipe);
        }
        Ok(id)
    })
}

pub(super) fn recorder<'a>(scope: &'a Scope<'_>, id: u64) -> Result<&'a Recorder> {
    let Object::Recorder(recorder) = scope.look(id, Kind::Recorder)? else { unreachable!("it is a recorder's id") };
    Ok(recorder)
}

fn recorder_mut<'a>(scope: &'a mut Scope<'_>, id: u64) -> Result<&'a mut Recorder> {
    let Object::Recorder(recorder) = scope.object(id, Kind::Recorder)? else { unreachable!("it is a recorder's id") };
    Ok(recorder)
}

/// A call that is being checked. Its gaps name handles by their index in its own `needs`.
struct Draft<'a> {
    scope: &'a Scope<'a>,
    interface: &'a Interface,
    signature: &'a Kernel,
    library: Option<&'a Library>,
    needs: Vec<Need>,
    pointers: Vec<u8>,
    gaps: Vec<(usize, Filler)>,
    /// Each offset that is to hold a buffer's size, and that.
    extents: Vec<(usize, u64)>,
    /// By index, the inputs that it takes as a known type.
    typed: Vec<(usize, Typed)>,
}

/// A kernel has a shape, and a function has none.
#[inline(never)]
pub fn code<'a>(id: u64, code: u64, shape: Option<Shape>, arguments: impl Arguments<'a>) -> Result<()> {
    with(id, Kind::Recorder, |scope| {
        let (signature, library) = signature_of(scope, code, shape)?;
        let mut draft = Draft {
            scope,
            interface: &recorder(scope, id)?.script.interface,
            signature,
            library,
            needs: vec![Need::new(code)],
            pointers: Vec::new(),
            gaps: Vec::new(),
            extents: Vec::new(),
            typed: Vec::new(),
        };
        let (argument_count, mut parameters) = (arguments.len(), Vec::new());
        lay_out(signature, arguments, &mut parameters, |gap, at| draft.fill(gap, at))?;
        let Draft { needs, pointers, mut gaps, extents, typed, .. } = draft;
        for (at, bytes) in extents {
            parameters[at..at + 8].copy_from_slice(&bytes.to_le_bytes());
        }
        if signature.is_function && signature.parameters.is_none() {
            let explain = |why: Error| why.after(format_args!("for the function {:?}, ", signature.name));
            tagged::read(&parameters, argument_count).map_err(explain)?;
        }

        let signature = signature.clone();
        let indexes = add_needs(scope, id, needs)?;
        let Script { calls, interface, .. } = &mut recorder_mut(scope, id)?.script;
        for (input, typed) in typed {
            interface.typed[input].get_or_insert(typed);
        }
        for (at, filler) in &mut gaps {
            match filler {
                Filler::Need(index, ..) => *index = indexes[*index],
                Filler::Scalar(index) => add_taker(interface, *index, &signature, *at),
                Filler::Own(..) => {}
            }
        }
        calls.push(Recorded::Code(Code { code: indexes[0], shape, argument_count, parameters, pointers, gaps }));
        Ok(())
    })
}

fn signature_of<'a>(scope: &'a Scope<'_>, id: u64, shape: Option<Shape>) -> Result<(&'a Kernel, Option<&'a Library>)> {
    match (scope.look(id, if shape.is_some() { Kind::Kernel } else { Kind::Function })?, shape) {
        (Object::Kernel(module, index), Some(shape)) => {
            let kernel = &module.kernels[*index];
            shape.check(kernel, &scope.link.info).map(|()| (kernel, None))
        }
        (Object::Function(library, index), _) => {
            let function = &library.functions[*index];
            let why = match (function.makes, function.capture) {
                (Some(_), _) => "it makes an object; call it before recording",
                (_, Capture::Never) => "it takes no stream, and CUDA cannot capture its default stream",
                _ => return Ok((&function.signature, Some(library))),
            };
            fail!(Unsupported, "the function {:?} cannot be recorded, as {why}", function.signature.name)
        }
        _ => unreachable!("an id has the kind of its object"),
    }
}

fn add_taker(interface: &mut Interface, scalar: usize, signature: &Kernel, at: usize) {
    interface.scalars.resize(interface.scalars.len().max(scalar + 1), Vec::new());
    let takers = &mut interface.scalars[scalar];
    let key = |code: &Kernel, at| (code.is_function, code.function, at);
    if takers.iter().all(|Taker(code, offset)| key(code, *offset) != key(signature, at)) {
        takers.push(Taker(signature.clone(), at));
    }
}

impl Draft<'_> {
    /// As `lay_out` asks. The graph's own buffers have no addresses yet.
    fn fill(&mut self, gap: Gap, at: usize) -> Result<u64> {
        let typed =
            |wanted| (wanted != Element::Any).then(|| Typed { wanted, taker: Taker(self.signature.clone(), at) });
        let (filler, address, rest, length, access) = match gap {
            Gap::Pointer(Target::Buffer { id, offset, length }, access, wanted) => {
                let buffer = self.scope.look_at_buffer(id)?;
                let address = buffer.pointer_to(Place { id, offset }, length.unwrap_or(0))?;
                self.needs.push(Need { typed: typed(wanted), ..Need::given(id, access) });
                (Filler::Need(self.needs.len() - 1, offset, access), address, buffer.bytes - offset, length, access)
            }
            Gap::Pointer(Target::Pinned { id, offset, length }, access, _) => {
                let pinned = self.scope.look_at_pinned(id)?;
                let address = pinned.pointer_to(Place { id, offset }, length.unwrap_or(0))?;
                self.needs.push(Need::given(id, access));
                (Filler::Need(self.needs.len() - 1, offset, access), address, pinned.bytes - offset, length, access)
            }
            Gap::Pointer(Target::Job(role @ (Role::Input | Role::Output | Role::Scratch), index), access, wanted) => {
                let (index, sizes) = (index as usize, &self.interface.sizes[role as usize]);
                let Some(&bytes) = sizes.get(index) else {
                    let (role, count) = (format!("{role:?}").to_lowercase(), sizes.len());
                    fail!(InvalidArgument, "it is {role} {index}, but the recording began with {count} {role} sizes");
                };
                self.typed.extend(typed(wanted).filter(|_| role == Role::Input).map(|typed| (index, typed)));
                (Filler::Own(role, index), 0, bytes, None, access)
            }
            Gap::Object(ObjectName::Handle(id), access, wanted) => {
                let Object::Made(made) = self.scope.look(id, Kind::Object)? else { unreachable!("by its kind") };
                made.check(self.library.expect("only a function takes objects"), wanted)?;
                self.needs.push(Need::given(id, access));
                self.gaps.push((at, Filler::Need(self.needs.len() - 1, 0, access)));
                return Ok(0);
            }
            Gap::View(kind, id, index) => {
                let (view, _) = self.scope.look_at_view(id, kind)?;
                self.needs.extend((index == 0).then(|| Need::given(id, view.access())));
                self.gaps.push((at, Filler::Need(self.needs.len() - 1, index as u64, view.access())));
                return Ok(0);
            }
            Gap::Scalar(index) => return self.add_scalar(index as usize, at).map(|()| 0),
            _ => fail!(InvalidArgument, "it stands for something of a pool's, and so is only for its jobs and objects"),
        };
        self.gaps.push((at, filler));
        self.extents.extend(self.signature.extent_for(at).map(|at| (at, length.unwrap_or(rest))));
        Pointers::append(&mut self.pointers, at, access, rest == 0);
        Ok(address)
    }

    fn add_scalar(&mut self, index: usize, at: usize) -> Result<()> {
        if index >= MAX_INDEXES {
            fail!(InvalidArgument, "its index is {index}, but a graph may have {MAX_INDEXES} scalars");
        }
        let here = |at| Taker(self.signature.clone(), at);
        let in_this_call = self.gaps.iter().find(|(_, it)| matches!(it, Filler::Scalar(other) if *other == index));
        let earlier = self.interface.scalars.get(index).and_then(|takers| takers.first().cloned());
        if let Some(earlier) = earlier.or_else(|| in_this_call.map(|&(at, _)| here(at))) {
            here(at).as_use().check_shared(earlier.as_use(), index as u32)?;
        }
        self.gaps.push((at, Filler::Scalar(index)));
        Ok(())
    }
}

/// A copy or a fill, which `describe` checks and gives.
pub(super) fn copy(
    id: u64,
    to: Place,
    from: Option<Place>,
    describe: impl FnOnce(&mut Scope<'_>) -> Result<Command<'static>>,
) -> Result<()> {
    with(id, Kind::Recorder, |scope| {
        let command = describe(scope)?;
        if command.written().is_empty() {
            return Ok(());
        }
        if scope.look_at_buffer(to.id).is_ok_and(|buffer| buffer.contents.is_some()) {
            fail!(Unsupported, "a write to a durable buffer or variable cannot be recorded; make it outside the graph");
        }
        let end = |Place { id, offset }, span: Range<u64>, is_written| {
            Need::in_copy(id, offset..offset + (span.end - span.start), is_written)
        };
        let read = from.zip(command.copying()).map(|(from, copy)| end(from, copy.read(), false));
        add_needs(scope, id, read.into_iter().chain([end(to, command.written(), true)]).collect())?;
        recorder_mut(scope, id).map(|recorder| recorder.script.calls.push(Recorded::Copy(command)))
    })
}

pub(super) fn across(id: u64, direction: Direction, buffer: Place, pinned: Place, rows: Rows) -> Result<()> {
    let (to, from) = if direction == Direction::Up { (buffer, pinned) } else { (pinned, buffer) };
    copy(id, to, Some(from), |scope| {
        let device = scope.address_of_rows(buffer, rows, direction.on_device(rows))?;
        let host = scope.pinned_address_of(pinned, rows.extent(direction.on_host(rows)))?;
        Ok(Command::from(match direction {
            Direction::Up => Copying { way: Way::Upload, to: device, from: host, rows },
            Direction::Down => Copying { way: Way::Download, to: host, from: device, rows },
        }))
    })
}

/// For a call that is about to be added. Makes the last checks, and gives each one's index in the script.
fn add_needs(scope: &mut Scope<'_>, id: u64, needs: Vec<Need>) -> Result<Vec<usize>> {
    let Recorder { script, is_durable, .. } = recorder(scope, id)?;
    if script.calls.len() == MAX_CALLS {
        fail!(InvalidArgument, "a graph may hold {MAX_CALLS} calls; record the rest as another");
    }
    let is_durable = *is_durable;
    if let Some(need) = needs.iter().find(|need| is_durable && scope.table.recipes.number_of(need.id).is_none()) {
        let advice = "make it durable too or, for memory that the graph writes, use an input, an output or scratch";
        fail!(
            InvalidArgument,
            "a durable graph cannot use {}, which is not durable; {advice}",
            name_of(scope, need.id)
        );
    }
    let add = |need: Need| {
        let Recorder { script, known, .. } = recorder_mut(scope, id)?;
        let (handle, index) = (need.id, *known.entry(need.id).or_insert(script.needs.len()));
        if let Some(known) = script.needs.get_mut(index) {
            known.add(need);
            return Ok(index);
        }
        script.needs.push(need);
        scope.table.need(handle);
        scope.table.add_window(handle);
        scope.table.recipes.add_need(id, handle);
        Ok(index)
    };
    needs.into_iter().map(add).collect()
}

fn name_of(scope: &Scope<'_>, id: u64) -> String {
    let noun = Kind::of(id).map_or("", Kind::noun);
    match (scope.table.labels.get(&id), scope.table.look(id).map(|entry| &entry.object)) {
        (Some(label), _) => format!("{noun} ({label:?})"),
        (_, Ok(Object::Kernel(module, index))) => format!("the kernel {:?}", module.kernels[*index].name),
        (_, Ok(Object::Function(library, index))) => {
            format!("the function {:?}", library.functions[*index].signature.name)
        }
        _ => format!("{noun} ({id:#x})"),
    }
}
