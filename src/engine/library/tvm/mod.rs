//! Functions that are exported by Apache TVM-FFI. Its runtime is loaded only for a library that has some.

mod abi;
mod tensor;

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::{self, NonNull};

use once_cell::race::OnceBox;

use self::abi::{Any, Span, Table};
use super::too_large;
use crate::engine::context::Context;
use crate::model::argument::tagged::{self, Tagged};
use crate::model::error::{Error, Result, Status, error, fail};
use crate::model::kernel::Kernel;
use crate::model::kernel::ctype::MAX_DEPTH;
use crate::model::library::{self, Item, MAX_RESULT_BYTES, elf};
use crate::model::work::command::{Invocation, Purpose};
use crate::os::library::Library;
use crate::os::search;

const RUNTIME: &str = "libtvm_ffi.so";

pub struct Runtime {
    table: Table,
    /// The global function that makes an array of its arguments.
    make_array: u64,
}

/// A value that we have a reference to.
struct Owned<'a>(Any, &'a Runtime);

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        if self.0.kind >= abi::FIRST_OBJECT {
            // SAFETY: this gives up our one reference.
            unsafe { (self.1.table.TVMFFIObjectDecRef)(self.0.bits) };
        }
    }
}

/// # Safety
/// The object is alive during `'a`, and its own fields start with a `T`.
unsafe fn fields_of<'a, T>(object: u64) -> &'a T {
    // SAFETY: the caller's contract.
    unsafe { &*ptr::with_exposed_provenance(object as usize + abi::OBJECT_HEADER_BYTES) }
}

/// # Safety
/// Its elements are alive during `'a`.
unsafe fn elements_of<'a, T>(span: &Span<T>) -> &'a [T] {
    // SAFETY: the caller's contract.
    if span.count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(span.data, span.count) } }
}

impl Runtime {
    /// The process's, for the library at `path`. A failure is not remembered.
    pub fn load(path: &Path) -> Result<&'static Self> {
        static LOADED: OnceBox<Runtime> = OnceBox::new();
        LOADED.get_or_try_init(|| {
            // SAFETY: the host's library is built on it. Such libraries often leave its symbols to whoever loads them.
            let open = |name: &Path| unsafe { Library::open_for_all(name) };
            let found =
                || Some(path.with_file_name(RUNTIME)).filter(|it| it.is_file()).or_else(|| search::find(RUNTIME));
            let library = open(RUNTIME.as_ref()).or_else(|why| found().map_or(Err(why), |file| open(&file)));
            let library = library.map_err(|why| {
                let cure = "Install it with `pip install apache-tvm-ffi`, or put it beside the library";
                error!(Unsupported, "{path:?} needs TVM-FFI's runtime: {why}. {cure}. Looked in {}", search::PLACES)
            })?;
            let table = Table::resolve(library.keep());
            let table = table.map_err(|lacked| error!(Unsupported, "{RUNTIME} lacks {lacked}; use 0.1.1 or later"))?;
            let mut runtime = Self { table, make_array: 0 };
            let name = Span { data: "ffi.Array".as_ptr(), count: "ffi.Array".len() };
            // SAFETY: the name is readable, and the output writable.
            let code = unsafe { (runtime.table.TVMFFIFunctionGetGlobal)(&name, &mut runtime.make_array) };
            runtime.check(code)?;
            if runtime.make_array == 0 {
                fail!(Unsupported, "{RUNTIME} cannot make arrays; use 0.1.1 or later");
            }
            Ok(Box::new(runtime))
        })
    }

    /// Takes the error that this thread has raised, if the code says that there is one.
    fn check(&self, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut raised = 0;
        // SAFETY: the output is writable. An error's fields start with its kind and its message.
        unsafe {
            (self.table.TVMFFIErrorMoveFromRaised)(&mut raised);
            if raised == 0 {
                fail!(Function, "it returned {code}");
            }
            let _owned = Owned(Any { kind: abi::FIRST_OBJECT, length: 0, bits: raised }, self);
            let [kind, text] = fields_of::<[Span<u8>; 2]>(raised).map(|it| String::from_utf8_lossy(elements_of(&it)));
            let status = match &*kind {
                "TypeError" | "ValueError" => Status::InvalidArgument,
                "MemoryError" => Status::OutOfMemory,
                _ => Status::Function,
            };
            Err(Error { status, message: format!("{kind}: {}", text.trim_end().replace('\0', "")) })
        }
    }

    fn make_all(&self, arguments: Vec<Tagged<'_>>, device: i32) -> Result<(Vec<Any>, Vec<Owned<'_>>)> {
        let owned = arguments.into_iter().map(|one| self.make(one, device)).collect::<Result<Vec<_>>>()?;
        Ok((owned.iter().map(|one| one.0).collect(), owned))
    }

    fn make(&self, argument: Tagged<'_>, device: i32) -> Result<Owned<'_>> {
        let plain = |kind, bits| Any { kind, length: 0, bits };
        let mut made = Any::default();
        // SAFETY: each input is alive during its call, and each output is writable. A tensor that is taken is deleted
        // with its object.
        unsafe {
            match argument {
                Tagged::Nothing => {}
                Tagged::Bool(value) => made = plain(abi::BOOL, value.into()),
                Tagged::Integer(value) => made = plain(abi::INT, value as u64),
                Tagged::Float(value) => made = plain(abi::FLOAT, value.to_bits()),
                Tagged::Text(text) => {
                    let text = Span { data: text.as_ptr(), count: text.len() };
                    self.check((self.table.TVMFFIStringFromByteArray)(&text, &mut made))?;
                }
                Tagged::List(items) => {
                    let (items, _owned) = self.make_all(items, device)?;
                    let count = items.len() as i32;
                    self.check((self.table.TVMFFIFunctionCall)(self.make_array, items.as_ptr(), count, &mut made))?;
                }
                Tagged::Tensor { address, layout } => {
                    let managed = tensor::over(address, device, layout);
                    made.kind = abi::TENSOR;
                    let code = (self.table.TVMFFITensorFromDLPackVersioned)(managed, 0, 0, &mut made.bits);
                    self.check(code).inspect_err(|_| tensor::delete(managed))?;
                }
            }
        }
        Ok(Owned(made, self))
    }
}

