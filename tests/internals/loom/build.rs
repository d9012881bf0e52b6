//! Puts the stand-ins into a copy of the library's source, and each weakening behind a switch.

#[path = "../copied/mod.rs"]
mod copied;
#[allow(dead_code)]
#[path = "src/weakenings.rs"]
mod weakenings;

/// A file, some of its text, and what takes that text's place.
const EDITS: [(&str, &str, &str); 10] = [
    ("gate.rs", r#"#[unsafe(link_section = ".init_array")]"#, ""),
    ("gate.rs", r#"extern "C" fn close"#, r#"pub extern "C" fn close"#),
    ("os/bell.rs", "libc::syscall(libc::SYS_futex, self.0.as_ptr(), ", "crate::futex!(&self.0, "),
    // Time stands still, so that no timeout can make up for a lost wake-up.
    ("os/clock.rs", "libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now)", ""),
    ("executor/queue.rs", "CAPACITY: u64 =", "CAPACITY: u64 = 64; const _: u64 ="),
    ("executor/queue.rs", "ptr::copy_nonoverlapping(", "crate::stand_ins::memory::copy("),
    ("runtime/copier.rs", "PIECE: usize =", "PIECE: usize = 1; const _: usize ="),
    ("runtime/copier.rs", "ptr::copy_nonoverlapping(", "crate::stand_ins::memory::copy("),
    ("runtime/instance.rs", "Box::into_raw(", "crate::stand_ins::memory::into_raw("),
    ("runtime/instance.rs", "current.as_ref()", "crate::stand_ins::memory::as_ref(current)"),
];

fn main() {
    copied::copy_library(|name, mut text| {
        match name {
            "engine/mod.rs" => return "mod quiet;\npub use {crate::stand_ins::engine::*, quiet::*};".into(),
            "os/thread.rs" => return "pub use crate::stand_ins::thread::*;".into(),
            "os/exit.rs" => return "pub use crate::stand_ins::exit::*;".into(),
            _ => {}
        }
        let weakenings = weakenings::ALL.iter().enumerate().filter(|(_, weakening)| weakening.1 == name);
        for (index, (_, _, strong, weak)) in weakenings {
            if !text.contains(strong) {
                println!("cargo::warning=src/weakenings.rs names text that {name} does not have: {strong}");
            }
            let weak = format!("use std::sync::atomic::Ordering::*; {weak}");
            let either = format!("(if crate::is_weakened({index}) {{ {weak} }} else {{ {strong} }})");
            text = text.replacen(strong, &either, 1);
        }
        for (_, from, to) in EDITS.iter().filter(|edit| edit.0 == name) {
            assert!(text.contains(from), "{name} no longer has `{from}`");
            text = text.replace(from, to);
        }
        text.replace("std::sync::", "crate::stand_ins::sync::")
            .replace("std::thread::sleep(", "crate::stand_ins::thread::relax(")
            .replace("thread_local!", "crate::per_thread!")
    });
}
