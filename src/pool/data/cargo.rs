//! Where a run's inputs are kept, and how they and its outputs cross the bus.

use std::sync::Arc;

use super::layout::{ALIGNMENT, Layout};
use super::loan::Places;
use super::region::{Place, Region};
use super::staging::{Block, Staging};
use crate::model::allocation::reserve;
use crate::model::argument::Role;
use crate::model::error::Result;

pub enum Cargo {
    /// The inputs, as they lie in the layout. A member copies them to its workspace, and a kernel takes them across.
    Small(Vec<u8>),
    Large(Box<Large>),
}

/// The copies that the copy engines make for a run.
pub struct Large {
    pub uploads: Vec<Piece>,
    /// Into the host's pinned memory.
    pub deliveries: Vec<Piece>,
    /// The offsets in the layout and the sizes of the other outputs, with neighbours joined.
    kept: Vec<(u64, u64)>,
    /// For those, from when a member first takes the run. They never share the inputs' block, which a retry needs.
    pub outputs: Option<Block>,
    _inputs: Option<Block>,
}

/// One copy, which is not empty.
#[derive(Clone)]
pub struct Piece {
    pub place: Place,
    /// In the layout.
    pub offset: u64,
    pub bytes: u64,
}

impl Cargo {
    /// Also gives, for each input that has to be copied, the memory for it. That lasts as long as the cargo, and must
    /// be filled before the run is admitted. The padding after it is zeroed.
    pub fn unfilled(layout: &Layout, places: &Places, staging: &Staging) -> Result<(Self, Vec<Option<*mut u8>>)> {
        let spans = &layout.spans[..layout.first[Role::Output as usize]];
        if !layout.is_large() {
            let mut inputs = Vec::new();
            reserve(&mut inputs, layout.bytes_of(Role::Input))?;
            inputs.resize(layout.bytes_of(Role::Input) as usize, 0);
            let start = inputs.as_mut_ptr();
            let targets = spans.iter().map(|&(offset, _)| Some(start.wrapping_add(offset as usize))).collect();
            return Ok((Self::Small(inputs), targets));
        }
        let (mut uploads, staged) = split(layout, Role::Input, places);
        let block = block_for(&staged, Role::Input, staging)?;
        uploads.extend(pack(&staged, block.as_ref()));
        let mut next = block.as_ref().map_or(std::ptr::dangling_mut(), |block| block.place.pointer());
        let mut targets = Vec::new();
        for (index, &(_, bytes)) in spans.iter().enumerate() {
            let is_staged = places.get(index).is_none_or(Option::is_none);
            targets.push(is_staged.then_some(next));
            if is_staged {
                let padded = bytes.next_multiple_of(ALIGNMENT) as usize;
                // SAFETY: the block is ours, and has the padded size of each such input.
                unsafe { next.add(bytes as usize).write_bytes(0, padded - bytes as usize) };
                next = next.wrapping_add(padded);
            }
        }
        let (deliveries, kept) = split(layout, Role::Output, places);
        Ok((Self::Large(Box::new(Large { uploads, deliveries, kept, outputs: None, _inputs: block })), targets))
    }

    pub fn large(&self) -> Option<&Large> {
        if let Self::Large(large) = self { Some(large) } else { None }
    }
}

impl Large {
    pub fn make_room_for_outputs(&mut self, staging: &Staging) -> Result<()> {
        if self.outputs.is_none() {
            self.outputs = block_for(&self.kept, Role::Output, staging)?;
        }
        Ok(())
    }

    /// Into `outputs`.
    pub fn downloads(&self) -> impl Iterator<Item = Piece> {
        pack(&self.kept, self.outputs.as_ref())
    }

    pub fn regions(&self) -> impl Iterator<Item = &Arc<Region>> {
        let places = self.uploads.iter().chain(&self.deliveries).map(|piece| &piece.place);
        places.chain(self.outputs.as_ref().map(|block| &block.place)).map(|place| &place.region)
    }
}

/// Gives the pinned buffers of a role, and the padded spans of the rest.
fn split(layout: &Layout, role: Role, places: &Places) -> (Vec<Piece>, Vec<(u64, u64)>) {
    let (mut pinned, mut rest) = (Vec::new(), Vec::<(u64, u64)>::new());
    for index in layout.first[role as usize]..layout.first[role as usize + 1] {
        let (offset, bytes) = layout.spans[index];
        match (places.get(index).cloned().flatten(), rest.last_mut()) {
            _ if bytes == 0 => {}
            (Some(place), _) => pinned.push(Piece { place, offset, bytes }),
            (None, Some((start, length))) if *start + *length == offset => *length += bytes.next_multiple_of(ALIGNMENT),
            (None, _) => rest.push((offset, bytes.next_multiple_of(ALIGNMENT))),
        }
    }
    (pinned, rest)
}

fn block_for(spans: &[(u64, u64)], role: Role, staging: &Staging) -> Result<Option<Block>> {
    (!spans.is_empty()).then(|| staging.take(spans.iter().map(|&(_, bytes)| bytes).sum(), role)).transpose()
}

/// Lays the spans one after another in their block.
fn pack(spans: &[(u64, u64)], block: Option<&Block>) -> impl Iterator<Item = Piece> {
    spans.iter().scan(0, move |at, &(offset, bytes)| {
        let place = block?.place.plus(std::mem::replace(at, *at + bytes));
        Some(Piece { place, offset, bytes })
    })
}
