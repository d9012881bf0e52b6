//! For a layer above the runtime, such as pools: handles and threads of its own that belong to an instance.

use std::any::Any;
use std::ffi::CStr;
use std::sync::Arc;

use super::transfer::WORTH_STREAMING;
use crate::model::error::Result;
use crate::model::id::Kind;
use crate::os::thread;
use crate::runtime::callback::Stop;
use crate::runtime::handles::object::Object;
use crate::runtime::handles::table::{Entry, NO_LINK};
use crate::runtime::instance::Instance;
use crate::runtime::instance::state::Dependent;
use crate::runtime::lifecycle::shutdown;
use crate::runtime::link::copier::{Copier, WORTH_HELP};

/// Issues a handle of the instance `owner`. Closing it, or a shutdown, drops `value` under the instance's lock.
pub fn insert(owner: u64, kind: Kind, value: impl Any + Send) -> Result<u64> {
    insert_object(owner, Object::Extension(kind, Box::new(value)))
}

#[inline(always)]
pub(super) fn insert_object(owner: u64, object: Object) -> Result<u64> {
    let mut state = Instance::of(owner, Kind::Instance)?.lock();
    state.check_open(owner)?;
    state.table.insert(Entry { link: NO_LINK, ordinal: 0, object })
}

/// Shows `read` the value of such a handle, under the instance's lock. All values of one kind have one type.
pub fn look<V: Any, T>(id: u64, kind: Kind, read: impl FnOnce(&V) -> T) -> Result<T> {
    let state = Instance::of(id, kind)?.lock();
    let Object::Extension(_, value) = &state.table.look(id)?.object else { unreachable!("it is of that kind") };
    Ok(read(value.downcast_ref().expect("it is of that kind")))
}

/// As the `total` of a copy whose bytes no core is going to read.
pub const FOR_THE_GPU: u64 = u64::MAX;

/// Copies part of `total` bytes. The copier threads of the instance `owner` share a large copy.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
pub unsafe fn copy(owner: u64, from: *const u8, to: *mut u8, bytes: usize, total: u64) {
    let find_helpers = || {
        let mut state = Instance::of(owner, Kind::Instance).ok()?.lock();
        state.check_open(owner).ok()?;
        Some(state.copier.get_or_insert_with(Copier::start).helpers.clone())
    };
    // SAFETY: the caller's contract.
    unsafe {
        match (bytes as u64 >= WORTH_HELP).then(find_helpers).flatten() {
            Some(helpers) => helpers.copy(from, to, bytes, total >= WORTH_STREAMING),
            None => to.copy_from_nonoverlapping(from, bytes),
        }
    }
}

/// Starts a thread that the instance's shutdown waits for. `give_up` is called if the shutdown's deadline passes first.
pub fn spawn(
    owner: u64,
    name: &'static CStr,
    body: impl FnOnce() -> Result<(), Stop> + Send + 'static,
    give_up: impl Fn() + Send + Sync + 'static,
) -> Result<()> {
    let instance = Instance::of(owner, Kind::Instance)?;
    let mut state = instance.lock();
    state.check_open(owner)?;
    let key = instance.ids.serial()?;
    let thread = thread::spawn(name, move || {
        if body().is_ok() {
            let mut state = instance.lock();
            let own = state.dependents.extract_if(.., |dependent| dependent.key == key).next();
            shutdown::note_thread_ended(instance, state, own.map(|own| own.thread));
        }
    })?;
    state.dependents.push(Dependent { key, thread, give_up: Arc::new(give_up) });
    Ok(())
}
