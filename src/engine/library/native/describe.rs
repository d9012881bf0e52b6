//! Reading what a library says of its functions.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Function, Returns, abi};
use crate::model::argument::MAX_ARGUMENTS;
use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::ctype::element_of;
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::{Access, Class, Parameter};
use crate::model::kernel::{Kernel, MAX_PARAMETER_BYTES};
use crate::model::library::{self, ALIGNMENT, Capture, elf};
use crate::os::library::Library;

/// Each function's description and code, and the names of the types of the library's objects.
type Found = (Vec<(library::Function, Function)>, Vec<String>);

pub fn find_all(library: &Library, mut names: Vec<String>) -> Result<Found> {
    // So that a type has the same index in every process.
    names.sort_unstable();
    let in_function = |name: &str| {
        let name = name.to_owned();
        move |why: Error| why.after(format_args!("the function {name:?} "))
    };
    let exports = names.iter().map(|name| export_of(library, name).map_err(in_function(name)));
    let exports = exports.collect::<Result<Vec<_>>>()?;
    let mut types = Types::default();
    for export in exports.iter().filter(|export| export.result.kind == abi::OBJECT) {
        types.index_of(&export.result);
    }
    types.made = types.names.len();
    let describe = |(name, export): (&String, _)| describe(name, export, &mut types).map_err(in_function(name));
    let functions = names.iter().zip(exports).map(describe).collect::<Result<_>>()?;
    Ok((functions, types.names))
}

fn export_of(library: &Library, name: &str) -> Result<&'static abi::Export> {
    let symbol = library.symbol(&format!("{}{name}", elf::OWN_PREFIX)).ok_or_else(|| wrong("its symbol is hidden"))?;
    // SAFETY: a symbol of this name has this type, and gives what starts with the version and stays as it is. The
    // rest is read only if the version is known.
    unsafe {
        let export = std::mem::transmute::<NonNull<c_void>, abi::Describe>(symbol)();
        match export.cast::<u32>().as_ref() {
            Some(&abi::VERSION) => Ok(&*export),
            None | Some(0) => Err(wrong("it has no version")),
            Some(version) => {
                let known = abi::VERSION;
                fail!(
                    Unsupported,
                    "was built for version {version} of the ABI, and this is {known}; use a newer cuhold"
                )
            }
        }
    }
}

fn wrong(how: &str) -> Error {
    error!(InvalidArgument, "is not exported as cuhold/export.h requires: {how}")
}

/// The types of objects. Those that some function makes come first.
#[derive(Default)]
struct Types {
    identities: Vec<*const c_void>,
    names: Vec<String>,
    made: usize,
}

impl Types {
    fn index_of(&mut self, of: &abi::Type) -> u32 {
        self.identities.iter().position(|&known| known == of.identity).unwrap_or_else(|| {
            self.identities.push(of.identity);
            self.names.push(text_at(of.name).unwrap_or_else(|| "object".into()));
            self.names.len() - 1
        }) as u32
    }

    fn is_made(&self, of: &abi::Type) -> bool {
        self.identities[..self.made].contains(&of.identity)
    }
}

fn text_at(text: *const c_char) -> Option<String> {
    // SAFETY: the ABI requires null, or text that ends with a NUL.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// For a number or a struct.
fn class_of_value(kind: u32, bytes: u32) -> Option<Class> {
    let class = match kind {
        abi::BOOL => Class::Bool,
        abi::SIGNED => Class::Signed,
        abi::UNSIGNED => Class::Unsigned,
        abi::FLOAT => Class::Float,
        abi::BFLOAT => Class::BFloat,
        abi::STRUCT => Class::Struct,
        _ => return None,
    };
    (bytes > 0 && class.allows(bytes)).then_some(class)
}

fn describe(name: &str, export: &abi::Export, types: &mut Types) -> Result<(library::Function, Function)> {
    let count = export.parameter_count as usize;
    let declared = match count {
        0 => &[][..],
        _ if count > MAX_ARGUMENTS || export.parameters.is_null() => return Err(wrong("its parameters are missing")),
        // SAFETY: the ABI requires so many.
        _ => unsafe { std::slice::from_raw_parts(export.parameters, count) },
    };
    let (mut parameters, mut names, mut copied) = (Vec::new(), Vec::new(), Vec::new());
    let mut offset = 0;
    for (index, of) in declared.iter().enumerate() {
        let access = if of.flags & abi::CONST == 0 { Access::Write } else { Access::Read };
        let (class, bytes) = match of.kind {
            abi::POINTER => {
                let target = class_of_value(of.target, of.bytes).map(|class| element_of(class, of.bytes));
                (Class::Pointer(access, target.unwrap_or(Element::Any)), 8)
            }
            abi::TEXT => (Class::Text, 16),
            abi::OBJECT if of.bytes > 0 && !types.is_made(of) => {
                copied.push(index);
                (Class::Struct, of.bytes)
            }
            abi::OBJECT => (Class::Object(access, types.index_of(of)), 8),
            kind => (class_of_value(kind, of.bytes).ok_or_else(|| wrong("a parameter has no known type"))?, of.bytes),
        };
        if bytes > MAX_PARAMETER_BYTES.saturating_sub(offset) {
            fail!(InvalidArgument, "has more than {MAX_PARAMETER_BYTES} bytes of parameters");
        }
        let parameter = Parameter { offset, bytes, class };
        names.push((text_at(of.name).unwrap_or(parameter.to_string()), text_at(of.parameter).unwrap_or_default()));
        parameters.push(parameter);
        offset += bytes.next_multiple_of(ALIGNMENT);
    }

    let result = &export.result;
    let makes = (result.kind == abi::OBJECT).then(|| types.index_of(result));
    let returns = match (result.kind, makes) {
        (_, Some(index)) => {
            let title = format!("the destructor of {}", types.names[index as usize]);
            Returns::Object(export.destroy.ok_or_else(|| wrong("its object has no destructor"))?, title.into())
        }
        (abi::VOID, _) => Returns::Nothing,
        (abi::TEXT, _) => Returns::Text,
        (kind, _) => {
            let class = class_of_value(kind, result.bytes).ok_or_else(|| wrong("its result has no known type"))?;
            Returns::Value(class, result.bytes as usize)
        }
    };
    let parameters: Arc<[Parameter]> = parameters.into();
    let capture = match (export.flags & abi::TAKES_STREAM != 0, export.flags & abi::MAY_CAPTURE != 0) {
        (false, _) => Capture::Never,
        (true, false) => Capture::IfRecorded,
        (true, true) => Capture::Always,
    };
    let function = Function {
        body: export.call.ok_or_else(|| wrong("it has no code"))?,
        capture,
        parameters: parameters.clone(),
        copied,
        returns,
    };
    let signature = Kernel { name: name.into(), is_function: true, parameters: Some(parameters), ..Kernel::default() };
    Ok((library::Function { signature, names, makes, capture }, function))
}
