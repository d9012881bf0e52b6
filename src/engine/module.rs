//! Loading modules, and learning what their kernels take.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr;

use super::call::{Outcome, call};
use super::context::Context;
use super::{printing, residency};
use crate::driver::sys::CUfunction_attribute::*;
use crate::driver::sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
use crate::driver::sys::{CUfunction, CUfunction_attribute, CUmodule};
use crate::driver::{Driver, code};
use crate::gate::{self, Moment};
use crate::model::device::version_name;
use crate::model::error::{Error, Result, error, fail};
use crate::model::image::Image;
use crate::model::image::declared;
use crate::model::image::ptx::{self, Entry};
use crate::model::kernel::Kernel;
use crate::model::kernel::parameter::{Class, Parameter};
use crate::os::variable;

/// Loads a module and all its kernels, so that no launch has to. Waits for every kernel, and stalls launches.
///
/// `terminated` is the image followed by a NUL. The kernels come sorted by name.
pub fn load(context: &Context, terminated: &[u8]) -> Result<(u64, Vec<Kernel>)> {
    let Some((0, bytes)) = terminated.split_last() else { fail!(Internal, "a module image arrived without its NUL") };
    let image = Image::check(bytes)?;
    let _pass = if let Image::Cubin(_) = image { gate::pass() } else { gate::pass_to_compile() }?;
    printing::prepare_for(context, image)?;
    let (mut module, mut log) = (ptr::null_mut(), [0_u8; 3072]);
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
    // SAFETY: the image's extents were checked and a NUL follows it. The log is as large as its option says.
    let outcome = unsafe {
        let start = image.bytes().as_ptr().cast();
        call!(context.driver(), cuModuleLoadDataEx(&mut module, start, 2, options.as_mut_ptr(), values.as_mut_ptr()))
    };
    gate::watch_exit(Moment::ModuleLoaded);
    if code::BAD_IMAGE.contains(&outcome.code) {
        return Err(refusal(context, image, &outcome, CStr::from_bytes_until_nul(&log).unwrap_or_default()));
    }
    outcome.check()?;
    match kernels(context, module, image) {
        Ok(kernels) => {
            context.conventions.add(context.driver(), module as u64, &kernels);
            Ok((module as u64, kernels))
        }
        Err(error) => {
            // SAFETY: the module was loaded above, and no one else knows of it.
            let _ = unsafe { unload(context, module as u64) };
            Err(error)
        }
    }
}

/// Waits for every kernel.
///
/// # Safety
/// `load` gave the module, it has not been unloaded, and no queued work uses it.
pub unsafe fn unload(context: &Context, module: u64) -> Result<()> {
    // First, as another thread's load may be given the same handles as soon as they are free.
    context.conventions.forget(module);
    // SAFETY: the caller's contract.
    unsafe { call!(context.driver(), cuModuleUnload(module as CUmodule)) }.check()
}

/// The address and size of a variable. The driver may load it only now, and then waits for every kernel.
///
/// # Safety
/// The module is loaded.
pub unsafe fn global(context: &Context, module: u64, terminated: &[u8]) -> Result<(u64, u64)> {
    let name = CStr::from_bytes_until_nul(terminated).unwrap_or_default();
    let (mut address, mut bytes) = (0, 0);
    // SAFETY: the caller's contract; the outputs are writable, and the name ends with a NUL.
    let outcome = unsafe {
        call!(context.driver(), cuModuleGetGlobal_v2(&mut address, &mut bytes, module as CUmodule, name.as_ptr()))
    };
    if outcome.code == code::INVALID_VALUE || !outcome.unless(code::NOT_FOUND)? {
        let advice = "it must be __device__ or __constant__, and be named with its namespaces, as in \"ns::x\"";
        fail!(InvalidArgument, "the module has no variable named {:?}; {advice}", name.to_string_lossy());
    }
    Ok((address, bytes as u64))
}

