//! Reads the members of a fatbin: the same code as cubins and as PTX, for several GPUs.
//!
//! NVIDIA does not document the format. The offsets here are those that `fatbinary` writes.

use std::borrow::Cow;

use ruzstd::decoding::FrameDecoder;

use crate::model::allocation::reserve;

const COMPRESSION: usize = 0xf000;
const LZ4: usize = 0x2000;
const ZSTANDARD: usize = 0x8000;
const FOR_ONE_ARCHITECTURE: usize = 0x10_0000;
const FOR_ONE_FAMILY: usize = 0x20_0000;
/// A header is not believed if it says that its member unpacks to more than this.
const MAX_UNPACKED_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ptx,
    Cubin,
    /// Such as NVVM IR, which is for the linker.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub format: Format,
    /// 90 for sm_90 or compute_90.
    pub architecture: u32,
    /// The letter of sm_90a or sm_100f.
    pub suffix: Option<char>,
    compression: usize,
    header: &'a [u8],
    payload: &'a [u8],
}

/// `None` if any member is out of bounds.
pub fn members(fatbin: &[u8]) -> Option<Vec<Member<'_>>> {
    let header_bytes = field(fatbin, 6, 2).filter(|&bytes| bytes >= 16)?;
    let members_bytes = field(fatbin, 8, 8)?;
    let mut rest = fatbin.get(header_bytes..)?.get(..members_bytes)?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let (header, payload);
        (header, rest) = rest.split_at_checked(field(rest, 4, 4)?)?;
        (payload, rest) = rest.split_at_checked(field(header, 8, 8)?)?;
        let format = match field(header, 0, 2)? {
            1 => Format::Ptx,
            2 => Format::Cubin,
            _ => Format::Other,
        };
        let architecture = field(header, 28, 4)? as u32;
        let flags = field(header, 40, 8)?;
        let suffix = match flags & (FOR_ONE_ARCHITECTURE | FOR_ONE_FAMILY) {
            0 => None,
            FOR_ONE_FAMILY => Some('f'),
            _ => Some('a'),
        };
        members.push(Member { format, architecture, suffix, compression: flags & COMPRESSION, header, payload });
    }
    Some(members)
}

impl<'a> Member<'a> {
    /// Its bytes, if they are not compressed. PTX may be followed by NULs.
    pub fn uncompressed(&self) -> Option<&'a [u8]> {
        (self.compression == 0).then_some(self.payload)
    }

    /// Its bytes, unpacked. `None` if they are damaged, are packed in an unknown way, or do not fit in memory.
    pub fn contents(&self) -> Option<Cow<'a, [u8]>> {
        if let Some(bytes) = self.uncompressed() {
            return Some(bytes.into());
        }
        let packed = self.payload.get(..field(self.header, 16, 4)?)?;
        let size = field(self.header, 56, 8).filter(|&size| size <= MAX_UNPACKED_BYTES)?;
        let mut unpacked = Vec::new();
        reserve(&mut unpacked, size as u64).ok()?;
        unpacked.resize(size, 0);
        let written = match self.compression {
            LZ4 => lz4_flex::block::decompress_into(packed, &mut unpacked).ok()?,
            ZSTANDARD => FrameDecoder::new().decode_all(packed, &mut unpacked).ok()?,
            _ => return None,
        };
        (written == size).then_some(unpacked.into())
    }
}

/// A little-endian number.
fn field(bytes: &[u8], at: usize, size: usize) -> Option<usize> {
    Some(bytes.get(at..at + size)?.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::image::ptx;

    const PACKED: [&[u8]; 2] = [
        include_bytes!("../../../tests/api/arguments/bounds-lz4.fatbin"),
        include_bytes!("../../../tests/api/arguments/bounds-zstd.fatbin"),
    ];

    #[test]
    fn members_come_out_as_they_went_in() {
        let cubin = include_bytes!("../../../tests/api/arguments/bounds.cubin");
        let entries = ptx::entries(include_bytes!("../../../tests/api/arguments/bounds.ptx"));
        for fatbin in [include_bytes!("../../../tests/api/arguments/bounds.fatbin"), PACKED[0], PACKED[1]] {
            let [first, second] = members(fatbin).unwrap()[..] else { panic!("it has two members") };
            assert_eq!((first.format, first.architecture, second.format), (Format::Cubin, 90, Format::Ptx));
            assert_eq!(*first.contents().unwrap(), cubin[..]);
            assert_eq!(ptx::entries(&second.contents().unwrap()), entries);
        }
    }

    #[test]
    fn a_member_that_is_not_as_its_header_says_gives_nothing() {
        for fatbin in PACKED {
            assert!(members(&fatbin[..fatbin.len() - 1]).is_none());
            // In the first member's header: the packed size, the kind of compression, and the unpacked size.
            for (at, change) in [(17, 1), (41, 0x40), (56, 1), (57, 0x40), (62, 1)] {
                let mut damaged = fatbin.to_vec();
                damaged[16 + at] ^= change;
                assert!(members(&damaged).unwrap()[0].contents().is_none(), "byte {at}");
            }
        }
    }
}
