//! Loading modules and finding their kernels.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::durable::{Life, keep, keep_with};
use super::{close, device};
use crate::model::allocation::copy_of;
use crate::model::error::{Bytes, Result, error, fail};
use crate::model::id::Kind;
use crate::model::image::names::Fit;
use crate::model::image::note::Note;
use crate::model::image::{Image, declared, entries_beside, names, variables};
use crate::model::kernel::Kernel;
use crate::model::kernel::parameter::Parameter;
use crate::model::work::request::{Reply, Request, Resource};
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::stale;
use crate::runtime::handles::object::{Module, Object};
use crate::runtime::handles::recipes::Recipe;
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::instance::{Instance, with};
use crate::runtime::link::requests::unexpected;
use crate::runtime::link::wait::Poll;

const MAX_IMAGE_BYTES: u64 = 2 << 30;

pub fn check_size(image: &[u8]) -> Result<()> {
    if image.len() as u64 > MAX_IMAGE_BYTES {
        let size = Bytes(image.len() as u64);
        let limit = Bytes(MAX_IMAGE_BYTES);
        fail!(InvalidArgument, "a module of {size} is past the limit of {limit}");
    }
    Ok(())
}

pub fn load(device: u64, image: &[u8], life: Life) -> Result<u64> {
    load_by(device, image, life, &Instance::of(device, Kind::Device)?.deadline()?)
}

pub fn load_by(device: u64, image: &[u8], life: Life, deadline: &Deadline) -> Result<u64> {
    let id = ask_to_load(device, image, deadline)?;
    if life == Life::UntilLoss {
        return Ok(id);
    }
    let image = copy_of(image).inspect_err(|_| drop(close(id)))?;
    keep(id, Kind::Module, Recipe::new(Vec::new(), move |device, _| load(device, &image, Life::UntilLoss)))
}

fn ask_to_load(device: u64, image: &[u8], deadline: &Deadline) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    let channel = instance.channel_of(device)?;
    check_size(image)?;
    let (image, mut note) = Note::split(image)?;
    if note.object.is_some() {
        fail!(Compile, "the image is an object, which cannot be loaded; give it to a compile as an input to link");
    }
    let image = Image::for_driver(image)?;
    note.learn(entries_beside(&image));
    let checked = Image::check(&image)?;
    let has_variables = variables::may_have_writable(checked);
    let variables = declared::variables(checked, device::properties(device)?.compute);
    let region = Some(Arc::new(channel.map(image.len() + 1)?.holding(&image)));
    let _quiet = channel.ask_for_quiet();
    let what = "the module to load, which needs a moment when the GPU's streams are idle";
    RoundTrip { instance, id: device, deadline, what, region }.ask(
        |_| Ok(Poll::Ready(Request::Load { deadline: deadline.at.0 })),
        |scope, reply| match reply {
            Reply::Loaded(Resource::Module(handle), mut kernels) => {
                note.apply(&mut kernels);
                let kernels = Arc::<[Kernel]>::from(kernels);
                scope.link.channel.names.lock().modules.insert(handle, kernels.clone());
                let keeps_addresses =
                    kernels.iter().map(|kernel| has_variables || kernel.may_store_address()).collect();
                let module =
                    Module { handle, kernels, keeps_addresses, variables: variables.clone(), written: <_>::default() };
                scope.insert(Object::Module(Arc::new(module)))
            }
            other => Err(unexpected(&other)),
        },
    )
}

pub fn kernel(id: u64, name: &str) -> Result<u64> {
    // The search may demangle many names, and so is done outside the lock.
    let all = kernels(id)?;
    let exact = all.binary_search_by(|kernel| kernel.name.as_str().cmp(name));
    let Some(found) = find(exact.map_or(&all[..], |at| &all[at..=at]).iter().map(|kernel| (0, kernel)), name)? else {
        fail!(InvalidArgument, "the module has no kernel named {name:?}; {}", offer(all.iter(), name));
    };
    let symbol = &found.1.name;
    with(id, Kind::Module, |scope| {
        let module = scope.module(id)?.clone();
        let index = module.kernels.binary_search_by(|kernel| kernel.name.cmp(symbol)).map_err(|_| stale())?;
        let found = scope.insert(Object::Kernel(module, index))?;
        keep_with(scope, found, id, symbol, kernel);
        Ok(found)
    })
}