/// A block's size, which is the best one if `threads` is 0, and how many such blocks the GPU runs at once.
///
/// # Safety
/// The function is loaded.
pub unsafe fn occupancy(context: &Context, function: u64, threads: u32, shared_bytes: u32) -> Result<(u32, u32)> {
    let driver = context.driver();
    let function = function as CUfunction;
    let shared = shared_bytes as usize;
    let (mut threads, mut blocks) = (threads as i32, 0);
    // SAFETY: the caller's contract, and the outputs are writable.
    unsafe {
        if threads == 0 {
            call!(driver, cuOccupancyMaxPotentialBlockSize(&mut blocks, &mut threads, function, None, shared, 0))
                .check()?;
        }
        call!(driver, cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, function, threads, shared)).check()?;
    }
    Ok((threads as u32, blocks as u32 * context.info.multiprocessors))
}

fn refusal(context: &Context, image: Image<'_>, outcome: &Outcome, log: &CStr) -> Error {
    let cuda = version_name(context.info.driver_version);
    let [major, minor] = context.info.compute;
    let advice = match (outcome.code, image) {
        (code::NO_BINARY_FOR_GPU, _) => format!("; compile for sm_{major}{minor}, or load PTX"),
        (_, Image::Ptx(text)) => {
            let version = ptx::version(text).unwrap_or_default();
            let cure = match outcome.code {
                code::UNSUPPORTED_PTX_VERSION => "; update the driver, or compile with a toolkit no newer than it",
                _ => "",
            };
            format!("; the PTX is version {version}, and the driver is CUDA {cuda}{cure}")
        }
        _ => format!("; the driver is CUDA {cuda}, and the GPU is sm_{major}{minor}"),
    };
    let log = log.to_string_lossy();
    let log = if log.trim().is_empty() { String::new() } else { format!(". The driver's log:\n{}", log.trim()) };
    error!(Compile, "the module was refused: {}{advice}{log}", outcome.describe())
}

fn kernels(context: &Context, module: CUmodule, image: Image<'_>) -> Result<Vec<Kernel>> {
    let driver = context.driver();
    let is_jit_forced = variable("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
    let entries = declared::entries(image, context.info.compute, is_jit_forced);
    let functions = match (enumerate(driver, module)?, &entries) {
        (Some(functions), _) => functions,
        (None, Some(entries)) => look_up(driver, module, entries.iter().map(|entry| &entry.name))?,
        (None, None) => fail!(
            Unsupported,
            "the fatbin's code for this GPU cannot be read, and a driver older than CUDA 12.4 cannot list its kernels; \
            load PTX or a cubin instead"
        ),
    };
    let mut entries: BTreeMap<String, Entry> = entries.into_iter().flatten().map(|e| (e.name.clone(), e)).collect();
    let attribute = |function, which: CUfunction_attribute| {
        let mut value = 0;
        // SAFETY: the function is loaded, and the output is writable.
        unsafe { call!(driver, cuFuncGetAttribute(&mut value, which, function)) }.check().map(|()| value as u32)
    };
    let describe = |(name, function): (String, CUfunction)| {
        let entry = entries.remove(&name).unwrap_or_default();
        let is_whole = |found: &[Parameter]| entry.parameters.as_ref().is_some_and(|all| all.len() == found.len());
        // The driver is the authority on the layout. Only PTX knows the types.
        let parameters = match (layout(driver, function, is_whole)?, entry.parameters) {
            (Some(measured), Some(declared))
                if measured.iter().map(|p| p.bytes).eq(declared.iter().map(|p| p.bytes)) =>
            {
                Some(measured.iter().zip(declared).map(|(m, d)| Parameter { offset: m.offset, ..d }).collect())
            }
            (measured, declared) => measured.or(declared),
        };
        // The driver allows more than 48 KiB only on request. A higher limit costs nothing until a launch uses it.
        let static_shared_bytes = attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let most = context.info.max_shared_bytes.saturating_sub(static_shared_bytes) as i32;
        // SAFETY: the function is loaded.
        unsafe { call!(driver, cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most)) }
            .unless(code::INVALID_VALUE)?;
        let mut required_cluster = None;
        let has_clusters = context.info.compute[0] >= 9;
        if has_clusters && attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)? != 0 {
            required_cluster = Some([
                attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
                attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?.max(1),
                attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?.max(1),
            ]);
        }
        Ok(Kernel {
            required_cluster,
            needs_cluster: has_clusters && attribute(function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)? != 0,
            max_cluster_blocks: entry.max_cluster_blocks.filter(|&bound| bound > 0),
            grid_counts_clusters: entry.grid_counts_clusters,
            residency: None,
            static_shared_bytes,
            registers: attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_bytes: attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            constant_bytes: attribute(function, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
            name,
            is_function: false,
            function: function as u64,
            parameters: parameters.map(Into::into),
            declared: <_>::default(),
            required_block: entry.required_block,
            max_block_threads: attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_dynamic_shared_bytes: attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?,
        })
    };
    let callable = functions.into_iter().filter(|(name, _)| !is_device_runtimes(name));
    let mut kernels = callable.map(describe).collect::<Result<Vec<Kernel>>>()?;
    // SAFETY: each function is loaded.
    unsafe { residency::measure(context, &mut kernels) }?;
    Ok(kernels)
}

