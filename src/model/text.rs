//! Text: source and PTX as editors save them, and messages that must fit.

use std::borrow::Cow;

use super::error::Error;
use super::room::reserve;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const CTRL_Z: u8 = 0x1a;

/// The text without a byte-order mark, final NULs or a final Ctrl-Z. The error follows the text's name.
pub fn trimmed(mut bytes: &[u8]) -> Result<&[u8], String> {
    while let Some(rest) = bytes.strip_prefix(BYTE_ORDER_MARK) {
        bytes = rest;
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..] = bytes {
        return Err("is UTF-16 text; save it as ASCII or UTF-8".into());
    }
    while let [rest @ .., 0 | CTRL_Z] = bytes {
        bytes = rest;
    }
    match memchr::memchr(0, bytes) {
        Some(at) => Err(format!("has a NUL at byte {at}, so it is not ASCII or UTF-8 text")),
        None => Ok(bytes),
    }
}

/// The trimmed text, with LF at the end of each line. A compiler takes a CR alone for a space.
pub fn plain(bytes: &[u8], not_text: impl FnOnce(String) -> Error) -> Result<Cow<'_, [u8]>, Error> {
    let text = trimmed(bytes).map_err(not_text)?;
    if memchr::memchr(b'\r', text).is_none() {
        return Ok(text.into());
    }
    let mut lines = Vec::new();
    reserve(&mut lines, text.len() as u64)?;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let (mut body, end) = line.strip_suffix(b"\n").map_or((line, None), |body| (body, Some(b'\n')));
        while let (Some(rest), Some(_)) = (body.strip_suffix(b"\r"), end) {
            body = rest;
        }
        lines.extend(body.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).chain(end));
    }
    Ok(lines.into())
}

/// As much of the text as fits in `bytes`, in whole characters.
pub fn start_of(text: &str, bytes: usize) -> &str {
    &text[..(0..=bytes.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)]
}

/// As much of the text's end as fits in `bytes`.
pub fn end_of(text: &str, bytes: usize) -> &str {
    (text.len().saturating_sub(bytes)..).find_map(|start| text.get(start..)).unwrap_or_default()
}

/// As much of the text's start and end as fits in `bytes`.
pub fn without_middle(text: &str, bytes: usize) -> String {
    let half = bytes.saturating_sub(3) / 2;
    if text.len() <= bytes { text.to_owned() } else { format!("{}...{}", start_of(text, half), end_of(text, half)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!([0, 1, 2, 3, 9].map(|bytes| start_of("aé", bytes)), ["", "a", "a", "aé", "aé"]);
    }

    #[test]
    fn marks_and_line_ends_make_no_difference() {
        for saved in ["a\n\nb\n", "\u{feff}a\r\n\r\nb\r\n\0", "a\r\rb\r", "a\r\r\n\nb\r\n\x1a"] {
            assert_eq!(&*plain(saved.as_bytes(), |why| panic!("{why}")).unwrap(), b"a\n\nb\n", "{saved:?}");
        }
    }

    #[test]
    fn what_is_not_text_is_named() {
        for (saved, cause) in [(&b"\xff\xfea\0"[..], "UTF-16"), (b"\0a\0b", "UTF-16"), (b"ab\0c", "NUL at byte 2")] {
            assert!(trimmed(saved).unwrap_err().contains(cause));
        }
    }
}
