//! The files that a compile may depend on, which NVRTC does not report.
//!
//! The survey errs towards too many: it follows every `#include` and `__has_include`, whatever condition it is under,
//! into every folder that could be searched. It also records where nothing was, so a file that appears there is seen.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use memchr::{memmem, memrchr};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Program, saved, standard};
use crate::os::file::{Stamp, name_from};

const CLOCK_MACROS: [&str; 3] = ["__TIME__", "__DATE__", "__TIMESTAMP__"];
/// These could hide a directive. NVRTC takes the first two for spaces, and up to C++14 the others for `#` and `\`.
const ODDITIES: [&str; 4] = ["\0", "\x0b", "??=", "??/"];
/// These of CUDA's folders name headers through macros, but only their own. Other libraries' may lie beside them.
const CCCL: [&str; 4] = ["cuda", "cub", "nv", "thrust"];

#[derive(Serialize, Deserialize)]
pub struct Dependency {
    path: OsString,
    file: Option<Contents>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    stamp: Stamp,
    is_settled: bool,
    hash: [u8; 32],
    /// Its real folder, if the file was reached by several paths. What it includes was looked for beside only one.
    shared_folder: Option<OsString>,
}

/// Reading a pipe or a device could take for ever.
fn read(path: &OsStr) -> Option<Vec<u8>> {
    Path::new(path).is_file().then(|| fs::read(path).ok())?
}

fn real_folder(path: &Path) -> PathBuf {
    Path::new(".").join(parent(path)).canonicalize().unwrap_or_default()
}

impl Dependency {
    pub fn is_unchanged(&self) -> bool {
        let has_moved = |then: &OsString| real_folder(Path::new(&self.path)) != *then;
        match (&self.file, Stamp::of(&self.path)) {
            (Some(then), _) if then.shared_folder.as_ref().is_some_and(has_moved) => false,
            (Some(then), Some(now)) if then.is_settled && then.stamp == now => true,
            (Some(then), Some(_)) => read(&self.path).is_some_and(|text| Sha256::digest(text)[..] == then.hash),
            (then, now) => then.is_none() && now.is_none(),
        }
    }
}

#[derive(Default)]
pub struct Survey {
    folders: Vec<PathBuf>,
    trusted: Vec<PathBuf>,
    probed: BTreeMap<OsString, Option<Contents>>,
    /// By real folder and name, so that a cycle through `..` ends: the path by which each was scanned.
    followed: BTreeMap<PathBuf, OsString>,
    unread: Vec<PathBuf>,
    /// cuhold's own headers that have been scanned.
    standard: BTreeSet<String>,
    /// The names of cuhold's own headers that some text includes from its own folder instead.
    pub beside: BTreeSet<OsString>,
    is_incomplete: bool,
}

impl Survey {
    /// `options` are all those that NVRTC is given.
    pub fn take(program: &Program, options: &[CString], cuda_folders: &[OsString]) -> Self {
        let of_cccl = cuda_folders.iter().flat_map(|folder| CCCL.map(|part| Path::new(folder).join(part)));
        let trusted = of_cccl.filter_map(|folder| folder.canonicalize().ok()).collect();
        let folders = values(options, "-I", "--include-path").map(PathBuf::from).collect();
        let mut survey = Self { folders, trusted, ..Self::default() };
        let folder_of = |name: &CString| parent(Path::new(name_from(name.as_bytes()))).to_owned();
        for name in values(options, "-include", "--pre-include") {
            survey.look_for(name, Some(Path::new("")));
            survey.look_for(name, Some(&folder_of(&program.source.name)));
        }
        for source in program.headers.iter().chain([&program.source]) {
            survey.scan(source.text.as_bytes(), &folder_of(&source.name), false);
        }
        options.iter().for_each(|option| survey.scan(option.as_bytes(), Path::new(""), false));
        while let Some(path) = survey.unread.pop() {
            survey.probe(&path);
        }
        survey
    }

    /// After the compile. `None` if more may matter than was found, or a file changed meanwhile.
    pub fn conclude(self) -> Option<Vec<Dependency>> {
        let all: Vec<_> = self.probed.into_iter().map(|(path, file)| Dependency { path, file }).collect();
        let is_untouched = |it: &Dependency| it.file.as_ref().map(|file| &file.stamp) == Stamp::of(&it.path).as_ref();
        (!self.is_incomplete && all.iter().all(|it| is_untouched(it) && it.is_unchanged())).then_some(all)
    }

    fn look_for(&mut self, name: &OsStr, beside: Option<&Path>) {
        if let Some(header) = standard::find(name.as_encoded_bytes()) {
            self.beside.extend(beside.filter(|folder| folder.join(name).is_file()).map(|_| name.to_owned()));
            if self.standard.insert(header.own_name()) {
                self.scan(header.text.as_bytes(), Path::new(""), true);
            }
            if name == &*header.own_name() {
                return;
            }
        }
        let folders = beside.into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        self.unread.extend(folders.map(|folder| folder.join(name)));
    }

