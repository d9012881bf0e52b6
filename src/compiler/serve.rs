//! The helper process's side of a compile.

use std::ffi::CString;

use super::includes::Survey;
use super::nvrtc::{Nvrtc, Output};
use super::types::Types;
use super::{Answer, Outcome, Request, log};
use crate::model::error::{Result, error, fail};
use crate::model::image::note::{Declared, Note};
use crate::model::image::ptx::{self, Entry};
use crate::os::helper;

/// From this version NVRTC initialises the driver to use the driver's cache, unless it is told not to.
const OWN_CACHE_SINCE: u32 = 12_090;

/// The whole of `cuhold nvrtc`.
pub fn serve() -> ! {
    helper::answer(|bytes| helper::encode(&helper::decode(bytes).and_then(|request| compile(&request))))
}

fn compile(Request { nvrtc: installation, target, program }: &Request<'_>) -> Result<Answer> {
    let nvrtc = Nvrtc::open(installation.library())?;
    let architecture = target.choose(nvrtc.version, &nvrtc.architectures()?)?;
    let option = |parts: &[&[u8]]| CString::new(parts.concat()).map_err(|why| error!(InvalidArgument, "{why}"));
    let mut options = vec![option(&[b"--gpu-architecture=", architecture.as_bytes()])?];
    options.extend((nvrtc.version >= OWN_CACHE_SINCE).then(|| c"--no-cache".to_owned()));
    for folder in &program.include_paths {
        options.push(option(&[b"--include-path=", folder.as_encoded_bytes()])?);
    }
    options.extend(program.options.iter().cloned());
    for folder in &installation.header_folders {
        options.push(option(&[b"--include-path=", folder.as_encoded_bytes()])?);
    }

    let survey = Survey::take(program, &options, &installation.header_folders);
    let types = Types::start(&nvrtc, program, &options);
    let output = nvrtc.compile(program, &options)?;
    let mut text = String::from_utf8_lossy(&output.log).into_owned();
    if !output.succeeded {
        let image = Err(log::failure(&program.source.name.to_string_lossy(), &output.log));
        return Ok(Answer { outcome: Outcome { image, log: text }, dependencies: None });
    }
    let entries = ptx::entries(&output.ptx);
    let has_parameters = entries.iter().any(|entry| entry.parameters.as_ref().is_none_or(|all| !all.is_empty()));
    let declared = if has_parameters { types.finish() } else { Ok(Some(Declared::default())) };
    // What went wrong only this time is not for the cache.
    let dependencies = declared.is_ok().then(|| survey.conclude()).flatten();
    let declared = declared.map_err(|why| why.to_string());
    let declared = declared.and_then(|found| found.ok_or("it does not compile with -G".into())).unwrap_or_else(|why| {
        text += &format!("cuhold: the source's types could not be read ({why}), so arguments get fewer checks\n");
        Declared::default()
    });
    Ok(Answer { outcome: Outcome { image: image(output, entries, declared), log: text }, dependencies })
}

fn image(Output { mut ptx, cubin, names, .. }: Output, entries: Vec<Entry>, declared: Declared) -> Result<Vec<u8>> {
    ptx.retain(|&byte| byte != 0);
    if ptx.is_empty() {
        fail!(InvalidArgument, "the options made neither PTX nor a cubin; leave out those such as -dlto");
    }
    Ok(match cubin.is_empty() {
        true => Note::new(Vec::new(), names, declared).append_to(ptx),
        false => Note::new(entries, names, declared).append_to(cubin),
    })
}
