//! The line that ends a compiled image, and says what a cubin cannot: parameters' names and types, and instantiations.
//!
//! People store these images, so every later release must read what this one writes. docs/compiling.md has the format.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::mangled;
use super::ptx::Entry;
use super::types::{StoredType, Table, class_of, kind_of};
use crate::model::error::{Result, error, fail};
use crate::model::kernel::Kernel;
use crate::model::kernel::ctype::Declaration;
use crate::model::kernel::parameter::{Class, Parameter};

const START: &str = "// cuhold-note ";
/// Added fields leave it as it is, since readers ignore them.
const VERSION: &str = "1";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    kernels: BTreeMap<String, Signature>,
    /// From an instantiation to its mangled name.
    names: BTreeMap<String, String>,
    declared: Declared,
    /// The image has yet to be linked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
}

#[derive(Serialize, Deserialize)]
pub struct Object {
    pub architecture: String,
    /// The major version of what compiled it.
    pub nvrtc: u32,
    /// The options for floats that it was compiled with, which LTO-IR does not keep.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub floats: BTreeMap<String, bool>,
}

/// What the source says of the kernels' parameters.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Declared {
    pub types: Vec<StoredType>,
    /// Each parameter's name, and the index of its type.
    pub kernels: BTreeMap<String, Vec<(String, usize)>>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    /// Each is an offset, a size and a kind.
    parameters: Option<Vec<(u32, u32, String)>>,
    block: Option<[u32; 3]>,
}

impl Note {
    pub fn new(entries: Vec<Entry>, names: BTreeMap<String, String>, declared: Declared) -> Self {
        let stored = |Parameter { offset, bytes, class }| (offset, bytes, kind_of(class));
        let signature = |entry: Entry| {
            let parameters = entry.parameters.map(|all| all.into_iter().map(stored).collect());
            (entry.name, Signature { parameters, block: entry.required_block })
        };
        Self { kernels: entries.into_iter().map(signature).collect(), names, declared, object: None }
    }

    pub fn append_to(&self, mut image: Vec<u8>) -> Vec<u8> {
        let mut line = format!("\n{START}{VERSION} ");
        // PTX must be ASCII, even in comments.
        for unit in serde_json::to_string(self).expect("its keys are text").encode_utf16() {
            let _ = match u8::try_from(unit).ok().filter(u8::is_ascii) {
                Some(byte) => line.write_char(byte.into()),
                None => write!(line, "\\u{unit:04x}"),
            };
        }
        image.extend(line.bytes().chain([b'\n']));
        image
    }

    /// The image without its note, and the note, which is empty if there is none.
    pub fn split(image: &[u8]) -> Result<(&[u8], Self)> {
        let text = &image[..image.iter().rposition(u8::is_ascii_graphic).map_or(0, |last| last + 1)];
        let (code, last) = text.split_at(memchr::memrchr(b'\n', text).map_or(0, |end| end + 1));
        let Some(line) = last.strip_prefix(START.as_bytes()) else { return Ok((image, Self::default())) };
        let line = String::from_utf8_lossy(line);
        let (version, json) = line.split_once(' ').unwrap_or((VERSION, ""));
        if version != VERSION {
            fail!(Unsupported, "the image has a note of version {version:?}; use a newer cuhold, or compile it again");
        }
        let damaged = |why| error!(Compile, "the note that ends the image is truncated or damaged ({why})");
        Ok((code, serde_json::from_str(json).map_err(damaged)?))
    }

    /// Takes the signatures from PTX that came with the code, as in a fatbin, for kernels that have none yet.
    pub fn learn(&mut self, entries: Vec<Entry>) {
        for (name, signature) in Self::new(entries, BTreeMap::new(), Declared::default()).kernels {
            self.kernels.entry(name).or_insert(Signature { block: None, ..signature });
        }
    }

    /// Adds the note of an object that is linked into this image.
    pub fn merge(&mut self, other: Self) {
        let Declared { mut types, mut kernels } = other.declared;
        let shift = |index: &mut usize| *index = index.saturating_add(self.declared.types.len());
        for stored in &mut types {
            stored.of.iter_mut().chain(stored.members.iter_mut().map(|member| &mut member.2)).for_each(shift);
        }
        kernels.values_mut().flatten().map(|(_, index)| index).for_each(shift);
        self.declared.types.extend(types);
        // The linker takes the first of several, and gives the others new names or drops them.
        add_new(&mut self.declared.kernels, kernels);
        add_new(&mut self.kernels, other.kernels);
        add_new(&mut self.names, other.names);
    }

