//! Fuzz targets for the library's parsers. Each takes any bytes, and panics if a property does not hold.
//!
//! They run on a copy of the library's source: see `tests/internals/copied`. They make files in the working directory.

include!(concat!(env!("OUT_DIR"), "/library.rs"));

mod client;
mod compiling;
mod greeting;
mod heap;
mod images;
mod includes;
mod serving;
mod worker;

pub struct Target {
    pub name: &'static str,
    check: fn(&[u8]),
    /// Valid inputs to start from, besides those in `corpus/`. They are made afresh, so they follow the formats.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The bytes of memory that even the shortest input may take.
    allowance: usize,
}

pub const TARGETS: [Target; 12] = [
    Target::new("ptx", images::ptx, images::ptx_seeds),
    Target::new("binary", images::binary, images::binary_seeds),
    Target::new("note", images::note, images::note_seeds),
    Target::new("includes", includes::includes, includes::seeds),
    Target::new("cache", compiling::cache, compiling::cache_seeds),
    Target::new("helper", compiling::helper, compiling::helper_seeds),
    Target::new("greeting", greeting::greeting, greeting::seeds),
    Target::new("worker", worker::worker, worker::seeds),
    Target::new("terms", serving::terms, serving::terms_seeds),
    Target::new("catalog", serving::catalog, serving::catalog_seeds),
    Target::new("request", serving::request, serving::request_seeds),
    // A few bytes can say that a request, or a catalog, is as long as it may be.
    Target { allowance: 4 << 20, ..Target::new("client", client::client, client::seeds) },
];

impl Target {
    const fn new(name: &'static str, check: fn(&[u8]), seeds: fn() -> Vec<Vec<u8>>) -> Self {
        Self { name, check, seeds, allowance: 256 << 10 }
    }

    pub fn named(name: &str) -> &'static Self {
        TARGETS.iter().find(|target| target.name == name).expect("there is no such target")
    }

    /// Also checks that the memory used is in proportion to the input.
    pub fn run(&self, input: &[u8]) {
        let peak = heap::peak_during(|| (self.check)(input));
        assert!(peak <= self.allowance + 128 * input.len(), "{} bytes of input took {peak} of memory", input.len());
    }
}