/// Adds a result's items.
///
/// # Safety
/// The value is alive.
unsafe fn read(value: &Any, depth: usize, items: &mut Vec<Item>) -> Result<()> {
    if depth >= MAX_DEPTH {
        fail!(InvalidArgument, "its result nests more than {MAX_DEPTH} deep");
    }
    let small = value.bits.to_le_bytes().into_iter().take(value.length as usize);
    let add_list = |items: &mut Vec<Item>, count: usize| match (items.len() + count).saturating_mul(8) {
        ..=MAX_RESULT_BYTES => {
            items.push(Item::List(count as u32));
            Ok(())
        }
        bytes => Err(too_large(bytes)),
    };
    // SAFETY: the caller's contract, and the fields of each kind of object start so.
    unsafe {
        match value.kind {
            abi::NONE => items.push(Item::Nothing),
            abi::BOOL => items.push(Item::Bool(value.bits != 0)),
            abi::INT => items.push(Item::Signed(value.bits as i64)),
            abi::FLOAT => items.push(Item::Float(f64::from_bits(value.bits))),
            abi::SMALL_STR => items.push(Item::Text(small.collect())),
            abi::SMALL_BYTES => items.push(Item::Struct(small.collect())),
            abi::STR => items.push(Item::Text(elements_of(fields_of::<Span<u8>>(value.bits)).to_vec())),
            abi::BYTES => items.push(Item::Struct(elements_of(fields_of::<Span<u8>>(value.bits)).to_vec())),
            abi::SHAPE => {
                let sizes = elements_of(fields_of::<Span<i64>>(value.bits));
                add_list(items, sizes.len())?;
                items.extend(sizes.iter().copied().map(Item::Signed));
            }
            abi::ARRAY | abi::LIST => {
                let all = elements_of(fields_of::<Span<Any>>(value.bits));
                add_list(items, all.len())?;
                all.iter().try_for_each(|one| read(one, depth + 1, items))?;
            }
            kind => fail!(
                Unsupported,
                "it returned a tensor or another object (TVM-FFI's type {kind}), which cannot be passed on; launch it \
                 to drop its result"
            ),
        }
    }
    Ok(())
}

pub struct Function {
    runtime: &'static Runtime,
    body: abi::Body,
    /// `cudaGetLastError`, if the library is linked to a shared CUDA runtime.
    take_last_error: Option<unsafe extern "C" fn() -> c_int>,
}

impl Function {
    pub fn find(runtime: &'static Runtime, library: &Library, name: &str) -> Result<(library::Function, Self)> {
        let symbol = library.symbol(&format!("{}{name}", elf::TVM_PREFIX));
        let symbol = symbol.ok_or_else(|| error!(InvalidArgument, "the symbol of the function {name:?} is hidden"))?;
        // SAFETY: symbols of these names have these types.
        let function = unsafe {
            let as_function = |symbol| std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn() -> c_int>(symbol);
            let take_last_error = library.symbol("cudaGetLastError").map(as_function);
            Self { runtime, body: std::mem::transmute::<NonNull<c_void>, abi::Body>(symbol), take_last_error }
        };
        let signature = Kernel { name: name.into(), is_function: true, ..Kernel::default() };
        Ok((
            library::Function { signature, names: Vec::new(), makes: None, capture: library::Capture::IfRecorded },
            function,
        ))
    }

    /// # Safety
    /// The tensors' memory is alive until the function's work has finished.
    pub unsafe fn call(&self, context: &Context, stream: usize, call: Invocation<'_>) -> Result<Vec<Item>> {
        let (runtime, table, device) = (self.runtime, &self.runtime.table, context.device.handle);
        let (arguments, _owned) =
            runtime.make_all(tagged::read(call.parameters, call.argument_count as usize)?, device)?;
        let mut result = Owned(Any::default(), runtime);
        let mut items = Vec::new();
        // SAFETY: the caller's contract. The two settings are this thread's own, the arguments are alive during the
        // call, and the result until it has been read.
        unsafe {
            runtime.check((table.TVMFFIEnvSetStream)(abi::CUDA, device, stream, ptr::null_mut()))?;
            runtime.check((table.TVMFFIEnvSetDLPackManagedTensorAllocator)(tensor::allocate, 0, ptr::null_mut()))?;
            let code = (self.body)(ptr::null_mut(), arguments.as_ptr(), arguments.len() as i32, &mut result.0);
            let left = self.take_last_error.map_or(0, |take| take());
            runtime.check(code)?;
            if left != 0 {
                fail!(Function, "it left the CUDA runtime's error {left}");
            }
            if let Purpose::Result(_) = call.purpose {
                read(&result.0, 0, &mut items)?;
            }
        }
        Ok(items)
    }
}
