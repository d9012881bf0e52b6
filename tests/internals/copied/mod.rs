//! For the build scripts of crates that test the library's insides, which therefore need no hooks.
//!
//! It copies `src/` into `OUT_DIR` with its modules and top-level items visible to the whole crate. The crate's root
//! then includes `library.rs` from there. Lines keep their numbers.

use std::path::Path;
use std::{env, fs};

const LAYERS: [&str; 8] = ["runtime", "compiler", "executor", "engine", "gate", "driver", "os", "model"];

/// `edit` gets each file's name within `src/` and its text, and gives the text to compile.
pub fn copy_library(mut edit: impl FnMut(&str, String) -> String) {
    println!("cargo::rerun-if-changed=../../../src");
    let out = Path::new(&env::var_os("OUT_DIR").unwrap()).to_owned();
    let _ = fs::remove_dir_all(out.join("src"));
    copy(Path::new(""), &out.join("src"), &mut edit);
    let declare = |layer| {
        let file = out.join("src").join(if layer == "gate" { "gate.rs".into() } else { format!("{layer}/mod.rs") });
        format!("#[allow(warnings, clippy::all, clippy::restriction)] #[path = {file:?}] mod {layer};\n")
    };
    fs::write(out.join("library.rs"), LAYERS.map(declare).concat()).unwrap();
}

fn copy(name: &Path, to: &Path, edit: &mut impl FnMut(&str, String) -> String) {
    let from = Path::new("../../../src").join(name);
    if from.is_dir() {
        fs::create_dir_all(to.join(name)).unwrap();
        from.read_dir().unwrap().for_each(|entry| copy(&name.join(entry.unwrap().file_name()), to, edit));
    } else if name.extension().is_some_and(|extension| extension == "rs") {
        let text = edit(name.to_str().unwrap(), fs::read_to_string(from).unwrap());
        fs::write(to.join(name), opened(&text)).unwrap();
    } else {
        fs::copy(from, to.join(name)).unwrap();
    }
}

/// Also leaves out the unit tests.
fn opened(text: &str) -> String {
    let is_item = |line: &str| ["mod ", "fn ", "struct ", "enum ", "const "].iter().any(|word| line.starts_with(word));
    let open = |line| format!("{}{line}\n", if is_item(line) { "pub(crate) " } else { "" });
    text.replace("pub(super)", "pub(crate)").replace("#[cfg(test)]", "#[cfg(any())]").lines().map(open).collect()
}
