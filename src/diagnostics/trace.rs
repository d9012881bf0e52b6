//! The timeline: a file in Chrome's JSON array format, which needs no closing bracket.
//!
//! Every process that names the file appends to it, with no lock and no descriptor kept. Each event is padded to the
//! same size, which divides a page. The kernel cuts a write short only between pages, so a process that is killed
//! leaves no half event for the others to write after.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use once_cell::race::OnceBox;
use serde_json::{Value, json};

use super::log::log;
use crate::model::error::{Result, error};
use crate::model::text::start_of;
use crate::os::clock::Time;
use crate::os::environment::{self, TRACE};
use crate::os::{file, path_variable, private, thread, variable};

const EVENT_BYTES: usize = 512;
const FIRST_EVENT: &str = r#"[{"name":"cuhold_trace","ph":"M","pid":0,"tid":0,"args":{}}"#;
const DEFAULT_MIB: u64 = 512;
/// Room under the limit on file sizes, for others who are appending at the same moment.
const MARGIN: u64 = 4 << 20;
/// Above every thread's id.
const FIRST_TRACK: u32 = 1 << 22;

struct Target {
    path: PathBuf,
    limit: u64,
}

static TARGET: OnceBox<Target> = OnceBox::new();

/// Switches the timeline on, for the life of the process, if the variable says so.
pub fn start() -> Result<()> {
    let Some(name) = path_variable(TRACE).filter(|_| !is_on()) else { return Ok(()) };
    let mib = variable("CUHOLD_TRACE_MIB").map_or(Ok(DEFAULT_MIB), |text| {
        let mib = text.to_str().and_then(|text| text.parse().ok());
        mib.ok_or_else(|| error!(InvalidArgument, "CUHOLD_TRACE_MIB is {text:?}; set it to a whole number"))
    })?;
    let path = std::path::absolute(&name).and_then(|path| prepare(&path).map(|()| path));
    let path = path.map_err(|why| error!(InvalidArgument, "{TRACE} names {name:?}, which cannot be used: {why}"))?;
    environment::TRACE_PATH.get_or_init(|| Box::new(path.clone()));
    TARGET.get_or_init(|| Box::new(Target { path, limit: mib.saturating_mul(1 << 20) }));
    Ok(())
}

pub fn is_on() -> bool {
    TARGET.get().is_some()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(EVENT_BYTES - 1, b' ');
    bytes.push(b'\n');
    bytes
}

/// Those who race to begin a file all write the same bytes in the same place.
fn prepare(path: &Path) -> io::Result<()> {
    let mut file = file::open_at_once(File::options().read(true).write(true).create(true), path)?;
    let (facts, first, mut found) = (file.metadata()?, padded(FIRST_EVENT), vec![0; EVENT_BYTES]);
    match facts.len() {
        _ if !facts.is_file() => Err(io::Error::other("it is not a regular file")),
        _ if private::largest_file() < MARGIN => Err(io::Error::other("`ulimit -f` is too low")),
        0 => file.write_all(&first),
        bytes if bytes % EVENT_BYTES as u64 == 0 && file.read_exact(&mut found).is_ok() && found == first => Ok(()),
        _ => Err(io::Error::other("it holds something other than a timeline of cuhold's; remove it or name another")),
    }
}

impl Target {
    fn append(&self, events: &[u8]) -> io::Result<()> {
        let open = || file::open_at_once(File::options().append(true), &self.path);
        let measured = |file: File| io::Result::Ok((file.metadata()?.len(), file));
        // Removing or emptying the file begins a new timeline.
        let (bytes, mut file) = match open().and_then(measured) {
            Ok(begun @ (1.., _)) => begun,
            _ => prepare(&self.path).and_then(|()| open()).and_then(measured)?,
        };
        if bytes + events.len() as u64 > self.limit.min(private::largest_file().saturating_sub(MARGIN)) {
            return Err(io::Error::other("it is full; see CUHOLD_TRACE_MIB"));
        }
        file.write_all(events)
    }
}

/// A row of the timeline: a process's id above a thread's id or a number of our own.
#[derive(Clone, Copy)]
pub struct Track(pub u64);

impl Track {
    fn of(row: u32) -> Self {
        Self(u64::from(std::process::id()) << 32 | u64::from(row))
    }

    pub fn issue() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(FIRST_TRACK);
        Self::of(NEXT.fetch_add(1, Relaxed))
    }

    fn this_thread() -> Self {
        Self::of(thread::id())
    }

    pub fn name(self, name: &str) {
        Events::one(self, json!({ "ph": "M", "name": "thread_name", "args": { "name": name } }));
    }
}

/// Events that are to be written together.
#[derive(Default)]
pub struct Events(Vec<u8>);

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

impl Events {
    fn one(track: Track, event: Value) {
        let mut events = Self::default();
        events.add(track, event);
        events.write();
    }

    pub fn span(&mut self, track: Track, category: &str, name: &str, [start, end]: [Time; 2], details: Value) {
        let ts = microseconds(start.0);
        let dur = microseconds(end.0.saturating_sub(start.0));
        self.add(track, json!({ "ph": "X", "cat": category, "name": name, "ts": ts, "dur": dur, "args": details }));
    }

    fn add(&mut self, track: Track, mut event: Value) {
        event["pid"] = (track.0 >> 32).into();
        event["tid"] = (track.0 as u32).into();
        loop {
            let text = format!(",{event}");
            let excess = text.len().saturating_sub(EVENT_BYTES - 1);
            match longest_text(&mut event).filter(|longest| excess > 0 && !longest.is_empty()) {
                // A byte may take six when it is escaped.
                Some(longest) => {
                    let kept = longest.len().saturating_sub(excess.div_ceil(6));
                    longest.truncate(start_of(longest, kept).len());
                }
                None => return self.0.extend(padded(&text)),
            }
        }
    }

    pub fn write(self) {
        static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
        if let Some(target) = TARGET.get().filter(|_| !self.0.is_empty())
            && let Err(why) = target.append(&self.0)
            && !HAS_COMPLAINED.swap(true, Relaxed)
        {
            log!(Warn, "the timeline {:?} is missing events: {why}", target.path);
        }
    }
}

fn longest_text(value: &mut Value) -> Option<&mut String> {
    match value {
        Value::String(text) => Some(text),
        Value::Object(fields) => fields.values_mut().filter_map(longest_text).max_by_key(|text| text.len()),
        _ => None,
    }
}

/// Notes what this thread has been doing since `start`.
pub fn span(name: &str, start: Time, details: impl FnOnce() -> Value) {
    if is_on() {
        let mut events = Events::default();
        events.span(Track::this_thread(), "host", name, [start, Time::now()], details());
        events.write();
    }
}

/// Notes something that has just happened to the whole process.
pub fn moment(name: &str, details: impl FnOnce() -> Value) {
    if is_on() {
        let ts = microseconds(Time::now().0);
        let event = json!({ "ph": "i", "s": "p", "cat": "host", "name": name, "ts": ts, "args": details() });
        Events::one(Track::this_thread(), event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters_and_stays_json() {
        for piece in ["a", "\u{1}", "\"", "\\", "é", "😀", "\n"] {
            let mut events = Events::default();
            let text = piece.repeat(2000);
            events.span(Track(u64::MAX), "host", &text, [Time(1), Time::NEVER], json!({ "cause": text }));
            assert_eq!(events.0.len(), EVENT_BYTES);
            let event: Value = serde_json::from_slice(&events.0[1..]).unwrap();
            let name = event["name"].as_str().unwrap();
            assert!(text.starts_with(name) && event["ph"] == "X", "{event}");
        }
    }
}
