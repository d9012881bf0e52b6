//! Compiling, on the addon's threads. The compiler's log comes in the letter, after a failure too.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use napi_derive::napi;

use crate::abi::*;
use crate::cancel::cancellable;
use crate::failure::{Failure, Result, check};
use crate::inbox::{Letter, Value};
use crate::slow_calls::{read_environment, start_letter};
use crate::values::{Copied, Id, c_string, copy_of};

type Outcome<T> = std::result::Result<T, Failure>;

#[napi(object, object_to_js = false)]
pub struct Order {
    pub source: String,
    pub name: Option<String>,
    pub architecture: Option<String>,
    pub options: Vec<String>,
    pub header_names: Vec<String>,
    pub header_texts: Vec<String>,
    pub include_paths: Vec<String>,
    pub instantiations: Vec<String>,
    pub cache: bool,
    pub timeout_ms: u32,
}

/// Gives an image, for `image_bytes`.
#[napi(catch_unwind)]
pub fn compile_image(inbox: u32, ticket: u32, instance: Id, order: Order) -> Result<()> {
    read_environment(instance)?;
    start(inbox, ticket, order, move |source, options| {
        let (instance, mut image) = (cuhold_instance { id: instance.0 }, cuhold_image { id: 0 });
        // SAFETY: the source is a slice of that size, `compile` keeps the options valid, and the output is a local.
        check(unsafe { cuhold_compile(instance, source.as_ptr().cast(), source.len() as u64, options, &mut image) })?;
        Ok(Value::A(Id(image.id)))
    })
}

/// Copies an image's bytes. Only this thread begins the instance's shutdown, and the caller sees that it has not.
#[napi(catch_unwind)]
pub fn image_bytes(image: Id) -> Result<Copied> {
    let (mut data, mut bytes) = (ptr::null(), 0);
    // SAFETY: the outputs are locals.
    check(unsafe { cuhold_image_data(cuhold_image { id: image.0 }, &mut data, &mut bytes) })?;
    // SAFETY: the bytes last until the image is closed or its instance shut down.
    Ok(Copied(unsafe { copy_of(data, bytes as usize) }?))
}

#[napi(catch_unwind)]
pub fn compile_module(inbox: u32, ticket: u32, device: Id, order: Order) -> Result<()> {
    start(inbox, ticket, order, move |source, options| {
        let (device, mut module) = (cuhold_device { id: device.0 }, cuhold_module { id: 0 });
        let (text, bytes) = (source.as_ptr().cast(), source.len() as u64);
        // SAFETY: the source is a slice of that size, `compile` keeps the options valid, and the output is a local.
        check(unsafe { cuhold_module_compile(device, text, bytes, options, &mut module) })?;
        Ok(Value::A(Id(module.id)))
    })
}

#[napi(catch_unwind)]
pub fn compile_for_pool(inbox: u32, ticket: u32, pool: Id, order: Order) -> Result<()> {
    start(inbox, ticket, order, move |source, options| {
        let (text, bytes) = (source.as_ptr().cast(), source.len() as u64);
        // SAFETY: the source is a slice of that size, and `compile` keeps the options valid.
        check(unsafe { cuhold_pool_compile(cuhold_pool { id: pool.0 }, text, bytes, options) }).map(Value::F)
    })
}

fn start(
    inbox: u32,
    ticket: u32,
    order: Order,
    call: impl FnOnce(&str, &cuhold_compile_options) -> Outcome<Value> + Send + std::panic::UnwindSafe + 'static,
) -> Result<()> {
    let write_letter = move || {
        let mut log = String::new();
        let letter = Letter::new(ticket, compile(&order, &mut log, call));
        Letter { log: Some(log), ..letter }
    };
    start_letter(inbox, ticket, cancellable(inbox, ticket, write_letter))
}

fn compile(
    order: &Order,
    log: &mut String,
    call: impl FnOnce(&str, &cuhold_compile_options) -> Outcome<Value>,
) -> Outcome<Value> {
    unsafe extern "C" fn keep(log: *mut c_void, text: *const c_char) {
        // SAFETY: the context is `log`, which nothing else uses during the call, and the text ends with a NUL.
        unsafe { *log.cast::<String>() = CStr::from_ptr(text).to_string_lossy().into() };
    }
    let one = |text: &Option<String>, what| text.as_deref().map(|text| c_string(text, what)).transpose();
    let all = |texts: &[String], what| texts.iter().map(|text| c_string(text, what)).collect::<Outcome<Vec<_>>>();
    let pointers = |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).collect::<Vec<_>>();

    let (name, architecture) = (one(&order.name, "name")?, one(&order.architecture, "architecture")?);
    let header_names = all(&order.header_names, "a header's name")?;
    let lists = [
        all(&order.options, "an option")?,
        all(&order.include_paths, "an include path")?,
        all(&order.instantiations, "an instantiation")?,
    ];
    let [options, include_paths, instantiations] = lists.each_ref().map(|list| pointers(list));
    let headers: Vec<cuhold_header> = std::iter::zip(&header_names, &order.header_texts)
        .map(|(name, text)| cuhold_header { name: name.as_ptr(), text: text.as_ptr().cast(), bytes: text.len() as u64 })
        .collect();
    let options = cuhold_compile_options {
        name: name.as_deref().map_or(ptr::null(), CStr::as_ptr),
        architecture: architecture.as_deref().map_or(ptr::null(), CStr::as_ptr),
        options: options.as_ptr(),
        option_count: options.len(),
        headers: headers.as_ptr(),
        header_count: headers.len(),
        include_paths: include_paths.as_ptr(),
        include_path_count: include_paths.len(),
        instantiations: instantiations.as_ptr(),
        instantiation_count: instantiations.len(),
        log: Some(keep),
        log_context: ptr::from_mut(log).cast(),
        timeout_ms: order.timeout_ms.max(1),
        flags: if order.cache { 0 } else { CUHOLD_NO_CACHE },
        ..sized!(cuhold_compile_options)
    };
    call(&order.source, &options)
}
