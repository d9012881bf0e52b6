//! Buffers and pinned buffers as arguments.

use super::{BUFFER, PART, PINNED, SIZED_PART, SIZED_PINNED, cuhold_arg};
use crate::ffi::handles::{cuhold_buffer, cuhold_pinned};
use crate::model::kernel::element::Element;

/// A part packs an offset and a length, which no memory is too large for, and then an element.
const SIZE_BITS: u32 = 46;
const MAX_SIZE: u64 = (1 << SIZE_BITS) - 1;
const MAX_ELEMENT: u32 = 15;

impl cuhold_arg {
    /// A number that is too large becomes one that is refused as it would be.
    fn sized(tag: u32, id: u64, offset: u64, length: u64, element: u32) -> Self {
        let [offset, length] = [offset, length].map(|size| u128::from(size.min(MAX_SIZE)));
        let packed = offset | length << SIZE_BITS | u128::from(element.min(MAX_ELEMENT)) << (2 * SIZE_BITS);
        Self::new(tag, (packed >> u64::BITS) as u32, id, packed as u64)
    }

    /// The offset, the length and the element that `sized` was given.
    pub(super) fn sizes(&self) -> (u64, Option<u64>, u32) {
        let packed = u128::from(self.opaque[0] >> 32) << u64::BITS | u128::from(self.opaque[2]);
        (packed as u64 & MAX_SIZE, Some((packed >> SIZE_BITS) as u64 & MAX_SIZE), (packed >> (2 * SIZE_BITS)) as u32)
    }
}

/// A buffer, for a pointer parameter.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_arg_buffer(buffer: cuhold_buffer) -> cuhold_arg {
    cuhold_arg_buffer_of(buffer, Element::Any as u32)
}

/// A buffer that holds this CUHOLD_ELEMENT_* type, and so is refused for a pointer to another.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_arg_buffer_of(buffer: cuhold_buffer, element: u32) -> cuhold_arg {
    cuhold_arg::new(BUFFER, element, buffer.id, 0)
}

/// A pointer `offset` bytes into a buffer, at most to its end. The caller sees to its alignment. It suits a pointer to
/// any type, whatever the buffer holds, and an integer of 8 bytes too.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_arg_buffer_at(buffer: cuhold_buffer, offset: u64) -> cuhold_arg {
    cuhold_arg::new(PART, 0, buffer.id, offset)
}

/// The same for a part of `bytes` bytes. Its size is what a function's span gets, and what a tensor is checked against.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_arg_buffer_part(buffer: cuhold_buffer, offset: u64, bytes: u64) -> cuhold_arg {
    cuhold_arg::sized(SIZED_PART, buffer.id, offset, bytes, 0)
}

/// A pointer `offset` bytes into a pinned buffer, at most to its end. The kernel or function reads and writes the host's
/// memory itself, across the bus, after earlier copies into it. Leave that memory alone until the stream has passed the
/// launch. If the launch is given a spoilt buffer and may write here, it is a failed command.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_arg_pinned(pinned: cuhold_pinned, offset: u64) -> cuhold_arg {
    cuhold_arg::new(PINNED, 0, pinned.id, offset)
}

/// The same for a part of `bytes` bytes, as cuhold_arg_buffer_part is. It holds this CUHOLD_ELEMENT_* type, and so is
/// refused for a pointer to another.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_arg_pinned_part(pinned: cuhold_pinned, offset: u64, bytes: u64, element: u32) -> cuhold_arg {
    cuhold_arg::sized(SIZED_PINNED, pinned.id, offset, bytes, element)
}
