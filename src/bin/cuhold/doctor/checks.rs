//! The checks themselves. They use the library as a host would.

use std::ffi::CStr;
use std::ptr;

use cuhold::ffi::*;
use cuhold::roles;

use super::{Finding, Status, cures};
use crate::devices::{self, check};

/// Each thread writes the square of its index.
const PTX: &str = ".version 8.0\n.target sm_52\n.address_size 64
.visible .entry square(.param .u64 out) {
    .reg .b32 %r<3>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %tid.x;
    mul.lo.s32 %r2, %r1, %r1;
    mul.wide.u32 %rd3, %r1, 4;
    add.s64 %rd4, %rd2, %rd3;
    st.global.u32 [%rd4], %r2;
    ret;
}
";
const SOURCE: &str = "extern \"C\" __global__ void square(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }";
const THREADS: usize = 64;
/// What to compile for when there is no GPU. Every NVRTC since CUDA 12 knows it.
const ANY_ARCHITECTURE: &CStr = c"sm_90";

pub fn run(name: &str, ordinal: Option<u32>) -> Result<Finding, String> {
    match (name, ordinal) {
        ("settings", _) => settings(),
        ("driver", _) => driver(),
        ("devices", _) => list(),
        ("kernel", Some(ordinal)) => {
            compute(CUHOLD_MODE_IN_PROCESS, ordinal, load).map(|()| Finding::ok("a kernel ran in-process"))
        }
        ("worker", Some(ordinal)) => worker(ordinal),
        ("nvrtc", _) => nvrtc(ordinal),
        _ => Err(format!("{name:?} is not a check; use `cuhold doctor`")),
    }
}

/// The doctor keeps the time.
fn init(mode: u32) -> Result<cuhold_instance, String> {
    let struct_size = size_of::<cuhold_options>();
    let options = cuhold_options { struct_size, mode, call_timeout_ms: CUHOLD_FOREVER, ..<_>::default() };
    let mut instance = cuhold_instance::default();
    // SAFETY: both pointers are valid.
    check(unsafe { cuhold_init(&options, &mut instance) }).map(|()| instance)
}

fn settings() -> Result<Finding, String> {
    init(CUHOLD_MODE_DEFAULT)?;
    let variables = std::env::vars_os().map(|(name, value)| format!("{}={value:?}", name.display()));
    let mut set: Vec<_> =
        variables.filter(|text| text.starts_with("CUHOLD_") || text.starts_with("CUDA_VISIBLE_DEVICES=")).collect();
    set.sort();
    set.insert(0, format!("cuhold {}", env!("CARGO_PKG_VERSION")));
    Ok(Finding::ok(set.join(", ")))
}

fn driver() -> Result<Finding, String> {
    let (path, version) = roles::identify_driver()?;
    let detail = format!("{path}, CUDA {version}");
    let is_simulated = path.ends_with("libcuhold_sim.so");
    Ok(if is_simulated { Finding::new(Status::Warning, detail, cures::SIMULATED) } else { Finding::ok(detail) })
}

fn list() -> Result<Finding, String> {
    let devices = devices::list()?;
    if devices.is_empty() {
        return Err(cures::NO_GPU_SHOWN.into());
    }
    let line = |(ordinal, gpu): (usize, &devices::Device)| {
        format!("GPU {ordinal}: {}, {} MiB, compute {}", gpu.name, gpu.memory >> 20, gpu.compute_capability)
    };
    let lines: Vec<_> = devices.iter().enumerate().map(line).collect();
    Ok(Finding { count: Some(lines.len() as u32), ..Finding::ok(lines.join("\n")) })
}

fn worker(ordinal: u32) -> Result<Finding, String> {
    const RAN: &str = "a kernel ran in a worker process";
    compute(CUHOLD_MODE_ISOLATED, ordinal, load)?;
    Ok(match devices::info(ordinal)? {
        gpu if gpu.has_mps != 0 => Finding::new(Status::Warning, RAN, cures::MPS),
        gpu if gpu.is_exclusive != 0 => Finding::new(Status::Warning, RAN, cures::EXCLUSIVE),
        _ => Finding::ok(RAN),
    })
}

fn nvrtc(ordinal: Option<u32>) -> Result<Finding, String> {
    let gpu = ordinal.map(devices::info).transpose()?;
    let path = match roles::which_nvrtc(gpu.map(|gpu| ([gpu.compute_major, gpu.compute_minor], gpu.driver_version))) {
        Ok(path) => path,
        Err(why) if why.starts_with("CUHOLD_NVRTC") => return Err(why),
        Err(why) => return Ok(Finding::new(Status::Warning, why, cures::NO_NVRTC)),
    };
    let struct_size = size_of::<cuhold_compile_options>();
    // SAFETY: zero is the default for each option.
    let options = cuhold_compile_options { struct_size, flags: CUHOLD_NO_CACHE, ..unsafe { std::mem::zeroed() } };
    let source = SOURCE.as_ptr().cast();
    let bytes = SOURCE.len() as u64;
    let Some(ordinal) = ordinal else {
        let options = cuhold_compile_options { architecture: ANY_ARCHITECTURE.as_ptr(), ..options };
        // SAFETY: the pointers are valid.
        check(unsafe { cuhold_compile(init(CUHOLD_MODE_DEFAULT)?, source, bytes, &options, &mut <_>::default()) })?;
        return Ok(Finding::ok(format!("{path} compiled a kernel")));
    };
    // SAFETY: the pointers are valid.
    let compile = |device, module: &mut _| unsafe { cuhold_module_compile(device, source, bytes, &options, module) };
    compute(CUHOLD_MODE_IN_PROCESS, ordinal, compile)?;
    Ok(Finding::ok(format!("{path} compiled a kernel, and it ran")))
}

fn load(device: cuhold_device, module: &mut cuhold_module) -> cuhold_status {
    // SAFETY: the pointers are valid.
    unsafe { cuhold_module_load(device, PTX.as_ptr().cast(), PTX.len() as u64, module) }
}

fn compute(
    mode: u32,
    ordinal: u32,
    load: impl FnOnce(cuhold_device, &mut cuhold_module) -> cuhold_status,
) -> Result<(), String> {
    let (instance, mut squares) = (init(mode)?, [0_u32; THREADS]);
    let (mut device, mut stream, mut module, mut kernel, mut buffer) = Default::default();
    let bytes = size_of_val(&squares) as u64;
    // SAFETY: zero is the default for the rest of a config, and every pointer is valid for what is asked of it.
    unsafe {
        let (struct_size, grid, block) = (size_of::<cuhold_launch_config>(), [1; 3], [THREADS as u32, 1, 1]);
        let config = cuhold_launch_config { struct_size, grid, block, ..std::mem::zeroed() };
        check(cuhold_device_open(instance, ordinal, &mut device))?;
        check(cuhold_stream_create(device, &mut stream))?;
        check(load(device, &mut module))?;
        check(cuhold_module_kernel(module, c"square".as_ptr(), &mut kernel))?;
        check(cuhold_buffer_alloc(device, bytes, &mut buffer))?;
        check(cuhold_launch(stream, kernel, &config, &cuhold_arg_buffer(buffer), 1))?;
        check(cuhold_download(stream, buffer, 0, ptr::from_mut(&mut squares).cast(), bytes, CUHOLD_FOREVER))?;
    }
    check(cuhold_shutdown(instance, CUHOLD_FOREVER))?;
    match (0..).zip(squares).find(|&(index, square)| square != index * index) {
        Some((index, square)) => Err(format!("a kernel gave a wrong result: {square} for the square of {index}")),
        None => Ok(()),
    }
}
