//! Giving and taking DLPack tensors.

use std::ffi::{c_char, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut as pointer};

use super::argument::functions::{cuhold_tensor, read_tensor};
use super::boundary::{Growable, boundary, input_array, non_null, output, text_field};
use super::callback;
use super::foreign::stream_at;
use super::handles::{cuhold_buffer, cuhold_stream};
use super::status::cuhold_status;
use crate::model::dlpack::{CUDA, Deleter, READ_ONLY, Tensor, Unversioned, VERSION, Versioned};
use crate::model::error::{Result, error, fail};
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::Access;
use crate::model::tensor::{DataType, Layout, MAX_RANK};
use crate::runtime::ops::foreign::{self, Destructor, Lent, Loan};

/// A DLManagedTensorVersioned of DLPack 1, which Python keeps in a capsule named "dltensor_versioned".
pub const CUHOLD_DLPACK_VERSIONED: u32 = 0;
/// The older DLManagedTensor, in a capsule named "dltensor".
pub const CUHOLD_DLPACK_UNVERSIONED: u32 = 1;

/// What a DLPack tensor holds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_dlpack_info {
    pub struct_size: usize,
    /// As cuhold_tensor names it. Ends with a NUL.
    pub element: [c_char; 8],
    pub rank: u32,
    pub ordinal: u32,
    pub shape: [i64; 32],
}

struct Taken {
    tensor: Tensor,
    layout: Layout,
    name: &'static str,
    element: Element,
    is_read_only: bool,
    deleter: Deleter,
}

fn is_versioned(form: u32) -> Result<bool> {
    if form > CUHOLD_DLPACK_UNVERSIONED {
        fail!(InvalidArgument, "form is {form}, and not one of CUHOLD_DLPACK_*");
    }
    Ok(form == CUHOLD_DLPACK_VERSIONED)
}

/// # Safety
/// `managed` is NULL, or a valid tensor of this form.
unsafe fn read(managed: *const c_void, form: u32) -> Result<Taken> {
    // SAFETY: the caller's contract. Every version starts with its number.
    let (tensor, deleter, flags) = unsafe {
        if is_versioned(form)? {
            let [major, minor] = non_null(managed.cast::<Versioned>(), "tensor")?.cast::<[u32; 2]>().read();
            if major != VERSION[0] {
                fail!(Unsupported, "the tensor is of DLPack {major}.{minor} and not 1, or it is an unversioned one");
            }
            let Versioned { tensor, deleter, flags, .. } = managed.cast::<Versioned>().read();
            (tensor, deleter, flags)
        } else {
            let Unversioned { tensor, deleter, .. } = non_null(managed.cast::<Unversioned>(), "tensor")?.read();
            (tensor, deleter, 0)
        }
    };
    let Tensor { device: [device, _], rank, code, bits, lanes, shape, strides, .. } = tensor;
    if device != CUDA {
        fail!(InvalidArgument, "the tensor's device type is {device}, and not a CUDA GPU's memory, which is {CUDA}");
    }
    let of = DataType { code, bits };
    let Some((name, element)) = of.describe().filter(|_| lanes == 1) else {
        fail!(Unsupported, "the tensor's type, {code} with {lanes} × {bits} bits, is not known; borrow its memory");
    };
    // SAFETY: the caller's contract.
    let numbers = |start, name| unsafe { input_array(start, rank as u32 as usize, MAX_RANK, name) };
    let strides = (!strides.is_null()).then(|| numbers(strides, "strides")).transpose()?;
    let layout = Layout::new(of, numbers(shape, "shape")?, strides)?;
    Ok(Taken { tensor, layout, name, element, is_read_only: flags & READ_ONLY != 0, deleter })
}

/// Reads the type and the shape of a tensor whose form is one of `CUHOLD_DLPACK_*`. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_dlpack_describe(
    tensor: *const c_void,
    form: u32,
    out: *mut cuhold_dlpack_info,
) -> cuhold_status {
    boundary("cuhold_dlpack_describe", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (out, Taken { tensor, layout, name, .. }) = unsafe { (Growable::new(out, "out")?, read(tensor, form)?) };
        let info = cuhold_dlpack_info {
            struct_size: 0,
            element: text_field(name),
            rank: tensor.rank as u32,
            ordinal: tensor.device[1] as u32,
            shape: std::array::from_fn(|axis| layout.shape.get(axis).copied().unwrap_or(0)),
        };
        // SAFETY: an output is writable.
        unsafe { out.write(info) };
        Ok(())
    })
}

