//! Turning NVRTC's log into an error that fits a message.

use memchr::memmem;

use crate::model::error::{Error, error};
use crate::model::text::start_of;

/// Leaves room in the last error for the rest of the message.
const SHOWN_BYTES: usize = 3000;
const SHOWN_LINE_CHARACTERS: usize = 400;

/// What editors and web pages put in a source unseen, and NVRTC calls only an "unrecognized token".
const STRAYS: [(&[u8], &str); 8] = [
    (b"\xef\xbb\xbf", "a byte-order mark; save the file as UTF-8 without one"),
    (b"\xff\xfe", "UTF-16 text; save the file as UTF-8"),
    (b"\xfe\xff", "UTF-16 text; save the file as UTF-8"),
    (b"\xc2\xa0", "a no-break space; type an ordinary one"),
    (b"\xe2\x80\x8b", "a zero-width space; delete it"),
    (b"\xe2\x80", "a typographic quote, dash or space; type a plain one"),
    (b"\x1a", "a Ctrl-Z; delete it"),
    (b"\x1b", "a terminal's colour code; delete it"),
];

const MISSING_HEADERS: &str = "If the missing header is CUDA's, install it beside NVRTC (with pip, \
    nvidia-cuda-runtime, nvidia-cuda-cccl and nvidia-cuda-crt), or give its folder as an include path. NVRTC has none \
    of the host's headers: use <cuda/std/cstdint> and the like.\n";

pub fn failure(name: &str, log: &[u8]) -> Error {
    let text = String::from_utf8_lossy(log);
    let mut shown = text.trim_end().to_owned();
    if shown.len() > SHOWN_BYTES {
        // Diagnostics are set apart by empty lines.
        let is_warning = |part: &&str| part.lines().next().is_some_and(|line| line.contains("): warning"));
        let lines = text.split("\n\n").filter(|part| !is_warning(part)).flat_map(str::lines);
        shown = lines.map(|line| line.chars().take(SHOWN_LINE_CHARACTERS).chain(['\n']).collect::<String>()).collect();
        shown = format!(
            "{}\n(The whole log has {} lines.)",
            start_of(&shown, SHOWN_BYTES).trim_end(),
            text.lines().count()
        );
    }
    let advice = stray(log).or(text.contains("open source file").then(|| MISSING_HEADERS.to_owned()));
    error!(Compile, "{name} did not compile. {}NVRTC's log:\n{shown}", advice.unwrap_or_default())
}

/// Looks in the source lines that the log quotes.
fn stray(log: &[u8]) -> Option<String> {
    let lines: Vec<_> = log.split(|&byte| byte == b'\n').collect();
    lines.windows(2).find_map(|pair| {
        let place = &pair[0][..memmem::find(pair[0], b": error: unrecognized token")?];
        let (_, cause) = STRAYS.iter().find(|(bytes, _)| memmem::find(pair[1], bytes).is_some())?;
        Some(format!("{} has {cause}.\n", String::from_utf8_lossy(place)))
    })
}
