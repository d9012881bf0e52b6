//! The first message that a host and a worker each send: "cuhold", the version, and then the sender's process id or
//! the reason why it cannot work. The version comes first in every release.

use std::fmt::Display;
use std::path::Path;

use crate::model::VERSION;
use crate::model::error::{Error, error};

pub fn greeting(id_or_reason: impl Display) -> String {
    format!("cuhold {VERSION} {id_or_reason}")
}

pub enum Greeting {
    /// Its id, which can be signalled: to `kill`, 0 and below would be groups of processes.
    Ready(u32),
    Failed(String),
    OtherVersion(String),
    Silent,
    Foreign,
}

impl Greeting {
    pub fn read(message: &[u8]) -> Self {
        let text = String::from_utf8_lossy(message);
        match text.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["cuhold", VERSION, rest] => match rest.parse::<i32>() {
                Ok(id @ 1..) => Self::Ready(id as u32),
                _ => Self::Failed(rest.to_owned()),
            },
            ["cuhold", version, ..] if version != VERSION => Self::OtherVersion(version.to_owned()),
            [""] => Self::Silent,
            _ => Self::Foreign,
        }
    }

    /// Why `program` is of no use as a worker. `status` and `last_words` are parts of a sentence, or empty.
    pub fn into_error(self, program: &Path, status: &str, last_words: &str) -> Error {
        match self {
            Self::Failed(why) => error!(OutOfMemory, "in the worker, {why}"),
            Self::OtherVersion(version) => {
                error!(Internal, "{program:?} is version {version}, but the library is {VERSION}; reinstall cuhold")
            }
            Self::Silent if last_words.is_empty() => {
                error!(Internal, "{program:?} ended without an answer{status}: it was killed, or is not `cuhold`")
            }
            Self::Silent => error!(Internal, "{program:?} ended without an answer{status}{last_words}"),
            Self::Ready(_) | Self::Foreign => error!(
                Internal,
                "{program:?} did not answer as the `cuhold` program does{status}{last_words}; reinstall cuhold"
            ),
        }
    }
}
