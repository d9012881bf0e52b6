//! Loading libraries, calling their functions and keeping their objects.
//!
//! All of this runs a library's own code, which may block. It is for threads that do nothing else, and that have the
//! context current.

mod load;
mod native;
mod tvm;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::call::fault;
use super::context::Context;
use super::stream::Stream;
use crate::gate;
use crate::model::error::{Error, Result, error, fail};
use crate::model::library::{Capture, Item, Library, MAX_RESULT_BYTES, split_number};
use crate::model::text::without_middle;
use crate::model::work::command::{Invocation, Purpose};
use crate::os::lock::Lock;
use crate::os::{crash, library};

/// So that it fits in the last error, after the function's name.
const MAX_FAILURE_BYTES: usize = 3300;

/// One executor's.
#[derive(Default)]
pub struct Libraries {
    /// By number.
    loaded: Lock<Vec<Loaded>>,
    /// By the number of the call that made each.
    objects: Lock<FxHashMap<u64, Object>>,
}

/// The loader's handle, and the library's functions in the order of their names.
type Loaded = (&'static library::Library, Arc<[Callee]>);

struct Callee {
    name: String,
    /// For messages: `the function "name"`.
    title: String,
    code: Code,
    has_run: AtomicBool,
}

enum Code {
    Native(native::Function),
    Tvm(tvm::Function),
}

struct Object {
    address: usize,
    destroy: native::Destroy,
    /// For messages.
    title: Arc<str>,
}

/// A function, ready to be called.
pub struct Function(Arc<[Callee]>, usize);

impl Function {
    pub fn name(&self) -> &str {
        &self.0[self.1].name
    }

    pub fn title(&self) -> &str {
        &self.0[self.1].title
    }

    /// Says that the failure is this function's.
    pub fn blame(&self, Error { status, message }: Error) -> Error {
        Error { status, message: format!("{} failed: {}", self.title(), without_middle(&message, MAX_FAILURE_BYTES)) }
    }

    /// Whether its export says that all it does is issue work to its stream.
    pub(super) fn may_be_captured(&self) -> bool {
        matches!(&self.0[self.1].code, Code::Native(function) if function.capture == Capture::Always)
    }

    pub fn takes_stream(&self) -> bool {
        match &self.0[self.1].code {
            Code::Native(function) => function.capture != Capture::Never,
            Code::Tvm(_) => true,
        }
    }
}

impl Libraries {
    /// `source` leads to the file that has, or had, the name `path`.
    pub fn load(&self, context: &Context, path: &Path, source: &Path) -> Result<Library> {
        let _pass = gate::guest_pass()?;
        context.bind()?;
        let load = || load::load(context, path, source);
        let (handle, mut library, callees) = crash::within(&format!("loading {path:?}"), load)?;
        let mut loaded = self.loaded.lock();
        let number = loaded.iter().position(|(known, _)| *known == handle).unwrap_or_else(|| {
            loaded.push((handle, callees.into()));
            loaded.len() - 1
        });
        library.set_number(number as u32);
        Ok(library)
    }

    pub fn function(&self, number: u64) -> Result<Function> {
        let (library, index) = split_number(number);
        let callees = self.loaded.lock().get(library as usize).map(|(_, callees)| callees.clone());
        let callees = callees.filter(|callees| index < callees.len());
        callees.map(|callees| Function(callees, index)).ok_or_else(|| error!(Internal, "a function was never loaded"))
    }

    /// Gives what it returns. An object is kept if the call has a number.
    ///
    /// # Safety
    /// The arguments were checked against this function. Its buffers and objects are alive until its work has finished.
    pub unsafe fn call(
        &self,
        context: &Context,
        stream: &Stream,
        function: &Function,
        call: Invocation<'_>,
    ) -> Result<Vec<Item>> {
        let Callee { title, code, has_run, .. } = &function.0[function.1];
        let _pass = gate::guest_pass()?;
        let address_of = |number| self.objects.lock().get(&number).map(|object: &Object| object.address);
        // SAFETY: the caller's contract.
        let returned = crash::within(title, || unsafe {
            match code {
                Code::Native(function) => function.call(context, stream.raw(), call.parameters, address_of),
                Code::Tvm(function) => function.call(context, stream.raw(), call).map(|items| (items, None)),
            }
        });
        // A first call may register exit handlers, for its function's statics.
        if !has_run.swap(true, Relaxed) {
            gate::watch_exit_again();
        }
        let items = returned.map(|(items, object)| {
            if let (Some(object), Purpose::Result(number)) = (object, call.purpose) {
                self.objects.lock().insert(number, object);
            }
            items
        });
        if !context.is_current()? {
            context.bind()?;
            fail!(Function, "it left another device or context current; take cudaSetDevice out of it");
        }
        let items = items?;
        match items.iter().map(Item::bytes).sum() {
            ..=MAX_RESULT_BYTES => Ok(items),
            bytes => Err(too_large(bytes)),
        }
    }

    /// What destroying the object is called in messages; or `None` if its call failed, and made none.
    pub fn title_of(&self, object: u64) -> Option<Arc<str>> {
        self.objects.lock().get(&object).map(|object| object.title.clone())
    }

    /// After a fault it is only forgotten. Each CUDA call in its destructor would fail, and many a destructor then ends
    /// the process.
    ///
    /// # Safety
    /// No call that takes it is unfinished.
    pub unsafe fn destroy(&self, context: &Context, object: u64) -> Result<()> {
        let Some(Object { address, destroy, title }) = self.objects.lock().remove(&object) else { return Ok(()) };
        let _pass = gate::guest_pass()?;
        if fault().is_some() || context.verify().is_err() {
            return Ok(());
        }
        context.bind()?;
        // SAFETY: the caller's contract, and the object has left the map.
        crash::within(&title, || unsafe { destroy(std::ptr::with_exposed_provenance_mut(address)) });
        Ok(())
    }
}

fn too_large(bytes: usize) -> Error {
    error!(InvalidArgument, "its result has {bytes} bytes, past the limit of {MAX_RESULT_BYTES}; write it to a buffer")
}
