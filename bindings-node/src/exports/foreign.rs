//! Another library's streams, events and memory. These calls run the driver, and so are made in the background. Each
//! gives TIMEOUT if its stream has no room.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use napi::Env;
use napi_derive::napi;

use super::loans::Loan;
use crate::abi::*;
use crate::background::completions::Value;
use crate::background::{start, start_cancellable};
use crate::convert::failure::{Result, check};
use crate::convert::packed::{Packed, Reader};
use crate::convert::records::DlpackInfo;
use crate::convert::values::Id;

/// The script answers for each of these: that it is what it says, and lasts until the call's completion.
fn pointer(Id(address): Id) -> *mut c_void {
    with_exposed_provenance_mut(address as usize)
}

#[napi(object, object_to_js = false)]
pub struct Foreign {
    pub raw: Id,
    pub is_event: bool,
}

#[napi(catch_unwind)]
pub fn follow_foreign(queue: u32, call_id: u32, stream: Id, foreign: Foreign) -> Result<()> {
    start(queue, call_id, move || {
        let follow = if foreign.is_event { cuhold_stream_follow_foreign_event } else { cuhold_stream_follow_foreign };
        // SAFETY: see `pointer`.
        check(unsafe { follow(cuhold_stream { id: stream.0 }, pointer(foreign.raw)) }).map(Value::Nothing)
    })
}

#[napi(catch_unwind)]
pub fn precede_foreign(queue: u32, call_id: u32, stream: Id, foreign: Foreign, timeout_ms: u32) -> Result<()> {
    start_cancellable(queue, call_id, move || {
        let precede =
            if foreign.is_event { cuhold_stream_precede_foreign_event } else { cuhold_stream_precede_foreign };
        // SAFETY: see `pointer`.
        check(unsafe { precede(cuhold_stream { id: stream.0 }, pointer(foreign.raw), timeout_ms) }).map(Value::Nothing)
    })
}

#[napi(object, object_to_js = false)]
pub struct Borrowing {
    pub address: Id,
    pub bytes: f64,
    pub raw_stream: Id,
    /// If the call succeeds, this gets a completion when the memory is given back: a failure after a loss.
    pub return_id: u32,
    /// Whether the runtime finalizes external ArrayBuffers before it runs cleanup hooks, as Node.js does.
    pub is_finalized_early: bool,
}

#[napi(catch_unwind)]
pub fn borrow(env: Env, queue: u32, call_id: u32, stream: Id, borrowing: Borrowing) -> Result<()> {
    let Borrowing { address, bytes, raw_stream, return_id, is_finalized_early } = borrowing;
    let loan = Loan::begin(env, queue, return_id, is_finalized_early)?;
    start(queue, call_id, move || {
        let (stream, mut buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: 0 });
        // SAFETY: see `pointer`. The output is a local, and the addon is never unloaded.
        loan.hand_over(|release, owner| unsafe {
            cuhold_buffer_borrow(stream, address.0, bytes as u64, pointer(raw_stream), release, owner, &mut buffer)
        })?;
        Ok(Value::Handle(Id(buffer.id)))
    })
}

#[napi(catch_unwind)]
pub fn describe_dlpack(tensor: Id, form: u32) -> Result<DlpackInfo> {
    let mut info = sized!(cuhold_dlpack_info);
    // SAFETY: see `pointer`. The output is a local.
    check(unsafe { cuhold_dlpack_describe(pointer(tensor), form, &mut info) })?;
    Ok(info.into())
}

#[napi(object, object_to_js = false)]
pub struct Taking {
    /// One that `describe_dlpack` has accepted in this form.
    pub tensor: Id,
    pub form: u32,
    pub raw_stream: Id,
    /// If the call succeeds, this gets a completion when the tensor has been deleted.
    pub return_id: u32,
    /// As for a borrowing.
    pub is_finalized_early: bool,
}

#[napi(catch_unwind)]
pub fn from_dlpack(env: Env, queue: u32, call_id: u32, stream: Id, taking: Taking) -> Result<()> {
    let Taking { tensor, form, raw_stream, return_id, is_finalized_early } = taking;
    let loan = Loan::begin(env, queue, return_id, is_finalized_early)?;
    start(queue, call_id, move || {
        let (stream, mut buffer) = (cuhold_stream { id: stream.0 }, cuhold_buffer { id: 0 });
        // SAFETY: see `pointer`, and the tensor's version has been checked. The output is a local, and the addon is
        // never unloaded.
        unsafe {
            loan.hand_over_tensor(pointer(tensor), form, |stand_in| {
                cuhold_buffer_from_dlpack(stream, stand_in, form, pointer(raw_stream), &mut buffer)
            })
        }?;
        Ok(Value::Handle(Id(buffer.id)))
    })
}

/// `packed` holds a tensor. It gives the address of a managed one.
#[napi(catch_unwind)]
pub fn to_dlpack(
    queue: u32,
    call_id: u32,
    stream: Id,
    packed: Packed<'_>,
    form: u32,
    raw_stream: Id,
    timeout_ms: u32,
) -> Result<()> {
    let words = packed.0.to_vec();
    start_cancellable(queue, call_id, move || {
        let mut reader = Reader::new(Packed(&words));
        let (stream, tensor, mut managed) = (cuhold_stream { id: stream.0 }, reader.whole_tensor(), null_mut());
        // SAFETY: see `pointer`. The tensor points into the words, and the output is a local.
        check(unsafe {
            cuhold_buffer_to_dlpack(stream, &tensor, form, pointer(raw_stream), timeout_ms, &mut managed)
        })?;
        Ok(Value::Handle(Id(managed.expose_provenance() as u64)))
    })
}
