//! CUDA C++ to module images. Only a helper process loads NVRTC or nvJitLink; the host finds them, and keeps the cache.

mod ask;
mod build;
mod cache;
mod dwarf;
mod entries;
mod floats;
mod includes;
mod input;
mod link;
mod log;
mod nvjitlink;
mod nvrtc;
mod options;
mod overlay;
mod saved;
mod search;
mod serve;
mod shared;
mod standard;
mod target;
mod types;
mod undefined;

use std::ffi::{CString, OsString};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::includes::Dependency;
use crate::model::allocation::copy_of;
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, Status};
pub use build::Build;
pub use input::Input;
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
    /// Shared, since a copy might find no memory.
    text: Arc<CString>,
}

impl Source {
    pub fn new(name: CString, bytes: &[u8]) -> Result<Self> {
        let text = saved::plain(bytes)
            .map_err(|why| saved::reworded(why, |why| format!("{} {why}", name.to_string_lossy())))?;
        Self::of_plain(name, &text)
    }

    /// Of what `saved::plain` gave.
    fn of_plain(name: CString, text: &[u8]) -> Result<Self> {
        Ok(Self { text: CString::new(copy_of(text)?).expect("plain text has no NUL").into(), name })
    }

    /// One that is not text fails only a compile that includes it.
    pub fn header(name: CString, bytes: &[u8]) -> Result<Self> {
        match saved::plain(bytes) {
            Ok(text) => Self::of_plain(name, &text),
            Err(why) if why.status != Status::Compile => Err(why),
            Err(why) => Self::new(name, format!("#error this header {}\n", why.message).as_bytes()),
        }
    }
}

/// The end of a compile or a link that ran to its end, well or not.
#[derive(Serialize, Deserialize)]
pub struct Outcome<Bytes = Vec<u8>> {
    /// A cubin, PTX or LTO-IR, with its note.
    pub image: Result<Bytes>,
    pub log: String,
}

impl Outcome<&[u8]> {
    /// The host decodes an image as a slice, because a decoder that had no memory for a copy would abort.
    fn copied(self) -> Outcome {
        Outcome { image: self.image.and_then(copy_of), log: self.log }
    }
}

#[derive(Serialize, Deserialize)]
struct Answer<Bytes = Vec<u8>> {
    outcome: Outcome<Bytes>,
    /// `None` if they cannot all be known.
    dependencies: Option<Vec<Dependency>>,
}

/// For `cuhold doctor`: the library that would compile for a GPU of this compute capability and driver version.
pub fn which_nvrtc(gpu: Option<([u32; 2], u32)>) -> Result<String, String> {
    let info = gpu.map(|(compute, driver_version)| DeviceInfo { compute, driver_version, ..DeviceInfo::default() });
    let found = search::find(&Target::new(None, info.as_ref())).map_err(|why| why.message)?;
    Ok(found.library.path().display().to_string())
}
