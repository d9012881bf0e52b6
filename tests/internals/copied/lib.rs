//! For the build scripts of crates that test the library's insides.
//!
//! It copies `src/` into `OUT_DIR`, without its unit tests, and with every item and field visible to the whole crate.
//! The crate's root then includes `library.rs` from there. The source is parsed, so neither its layout nor its files'
//! names matter, and its lines keep their numbers.

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, ImplItem, Item, Visibility};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../src");

/// Text to put around an expression. The build fails unless exactly one function of that name has the expression, and
/// there the first occurrence is taken.
pub struct Wrapping {
    pub function: &'static str,
    pub expression: &'static str,
    pub before: String,
    pub after: String,
}

pub fn copy_library(wrappings: &[Wrapping]) {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = Path::new(&env::var_os("OUT_DIR").unwrap()).to_owned();
    let _ = fs::remove_dir_all(out.join("src"));
    let mut matches = vec![0; wrappings.len()];
    copy(Path::new(SOURCE), &out.join("src"), wrappings, &mut matches);

    let problems = wrappings.iter().zip(matches).filter(|&(_, count)| count != 1);
    let problems =
        problems.map(|(it, count)| format!("{count} functions `{}` have `{}`\n", it.function, it.expression));
    let problems = String::from_iter(problems);
    assert!(problems.is_empty(), "each of these must name one place in src/:\n{problems}");
    fs::write(out.join("library.rs"), declarations(&out.join("src"))).unwrap();
}

/// The crate's private modules. The public one exports C functions, which a test's program must not.
fn declarations(root: &Path) -> String {
    let mut text = String::new();
    for item in parse(&Path::new(SOURCE).join("lib.rs")).1.items {
        if let Item::Mod(module) = item
            && matches!(module.vis, Visibility::Inherited)
        {
            let name = module.ident.to_string();
            let file = if root.join(&name).is_dir() { format!("{name}/mod.rs") } else { format!("{name}.rs") };
            let file = root.join(file);
            text += &format!("#[allow(warnings, clippy::all, clippy::restriction)] #[path = {file:?}] mod {name};\n");
        }
    }
    text
}

fn parse(file: &Path) -> (String, syn::File) {
    let text = fs::read_to_string(file).unwrap();
    let syntax = syn::parse_file(&text).unwrap_or_else(|why| panic!("{file:?}: {why}"));
    (text, syntax)
}

fn copy(from: &Path, to: &Path, wrappings: &[Wrapping], matches: &mut [usize]) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in from.read_dir().unwrap() {
            let name = entry.unwrap().file_name();
            copy(&from.join(&name), &to.join(&name), wrappings, matches);
        }
    } else if from.extension().is_some_and(|extension| extension == "rs") {
        let (mut text, syntax) = parse(from);
        let mut editor = Editor { wrappings, matches, edits: Vec::new() };
        syntax.items.iter().for_each(|item| editor.open_item(item));
        // From the end, so that the earlier places stay where they were.
        editor.edits.sort_by_key(|(place, _)| place.start);
        for (place, new) in editor.edits.into_iter().rev() {
            text.replace_range(place, &new);
        }
        fs::write(to, text).unwrap();
    } else {
        fs::copy(from, to).unwrap();
    }
}

/// Collects the edits of one file.
struct Editor<'a> {
    wrappings: &'a [Wrapping],
    matches: &'a mut [usize],
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn open_item(&mut self, item: &Item) {
        match item {
            Item::Const(it) => self.open(&it.vis, it.const_token.span),
            Item::Enum(it) => self.open(&it.vis, it.enum_token.span),
            Item::Mod(it) if it.ident == "tests" => self.edits.push((it.span().byte_range(), String::new())),
            Item::Mod(it) => self.open(&it.vis, it.mod_token.span),
            Item::Static(it) => self.open(&it.vis, it.static_token.span),
            Item::Type(it) => self.open(&it.vis, it.type_token.span),
            Item::Fn(it) => {
                self.open(&it.vis, it.sig.span());
                self.wrap(&it.sig, &it.block);
            }
            Item::Struct(it) => {
                self.open(&it.vis, it.struct_token.span);
                for field in &it.fields {
                    self.open(&field.vis, field.ident.as_ref().map_or(field.ty.span(), |name| name.span()));
                }
            }
            Item::Impl(block) => {
                for item in &block.items {
                    match item {
                        ImplItem::Const(it) if block.trait_.is_none() => self.open(&it.vis, it.const_token.span),
                        ImplItem::Fn(it) => {
                            if block.trait_.is_none() {
                                self.open(&it.vis, it.sig.span());
                            }
                            self.wrap(&it.sig, &it.block);
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// `next` is what follows the visibility.
    fn open(&mut self, visibility: &Visibility, next: Span) {
        match visibility {
            Visibility::Public(_) => {}
            Visibility::Restricted(it) => self.edits.push((it.span().byte_range(), "pub(crate)".to_owned())),
            Visibility::Inherited => self.insert(next.byte_range().start, "pub(crate) "),
        }
    }

    fn insert(&mut self, at: usize, text: &str) {
        self.edits.push((at..at, text.to_owned()));
    }

    fn wrap(&mut self, signature: &syn::Signature, body: &syn::Block) {
        for (index, wrapping) in self.wrappings.iter().enumerate().filter(|(_, it)| signature.ident == it.function) {
            let wanted = words(&syn::parse_str(wrapping.expression).expect(wrapping.expression));
            let mut search = Search { wanted, found: None };
            search.visit_block(body);
            if let Some(place) = search.found {
                self.matches[index] += 1;
                self.insert(place.start, &wrapping.before);
                self.insert(place.end, &wrapping.after);
            }
        }
    }
}

/// Its tokens, without their layout.
fn words(expression: &Expr) -> String {
    expression.to_token_stream().to_string().replace(' ', "").replace(",)", ")")
}

struct Search {
    wanted: String,
    found: Option<Range<usize>>,
}

impl Visit<'_> for Search {
    fn visit_expr(&mut self, expression: &Expr) {
        if self.found.is_none() && words(expression) == self.wanted {
            self.found = Some(expression.span().byte_range());
        }
        visit::visit_expr(self, expression);
    }
}
