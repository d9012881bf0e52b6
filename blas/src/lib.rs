//! `cuhold/blas`: matrix products, as a library that cuhold loads like any other. docs/blas.md is the manual.
//!
//! `product.rs` checks a call's arguments. `stream.rs` has cuBLASLt multiply, by a plan from `plan.rs`, and leaves what
//! that does not fuse to `kernels.rs`. On the simulated driver, `kernels.rs` multiplies too. `warm_up.rs`
//! has cuBLAS get ready when the library is loaded.

mod abi;
mod cublas;
mod driver;
mod gpu;
mod kernels;
mod plan;
mod product;
mod stream;
mod table;
mod warm_up;
mod workspace;

use abi::{BFLOAT, Call, Export, FLOAT, RawCall, Result, Span, Type};
use gpu::Gpu;
use product::{Arguments, Element};

fn run(call: &Call, element: Element, arguments: Arguments) -> Result {
    arguments.check(element)?.map_or(Ok(()), |product| stream::issue(call, &product))
}

/// Exports the three functions of one type.
macro_rules! export {
    ($matmul:ident, $gemm:ident, $prepare:ident, $element:expr, $kind:expr, $input:literal, $output:literal) => {
        const _: () = {
            const BYTES: u32 = $element.bytes() as u32;
            const A: Type = Type::pointer($kind, BYTES, $input, c"a").only_read();
            const B: Type = Type::pointer($kind, BYTES, $input, c"b").only_read();
            const BIAS: Type = Type::pointer($kind, BYTES, $input, c"bias").only_read();
            const C: Type = Type::pointer($kind, BYTES, $output, c"c");
            const M: Type = Type::u32(c"m");
            const N: Type = Type::u32(c"n");
            const K: Type = Type::u32(c"k");
            const BATCH: Type = Type::u32(c"batch");
            const FLAGS: Type = Type::u32(c"flags");

            #[unsafe(no_mangle)]
            extern "C" fn $matmul() -> &'static Export {
                static EXPORT: Export = Export::new(&[A, B, C, M, N, K], serve);
                unsafe extern "C" fn serve(raw: *mut RawCall) -> i32 {
                    // SAFETY: cuhold passes a call that has the parameters above.
                    unsafe { Call::serve(raw, |call| run(call, $element, matmul_arguments(call))) }
                }
                &EXPORT
            }

            #[unsafe(no_mangle)]
            extern "C" fn $gemm() -> &'static Export {
                static EXPORT: Export = Export::new(&[A, B, BIAS, C, M, N, K, BATCH, FLAGS], serve);
                unsafe extern "C" fn serve(raw: *mut RawCall) -> i32 {
                    // SAFETY: cuhold passes a call that has the parameters above.
                    unsafe { Call::serve(raw, |call| run(call, $element, gemm_arguments(call))) }
                }
                &EXPORT
            }

            #[unsafe(no_mangle)]
            extern "C" fn $prepare() -> &'static Export {
                static EXPORT: Export = Export::of_token(&[M, N, K, BATCH, FLAGS, Type::u32(c"has_bias")], serve);
                unsafe extern "C" fn serve(raw: *mut RawCall) -> i32 {
                    // SAFETY: cuhold passes a call that has the parameters above.
                    unsafe {
                        Call::serve(raw, |call| {
                            let arguments = std::array::from_fn(|index| call.argument(index));
                            warm_up::prepare(call, $element, arguments).map(|()| call.give_token())
                        })
                    }
                }
                &EXPORT
            }
        };
    };
}

export!(
    cuhold_exported_matmul_f16,
    cuhold_exported_gemm_f16,
    cuhold_exported_prepare_f16,
    Element::F16,
    FLOAT,
    c"const __half *",
    c"__half *"
);
export!(
    cuhold_exported_matmul_bf16,
    cuhold_exported_gemm_bf16,
    cuhold_exported_prepare_bf16,
    Element::Bf16,
    BFLOAT,
    c"const __nv_bfloat16 *",
    c"__nv_bfloat16 *"
);
export!(
    cuhold_exported_matmul_f32,
    cuhold_exported_gemm_f32,
    cuhold_exported_prepare_f32,
    Element::F32,
    FLOAT,
    c"const float *",
    c"float *"
);
export!(
    cuhold_exported_matmul_f64,
    cuhold_exported_gemm_f64,
    cuhold_exported_prepare_f64,
    Element::F64,
    FLOAT,
    c"const double *",
    c"double *"
);

/// # Safety
/// The call is of a `matmul`.
unsafe fn matmul_arguments(call: &Call) -> Arguments {
    // SAFETY: the caller's contract.
    let ([a, b, c], [m, n, k]) = unsafe { ([0, 1, 2].map(|i| call.argument(i)), [3, 4, 5].map(|i| call.argument(i))) };
    Arguments { a, b, bias: Span::default(), c, m, n, k, batch: 1, flags: 0 }
}

/// # Safety
/// The call is of a `gemm`.
unsafe fn gemm_arguments(call: &Call) -> Arguments {
    // SAFETY: the caller's contract.
    let ([a, b, bias, c], [m, n, k, batch, flags]) =
        unsafe { ([0, 1, 2, 3].map(|i| call.argument(i)), [4, 5, 6, 7, 8].map(|i| call.argument(i))) };
    Arguments { a, b, bias, c, m, n, k, batch, flags }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuhold_library_setup(raw: *mut RawCall) -> i32 {
    // SAFETY: cuhold passes a valid call.
    unsafe { Call::serve(raw, set_up) }
}

fn set_up(call: &Call) -> Result {
    Gpu::current(call).map(warm_up::once)
}
