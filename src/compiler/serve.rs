//! The helper process's side of a compile.

use std::ffi::{CStr, CString};

use serde::{Deserialize, Serialize};

use super::includes::Survey;
use super::link::Link;
use super::nvrtc::{Nvrtc, Output};
use super::options::Options;
use super::search::Installation;
use super::types::Types;
use super::{Answer, Outcome, Program, Target, log, overlay, standard, undefined};
use crate::model::error::{Result, error, fail};
use crate::model::image::note::{Declared, Note, Object};
use crate::model::image::ptx;
use crate::os::helper;

/// From this version NVRTC initialises the driver to use the driver's cache, unless it is told not to.
const OWN_CACHE_SINCE: u32 = 12_090;
const RELOCATABLE: &CStr = c"-rdc=true";

/// All that the helper is told. With the files that a source includes, it decides the outcome.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Compile(Compile),
    Link(Link),
}

#[derive(Serialize, Deserialize)]
pub struct Compile {
    pub nvrtc: Installation,
    pub target: Target,
    pub program: Program,
    pub product: Product,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Product {
    /// An image that loads; or an object, if the source needs CUDA's device runtime.
    Module { is_relocatable: bool },
    /// An object for the caller to keep.
    Object { is_lto: bool },
    /// An object that is about to be linked.
    Part { is_lto: bool },
}

/// The whole of `cuhold nvrtc`.
pub fn serve() -> ! {
    let serve = |request: Request| match request {
        Request::Compile(compile) => compile.run(),
        Request::Link(link) => link.run().map(|outcome| Answer { outcome, dependencies: Some(Vec::new()) }),
    };
    helper::answer(|bytes| helper::encode(&helper::decode(bytes).and_then(serve)))
}

/// One run of NVRTC.
struct Attempt {
    options: Vec<CString>,
    output: Output,
    types: Types,
}

impl Attempt {
    fn new(nvrtc: &Nvrtc, program: &Program, options: Vec<CString>) -> Result<Self> {
        let types = Types::start(nvrtc, program, &options);
        Ok(Self { output: nvrtc.compile(program, &options)?, options, types })
    }

    fn log(&self) -> String {
        log::without_noise(&self.output.log)
    }

    fn errors(&self) -> usize {
        if self.output.succeeded { 0 } else { self.log().matches("error").count().max(1) }
    }

    /// Tries one more option, and keeps it if it does good.
    fn or_with(self, nvrtc: &Nvrtc, program: &Program, option: CString) -> Result<Self> {
        let other = Self::new(nvrtc, program, [&self.options[..], &[option]].concat())?;
        Ok(if other.errors() < self.errors().max(1) { other } else { self })
    }

    /// The driver cannot load every relocatable cubin. One that needs nothing else is made again, to spare a linker.
    fn or_whole(self, nvrtc: &Nvrtc, program: &Program) -> Result<Self> {
        let Output { cubin, ptx, .. } = &self.output;
        if cubin.is_empty() || !is_relocatable(&self.options) || !undefined::in_ptx(ptx).is_empty() {
            return Ok(self);
        }
        let whole =
            |option: &CString| if **option == *RELOCATABLE { c"-D__CUDACC_RDC__".into() } else { option.clone() };
        let other = Self::new(nvrtc, program, self.options.iter().map(whole).collect())?;
        Ok(if other.output.succeeded { other } else { self })
    }
}

fn option(parts: &[&[u8]]) -> Result<CString> {
    CString::new(parts.concat()).map_err(|why| error!(InvalidArgument, "{why}"))
}

impl Compile {
    fn run(&self) -> Result<Answer> {
        let nvrtc = Nvrtc::open(self.nvrtc.library.path())?;
        let architecture = self.target.choose(nvrtc.version, &nvrtc.architectures()?)?;
        let options = self.options(&nvrtc, &architecture)?;
        let survey = Survey::take(&self.program, &options, &self.nvrtc.header_folders);
        let program = overlay::apply(&self.program, &options, &survey.beside);
        let mut attempt = attempt(&nvrtc, &program, options)?;
        if matches!(self.product, Product::Module { .. }) {
            attempt = attempt.or_whole(&nvrtc, &program)?;
        }
        let mut text = attempt.log();
        let Attempt { options, output, types } = attempt;
        if !output.succeeded {
            let image = Err(log::failure(&program.source.name.to_string_lossy(), &output.log));
            return Ok(Answer { outcome: Outcome { image, log: text }, dependencies: survey.conclude() });
        }
        let entries = ptx::entries(&output.ptx);
        let has_parameters = !output.lto.is_empty()
            || entries.iter().any(|entry| entry.parameters.as_ref().is_none_or(|all| !all.is_empty()));
        let declared = if has_parameters { types.finish() } else { Ok(Some(Declared::default())) };
        // What went wrong only this time is not for the cache.
        let dependencies = declared.is_ok().then(|| survey.conclude()).flatten();
        let declared = declared.map_err(|why| why.to_string());
        let declared = declared.and_then(|found| found.ok_or("it does not compile with -G".into()));
        let declared = declared.unwrap_or_else(|why| {
            text += &format!("cuhold: the source's types could not be read ({why}), so arguments get fewer checks\n");
            Declared::default()
        });
        let floats = Options::sort(&self.program.options)?.floats.to_note();
        let image = self.is_object(&output, is_relocatable(&options)).map(|is_object| {
            let Output { ptx, cubin, lto, names, .. } = output;
            let mut note = Note::new(if cubin.is_empty() { Vec::new() } else { entries }, names, declared);
            note.object = is_object.then_some(Object { architecture, nvrtc: nvrtc.version / 1000, floats });
            note.append_to([lto, cubin].into_iter().find(|code| !code.is_empty()).unwrap_or(ptx))
        });
        Ok(Answer { outcome: Outcome { image, log: text }, dependencies })
    }

