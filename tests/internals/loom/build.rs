//! Copies the library's source, with each weakening behind a switch.

use cuhold_copied::Wrapping;

#[path = "src/weakenings.rs"]
mod weakenings;

fn main() {
    println!("cargo::rustc-cfg=loom");
    let switched = weakenings::ALL.iter().enumerate().map(|(index, &(_, function, strong, weak))| Wrapping {
        function,
        expression: strong,
        before: format!("(if crate::is_weakened({index}) {{ use std::sync::atomic::Ordering::*; {weak} }} else {{ "),
        after: " })".to_owned(),
    });
    cuhold_copied::copy_library(&Vec::from_iter(switched));
}
