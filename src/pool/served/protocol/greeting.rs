//! The only message that the owner sends, with the shared memory's descriptor if it takes the client.
//!
//! The owner speaks first and reads no reply, so a client cannot keep it waiting. The first line is the same in every
//! release, but for its version.

use serde::{Deserialize, Serialize};

use super::area::Share;
use crate::model::VERSION;
use crate::model::error::{Error, Result, error, fail};
use crate::model::text::start_of;

const START: &str = "cuhold pool ";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub share: Share,
    /// The group that may connect.
    pub group: Option<u32>,
}

pub fn write(terms: Result<Terms>) -> Vec<u8> {
    // A socket's messages are read into 512 bytes.
    let terms = terms.map_err(|mut why| {
        why.message.truncate(start_of(&why.message, 400).len());
        why
    });
    postcard::to_extend(&terms, format!("{START}{VERSION}\n").into_bytes()).expect("a vector has room")
}

pub fn foreign() -> Error {
    error!(InvalidArgument, "what listens there is not a pool of cuhold's")
}

pub fn read(message: &[u8]) -> Result<Terms> {
    let mut lines = message.strip_prefix(START.as_bytes()).ok_or_else(foreign)?.splitn(2, |&byte| byte == b'\n');
    let version = String::from_utf8_lossy(lines.next().unwrap_or_default());
    if version != VERSION {
        fail!(Unsupported, "its owner has cuhold {version:?}, but this process has {VERSION:?}; they must be the same");
    }
    let terms: Result<Terms> = postcard::from_bytes(lines.next().unwrap_or_default()).map_err(|_| foreign())?;
    terms.and_then(|terms| terms.share.check().map(|()| terms).map_err(|_| foreign()))
}
