//! Which GPUs `CUDA_VISIBLE_DEVICES` shows, and in what order.

use std::sync::OnceLock;

use crate::config;
use crate::status::{Code, INVALID_DEVICE, NO_DEVICE};

static FIXED: OnceLock<Vec<usize>> = OnceLock::new();

fn from_environment(installed: usize) -> Result<Vec<usize>, Code> {
    let list = std::env::var_os("CUDA_VISIBLE_DEVICES");
    slots(list.as_ref().map(|list| list.to_string_lossy()).as_deref(), installed)
}

/// Settles this process's ordinals, and says how many there are.
pub fn fix(installed: usize) -> Result<usize, Code> {
    let slots = from_environment(installed)?;
    Ok(FIXED.get_or_init(|| slots).len())
}

/// The slot behind an ordinal. Follows the environment until [`fix`] is called.
pub fn slot_if_any(ordinal: usize) -> Option<usize> {
    match FIXED.get() {
        Some(slots) => slots.get(ordinal).copied(),
        None => from_environment(config::get().ok()?.devices).ok()?.get(ordinal).copied(),
    }
}

pub fn slot(ordinal: usize) -> usize {
    slot_if_any(ordinal).expect("an ordinal is checked before it is used")
}

/// The UUID of the GPU in a slot. Slots differ in the first byte, so a short prefix names one.
pub fn uuid(slot: usize) -> [u8; 16] {
    let mut uuid = *b"?\xc0\xff\xeecuhold-simgp";
    uuid[0] = 0xa0 + slot as u8;
    uuid
}

/// The slot behind each ordinal. The list ends at the first entry that names no GPU.
fn slots(variable: Option<&str>, installed: usize) -> Result<Vec<usize>, Code> {
    let mut slots = Vec::new();
    let Some(list) = variable else {
        return if installed == 0 { Err(NO_DEVICE) } else { Ok((0..installed).collect()) };
    };
    let by_uuid = list.starts_with("GPU-");
    for entry in list.split(',') {
        let slot = if by_uuid { named(entry, installed) } else { numbered(entry) };
        match slot.filter(|&slot| slot < installed) {
            Some(slot) if slots.contains(&slot) => return Err(INVALID_DEVICE),
            Some(slot) => slots.push(slot),
            None => break,
        }
    }
    if slots.is_empty() { Err(NO_DEVICE) } else { Ok(slots) }
}

fn numbered(entry: &str) -> Option<usize> {
    entry.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn named(entry: &str, installed: usize) -> Option<usize> {
    let prefix = entry.strip_prefix("GPU-")?.replace('-', "").to_ascii_lowercase();
    let hex = |slot| format!("{:032x}", u128::from_be_bytes(uuid(slot)));
    let mut matches = (0..installed).filter(|&slot| !prefix.is_empty() && hex(slot).starts_with(&prefix));
    matches.next().filter(|_| matches.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_gpus_are_reordered_by_number_or_uuid() {
        assert_eq!(slots(None, 3), Ok(vec![0, 1, 2]));
        assert_eq!(slots(Some("2,0,-1,1"), 3), Ok(vec![2, 0]));
        assert_eq!(slots(Some("GPU-a2c0ffee-6375,GPU-a1"), 3), Ok(vec![2, 1]));
        assert_eq!(slots(Some("GPU-a"), 3), Err(NO_DEVICE), "an ambiguous prefix names nothing");
        assert_eq!(slots(Some("1,2,1"), 3), Err(INVALID_DEVICE));
        assert_eq!(slots(None, 0), Err(NO_DEVICE));
    }
}
