//! The report: one JSON object a line, appended by every process that shares the file.

use std::fs::File;
use std::io::Write;

use serde_json::{Map, Value};

use crate::config;
use crate::counters::{self, PerProcess};

pub fn violation(what: &str) {
    PerProcess::Violations.bump();
    let line = line("violation", what.into());
    if !append(&line) {
        to_stderr(&line);
    }
}

pub fn summary() {
    let counts = counters::names().map(|name| (name.clone(), counters::read(&format!("own:{name}"), -1).into()));
    append(&line("summary", Map::from_iter(counts).into()));
}

/// Writes without the standard library's lock, which a fork may have left held.
pub fn to_stderr(text: &str) {
    // SAFETY: `text` is readable for its length.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

fn line(key: &str, value: Value) -> String {
    format!("{{\"pid\":{},\"{key}\":{value}}}\n", std::process::id())
}

/// Opens the file anew each time, so that the simulator holds no descriptor.
fn append(line: &str) -> bool {
    let Some(path) = config::variable("CUHOLD_SIM_REPORT") else { return false };
    File::options().append(true).create(true).open(path).and_then(|mut file| file.write_all(line.as_bytes())).is_ok()
}
