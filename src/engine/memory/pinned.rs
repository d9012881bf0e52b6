//! Host memory that the GPU copies to and from: our own mappings, registered with the driver if it allows that.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnostics::log::log;
use crate::driver::sys::{CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE, CU_MEMHOSTREGISTER_READ_ONLY};
use crate::driver::{Driver, code};
use crate::engine::call::{call, fault};
use crate::engine::context::Context;
use crate::model::error::{Bytes, Result, Status, fail};
use crate::model::work::command::{PAGEABLE, is_pageable};
use crate::os::memory::Mapping;

const FOR_ALL_KERNELS: u32 = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;

pub struct Pinned {
    driver: &'static Driver,
    /// By the addresses that `pin` gave.
    mappings: BTreeMap<u64, Arc<Mapping>>,
}

impl Pinned {
    pub fn new(context: &Context) -> Self {
        Self { driver: context.driver(), mappings: BTreeMap::new() }
    }

    /// Gives the address by which commands name the memory, which is `PAGEABLE` if the driver refused.
    ///
    /// Where pinning works, a shortage is an error instead, because the host can cure it by pinning less. The first
    /// mapping, which is the staging memory, shows whether it works.
    ///
    /// If it `is_read_only`, a write through the mapping faults: a thread's, and where the GPU can do that, a kernel's.
    pub fn pin(&mut self, mapping: Arc<Mapping>, is_read_only: bool) -> Result<u64> {
        let start = mapping.start();
        let bytes = mapping.bytes();
        let has_always_worked = self.mappings.last_key_value().is_some_and(|(&last, _)| !is_pageable(last));
        // SAFETY: the range is mapped, and stays so until it has been unregistered.
        let register = |flags| unsafe { call!(self.driver, cuMemHostRegister_v2(start.cast(), bytes, flags)) };
        let guarded = is_read_only.then(|| register(FOR_ALL_KERNELS | CU_MEMHOSTREGISTER_READ_ONLY));
        let outcome = guarded.filter(|it| it.code != code::NOT_SUPPORTED).unwrap_or_else(|| register(FOR_ALL_KERNELS));
        // With a stale registration at these addresses, the driver would copy to and from other pages.
        let is_stale = outcome.code == code::HOST_MEMORY_ALREADY_REGISTERED;
        let address = match outcome.check() {
            Ok(()) => start as u64,
            Err(error) if error.status == Status::OutOfMemory && has_always_worked => {
                let bytes = Bytes(bytes as u64);
                fail!(OutOfMemory, "the driver could not pin {bytes} of host memory; pin less at a time")
            }
            Err(error) if is_stale || !super::is_refusal(&error) => return Err(error),
            Err(error) => {
                if has_always_worked || self.mappings.is_empty() {
                    log!(Warn, "host memory is not pinned, so copies are slower: {}", error.message);
                }
                start as u64 | PAGEABLE
            }
        };
        if is_read_only {
            mapping.forbid_writes();
        }
        self.mappings.insert(address, mapping);
        Ok(address)
    }

    /// The address at which kernels find the memory that `pin` gave this one for, or the same again if pageable; and
    /// its size.
    pub fn mapped(&self, address: u64) -> Result<(u64, u64)> {
        let bytes = self.mappings.get(&address).map_or(0, |mapping| mapping.bytes() as u64);
        if is_pageable(address) {
            return Ok((address, bytes));
        }
        let mut mapped = 0;
        // SAFETY: the output is writable, and the driver only looks the address up.
        unsafe { call!(self.driver, cuMemHostGetDevicePointer_v2(&mut mapped, address as *mut _, 0)) }.check()?;
        Ok((mapped, bytes))
    }

    /// Unless the memory is pageable, this waits for every kernel, and stalls launches.
    ///
    /// # Safety
    /// No queued work uses the memory.
    pub unsafe fn unpin(&mut self, context: &Context, address: u64) -> Result<()> {
        let Some(mapping) = self.mappings.remove(&address).filter(|_| !context.is_destroyed()) else { return Ok(()) };
        if context.is_stranded() {
            // The GPU may yet write to it.
            std::mem::forget(mapping);
            return Ok(());
        }
        if is_pageable(address) {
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
        while let Some(&address) = self.mappings.keys().next() {
            // SAFETY: the caller's contract.
            result = result.and(unsafe { self.unpin(context, address) });
        }
        result
    }
}