    fn options(&self, nvrtc: &Nvrtc, architecture: &str) -> Result<Vec<CString>> {
        let mut options = vec![option(&[b"--gpu-architecture=", architecture.as_bytes()])?];
        options.extend((nvrtc.version >= OWN_CACHE_SINCE).then(|| c"--no-cache".to_owned()));
        let (is_relocatable, is_lto) = match self.product {
            Product::Module { is_relocatable } => (is_relocatable, false),
            Product::Object { is_lto } => (true, is_lto),
            // The linker makes PTX only from LTO-IR.
            Product::Part { is_lto } => (true, is_lto || architecture.starts_with("compute_")),
        };
        options.extend(is_relocatable.then(|| RELOCATABLE.to_owned()));
        options.extend(is_lto.then(|| c"-dlto".to_owned()));
        for folder in &self.program.include_paths {
            options.push(option(&[b"--include-path=", folder.as_encoded_bytes()])?);
        }
        options.extend(self.program.options.iter().cloned());
        for folder in &self.nvrtc.header_folders {
            options.push(option(&[b"--include-path=", folder.as_encoded_bytes()])?);
        }
        Ok(options)
    }

    /// Whether the output has yet to be linked. It fails if the output can be of no use.
    fn is_object(&self, output: &Output, is_relocatable: bool) -> Result<bool> {
        if output.ptx.is_empty() && output.lto.is_empty() {
            fail!(InvalidArgument, "the options made neither PTX nor a cubin, so no kernel could be launched");
        }
        match self.product {
            Product::Module { .. } if !is_relocatable => Ok(false),
            Product::Module { .. } if output.cubin.is_empty() => {
                undefined::check_ptx(&output.ptx, self.target.is_simulated()).map(|()| false)
            }
            Product::Module { .. } => undefined::check(&undefined::in_ptx(&output.ptx)).map(|()| true),
            Product::Object { .. } | Product::Part { .. } => Ok(true),
        }
    }
}

fn is_relocatable(options: &[CString]) -> bool {
    options.iter().any(|option| **option == *RELOCATABLE)
}

/// Compiles the source as it is, and only then with what it may rely on, since that could clash with its own names.
fn attempt(nvrtc: &Nvrtc, program: &Program, options: Vec<CString>) -> Result<Attempt> {
    let mut attempt = Attempt::new(nvrtc, program, options)?;
    if !attempt.output.succeeded && attempt.log().contains("): error") {
        attempt = attempt.or_with(nvrtc, program, option(&[b"--pre-include=", standard::IMPLICIT.as_bytes()])?)?;
    }
    let wants_runtime = match attempt.output.succeeded {
        true => undefined::has_launches(&undefined::in_ptx(&attempt.output.ptx)),
        false => undefined::is_runtime_wanted(&attempt.log()),
    };
    if wants_runtime && !is_relocatable(&attempt.options) {
        attempt = attempt.or_with(nvrtc, program, RELOCATABLE.to_owned())?;
    }
    Ok(attempt)
}
