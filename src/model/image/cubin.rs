//! Reads what a cubin declares of its kernels: their parameters, and the shapes that they can be launched in.
//!
//! Each kernel has a section `.nv.info.NAME` of records. NVIDIA does not document them, but `cuobjdump -elf` prints
//! them. Its names for those below start with `EIATTR_`.

use std::collections::BTreeMap;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, read};

use super::Image;
use super::ptx::Entry;
use crate::model::kernel::MAX_PARAMETER_BYTES;
use crate::model::kernel::parameter::{Class, Parameter};

const REQNTID: u8 = 0x10;
const KPARAM_INFO: u8 = 0x17;
const CBANK_PARAM_SIZE: u8 = 0x19;
const MAX_CLUSTER_RANK: u8 = 0x3f;
/// Takes the place of `KPARAM_INFO` for a kernel with more than 4 KiB of parameters.
const KPARAM_INFO_V2: u8 = 0x45;
const BLOCKS_ARE_CLUSTERS: u8 = 0x5b;

/// The cubin's kernels. Of one whose records are not understood, only the name is given.
pub fn entries(cubin: &[u8]) -> Vec<Entry> {
    let mut sections = info_sections(cubin).unwrap_or_default();
    let describe = |Entry { name, .. }| {
        let declared = sections.remove(name.as_bytes()).and_then(read_records);
        Entry { name, ..declared.unwrap_or_default() }
    };
    Image::Cubin(cubin).entries().into_iter().map(describe).collect()
}

/// Each function's records, by its name.
fn info_sections(cubin: &[u8]) -> read::Result<BTreeMap<&[u8], &[u8]>> {
    let sections = FileHeader64::<LE>::parse(cubin)?.sections(LE, cubin)?;
    let mut named = BTreeMap::new();
    // A damaged cubin's sections may overlap, and then ask for far more work than its own size.
    let mut room = cubin.len();
    for section in sections.iter() {
        let Some(name) = sections.section_name(LE, section)?.strip_prefix(b".nv.info.") else { continue };
        let records = section.data(LE, cubin)?;
        let Some(left) = room.checked_sub(name.len() + records.len()) else { break };
        room = left;
        named.insert(name, records);
    }
    Ok(named)
}

fn read_records(mut records: &[u8]) -> Option<Entry> {
    let mut entry = Entry::default();
    let mut parameters = BTreeMap::new();
    let mut parameter_bytes = 0;
    while !records.is_empty() {
        let (attribute, value);
        (attribute, value, records) = split_record(records)?;
        let word = |index: usize| Some(u32::from_le_bytes(*value.as_chunks().0.get(index)?));
        match attribute {
            REQNTID => entry.required_block = Some([word(0)?, word(1)?, word(2)?]),
            MAX_CLUSTER_RANK => entry.max_cluster_blocks = Some(word(0)?),
            BLOCKS_ARE_CLUSTERS => entry.grid_counts_clusters = true,
            CBANK_PARAM_SIZE => parameter_bytes = u16::from_le_bytes(*value.first_chunk()?).into(),
            KPARAM_INFO | KPARAM_INFO_V2 => {
                let index = word(1)? & 0xffff;
                let offset = word(1)? >> 16;
                let bytes = if attribute == KPARAM_INFO { word(2)? >> 18 } else { word(2)? & 0xffff };
                parameters.insert(index, Parameter { offset, bytes, class: Class::Opaque });
            }
            _ => {}
        }
    }
    entry.parameters = is_whole(&parameters, parameter_bytes).then(|| parameters.into_values().collect());
    Some(entry)
}

/// The first record's attribute and value, and the records after it.
fn split_record(records: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let ([format, attribute, short @ ..], rest) = records.split_first_chunk::<4>()?;
    match format {
        // No value, or one of one or two bytes.
        1..=3 => Some((*attribute, short, rest)),
        // Those two bytes are the length of the value that follows.
        4 => rest.split_at_checked(u16::from_le_bytes(*short).into()).map(|(value, rest)| (*attribute, value, rest)),
        _ => None,
    }
}

/// Whether none is missing, and they are in order, apart, and end where the cubin says that they do.
fn is_whole(parameters: &BTreeMap<u32, Parameter>, bytes: u32) -> bool {
    let after = |end, next: &Parameter| (next.offset >= end).then_some(next.offset + next.bytes);
    parameters.keys().copied().eq(0..parameters.len() as u32)
        && parameters.values().try_fold(0, after) == Some(bytes)
        && bytes <= MAX_PARAMETER_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::image::ptx;

    const CUBIN: &[u8] = include_bytes!("../../../tests/api/arguments/bounds.cubin");

    fn places(cubin: &[u8], name: &str) -> Option<Vec<(u32, u32)>> {
        let entry = entries(cubin).into_iter().find(|entry| entry.name == name).unwrap();
        Some(entry.parameters?.iter().map(|parameter| (parameter.offset, parameter.bytes)).collect())
    }

    #[test]
    fn a_cubin_declares_the_shapes_that_its_ptx_does() {
        let shapes = |all: Vec<Entry>| {
            let shape = |e: Entry| (e.name, (e.required_block, e.max_cluster_blocks, e.grid_counts_clusters));
            BTreeMap::from_iter(all.into_iter().map(shape))
        };
        let declared = shapes(entries(CUBIN));
        assert_eq!(declared, shapes(ptx::entries(include_bytes!("../../../tests/api/arguments/bounds.ptx"))));
        assert_eq!(declared["sized_in_fours"], (Some([32, 2, 1]), None, true));
        assert_eq!(declared["bounded"], (None, Some(4), false));
    }

    #[test]
    fn parameters_are_where_ptxas_put_them() {
        assert_eq!(places(CUBIN, "aligned").unwrap(), [(0, 1), (48, 64), (112, 8)]);
        assert_eq!(places(CUBIN, "large").unwrap(), [(0, 1), (4, 20_000), (20_008, 8)]);
        assert_eq!(places(CUBIN, "count").unwrap(), []);
    }

    #[test]
    fn parameters_are_unknown_if_a_record_is_missing_or_strange() {
        let records = info_sections(CUBIN).unwrap()[&b"aligned"[..]];
        let start = records.as_ptr() as usize - CUBIN.as_ptr() as usize;
        let found = Vec::from_iter(memchr::memmem::find_iter(records, &[4, KPARAM_INFO, 12, 0]));
        assert_eq!(found.len(), 3);
        for at in found.into_iter().flat_map(|at| [at, at + 1, at + 3]) {
            let mut damaged = CUBIN.to_vec();
            damaged[start + at] = 0xff;
            assert_eq!(places(&damaged, "aligned"), None);
        }
    }
}
