//! Text: source and PTX as editors save them, and messages that must fit.

/// The text without a byte-order mark or final NULs. The error is to follow the text's name.
pub fn trimmed(bytes: &[u8]) -> Result<&[u8], String> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        return Err("is UTF-16 text; save it as ASCII or UTF-8".into());
    }
    let mut text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    while let [rest @ .., 0] = text {
        text = rest;
    }
    match memchr::memchr(0, text) {
        Some(at) => Err(format!("has a NUL at byte {at}, so it is not ASCII or UTF-8 text")),
        None => Ok(text),
    }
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
    fn a_mark_and_final_nuls_make_no_difference() {
        assert_eq!(trimmed("\u{feff}a\r\n\0\0".as_bytes()).unwrap(), b"a\r\n");
    }

    #[test]
    fn what_is_not_text_is_named() {
        for (saved, cause) in [(&b"\xff\xfea\0"[..], "UTF-16"), (b"ab\0c", "NUL at byte 2")] {
            assert!(trimmed(saved).unwrap_err().contains(cause));
        }
    }
}
