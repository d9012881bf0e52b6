//! What this library uses of `include/cuhold/export.h`.

use std::ffi::{CStr, c_char, c_void};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;

const ABI: u32 = 1;
const VOID: u32 = 0;
const UNSIGNED: u32 = 3;
pub const FLOAT: u32 = 4;
pub const BFLOAT: u32 = 5;
const POINTER: u32 = 7;
const OBJECT: u32 = 9;
const CONST: u32 = 1;
const TAKES_STREAM: u32 = 1;
const MAY_CAPTURE: u32 = 2;

/// Its address is every object that holds nothing, and their type.
static NOTHING: u8 = 0;
const TOKEN: *const c_void = (&raw const NOTHING).cast();

#[derive(Clone, Copy)]
pub enum Status {
    Failed = 1,
    InvalidArgument = 2,
    OutOfMemory = 3,
    Unsupported = 4,
}

pub struct Error {
    status: Status,
    /// `None` if the call has it already.
    text: Option<String>,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Status {
    pub fn because(self, text: impl Display) -> Error {
        Error { status: self, text: Some(text.to_string()) }
    }
}

#[repr(C)]
pub struct Type {
    kind: u32,
    bytes: u32,
    target: u32,
    flags: u32,
    name: *const c_char,
    parameter: *const c_char,
    identity: *const c_void,
}

impl Type {
    const NONE: Self =
        Self { kind: VOID, bytes: 0, target: VOID, flags: 0, name: null(), parameter: null(), identity: null() };

    pub const fn u32(parameter: &'static CStr) -> Self {
        Self { kind: UNSIGNED, bytes: 4, name: c"uint32_t".as_ptr(), parameter: parameter.as_ptr(), ..Self::NONE }
    }

    /// A pointer to numbers of the kind `target`.
    pub const fn pointer(target: u32, bytes: u32, name: &'static CStr, parameter: &'static CStr) -> Self {
        Self { kind: POINTER, bytes, target, name: name.as_ptr(), parameter: parameter.as_ptr(), ..Self::NONE }
    }

    pub const fn only_read(self) -> Self {
        Self { flags: CONST, ..self }
    }
}

#[repr(C)]
pub struct Export {
    abi: u32,
    flags: u32,
    parameters: *const Type,
    parameter_count: u64,
    result: Type,
    call: unsafe extern "C" fn(*mut RawCall) -> i32,
    destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: it points only to constants.
unsafe impl Sync for Export {}

impl Export {
    /// A function that only issues work to the stream, and has no result.
    pub const fn new(parameters: &'static [Type], call: unsafe extern "C" fn(*mut RawCall) -> i32) -> Self {
        let (parameter_count, parameters) = (parameters.len() as u64, parameters.as_ptr());
        let flags = TAKES_STREAM | MAY_CAPTURE;
        Self { abi: ABI, flags, parameters, parameter_count, result: Type::NONE, call, destroy: None }
    }

    /// A function that takes a stream, and makes an object that holds nothing with `Call::give_token`.
    pub const fn of_token(parameters: &'static [Type], call: unsafe extern "C" fn(*mut RawCall) -> i32) -> Self {
        extern "C" fn destroy(_: *mut c_void) {}
        let result = Type { kind: OBJECT, name: c"Prepared".as_ptr(), identity: TOKEN, ..Type::NONE };
        Self { flags: TAKES_STREAM, result, destroy: Some(destroy), ..Self::new(parameters, call) }
    }
}

/// GPU memory, up to the end of its buffer.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

#[repr(C)]
pub struct RawCall {
    arguments: *const *const c_void,
    stream: *mut c_void,
    give: unsafe extern "C" fn(*mut RawCall, *const c_void, u64),
    driver: unsafe extern "C" fn(*mut RawCall, *const c_char) -> *mut c_void,
    find: unsafe extern "C" fn(*mut RawCall, *const c_char) -> *const c_char,
}

/// A call that is under way, on this thread.
pub struct Call(*mut RawCall);

impl Call {
    /// Runs `body`, and turns its error or its panic into the call's failure.
    ///
    /// # Safety
    /// `raw` is what cuhold passed to the function that is running.
    pub unsafe fn serve(raw: *mut RawCall, body: impl FnOnce(&Self) -> Result) -> i32 {
        let outcome = catch_unwind(AssertUnwindSafe(|| body(&Self(raw))));
        let outcome = outcome.unwrap_or_else(|_| Err(Status::Failed.because("it panicked, which is a bug in cuhold")));
        let Err(Error { status, text }) = outcome else { return 0 };
        if let Some(text) = text {
            // SAFETY: the call is valid, and copies the text.
            unsafe { ((*raw).give)(raw, text.as_ptr().cast(), text.len() as u64) };
        }
        status as i32
    }

    /// # Safety
    /// The function has a parameter with this index, which is passed as a `T`.
    pub unsafe fn argument<T: Copy>(&self, index: usize) -> T {
        // SAFETY: the caller's contract. Each argument is aligned to 16 bytes.
        unsafe { *(*(*self.0).arguments.add(index)).cast::<T>() }
    }

    pub fn give_token(&self) {
        // SAFETY: the call is valid, and copies the pointer.
        unsafe { ((*self.0).give)(self.0, std::ptr::from_ref(&TOKEN).cast(), size_of_val(&TOKEN) as u64) };
    }

    pub fn stream(&self) -> *mut c_void {
        // SAFETY: the call is valid.
        unsafe { (*self.0).stream }
    }

    /// A symbol of the driver in use, or null.
    pub fn driver_symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: the call is valid.
        unsafe { ((*self.0).driver)(self.0, name.as_ptr()) }
    }

    /// The path of one of NVIDIA's libraries.
    pub fn find(&self, library: &CStr) -> Result<&CStr> {
        // SAFETY: the call is valid.
        let path = unsafe { ((*self.0).find)(self.0, library.as_ptr()) };
        if path.is_null() {
            return Err(Error { status: Status::Unsupported, text: None });
        }
        // SAFETY: it is a C string that lasts as long as the call.
        Ok(unsafe { CStr::from_ptr(path) })
    }
}
