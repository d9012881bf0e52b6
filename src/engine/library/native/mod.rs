//! Functions that are exported by cuhold's own ABI.

mod abi;
mod describe;
mod frame;

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use half::{bf16, f16};

pub use self::abi::Destroy;
pub use self::describe::find_all;
use super::Object;
use crate::engine::context::Context;
use crate::model::error::{Result, error, fail};
use crate::model::kernel::parameter::{Class, Parameter};
use crate::model::library::{Capture, Item};
use crate::os::library::Library;

pub struct Function {
    body: abi::Body,
    pub capture: Capture,
    parameters: Arc<[Parameter]>,
    /// The parameters that were declared as objects, and are given as structs.
    copied: Vec<usize>,
    returns: Returns,
}

enum Returns {
    Nothing,
    /// With its size.
    Value(Class, usize),
    Text,
    /// With what its destructor is called in messages.
    Object(Destroy, Arc<str>),
}

/// A struct that a function takes by reference may need more than the 16 bytes that the ABI promises for the rest.
#[repr(align(128))]
#[derive(Clone, Copy)]
struct Block(#[expect(dead_code, reason = "it is reached through pointers")] [u8; 128]);

fn aligned_copy(bytes: &[u8]) -> Vec<Block> {
    let mut blocks = vec![Block([0; 128]); bytes.len().div_ceil(size_of::<Block>())];
    // SAFETY: the blocks have room for the bytes.
    unsafe { blocks.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    blocks
}

/// Calls the library's own function for that, if it has one.
pub fn set_up(context: &Context, library: &Library) -> Result<()> {
    let Some(symbol) = library.symbol(abi::SETUP) else { return Ok(()) };
    // SAFETY: a symbol of this name has this type, and takes no arguments.
    unsafe { frame::run(context, std::mem::transmute::<NonNull<c_void>, abi::Body>(symbol), &[], 0) }.map(drop)
}

impl Function {
    /// # Safety
    /// `laid_out` is what `lay_out` made for this function, and `address_of` gives only living objects.
    pub(super) unsafe fn call(
        &self,
        context: &Context,
        stream: usize,
        laid_out: &[u8],
        address_of: impl Fn(u64) -> Option<usize>,
    ) -> Result<(Vec<Item>, Option<Object>)> {
        let mut memory = aligned_copy(laid_out);
        let start = memory.as_mut_ptr().cast::<u8>();
        let mut copies = Vec::new();
        let mut arguments = Vec::with_capacity(self.parameters.len());
        for (index, &Parameter { offset, bytes, class }) in self.parameters.iter().enumerate() {
            let given = &laid_out[offset as usize..];
            let word = || u64::from_le_bytes(*given.first_chunk().expect("each parameter has 16 bytes"));
            let address = match class {
                Class::Text => Some(start.wrapping_add(word() as usize).expose_provenance()),
                Class::Object(..) => Some(address_of(word()).ok_or_else(|| error!(Internal, "an object is missing"))?),
                _ if self.copied.contains(&index) => {
                    copies.push(aligned_copy(&given[..bytes as usize]));
                    copies.last().map(|copy| copy.as_ptr().expose_provenance())
                }
                _ => None,
            };
            let argument = start.wrapping_add(offset as usize);
            if let Some(address) = address {
                // SAFETY: `word` has just read there, or a struct lies there, and both have 16 aligned bytes.
                unsafe { argument.cast::<usize>().write(address) };
            }
            arguments.push(argument.cast());
        }
        // SAFETY: the caller's contract, and what the arguments point to outlives the call.
        let given = unsafe { frame::run(context, self.body, &arguments, stream) }?;
        self.returns.read(given)
    }
}

impl Returns {
    fn read(&self, given: Vec<u8>) -> Result<(Vec<Item>, Option<Object>)> {
        let mut word = [0; 8];
        word.iter_mut().zip(&given).for_each(|(to, byte)| *to = *byte);
        let bits = u64::from_le_bytes(word);
        let item = match *self {
            Self::Nothing => Item::Nothing,
            Self::Text => Item::Text(given),
            Self::Object(destroy, ref title) if given.len() == 8 && bits != 0 => {
                let object = Object { address: bits as usize, destroy, title: title.clone() };
                return Ok((vec![Item::Object], Some(object)));
            }
            Self::Value(class, bytes) if given.len() == bytes => match (class, bytes) {
                (Class::Bool, _) => Item::Bool(bits != 0),
                (Class::Signed, _) => Item::Signed((bits << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)),
                (Class::Unsigned, _) => Item::Unsigned(bits),
                (Class::BFloat, _) => Item::Float(bf16::from_bits(bits as u16).into()),
                (Class::Float, 2) => Item::Float(f16::from_bits(bits as u16).into()),
                (Class::Float, 4) => Item::Float(f32::from_bits(bits as u32).into()),
                (Class::Float, _) => Item::Float(f64::from_bits(bits)),
                _ => Item::Struct(given),
            },
            _ => fail!(Function, "it did not give the result that it declares"),
        };
        Ok((vec![item], None))
    }
}
