//! The scratch memory that some of cuBLAS's algorithms want.
//!
//! It comes from the driver's virtual memory calls. `cuMemFree` would wait for every kernel on the GPU and stall all
//! launches, and memory from a pool cannot be freed after a fault.

use cudarc::driver::sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
use cudarc::driver::sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
use cudarc::driver::sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
use cudarc::driver::sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
use cudarc::driver::sys::{CUmemAccessDesc, CUmemAllocationProp, CUmemLocation};

use crate::abi::Result;
use crate::driver::Driver;
use crate::table::call;

/// What NVIDIA recommends for the GPUs that use most.
pub const LIMIT: usize = 32 << 20;

/// One stream's. It grows in place, so work that is queued or captured keeps what it was given. A graph is captured on
/// a stream of its own, or is launched only on the one that it was captured on.
pub struct Workspace {
    driver: &'static Driver,
    /// Of `limit` reserved bytes. 0 until some are wanted.
    address: u64,
    limit: usize,
    /// The sizes of the mappings, which follow one another from `address`.
    mappings: Vec<usize>,
}

impl Workspace {
    pub fn new(driver: &'static Driver) -> Self {
        Self::with_room(driver, LIMIT)
    }

    pub fn with_room(driver: &'static Driver, bytes: usize) -> Self {
        Self { driver, address: 0, limit: bytes.next_multiple_of(LIMIT), mappings: Vec::new() }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.mappings.iter().sum()
    }

    /// Makes it at least this long, for which it must have room.
    pub fn grow(&mut self, bytes: usize) -> Result {
        let (driver, had) = (self.driver, self.bytes());
        if bytes <= had {
            return Ok(());
        }
        let mut location = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: 0 };
        let (mut granule, mut memory) = (0, 0);
        // SAFETY: the outputs are writable. Zeros are valid in the other properties, and ask for nothing special. The
        // range that is mapped is reserved, and has not been mapped before.
        unsafe {
            call!(driver, cuCtxGetDevice(&mut location.id))?;
            let kind = CUmemAllocationProp { type_: CU_MEM_ALLOCATION_TYPE_PINNED, location, ..std::mem::zeroed() };
            call!(driver, cuMemGetAllocationGranularity(&mut granule, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM))?;
            if self.address == 0 {
                let mut address = 0;
                call!(driver, cuMemAddressReserve(&mut address, self.limit, granule, 0, 0))?;
                self.address = address;
            }
            let (start, more) = (self.address + had as u64, (bytes - had).next_multiple_of(granule));
            call!(driver, cuMemCreate(&mut memory, more, &kind, 0))?;
            let mapped = call!(driver, cuMemMap(start, more, 0, memory, 0));
            // The memory lasts for as long as it is mapped.
            (driver.cuMemRelease)(memory);
            mapped?;
            let access = CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
            call!(driver, cuMemSetAccess(start, more, &access, 1)).inspect_err(|_| {
                (driver.cuMemUnmap)(start, more);
            })?;
            self.mappings.push(more);
        }
        Ok(())
    }
}

impl Drop for Workspace {
    /// A failure here has no caller to go to.
    fn drop(&mut self) {
        let mut start = self.address;
        for &bytes in &self.mappings {
            // SAFETY: it is one mapping, and a workspace is dropped only after its stream's work.
            unsafe { (self.driver.cuMemUnmap)(start, bytes) };
            start += bytes as u64;
        }
        if self.address != 0 {
            // SAFETY: it is the reservation, of which nothing is mapped any longer.
            unsafe { (self.driver.cuMemAddressFree)(self.address, self.limit) };
        }
    }
}
