//! CUDA C++ to module images. Only a helper process loads NVRTC; the host finds it, and keeps the cache.

mod cache;
mod dwarf;
mod entries;
mod includes;
mod log;
mod nvrtc;
mod search;
mod serve;
mod target;
mod types;

use std::borrow::Cow;
use std::ffi::{CString, OsString};

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::cache::Cache;
use self::includes::Dependency;
use self::search::Installation;
use crate::diagnostics::log::log;
use crate::diagnostics::trace;
use crate::model::allocation::copy_of;
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, error, fail};
use crate::model::text;
use crate::os::clock::Time;
use crate::os::environment::Environment;
use crate::os::helper;
pub use serve::serve;
pub use target::Target;

/// What to compile, for any target.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Program {
    pub source: Source,
    pub headers: Vec<Source>,
    pub include_paths: Vec<OsString>,
    pub options: Vec<CString>,
    pub instantiations: Vec<CString>,
    pub skips_cache: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    name: CString,
    text: CString,
}

impl Source {
    pub fn new(name: CString, bytes: &[u8]) -> Result<Self> {
        let text = text::trimmed(bytes).map_err(|why| error!(Compile, "{} {why}", name.to_string_lossy()))?;
        Ok(Self { text: CString::new(copy_of(text)?).expect("trimmed text has no NUL"), name })
    }
}

/// The end of a compile that NVRTC finished, well or not.
#[derive(Serialize, Deserialize)]
pub struct Outcome<Bytes = Vec<u8>> {
    /// A cubin or PTX, with its note.
    pub image: Result<Bytes>,
    pub log: String,
}

impl Outcome<&[u8]> {
    /// The host decodes an image as a slice, because a decoder that had no memory for a copy would abort.
    fn copied(self) -> Outcome {
        Outcome { image: self.image.and_then(copy_of), log: self.log }
    }
}

/// All that the helper is told. With the files that the source includes, it decides the outcome.
#[derive(Serialize, Deserialize)]
struct Request<'a> {
    nvrtc: Installation,
    target: Target,
    program: Cow<'a, Program>,
}

#[derive(Serialize, Deserialize)]
struct Answer<Bytes = Vec<u8>> {
    outcome: Outcome<Bytes>,
    /// `None` if they cannot all be known.
    dependencies: Option<Vec<Dependency>>,
}

/// `go_on` is asked often while the helper runs, and its error ends the compile.
pub fn compile(
    program: &Program,
    target: Target,
    environment: &Environment,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<Outcome> {
    target.check()?;
    let mut options = program.options.iter().map(|option| option.to_string_lossy());
    if let Some(option) = options.find(|o| ["-arch", "--gpu-architecture"].iter().any(|a| o.trim().starts_with(a))) {
        fail!(InvalidArgument, "the option {option:?} names an architecture; give that as the architecture instead");
    }
    let request = Request { nvrtc: search::find(&target)?, target, program: Cow::Borrowed(program) };
    let encoded = helper::encode_large(&request)?;
    let name = program.source.name.to_string_lossy();
    let start = Time::now();
    let cache = Cache::open(program, &encoded, Cache::limit()?);
    if let Some(outcome) = cache.as_ref().and_then(Cache::get) {
        log!(Info, "{name:?} was found in the cache");
        trace::span("compile", start, || json!({ "source": name, "outcome": "cached" }));
        return Ok(outcome);
    }
    log!(Info, "compiling {name:?} with {}", request.nvrtc.library().display());
    let answer = helper::ask(environment, "nvrtc", &encoded, go_on).and_then(|bytes| {
        let Answer { outcome, dependencies } = helper::decode::<Result<Answer<&[u8]>>>(&bytes)??;
        Ok(Answer { outcome: outcome.copied(), dependencies })
    });
    let outcome = if answer.as_ref().is_ok_and(|answer| answer.outcome.image.is_ok()) { "compiled" } else { "failed" };
    log!(Info, "{name:?} {outcome} after {} ms", start.elapsed().as_millis());
    trace::span("compile", start, || json!({ "source": name, "outcome": outcome }));
    let answer = answer?;
    if let Some(cache) = cache {
        cache.put(&answer);
    }
    Ok(answer.outcome)
}

/// For `cuhold doctor`: the library that would compile for a GPU of this compute capability and driver version.
pub fn which_nvrtc(gpu: Option<([u32; 2], u32)>) -> Result<String, String> {
    let info = gpu.map(|(compute, driver_version)| DeviceInfo { compute, driver_version, ..DeviceInfo::default() });
    let found = search::find(&Target::new(None, info.as_ref())).map_err(|why| why.message)?;
    Ok(found.library().display().to_string())
}
