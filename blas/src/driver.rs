//! The CUDA driver that cuhold uses, real or simulated.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{
    CUcontext, CUdeviceptr, CUfunction, CUmemAccessDesc, CUmemAllocationGranularity_flags, CUmemAllocationProp,
    CUmemGenericAllocationHandle, CUmodule, CUresult, CUstream, CUstreamCaptureMode,
};

use crate::abi::{Call, Result, Status};
use crate::table::{call, table};

table! {
    /// All of these are in CUDA 12.0.
    Driver {
        cuGetErrorName(u32, *mut *const c_char);
        cuDriverGetVersion(*mut c_int);
        cuCtxGetCurrent(*mut CUcontext);
        cuCtxGetDevice(*mut c_int);
        cuCtxGetId(CUcontext, *mut u64);
        cuModuleLoadData(*mut CUmodule, *const c_void);
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
        cuStreamCreate(*mut CUstream, c_uint);
        cuStreamSynchronize(CUstream);
        cuStreamDestroy_v2(CUstream);
        cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
        cuLaunchKernel(CUfunction, u32, u32, u32, u32, u32, u32, u32, CUstream, *mut *mut c_void, *mut *mut c_void);
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
        cuMemGetAllocationGranularity(*mut usize, *const CUmemAllocationProp, CUmemAllocationGranularity_flags);
        cuMemAddressReserve(*mut CUdeviceptr, usize, usize, CUdeviceptr, u64);
        cuMemAddressFree(CUdeviceptr, usize);
        cuMemCreate(*mut CUmemGenericAllocationHandle, usize, *const CUmemAllocationProp, u64);
        cuMemRelease(CUmemGenericAllocationHandle);
        cuMemMap(CUdeviceptr, usize, usize, CUmemGenericAllocationHandle, u64);
        cuMemSetAccess(CUdeviceptr, usize, *const CUmemAccessDesc, usize);
        cuMemUnmap(CUdeviceptr, usize);
    }
}

table! {
    /// What came with CUDA 12.4.
    Loading {
        cuFuncLoad(CUfunction);
    }
}

impl Driver {
    pub fn of(call: &Call) -> Result<Self> {
        // SAFETY: the types are those of `cuda.h`, and cuhold never unloads the driver.
        let found = unsafe { Self::look_up(|name| call.driver_symbol(name)) };
        found.map_err(|name| Status::Unsupported.because(format!("the driver has no {name}")))
    }

    pub fn check(&self, function: &str, code: c_uint) -> Result {
        if code == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: the output is writable, and is left null or given a static C string.
        let name = unsafe {
            (self.cuGetErrorName)(code, &mut name);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        let is_full = code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;
        let status = if is_full { Status::OutOfMemory } else { Status::Failed };
        Err(status.because(format!("{function} gave {} ({code})", name.to_string_lossy())))
    }

    /// Runs `body`, which may load code and map memory even if this thread is capturing a graph.
    pub fn outside_capture<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the mode is writable.
        let mut exchange = || unsafe { call!(self, cuThreadExchangeStreamCaptureMode(&mut mode)) };
        exchange()?;
        let result = body();
        exchange().and(result)
    }

    /// A number for the current context, which no other context of the process ever has.
    pub fn context_id(&self) -> Result<u64> {
        let (mut context, mut id) = (null_mut(), 0);
        // SAFETY: the outputs are writable.
        unsafe {
            call!(self, cuCtxGetCurrent(&mut context))?;
            call!(self, cuCtxGetId(context, &mut id))?;
        }
        Ok(id)
    }

    /// Finds a kernel and, where the driver can, loads it now. Otherwise its first launch waits for all other kernels.
    ///
    /// # Safety
    /// The module is loaded in the current context.
    pub unsafe fn kernel(&self, call: &Call, module: CUmodule, name: &CStr) -> Result<CUfunction> {
        let (mut function, mut version) = (null_mut(), 0);
        // SAFETY: the caller's contract; the outputs are writable; and the table is as in `of`.
        unsafe {
            call!(self, cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
            call!(self, cuDriverGetVersion(&mut version))?;
            if let (12040.., Ok(loading)) = (version, Loading::look_up(|name| call.driver_symbol(name))) {
                self.check("cuFuncLoad", (loading.cuFuncLoad)(function))?;
            }
        }
        Ok(function)
    }
}