/// Whether it is one of the kernels that libcudadevrt.a brings for its own use.
fn is_device_runtimes(name: &str) -> bool {
    name.starts_with("__nv_static_") && name.contains("_cuda_device_runtime_")
}

/// Loads every function that the driver lists, if it can list them.
fn enumerate(driver: &'static Driver, module: CUmodule) -> Result<Option<BTreeMap<String, CUfunction>>> {
    let Some(reflection) = &driver.reflection else { return Ok(None) };
    let (mut count, mut named) = (0, BTreeMap::new());
    // SAFETY: the module is loaded, each output is writable for the count given, and a name ends with a NUL.
    unsafe {
        call!(driver, reflection => cuModuleGetFunctionCount(&mut count, module)).check()?;
        let mut functions = vec![ptr::null_mut(); count as usize];
        if count > 0 {
            call!(driver, reflection => cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module)).check()?;
        }
        for function in functions {
            let mut name = c"".as_ptr();
            call!(driver, reflection => cuFuncLoad(function)).check()?;
            call!(driver, reflection => cuFuncGetName(&mut name, function)).check()?;
            named.insert(CStr::from_ptr(name).to_string_lossy().into_owned(), function);
        }
    }
    Ok(Some(named))
}

/// Looking a function up by name loads it too.
fn look_up<'a>(
    driver: &'static Driver,
    module: CUmodule,
    names: impl Iterator<Item = &'a String>,
) -> Result<BTreeMap<String, CUfunction>> {
    let mut named = BTreeMap::new();
    for name in names {
        let mut function = ptr::null_mut();
        let text = CString::new(name.as_str()).unwrap_or_default();
        // SAFETY: the module is loaded, the output is writable, and the name ends with a NUL.
        if unsafe { call!(driver, cuModuleGetFunction(&mut function, module, text.as_ptr())) }
            .unless(code::NOT_FOUND)?
        {
            named.insert(name.clone(), function);
        }
    }
    Ok(named)
}

/// The driver marks the end only with an error, which compute-sanitizer reports. `is_whole` may tell it sooner.
fn layout(
    driver: &'static Driver,
    function: CUfunction,
    is_whole: impl Fn(&[Parameter]) -> bool,
) -> Result<Option<Vec<Parameter>>> {
    let Some(reflection) = &driver.reflection else { return Ok(None) };
    let mut parameters = Vec::new();
    let mut offset = 0;
    let mut bytes = 0;
    while !is_whole(&parameters) {
        let index = parameters.len();
        // SAFETY: the function is loaded, and the outputs are writable.
        let outcome =
            unsafe { call!(driver, reflection => cuFuncGetParamInfo(function, index, &mut offset, &mut bytes)) };
        if !outcome.unless(code::INVALID_VALUE)? {
            break;
        }
        parameters.push(Parameter { offset: offset as u32, bytes: bytes as u32, class: Class::Opaque });
    }
    Ok(Some(parameters))
}
