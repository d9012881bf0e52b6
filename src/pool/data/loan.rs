//! The ranges of the host's pinned memory that one run has to itself, until its ticket is settled.
//!
//! A run may be tried again, so nothing may write to its inputs: neither its own outputs, nor another run's.

use std::ops::Range;

use super::layout::{ALIGNMENT, Layout};
use super::region::{Place, Usage};
use crate::model::argument::Role;
use crate::model::error::{Result, fail};

/// For each input and then each output, as in a layout's spans: where it lies, if it is pinned. Empty if none is.
pub type Places = Vec<Option<Place>>;

pub struct Loan(Vec<Lent>);

struct Lent {
    place: Place,
    /// Its offset and size in the layout.
    span: (u64, u64),
    usage: Usage,
}

impl Lent {
    fn range(&self) -> Range<u64> {
        self.place.offset..self.place.offset + self.span.1
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.iter().for_each(|lent| lent.place.region.uses.lock().remove(lent.range(), lent.usage));
    }
}

impl Loan {
    /// Gives `None` while a cancelled run is still writing there. Each place has room for its span.
    pub fn take(places: &Places, layout: &Layout) -> Result<Option<Self>> {
        let mut loan = Self(Vec::new());
        let inputs = layout.first[Role::Output as usize];
        for (index, (place, &span)) in places.iter().zip(&layout.spans).enumerate() {
            let Some(place) = place.clone().filter(|_| span.1 > 0) else { continue };
            let lent = Lent { place, span, usage: if index < inputs { Usage::Read } else { Usage::Write } };
            let added = lent.place.region.uses.lock().add(lent.range(), lent.usage);
            match added {
                Ok(()) => loan.0.push(lent),
                Err(Usage::LastWrite) => return Ok(None),
                Err(other) => {
                    let (noun, index) = if index < inputs { ("input", index) } else { ("output", index - inputs) };
                    let other = if other == Usage::Read { "an input" } else { "an output" };
                    fail!(
                        InvalidArgument,
                        "pinned {noun} {index} overlaps {other} of this run, or of one that has not finished; \
                        give each output memory of its own"
                    );
                }
            }
        }
        Ok(Some(loan))
    }

    /// For a run that has been cancelled while its outputs are being written. It needs its inputs no more.
    pub fn wind_down(&mut self) {
        self.0.retain(|lent| {
            let mut uses = lent.place.region.uses.lock();
            match lent.usage {
                Usage::Read => uses.remove(lent.range(), lent.usage),
                _ => uses.note_last_write(lent.range()),
            }
            lent.usage != Usage::Read
        });
    }

    /// Moves the pinned outputs from `outputs`, where all lie as in the layout, to their places.
    pub fn fill(&self, outputs: &mut Vec<u8>, layout: &Layout) {
        for Lent { place, span: (offset, bytes), .. } in self.0.iter().rev().filter(|it| it.usage != Usage::Read) {
            let start = (offset - layout.start[Role::Output as usize]) as usize;
            let output = &outputs[start..][..*bytes as usize];
            // SAFETY: the place has room for the output, is kept mapped, and is this run's alone.
            unsafe { place.pointer().copy_from_nonoverlapping(output.as_ptr(), output.len()) };
            outputs.drain(start..start + bytes.next_multiple_of(ALIGNMENT) as usize);
        }
    }
}
