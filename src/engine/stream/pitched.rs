//! Copies with gaps between their rows.

use std::ptr::null_mut;

use super::Stream;
use crate::driver::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
use crate::driver::sys::{CUDA_MEMCPY3D, CUstream};
use crate::engine::call::call;
use crate::model::error::Result;
use crate::model::work::rows::{Copying, Way};

impl Stream {
    /// # Safety
    /// As for `issue`.
    pub(super) unsafe fn copy_pitched(&self, Copying { way, to, from, rows }: Copying) -> Result<u64> {
        let memory = |is_host| if is_host { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_DEVICE };
        // The driver reads only the address that suits each end's type of memory.
        let copy = CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: memory(way == Way::Upload),
            srcHost: from as *const _,
            srcDevice: from,
            srcArray: null_mut(),
            reserved0: null_mut(),
            srcPitch: rows.from.row as usize,
            srcHeight: (rows.from.layer / rows.from.row) as usize,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: memory(way == Way::Download),
            dstHost: to as *mut _,
            dstDevice: to,
            dstArray: null_mut(),
            reserved1: null_mut(),
            dstPitch: rows.to.row as usize,
            dstHeight: (rows.to.layer / rows.to.row) as usize,
            WidthInBytes: rows.width as usize,
            Height: rows.height as usize,
            Depth: rows.depth as usize,
        };
        // SAFETY: the caller's contract, by which both extents were checked.
        unsafe { call!(self.driver, cuMemcpy3DAsync_v2(&copy, self.handle as CUstream)) }.check().map(|()| 1)
    }
}
