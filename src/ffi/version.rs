//! Whether the loaded library suits its caller.

use super::boundary::boundary;
use super::status::cuhold_status;
use crate::model::VERSION;
use crate::model::error::{Result, fail};
use crate::os::library;

/// This header's version: 1,000,000 * major + 1,000 * minor + patch.
pub const CUHOLD_VERSION: u32 = 2000;

/// The loaded library's version, in the form of CUHOLD_VERSION.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_version() -> u32 {
    CUHOLD_VERSION
}

/// Pass CUHOLD_VERSION. The macro cuhold_init does so; code that only borrows another's handles should call it itself.
///
/// UNSUPPORTED: the library has another major version than the header, or an earlier minor one; or another copy of
/// cuhold was loaded before this one, and the two would mistake each other's handles.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_version_check(header_version: u32) -> cuhold_status {
    boundary("cuhold_version_check", || {
        if !serves(CUHOLD_VERSION, header_version) {
            let [major, minor, patch] = parts(header_version);
            fail!(
                Unsupported,
                "the caller was built with cuhold.h {major}.{minor}.{patch}, but the library in {:?} is {VERSION}; \
                 load {major}.{minor} or a later {major}.x, or rebuild with this library's header",
                library::home()
            );
        }
        check_only_copy()
    })
}

pub(super) fn check_only_copy() -> Result<()> {
    let Some(first) = library::earlier_copy() else { return Ok(()) };
    fail!(
        Unsupported,
        "this process has two copies of cuhold: {first:?} was loaded before the one in {:?}; link or load it as \
         libcuhold.so.{}, so that all share the first",
        library::home(),
        parts(CUHOLD_VERSION)[0]
    )
}

fn parts(version: u32) -> [u32; 3] {
    [version / 1_000_000, version / 1000 % 1000, version % 1000]
}

fn serves(library: u32, header: u32) -> bool {
    let library = parts(library);
    let header = parts(header);
    library[0] == header[0] && library[1] >= header[1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_has_the_crates_version() {
        assert_eq!(parts(CUHOLD_VERSION).map(|part| part.to_string()).join("."), VERSION);
    }

    #[test]
    fn a_library_serves_the_headers_of_its_major_version_up_to_its_minor_one() {
        let headers = [1_999_000, 2_000_000, 2_003_009, 2_004_000, 3_000_000];
        assert_eq!(headers.map(|header| serves(2_003_001, header)), [false, true, true, false, false]);
    }
}
