//! Modules.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::CUjit_option::{self, *};

use super::function::Function;
use super::memory::{Kind, Window};
use super::{State, context, healthy, image};
use crate::abi::{Handle, Out, Text, terminated};
use crate::counters::{Held, Now};
use crate::region::{Region, Span};
use crate::status::*;
use crate::{config, ptx};

/// From this driver version on, a function is loaded at its first launch unless `cuFuncLoad` did it earlier.
const LAZY_SINCE: u32 = 12040;

pub(super) struct Module {
    pub context: Handle,
    functions: Vec<Handle>,
    /// The address of its variables.
    globals: u64,
    variables: Vec<(String, Range<usize>)>,
    _count: Held,
}

impl State {
    fn module(&self, handle: Handle) -> Result<&Module> {
        self.modules.get(&handle).ok_or_else(|| self.unknown("module", handle, INVALID_HANDLE))
    }
}

/// # Safety
/// `image` is NULL, terminated text, or a whole cubin or fatbin.
pub unsafe fn load(out: Out<Handle>, image: *const u8) -> Result {
    // SAFETY: the same contract.
    unsafe { load_logged(out, image, &mut String::new()) }
}

/// # Safety
/// As for [`load`]. Both arrays have `count` items, and each log buffer has the size given for it.
pub unsafe fn load_with_options(
    out: Out<Handle>,
    image: *const u8,
    count: u32,
    options: *const u32,
    values: *mut usize,
) -> Result {
    require(count == 0 || !(options.is_null() || values.is_null()), INVALID_VALUE)?;
    let mut errors = String::new();
    // SAFETY: the same contract.
    let result = unsafe { load_logged(out, image, &mut errors) };
    let value_of = |wanted: CUjit_option| {
        // SAFETY: within `count`.
        (0..count as usize).find(|&at| unsafe { *options.add(at) } == wanted as u32).map(|at| values.wrapping_add(at))
    };
    for (buffer, size, log) in [
        (CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, ""),
        (CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, &errors),
    ] {
        let (Some(buffer), Some(size)) = (value_of(buffer), value_of(size)) else { continue };
        // SAFETY: both are items of `values`, and the text is cut to the buffer's size.
        unsafe {
            let text = terminated(log, if *buffer == 0 { 0 } else { *size as u32 as usize });
            (*buffer as *mut u8).copy_from(text.as_ptr(), text.len());
            *size = text.len().saturating_sub(1);
        }
    }
    result
}

/// # Safety
/// As for [`load`].
unsafe fn load_logged(out: Out<Handle>, image: *const u8, log: &mut String) -> Result {
    let config = config::get()?;
    let mut state = healthy()?;
    let (context, device) = state.current()?;
    out.check()?;
    require(!image.is_null(), INVALID_VALUE)?;
    let globals = state.reserve_addresses(device, Window::Lasting, ptx::MAX_GLOBALS)?;
    drop(state);

    // SAFETY: by this function's contract.
    let text = unsafe { image::ptx(image) };
    let compiled = text.and_then(|text| ptx::compile(&String::from_utf8_lossy(text), config.newest_ptx(), globals));
    let program = compiled.map_err(|error| {
        *log = error.log;
        error.code
    })?;

    let mut state = context::stall(healthy()?)?;
    if !program.globals.is_empty() {
        let region = Region::on_device(device, globals, program.globals.len()).ok_or(OUT_OF_MEMORY)?;
        Span::whole(state.add_block(region, Kind::Globals, device)).write(&program.globals);
    }
    let mut functions = Vec::new();
    for kernel in program.kernels {
        let (handle, loaded) = (state.new_handle(), config.version < LAZY_SINCE);
        state.functions.insert(handle, Function::new(context, kernel, loaded));
        functions.push(handle);
    }
    let handle = state.new_handle();
    state.modules.insert(
        handle,
        Module { context, functions, globals, variables: program.variables, _count: Now::Modules.hold(device, 1) },
    );
    out.set(handle)
}

pub fn unload(handle: Handle) -> Result {
    let state = healthy()?;
    let module = state.module(handle)?;
    let context = module.context;
    state.check_current("module", context)?;
    let mut kernels = module.functions.iter().map(|function| &state.functions[function].kernel);
    if let Some(kernel) = kernels.find(|kernel| Arc::strong_count(kernel) > 1) {
        return Err(violation(INVALID_VALUE, format!("kernel {:?} is still queued or running", kernel.name)));
    }
    let mut state = context::drain(state, context)?;
    let module = state.modules.remove(&handle).ok_or_else(|| state.unknown("module", handle, INVALID_HANDLE))?;
    module.functions.iter().for_each(|function| _ = state.functions.remove(function));
    state.remove_block(module.globals);
    Ok(())
}

pub fn function(out: Out<Handle>, module: Handle, name: Text) -> Result {
    let state = healthy()?;
    let (module, name) = (state.module(module)?, name.get().ok_or(INVALID_VALUE)?);
    out.set(*module.functions.iter().find(|function| *state.functions[function].kernel.name == *name).ok_or(NOT_FOUND)?)
}

/// Either output is optional.
pub fn global(address: Out<u64>, size: Out<usize>, module: Handle, name: Text) -> Result {
    let state = healthy()?;
    let (module, name) = (state.module(module)?, name.get().ok_or(INVALID_VALUE)?);
    state.check_current("module", module.context)?;
    let (_, place) = module.variables.iter().find(|(known, _)| known.as_bytes() == name.to_bytes()).ok_or(NOT_FOUND)?;
    address.set(module.globals + place.start as u64).or(size.set(place.len()))
}

pub fn function_count(out: Out<u32>, module: Handle) -> Result {
    out.set(healthy()?.module(module)?.functions.len() as u32)
}

/// # Safety
/// `out` has room for `room` handles.
pub unsafe fn functions(out: Out<Handle>, room: u32, module: Handle) -> Result {
    let state = healthy()?;
    let functions = &state.module(module)?.functions;
    // SAFETY: cut to fit.
    unsafe { out.set_all(&functions[..functions.len().min(room as usize)]) }
}
