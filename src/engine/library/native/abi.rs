//! The types of `include/cuhold/export.h`.

use std::ffi::{c_char, c_void};

pub const VERSION: u32 = 1;

pub const VOID: u32 = 0;
pub const BOOL: u32 = 1;
pub const SIGNED: u32 = 2;
pub const UNSIGNED: u32 = 3;
pub const FLOAT: u32 = 4;
pub const BFLOAT: u32 = 5;
pub const STRUCT: u32 = 6;
pub const POINTER: u32 = 7;
pub const TEXT: u32 = 8;
pub const OBJECT: u32 = 9;

pub const CONST: u32 = 1;
pub const TAKES_STREAM: u32 = 1;
pub const MAY_CAPTURE: u32 = 2;

pub const INVALID_ARGUMENT: i32 = 2;
pub const OUT_OF_MEMORY: i32 = 3;
pub const UNSUPPORTED: i32 = 4;

pub const SETUP: &str = "cuhold_library_setup";

pub type Body = unsafe extern "C" fn(*mut Call) -> i32;
pub type Destroy = unsafe extern "C" fn(*mut c_void);
pub type Describe = unsafe extern "C" fn() -> *const Export;

#[repr(C)]
pub struct Type {
    pub kind: u32,
    pub bytes: u32,
    pub target: u32,
    pub flags: u32,
    pub name: *const c_char,
    pub parameter: *const c_char,
    pub identity: *const c_void,
}

#[repr(C)]
pub struct Call {
    pub arguments: *const *mut c_void,
    pub stream: *mut c_void,
    pub give: unsafe extern "C" fn(*mut Call, *const c_void, u64),
    pub driver: unsafe extern "C" fn(*mut Call, *const c_char) -> *mut c_void,
    pub find: unsafe extern "C" fn(*mut Call, *const c_char) -> *const c_char,
}

#[repr(C)]
pub struct Export {
    pub abi: u32,
    pub flags: u32,
    pub parameters: *const Type,
    pub parameter_count: u64,
    pub result: Type,
    pub call: Option<Body>,
    pub destroy: Option<Destroy>,
}
