//! The shape of the source, as docs/architecture.md describes it.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only from those after it.
const LAYERS: [&str; 10] = ["bin", "ffi", "runtime", "compiler", "executor", "engine", "gate", "driver", "os", "model"];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each file's layer, name and code without comments.
fn sources() -> Vec<(usize, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |file: PathBuf| {
        let top = Path::new(file.strip_prefix(&root).unwrap().iter().next().unwrap()).file_stem().unwrap();
        let layer = LAYERS.iter().position(|layer| top == *layer).unwrap_or_else(|| panic!("{file:?} is in no layer"));
        let text = fs::read_to_string(&file).unwrap();
        (layer, file, text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    };
    files(&root).into_iter().filter(|file| !file.ends_with("lib.rs")).map(read).collect()
}

/// The layers named by `crate::layer` or `crate::{layer, ..}`.
fn imports(code: &str) -> impl Iterator<Item = usize> {
    let first_word = |path: &str| path.trim().split(|c: char| !c.is_alphanumeric()).next().unwrap().to_owned();
    let named = code.split("crate::").skip(1).flat_map(move |rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    });
    named.filter_map(|name| LAYERS.iter().position(|layer| *layer == name))
}

#[test]
fn a_layer_imports_only_from_those_below_it() {
    let mut seen = 0;
    for (layer, file, code) in sources() {
        assert!(!code.contains("super::super"), "{file:?} should name other layers from `crate`");
        for import in imports(&code) {
            assert!(import >= layer, "{file:?} imports from {}", LAYERS[import]);
            assert!(LAYERS[import] != "driver" || LAYERS[layer] == "engine", "{file:?} knows the driver");
            seen += 1;
        }
    }
    assert!(seen > 100, "only {seen} imports were recognised");
}

#[test]
fn only_os_calls_the_system() {
    for (layer, file, code) in sources() {
        for library in ["libc::", "rustix::"] {
            assert!(LAYERS[layer] == "os" || !code.contains(library), "{file:?} uses {library}");
        }
    }
}