/// The kernel that `name` means, with the number of its module. The modules come latest first, and a later one hides
/// an earlier one's kernels of the same name.
pub fn find<'a>(kernels: impl Iterator<Item = (u32, &'a Kernel)>, name: &str) -> Result<Option<(u32, &'a Kernel)>> {
    let all = Vec::from_iter(kernels.map(|item| (item.1.name.as_str(), item)));
    let mut modules = all.chunk_by(|(_, (first, _)), (_, (second, _))| first == second);
    let whole = modules.find_map(|one| names::best(one.iter().copied(), name).filter(|(fit, _)| *fit != Fit::Part));
    let Some((_, mut found)) = whole.or_else(|| names::best(all.iter().copied(), name)) else { return Ok(None) };
    let (symbol, (latest, first)) = found[0];
    found.retain(|&(other, (number, _))| number == latest || !names::are_namesakes(symbol, other));
    // An instantiation's text is a second name for a kernel.
    let mut seen = BTreeSet::new();
    found.retain(|&(_, (number, kernel))| seen.insert((number, kernel.function)));
    if found.len() > 1 {
        return Err(names::ambiguous(first.noun(), name, &found));
    }
    // A later module may have the same instance of a template, listed by another text. Only its symbol can tell.
    let mut own = all.iter().filter(|(_, (number, kernel))| (*number, kernel.function) == (latest, first.function));
    let mangled = own.find_map(|&(name, _)| name.starts_with("_Z").then_some(name));
    let mut later = all.iter().take_while(|(_, (number, _))| *number != latest);
    Ok(Some(later.find(|&&(name, _)| Some(name) == mangled).map_or((latest, first), |&(_, same)| same)))
}

/// Lists kernels or functions, starting with those whose names are like the one asked for.
pub fn offer<'a>(kernels: impl Iterator<Item = &'a Kernel>, asked: &str) -> String {
    let word = asked.split(['<', '(']).next().and_then(|path| path.rsplit(':').next()).unwrap_or_default().trim();
    let (near, far): (Vec<_>, Vec<_>) = kernels.map(|kernel| &kernel.name).partition(|name| name.contains(word));
    let all = Vec::from_iter(near.into_iter().chain(far).map(|symbol| names::readable(symbol)));
    let listed = if all.is_empty() { "no kernels".to_owned() } else { names::list(&all, ", ") };
    let is_template = asked.contains('<') || all.is_empty();
    let advice = if is_template { ". A template needs to be listed among the compile's instantiations" } else { "" };
    format!("it has {listed}{advice}")
}

fn parameters(kernel: &Kernel) -> Result<&[Parameter]> {
    kernel.parameters.as_deref().ok_or_else(|| {
        error!(
            Unsupported,
            "the parameters of the kernel {:?} are unknown; load it as PTX, or use a driver for CUDA 12.4 or later",
            kernel.name
        )
    })
}

pub fn parameter_count(id: u64) -> Result<usize> {
    with(id, Kind::Kernel, |scope| Ok(parameters(scope.kernel_info(id)?)?.len()))
}

pub fn parameter(id: u64, index: usize) -> Result<Parameter> {
    with(id, Kind::Kernel, |scope| parameter_of(scope.kernel_info(id)?, index))
}

pub fn parameter_of(kernel: &Kernel, index: usize) -> Result<Parameter> {
    let (name, all) = (&kernel.name, parameters(kernel)?);
    let past = || error!(InvalidArgument, "the kernel {name:?} has {} parameters, so none at index {index}", all.len());
    all.get(index).copied().ok_or_else(past)
}

pub fn parameter_name(id: u64, index: usize) -> Result<Arc<str>> {
    with(id, Kind::Kernel, |scope| name_of(scope.kernel_info(id)?, index))
}

/// Empty if it is not known.
pub fn name_of(kernel: &Kernel, index: usize) -> Result<Arc<str>> {
    parameter_of(kernel, index)?;
    Ok(kernel.declared.get(index).map(|declared| declared.name.clone()).unwrap_or_default())
}

/// Sorted by name.
pub fn kernels(id: u64) -> Result<Arc<[Kernel]>> {
    with(id, Kind::Module, |scope| Ok(scope.module(id)?.kernels.clone()))
}