    fn probe(&mut self, path: &Path) {
        if self.probed.contains_key(path.as_os_str()) {
            return;
        }
        let stamp = Stamp::of(path.as_os_str());
        let exists = stamp.is_some();
        let is_settled = stamp.as_ref().is_some_and(Stamp::is_settled);
        let Some((stamp, text)) = stamp.and_then(|stamp| Some((stamp, read(path.as_os_str())?))) else {
            self.is_incomplete |= exists;
            self.probed.insert(path.into(), None);
            return;
        };
        let hash = Sha256::digest(&text).into();
        self.probed.insert(path.into(), Some(Contents { stamp, is_settled, hash, shared_folder: None }));
        let real = real_folder(path);
        let first = self.followed.entry(real.join(path.file_name().unwrap_or_default())).or_insert(path.into());
        if first == path {
            let text = saved::plain(&text).unwrap_or(text.as_slice().into());
            return self.scan(&text, parent(path), self.trusted.iter().any(|folder| real.starts_with(folder)));
        }
        for path in [first, path.as_os_str()] {
            if let Some(Some(contents)) = self.probed.get_mut(path) {
                contents.shared_folder = Some(real.clone().into());
            }
        }
    }

    fn scan(&mut self, text: &[u8], folder: &Path, is_trusted: bool) {
        let text = join_lines(text);
        let has = |piece: &&str| memmem::find(&text, piece.as_ref()).is_some();
        self.is_incomplete |= !is_trusted && CLOCK_MACROS.iter().chain(&ODDITIES).any(has);
        for mention in mentions(&text) {
            match mention {
                Mention::Quoted(name) => self.look_for(name_from(name), Some(folder)),
                Mention::Angled(name) => self.look_for(name_from(name), None),
                Mention::Computed => self.is_incomplete |= !is_trusted,
            }
        }
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// An option's values, in each form that NVRTC takes: `-Ix`, `-I=x`, `-I x`, and `-I` followed by `x`.
pub fn values<'a>(options: &'a [CString], short: &'a str, long: &'a str) -> impl Iterator<Item = &'a OsStr> {
    let value = move |(index, option): (usize, &'a CString)| {
        let option = option.as_bytes().trim_ascii_start();
        match option.strip_prefix(short.as_bytes()).or(option.strip_prefix(long.as_bytes()))? {
            [] => Some(options.get(index + 1)?.as_bytes()),
            [b'=', value @ ..] | value => Some(value),
        }
    };
    let forms = |value: &'a [u8]| [value, value.trim_ascii()].map(name_from);
    options.iter().enumerate().filter_map(value).flat_map(forms)
}

/// Removes each backslash that ends a line, with the line's end.
fn join_lines(text: &[u8]) -> Vec<u8> {
    let mut joined = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let last = line.strip_suffix(b"\n").and_then(|body| body.iter().rposition(|&byte| byte != b'\r'));
        joined.extend(last.filter(|&at| line[at] == b'\\').map_or(line, |at| &line[..at]));
    }
    joined
}

#[derive(Debug, PartialEq)]
pub enum Mention<'a> {
    Quoted(&'a [u8]),
    Angled(&'a [u8]),
    /// A macro gives the name.
    Computed,
}

pub fn mentions(text: &[u8]) -> impl Iterator<Item = Mention<'_>> {
    memmem::find_iter(text, "include").filter_map(|at| {
        let before = &text[memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)..at];
        let after = &text[at + 7..];
        let mut after = past_space(after.strip_prefix(b"_next").unwrap_or(after));
        if before.ends_with(b"__has_") {
            after = past_space(after.strip_prefix(b"(")?);
        } else if !opens_directive(before) {
            return None;
        }
        let until = |rest: &'_ [u8], end: u8| rest.iter().position(|&byte| byte == end || byte == b'\n');
        Some(match after {
            [b'"', rest @ ..] => Mention::Quoted(&rest[..until(rest, b'"')?]),
            [b'<', rest @ ..] => Mention::Angled(&rest[..until(rest, b'>')?]),
            // Prose, as in glibc's limits.h. As a directive it would not compile.
            [b'\'', ..] => return None,
            _ => Mention::Computed,
        })
    })
}

/// Whether the start of a line is `#`, or ends so or with a comment that may follow one.
fn opens_directive(start: &[u8]) -> bool {
    let start = start.trim_ascii();
    let is_blank = |text: &[u8]| text.trim_ascii().is_empty() || text.trim_ascii().ends_with(b"*/");
    start.ends_with(b"*/") || start.strip_suffix(b"#").or(start.strip_suffix(b"%:")).is_some_and(is_blank)
}

fn past_space(mut text: &[u8]) -> &[u8] {
    while let Some(comment) = text.trim_ascii_start().strip_prefix(b"/*") {
        text = memmem::find(comment, b"*/").map_or(&[], |end| &comment[end + 2..]);
    }
    text.trim_ascii_start()
}

#[cfg(test)]
mod tests {
    use super::Mention::{Angled, Computed, Quoted};
    use super::*;

    #[test]
    fn every_spelling_of_an_include_is_found_and_prose_is_not() {
        let text = join_lines(
            b"#include<a>\n /* x */ # /* y */ include /* z */ \"b\"\n%:include_next <c>\n#inc\\\r\nlude \\\n<d>\n\
            #if defined(__has_include) && __has_include ( \"e\" )\n// #include this\nint include;\n#include NAME\n\
            /*\n#include's */",
        );
        let found: Vec<_> = mentions(&text).collect();
        assert_eq!(found, [Angled(b"a"), Quoted(b"b"), Angled(b"c"), Angled(b"d"), Quoted(b"e"), Computed]);
    }

    #[test]
    fn every_form_of_an_option_gives_its_value() {
        let options = [c"-Ia", c"-I=b", c" -I c", c"-I", c"d", c"--include-path=e", c"-DX", c"-I"].map(CString::from);
        let found: BTreeSet<_> = values(&options, "-I", "--include-path").map(|v| v.to_str().unwrap()).collect();
        assert_eq!(found, [" c", "a", "b", "c", "d", "e"].into());
    }
}
