//! Finding the PTX in a module image, which arrives without a length.

use std::ffi::CStr;

use crate::ptx::{ARCHITECTURE, LoadError};
use crate::status::NO_BINARY_FOR_GPU;

const ELF_MAGIC: &[u8] = b"\x7fELF";
const FATBIN_MAGIC: &[u8] = b"\x50\xed\x55\xba";
const KIND_PTX: u64 = 1;
/// LZ4 and Zstandard.
const COMPRESSED: u64 = 0x2000 | 0x8000;

/// # Safety
/// `image` is terminated text, or a whole cubin or fatbin, and outlives the result.
pub unsafe fn ptx<'a>(image: *const u8) -> Result<&'a [u8], LoadError> {
    // SAFETY: stops at the first byte that differs, which a terminator does.
    let starts_with = |magic: &[u8]| magic.iter().enumerate().all(|(at, &byte)| unsafe { *image.add(at) } == byte);
    let found = if starts_with(ELF_MAGIC) {
        None
    } else if starts_with(FATBIN_MAGIC) {
        // SAFETY: a fatbin's header gives its own size and that of the entries after it.
        in_fatbin(unsafe {
            let header = image.add(6).cast::<u16>().read_unaligned();
            std::slice::from_raw_parts(image.add(header.into()), image.add(8).cast::<usize>().read_unaligned())
        })
    } else {
        // SAFETY: neither kind of binary, so text.
        Some(unsafe { CStr::from_ptr(image.cast()) }.to_bytes())
    };
    let log = "the simulated driver runs only PTX, as text or uncompressed in a fatbin";
    found.ok_or_else(|| LoadError { code: NO_BINARY_FOR_GPU, log: log.into() })
}

/// The first uncompressed PTX entry that suits the device.
fn in_fatbin(mut entries: &[u8]) -> Option<&[u8]> {
    loop {
        let field = |at: usize, size: usize| {
            Some(entries.get(at..at + size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        };
        let (kind, architecture, flags) = (field(0, 2)?, field(28, 4)?, field(40, 8)?);
        let (header, size) = (field(4, 4).filter(|&header| header >= 48)? as usize, field(8, 8)? as usize);
        let (payload, rest) = entries.get(header..)?.split_at_checked(size)?;
        if kind == KIND_PTX && flags & COMPRESSED == 0 && architecture <= ARCHITECTURE.into() {
            return payload.split(|&byte| byte == 0).next();
        }
        entries = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(kind: u8, architecture: u8, flags: u16, payload: &[u8]) -> Vec<u8> {
        let mut entry = vec![0; 64];
        (entry[0], entry[4], entry[8], entry[28]) = (kind, 64, payload.len() as u8, architecture);
        entry[40..42].copy_from_slice(&flags.to_le_bytes());
        [&entry, payload].concat()
    }

    #[test]
    fn only_plain_ptx_for_this_device_is_taken_from_a_fatbin() {
        let useless = [entry(2, 90, 0x11, b"cubin"), entry(1, 90, 0x8011, b"packed"), entry(1, 100, 0x11, b"newer")];
        let useless = useless.concat();
        assert_eq!(in_fatbin(&useless), None);
        let usable = [useless, entry(1, 75, 0x11, b"text\0\0")].concat();
        assert_eq!(in_fatbin(&usable), Some(&b"text"[..]));
        assert_eq!(in_fatbin(&usable[..usable.len() - 1]), None);
    }
}
