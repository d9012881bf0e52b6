//! Fuzz targets for the library's parsers. Each takes any bytes, and panics if a property does not hold.
//!
//! They run on a copy of the library's source: see `tests/internals/copied`. They make files in the working directory.

include!(concat!(env!("OUT_DIR"), "/library.rs"));

mod compiling;
mod greeting;
mod heap;
mod images;
mod includes;
mod worker;

pub struct Target {
    pub name: &'static str,
    check: fn(&[u8]),
    /// Valid inputs to start from, besides those in `corpus/`. They are made afresh, so they follow the formats.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 8] = [
    Target { name: "ptx", check: images::ptx, seeds: images::ptx_seeds },
    Target { name: "binary", check: images::binary, seeds: images::binary_seeds },
    Target { name: "note", check: images::note, seeds: images::note_seeds },
    Target { name: "includes", check: includes::includes, seeds: includes::seeds },
    Target { name: "cache", check: compiling::cache, seeds: compiling::cache_seeds },
    Target { name: "helper", check: compiling::helper, seeds: compiling::helper_seeds },
    Target { name: "greeting", check: greeting::greeting, seeds: greeting::seeds },
    Target { name: "worker", check: worker::worker, seeds: worker::seeds },
];

impl Target {
    pub fn named(name: &str) -> &'static Self {
        TARGETS.iter().find(|target| target.name == name).expect("there is no such target")
    }

    /// Also checks that the memory used is in proportion to the input.
    pub fn run(&self, input: &[u8]) {
        let peak = heap::peak_during(|| (self.check)(input));
        assert!(peak <= (256 << 10) + 128 * input.len(), "{} bytes of input took {peak} of memory", input.len());
    }
}