    /// Completes what the driver said of a module's kernels. They are sorted by name, before and after.
    pub fn apply(&self, kernels: &mut Vec<Kernel>) {
        let table = Table::new(&self.declared.types);
        for kernel in kernels.iter_mut() {
            if let Some(signature) = self.kernels.get(&kernel.name) {
                signature.apply(kernel);
            }
            let declare =
                |(name, of): &(String, usize)| Some(Declaration { name: (**name).into(), of: table.get(*of)? });
            let noted = self.declared.kernels.get(&kernel.name).and_then(|all| all.iter().map(declare).collect());
            if !noted.is_some_and(|noted| kernel.declare(noted))
                && let Some(mangled) = mangled::declarations(&kernel.name)
            {
                kernel.declare(mangled);
            }
        }
        let find = |name: &String| kernels.binary_search_by(|kernel| kernel.name.cmp(name)).ok();
        let alias =
            |(name, mangled): (&String, _)| Some(Kernel { name: name.clone(), ..kernels[find(mangled)?].clone() });
        let aliases: Vec<_> = self.names.iter().filter(|(name, _)| find(name).is_none()).filter_map(alias).collect();
        kernels.extend(aliases);
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

fn add_new<T>(all: &mut BTreeMap<String, T>, mut more: BTreeMap<String, T>) {
    more.append(all);
    *all = more;
}

impl Signature {
    fn apply(&self, kernel: &mut Kernel) {
        kernel.required_block = kernel.required_block.or(self.block);
        let Some(stored) = &self.parameters else { return };
        let noted = stored.iter().map(|(offset, bytes, kind)| {
            let class = Some(class_of(kind)).filter(|&class| class == class.in_ptx()).unwrap_or(Class::Opaque);
            Parameter { offset: *offset, bytes: *bytes, class }
        });
        match &kernel.parameters {
            // The driver is the authority on the layout.
            Some(measured) if measured.iter().map(|p| p.bytes).eq(stored.iter().map(|p| p.1)) => {
                let classed = measured.iter().zip(noted).map(|(&m, noted)| Parameter { class: noted.class, ..m });
                kernel.parameters = Some(classed.collect());
            }
            Some(_) => {}
            None => {
                kernel.parameters = Some(noted.collect());
                if !kernel.is_sound() {
                    kernel.parameters = None;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds_after(parameters: &str, measured: Option<u32>) -> Option<Vec<Class>> {
        let image = format!(
            "code\r\n// cuhold-note 1 {{\"kernels\":{{\"k\":{{\"parameters\":{parameters}}}}},\"new\":1}}\r\n\0"
        );
        let (code, note) = Note::split(image.as_bytes()).unwrap();
        assert_eq!(code, b"code\r\n");
        let parameters = measured.map(|bytes| vec![Parameter { offset: 0, bytes, class: Class::Opaque }].into());
        let mut kernels = vec![Kernel { name: "k".into(), parameters, ..Kernel::default() }];
        note.apply(&mut kernels);
        Some(kernels.remove(0).parameters?.iter().map(|parameter| parameter.class).collect())
    }

    #[test]
    fn kinds_are_taken_unless_the_driver_measured_other_sizes() {
        for (measured, kind) in [(Some(4), Class::Float), (None, Class::Float), (Some(8), Class::Opaque)] {
            assert_eq!(kinds_after(r#"[[0,4,"float"]]"#, measured), Some(vec![kind]));
        }
        assert_eq!(kinds_after(r#"[[0,4,"later"]]"#, None), Some(vec![Class::Opaque]));
    }

    #[test]
    fn an_impossible_layout_is_not_believed() {
        assert_eq!(kinds_after(r#"[[0,8,"float"],[4,4,"float"]]"#, None), None);
    }

    #[test]
    fn a_name_that_is_not_ascii_survives_in_a_note_that_is() {
        let names = [("größe<𝑥>".into(), "_Z".into())].into();
        let image = Note::new(vec![], names, Declared::default()).append_to(vec![]);
        assert!(image.is_ascii() && Note::split(&image).unwrap().1.names.contains_key("größe<𝑥>"));
    }
}
