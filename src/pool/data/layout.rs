//! Where a run's buffers lie in one allocation: inputs, then outputs, then scratch.

use crate::model::allocation::Few;
use crate::model::argument::Role;

/// As the driver aligns an allocation.
pub const ALIGNMENT: u64 = 256;
/// Below this the copy engines cost a run more than they save it. It is more than a batch may have.
pub const LARGE_BYTES: u64 = 512 << 10;
/// No GPU has as much, and sums of it cannot overflow.
const TOO_LARGE: u64 = 1 << 60;

/// Those of the inputs, the outputs and the scratch buffers.
pub type Sizes<'a> = [&'a [u64]; 3];

#[derive(Default)]
pub struct Layout {
    /// Each buffer's offset and size.
    pub spans: Few<(u64, u64)>,
    /// The index in `spans`, and the offset, at which each role starts.
    pub first: [usize; 3],
    pub start: [u64; 3],
    pub bytes: u64,
}

impl Layout {
    /// The caller must refuse it unless `bytes` is within some limit.
    pub fn of(sizes: Sizes<'_>) -> Self {
        let mut layout = Self::default();
        for (role, sizes) in sizes.into_iter().enumerate() {
            layout.first[role] = layout.spans.len();
            layout.start[role] = layout.bytes;
            for &bytes in sizes {
                layout.spans.push((layout.bytes, bytes));
                layout.bytes = TOO_LARGE.min(layout.bytes + bytes.min(TOO_LARGE).next_multiple_of(ALIGNMENT));
            }
        }
        layout
    }

    /// By its inputs and outputs together.
    pub fn is_large(&self) -> bool {
        self.start[Role::Scratch as usize] >= LARGE_BYTES
    }

    /// Of all the inputs, or all the outputs.
    pub fn bytes_of(&self, role: Role) -> u64 {
        self.start[role as usize + 1] - self.start[role as usize]
    }
}
