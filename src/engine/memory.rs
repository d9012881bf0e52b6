//! Device memory and pinned memory.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;

use super::Context;
use super::call::{call, fault};
use super::stream::create_stream;
use crate::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
use crate::driver::sys::CUmemPool_attribute::{self, *};
use crate::driver::sys::*;
use crate::driver::{Driver, code};
use crate::model::error::{Bytes, Result, fail};
use crate::os::memory::Mapping;

/// The pool keeps up to this fraction of the GPU's memory for reuse, instead of giving it back at each wait.
const KEPT_FRACTION: u64 = 4;
const FOR_ALL_KERNELS: u32 = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;

pub struct Memory {
    driver: &'static Driver,
    /// `None` on a device without pools.
    pool: Option<Pool>,
    pinned: BTreeMap<u64, Arc<Mapping>>,
}

/// A private pool, with a stream that only allocates and frees, so that waiting for it never means waiting for work.
struct Pool {
    handle: CUmemoryPool,
    stream: CUstream,
    has_freed: bool,
}

impl Memory {
    pub fn new(context: &Context) -> Self {
        Self { driver: context.driver(), pool: None, pinned: BTreeMap::new() }
    }

    /// Makes the pool, if the device has pools. After a failure, `close` undoes what was made.
    pub fn open(&mut self, context: &Context) -> Result<()> {
        if context.device.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Ok(());
        }
        let properties = CUmemPoolProps {
            allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: CUmemLocation {
                type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: context.device.ordinal as i32,
            },
            win32SecurityAttributes: ptr::null_mut(),
            reserved: [0; 64],
        };
        let stream = create_stream(self.driver)?;
        let pool = self.pool.insert(Pool { handle: ptr::null_mut(), stream, has_freed: false });
        let (mut handle, mut kept) = (ptr::null_mut(), context.info.memory_bytes / KEPT_FRACTION);
        // SAFETY: the output is writable, and the threshold is the 64-bit value that the attribute takes.
        unsafe {
            call!(self.driver, cuMemPoolCreate(&mut handle, &properties)).check()?;
            pool.handle = handle;
            let threshold = (&raw mut kept).cast();
            call!(self.driver, cuMemPoolSetAttribute(handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, threshold)).check()
        }
    }

    /// Whether `free` waits for every kernel and stalls launches.
    pub fn free_stalls(&self) -> bool {
        self.pool.is_none()
    }

    /// Memory that any stream may use at once, or `None` if there is not enough. An empty buffer has address 0.
    pub fn allocate(&mut self, bytes: u64) -> Result<Option<u64>> {
        let (driver, bytes, mut address) = (self.driver, bytes as usize, 0);
        if bytes == 0 {
            return Ok(Some(0));
        }
        let Some(Pool { handle, stream, .. }) = self.pool else {
            // SAFETY: the output is writable.
            let made = unsafe { call!(driver, cuMemAlloc_v2(&mut address, bytes)) }.unless(code::OUT_OF_MEMORY)?;
            return Ok(made.then_some(address));
        };
        // SAFETY: the pool and its stream are alive, the output is writable, and the free undoes an allocation.
        unsafe {
            let mut attempt = || {
                call!(driver, cuMemAllocFromPoolAsync(&mut address, bytes, handle, stream)).unless(code::OUT_OF_MEMORY)
            };
            if !attempt()? {
                call!(driver, cuStreamSynchronize(stream)).check()?;
                call!(driver, cuMemPoolTrimTo(handle, 0)).check()?;
                if !attempt()? {
                    return Ok(None);
                }
            }
            call!(driver, cuStreamSynchronize(stream))
                .check()
                .inspect_err(|_| drop(call!(driver, cuMemFreeAsync(address, stream))))?;
        }
        Ok(Some(address))
    }

    /// # Safety
    /// `allocate` gave the address, it has not been freed, and no queued work uses it.
    pub unsafe fn free(&mut self, address: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match &mut self.pool {
                _ if address == 0 => Ok(()),
                Some(pool) => {
                    pool.has_freed = true;
                    call!(self.driver, cuMemFreeAsync(address, pool.stream)).check()
                }
                None => call!(self.driver, cuMemFree_v2(address)).check(),
            }
        }
    }

    pub fn is_settled(&self) -> bool {
        self.pool.as_ref().is_none_or(|pool| !pool.has_freed)
    }

    /// Lets the pool give back what it holds beyond its threshold, which it does only when its stream is waited for.
    pub fn settle(&mut self) -> Result<()> {
        let Some(pool) = self.pool.as_mut().filter(|pool| pool.has_freed) else { return Ok(()) };
        pool.has_freed = false;
        // SAFETY: the stream is alive.
        unsafe { call!(self.driver, cuStreamSynchronize(pool.stream)) }.check()
    }

    /// Gives back all that is kept for reuse.
    pub fn trim(&mut self) -> Result<()> {
        self.settle()?;
        // SAFETY: the pool is alive.
        self.pool.iter().try_for_each(|pool| unsafe { call!(self.driver, cuMemPoolTrimTo(pool.handle, 0)) }.check())
    }

    /// The GPU's total memory, and how much of it we could allocate.
    pub fn usage(&mut self) -> Result<(u64, u64)> {
        self.settle()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the outputs are writable.
        unsafe { call!(self.driver, cuMemGetInfo_v2(&mut free, &mut total)) }.check()?;
        let reserved = self.pool_bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        let kept = reserved.saturating_sub(self.pool_bytes(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?);
        Ok((total as u64, free as u64 + kept))
    }

    fn pool_bytes(&self, which: CUmemPool_attribute) -> Result<u64> {
        let mut bytes = 0_u64;
        if let Some(pool) = &self.pool {
            // SAFETY: the pool is alive, and these attributes are 64-bit values.
            unsafe { call!(self.driver, cuMemPoolGetAttribute(pool.handle, which, (&raw mut bytes).cast())) }
                .check()?;
        }
        Ok(bytes)
    }

    /// Gives the address by which commands name the memory.
    pub fn pin(&mut self, mapping: Arc<Mapping>) -> Result<u64> {
        let (start, bytes) = (mapping.start(), mapping.bytes());
        // SAFETY: the range is mapped, and stays so until it has been unregistered.
        let outcome = unsafe { call!(self.driver, cuMemHostRegister_v2(start.cast(), bytes, FOR_ALL_KERNELS)) };
        if !outcome.unless(code::OUT_OF_MEMORY)? {
            fail!(OutOfMemory, "the driver could not pin {} of host memory; pin less at a time", Bytes(bytes as u64));
        }
        self.pinned.insert(start as u64, mapping);
        Ok(start as u64)
    }

    /// The address at which kernels find the memory that `pin` gave this one for.
    pub fn mapped(&self, address: u64) -> Result<u64> {
        let mut mapped = 0;
        // SAFETY: the output is writable, and the driver only looks the address up.
        unsafe { call!(self.driver, cuMemHostGetDevicePointer_v2(&mut mapped, address as *mut _, 0)) }.check()?;
        Ok(mapped)
    }

    /// Waits for every kernel, and stalls launches.
    ///
    /// # Safety
    /// No queued work uses the memory.
    pub unsafe fn unpin(&mut self, context: &Context, address: u64) -> Result<()> {
        let Some(mapping) = self.pinned.remove(&address).filter(|_| !context.is_destroyed()) else { return Ok(()) };
        if context.is_stranded() {
            // The GPU may yet write to it.
            std::mem::forget(mapping);
            return Ok(());
        }
        // SAFETY: `pin` registered it, and the caller's contract.
        let result = unsafe { call!(self.driver, cuMemHostUnregister(mapping.start().cast())) }.check();
        if result.is_err() && fault().is_none() {
            // It may still be registered, and so its address must not be used for anything else.
            std::mem::forget(mapping);
        }
        result
    }

    /// Goes on after a failure, and gives the first.
    ///
    /// # Safety
    /// As for `unpin`.
    pub unsafe fn unpin_all(&mut self, context: &Context) -> Result<()> {
        let mut result = Ok(());
        while let Some(&address) = self.pinned.keys().next() {
            // SAFETY: the caller's contract.
            result = result.and(unsafe { self.unpin(context, address) });
        }
        result
    }

    /// Destroys the pool, and anything still pinned. Goes on after a failure, and gives the first.
    ///
    /// # Safety
    /// No queued work uses any of the memory.
    pub unsafe fn close(&mut self, context: &Context) -> Result<()> {
        // SAFETY: the caller's contract. The pool and its stream are destroyed once, as they are taken.
        unsafe {
            let mut result = self.unpin_all(context);
            if let Some(pool) = self.pool.take().filter(|_| context.is_alive()) {
                result = result.and(call!(self.driver, cuStreamSynchronize(pool.stream)).check());
                if !pool.handle.is_null() {
                    result = result.and(call!(self.driver, cuMemPoolDestroy(pool.handle)).check());
                }
                result = result.and(call!(self.driver, cuStreamDestroy_v2(pool.stream)).check());
            }
            result
        }
    }
}