/// cuhold_buffer_borrow for a tensor, whose deleter is its release. `raw_stream` is the one that its maker has made it
/// ready on. The buffer is known to hold the tensor's type. If this fails, the caller keeps the tensor.
///
/// A buffer has no strides and may be written, so a tensor that has gaps, is not row-major or is read-only is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_from_dlpack(
    stream: cuhold_stream,
    tensor: *mut c_void,
    form: u32,
    raw_stream: *mut c_void,
    out: *mut cuhold_buffer,
) -> cuhold_status {
    boundary("cuhold_buffer_from_dlpack", || {
        let managed = tensor.expose_provenance();
        // SAFETY: each is NULL or valid, as the header requires.
        let (out, Taken { tensor, layout, element, is_read_only, deleter, .. }) =
            unsafe { (output(out, "out")?, read(tensor, form)?) };
        if is_read_only {
            fail!(InvalidArgument, "the tensor is read-only; copy it or, if nothing will write it, borrow its memory");
        }
        let bytes = layout.packed_bytes().ok_or_else(|| {
            let Layout { shape, strides, .. } = &layout;
            error!(InvalidArgument, "the tensor of shape {shape:?} has strides {strides:?}; make it contiguous first")
        })?;
        let release = deleter.map(|delete| -> Destructor {
            Box::new(move |_| {
                // SAFETY: the host gave the tensor to be deleted once, from another thread.
                callback::call(|| unsafe { delete(pointer(managed)) });
            })
        });
        let address = tensor.data.wrapping_add(tensor.byte_offset);
        let loan = Loan { address, bytes, element, after: stream_at(raw_stream), release };
        // SAFETY: the raw stream is alive, as the header requires.
        out.id = unsafe { foreign::borrow(stream.id, loan) }?;
        Ok(())
    })
}

#[repr(C)]
union Managed {
    versioned: Versioned,
    unversioned: Unversioned,
}

/// What is given out starts with the managed tensor, so that the deleter gets the whole.
#[repr(C)]
struct Given {
    managed: Managed,
    layout: Layout,
    lent: Lent,
}

unsafe extern "C" fn delete(given: *mut c_void) {
    boundary("a DLPack tensor's deleter", || {
        // SAFETY: `cuhold_buffer_to_dlpack` made the box, and a deleter is called once.
        drop(unsafe { Box::from_raw(non_null(given.cast::<Given>(), "tensor")?.as_ptr()) });
        Ok(())
    });
}

/// Gives a buffer, or a part of one, to another library as a tensor of this form. `raw_stream` is the one that the
/// library will use it on, and must last as long. It is ordered as by cuhold_stream_precede_foreign, and after the
/// latest copy into the buffer. A spoilt buffer gives its error.
///
/// The memory stays until the tensor's deleter has been called, from any thread, and `raw_stream` has finished the work
/// that it had then. A shutdown waits for that, and may meanwhile run a destructor that destroys the stream. If the
/// stream is being captured then, the memory stays until the shutdown. A durable buffer is read-only, which only a
/// versioned tensor can say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_to_dlpack(
    stream: cuhold_stream,
    tensor: *const cuhold_tensor,
    form: u32,
    raw_stream: *mut c_void,
    timeout_ms: u32,
    out: *mut *mut c_void,
) -> cuhold_status {
    boundary("cuhold_buffer_to_dlpack", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (out, source, is_versioned) = unsafe { (output(out, "out")?, read_tensor(tensor)?, is_versioned(form)?) };
        // SAFETY: the raw stream is alive for as long as the tensor, as the header requires.
        let lent = unsafe { foreign::lend(stream.id, &source, raw_stream.expose_provenance(), timeout_ms) }?;
        let is_read_only = lent.is_read_only || source.access == Access::Read;
        if is_read_only && !is_versioned {
            fail!(InvalidArgument, "the tensor is read-only, which only CUHOLD_DLPACK_VERSIONED can say");
        }
        let layout = source.layout;
        let tensor = Tensor {
            data: lent.address,
            device: [CUDA, lent.ordinal as i32],
            rank: layout.shape.len() as i32,
            code: layout.of.code,
            bits: layout.of.bits,
            lanes: 1,
            shape: layout.shape.as_ptr(),
            strides: layout.strides.as_ptr(),
            byte_offset: 0,
        };
        let (owner, deleter, flags): (_, Deleter, _) = (null_mut(), Some(delete), READ_ONLY * u64::from(is_read_only));
        let managed = match is_versioned {
            true => Managed { versioned: Versioned { version: VERSION, owner, deleter, flags, tensor } },
            false => Managed { unversioned: Unversioned { tensor, owner, deleter } },
        };
        *out = Box::into_raw(Box::new(Given { managed, layout, lent })).cast();
        Ok(())
    })
}
