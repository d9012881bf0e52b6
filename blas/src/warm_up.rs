//! Products whose results are not used: one of each type when the library is loaded, and those that `prepare` is asked
//! for. A standby does both ahead of time.
//!
//! cuBLAS sets up its heuristic and loads its kernels when they are first used, which takes a thousand times as long as
//! a small product. What it has loaded then serves every thread and stream of the context.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUstream_flags::CU_STREAM_NON_BLOCKING;

use crate::abi::{Call, Result, Span};
use crate::gpu::Gpu;
use crate::product::{Arguments, Element, Product};
use crate::stream::State;
use crate::table::call;
use crate::workspace::Workspace;

/// Large enough to get the kind of kernel that large products do.
const SIDE: u32 = 512;
const MATRIX_BYTES: u64 = (SIDE * SIDE) as u64 * Element::F64.bytes();
/// More than any GPU has.
const MAX_OPERAND_BYTES: u64 = 1 << 44;
/// That of a buffer.
const ALIGNMENT: u64 = 256;

/// It keeps no memory and no stream. If it fails, a first product is only slower.
pub fn once(gpu: &'static Gpu) {
    if gpu.cublas.is_some() && !gpu.has_begun_warm_up.swap(true, Relaxed) {
        multiply_each_type(gpu).ok();
    }
}

fn multiply_each_type(gpu: &'static Gpu) -> Result {
    let driver = &gpu.driver;
    // The result is not used, so the operands may hold anything.
    let mut memory = Workspace::new(driver);
    memory.grow(2 * MATRIX_BYTES as usize)?;
    let [a, c] = [0, MATRIX_BYTES].map(|offset| Span { address: memory.address() + offset, bytes: MATRIX_BYTES });
    let arguments = Arguments { a, b: a, bias: Span::default(), c, m: SIDE, n: SIDE, k: SIDE, batch: 1, flags: 0 };

    let (mut state, mut stream) = (State::new(gpu), null_mut());
    // SAFETY: the output is writable.
    unsafe { call!(driver, cuStreamCreate(&mut stream, CU_STREAM_NON_BLOCKING as u32)) }?;
    for element in [Element::F16, Element::Bf16, Element::F32, Element::F64] {
        if let Ok(Some(product)) = arguments.check(element) {
            // A GPU that cannot do this one may do others.
            state.issue(&product, stream).ok();
        }
    }
    // SAFETY: the stream is ours, and is not used again. Its work ends here, before `state` and `memory` are dropped.
    unsafe { call!(driver, cuStreamSynchronize(stream)).and(call!(driver, cuStreamDestroy_v2(stream))) }
}

/// Multiplies in memory of its own, so that cuBLAS loads what products of this shape need.
pub fn prepare(call: &Call, element: Element, [m, n, k, batch, flags, has_bias]: [u32; 6]) -> Result {
    // The shape is checked, and its sizes are found, with operands at addresses that are never used.
    let place = |index: u64| Span { address: index * MAX_OPERAND_BYTES, bytes: MAX_OPERAND_BYTES };
    let bias = if has_bias == 0 { Span::default() } else { place(3) };
    let product = Arguments { a: place(1), b: place(2), bias, c: place(4), m, n, k, batch, flags }.check(element)?;
    let gpu = Gpu::current(call)?;
    let (Some(Product { shape, .. }), Some(_)) = (product, &gpu.cublas) else { return Ok(()) };

    // The inputs are only read, so they share their memory. No bias is larger than `c`.
    let largest = [shape.a, shape.b, shape.c].map(|matrix| shape.bytes_of(matrix)).into_iter().max().unwrap_or(0);
    let half = largest.next_multiple_of(ALIGNMENT);
    let mut memory = Workspace::with_room(&gpu.driver, 2 * half as usize);
    if memory.grow(2 * half as usize).is_err() {
        return Ok(()); // A first product is only slower.
    }
    let (a, c) = (memory.address(), memory.address() + half);
    let product = Product { shape, a, b: a, bias: if has_bias == 0 { 0 } else { a }, c };
    let (mut state, stream) = (State::new(gpu), call.stream().cast());
    let issued = state.issue(&product, stream);
    // SAFETY: the stream is the call's. Its work ends here, before `state` and `memory` are dropped.
    issued.and(unsafe { call!(&gpu.driver, cuStreamSynchronize(stream)) })
}
