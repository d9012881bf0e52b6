//! The shape of the source, as docs/architecture.md describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// The modules of these folders, of which each may import only from those after it.
const LAYERS: [(&str, &[&str]); 4] = [
    (
        "",
        &[
            "bin",
            "ffi",
            "pool",
            "runtime",
            "compiler",
            "executor",
            "engine",
            "gate",
            "driver",
            "diagnostics",
            "os",
            "model",
        ],
    ),
    ("pool", &["calls", "served", "member", "state", "schedule", "data"]),
    ("runtime", &["ops", "lifecycle", "instance", "link", "handles", "deadline", "callback"]),
    ("executor", &["worker", "server", "protocol"]),
];

/// A module's names from the crate's root.
type Module = Vec<String>;

struct Source {
    file: PathBuf,
    module: Module,
    /// Without comments and unit tests.
    code: String,
    /// Each path into the crate that it names, from the root.
    paths: Vec<Module>,
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let is_module = |file: &PathBuf| file.extension().is_some_and(|it| it == "rs") && !file.ends_with("lib.rs");
    let read = |file: PathBuf| {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let module = name.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect();
        Source::new(module, &fs::read_to_string(&file).unwrap(), file)
    };
    files(&root).into_iter().filter(is_module).map(read).collect()
}

impl Source {
    fn new(module: Module, text: &str, file: PathBuf) -> Self {
        let lines = text.lines().take_while(|line| !line.starts_with("mod tests"));
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let mut source = Self { file, module, code, paths: Vec::new() };
        source.visit_file(&syn::parse_file(text).unwrap());
        source
    }

    fn add(&mut self, path: &[String]) {
        let supers = path.iter().take_while(|name| *name == "super").count();
        let whole = match path[0].as_str() {
            // A program is a crate of its own.
            "crate" if self.module[0] == "bin" => [&self.module[..2], &path[1..]].concat(),
            "crate" => path[1..].to_vec(),
            "self" => [&self.module, &path[1..]].concat(),
            "super" => [&self.module[..self.module.len() - supers], &path[supers..]].concat(),
            _ => return,
        };
        self.paths.push(whole);
    }

    fn add_tree(&mut self, mut path: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                self.add_tree(path, &it.tree);
            }
            UseTree::Group(it) => it.items.iter().for_each(|tree| self.add_tree(path.clone(), tree)),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.add(&path);
            }
            UseTree::Glob(_) => self.add(&path),
        }
    }
}

impl Visit<'_> for Source {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        visit::visit_path(self, path);
    }

    /// The only modules within a file are its unit tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

/// For each folder, which of its modules import from which, with a file that does. What a folder's own module defines
/// is shared by all those in it, and is not counted.
type Imports = BTreeMap<Module, BTreeMap<(String, String), PathBuf>>;

fn imports(sources: &[Source]) -> Imports {
    let modules: BTreeSet<&[String]> =
        sources.iter().flat_map(|source| (1..=source.module.len()).map(|depth| &source.module[..depth])).collect();
    let mut imports = Imports::new();
    for Source { file, module, paths, .. } in sources {
        for path in paths {
            let shared = module.iter().zip(path).take_while(|(ours, theirs)| ours == theirs).count();
            if shared < module.len() && path.get(..=shared).is_some_and(|other| modules.contains(other)) {
                let pair = (module[shared].clone(), path[shared].clone());
                imports.entry(module[..shared].to_vec()).or_default().insert(pair, file.clone());
            }
        }
    }
    imports
}

/// Each folder's imports that lie on a circle, or between two.
fn circles(imports: Imports) -> Vec<String> {
    let mut found = Vec::new();
    for (folder, mut pairs) in imports {
        loop {
            let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = pairs.keys().cloned().unzip();
            let before = pairs.len();
            pairs.retain(|(from, to), _| imported.contains(from) && importers.contains(to));
            if pairs.len() == before {
                break;
            }
        }
        found.extend(pairs.keys().map(|(from, to)| format!("{}: {from} imports from {to}", folder.join("/"))));
    }
    found
}

#[test]
fn a_layer_imports_only_from_those_below_it() {
    let sources = sources();
    let imports = imports(&sources);
    for (folder, layers) in LAYERS {
        let folder: Module = folder.split_terminator('/').map(str::to_owned).collect();
        let depth = |name: &str| layers.iter().position(|it| *it == name);
        for Source { file, module, .. } in sources.iter().filter(|source| source.module.starts_with(&folder)) {
            assert!(module.get(folder.len()).is_none_or(|name| depth(name).is_some()), "{file:?} is in no layer");
        }
        assert!(imports[&folder].len() >= layers.len() - 1, "few imports were recognised in {folder:?}");
        for ((from, to), file) in &imports[&folder] {
            assert!(depth(from) < depth(to), "{file:?} imports from {to}");
        }
    }
}

#[test]
fn no_modules_import_from_one_another_in_a_circle() {
    assert_eq!(circles(imports(&sources())), [""; 0]);
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let texts = [
        ("top/a", "use super::{b::B, d};"),
        ("top/b", "fn f() { crate::top::c::deep::g() }"),
        ("top/c/deep", "use super::super::a::*;"),
        ("top/d", "use super::Shared;"),
    ];
    let source = |(name, text): (&str, _)| Source::new(name.split('/').map(str::to_owned).collect(), text, name.into());
    let expected = ["top: a imports from b", "top: b imports from c", "top: c imports from a"];
    assert_eq!(circles(imports(&texts.map(source))), expected);
}

#[test]
fn pools_use_only_the_runtimes_operations_and_only_the_engine_knows_the_driver() {
    for Source { file, module, paths, .. } in sources() {
        for path in paths.iter().filter(|path| path.first() != module.first()) {
            match (module[0].as_str(), path[0].as_str()) {
                (_, "driver") => assert_eq!(module[0], "engine", "{file:?} knows the driver"),
                (_, "runtime") => assert_eq!(path[1], "ops", "{file:?} reaches into the runtime"),
                ("pool" | "ffi", "executor" | "engine") => panic!("{file:?} reaches past the runtime"),
                _ => {}
            }
        }
    }
}

#[test]
fn only_os_knows_the_system() {
    let signs = ["libc::", "rustix::", "std::os::", "link_section", "asm!", "\"/proc", "\"/dev", "\"/etc", "\"/usr"];
    let mut found = Vec::new();
    for Source { file, code, .. } in sources().iter().filter(|source| source.module[0] != "os") {
        found.extend(signs.iter().filter(|sign| code.contains(*sign)).map(|sign| format!("{file:?} has {sign}")));
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn each_path_that_the_architecture_page_names_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let is_path =
        |word: &&str| [".rs", ".js", "/"].iter().any(|end| word.ends_with(end)) && word.starts_with(char::is_lowercase);
    let paths: Vec<_> = page.split(['`', ' ', '\n']).filter(is_path).collect();
    assert!(paths.len() > 50, "few paths were recognised");
    for path in paths {
        assert!(["src", "bindings-node", ""].iter().any(|from| root.join(from).join(path).exists()), "{path}");
    }
}
