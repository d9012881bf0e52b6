//! How floats are computed. For LTO-IR that is the linker's to decide, once for all its inputs.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use crate::model::error::{Result, fail};

struct Setting {
    nvrtc: &'static str,
    linker: &'static str,
    by_default: bool,
    with_fast_math: bool,
}

const SETTINGS: [Setting; 4] = [
    Setting { nvrtc: "fmad", linker: "fma", by_default: true, with_fast_math: true },
    Setting { nvrtc: "ftz", linker: "ftz", by_default: false, with_fast_math: true },
    Setting { nvrtc: "prec-div", linker: "prec-div", by_default: true, with_fast_math: false },
    Setting { nvrtc: "prec-sqrt", linker: "prec-sqrt", by_default: true, with_fast_math: false },
];

/// What a call's options say.
#[derive(Debug, Default)]
pub struct Floats {
    is_fast: bool,
    given: [Option<bool>; SETTINGS.len()],
}

impl Floats {
    /// Passes over an option that is about something else.
    pub fn take(&mut self, name: &str, value: &str) {
        self.is_fast |= name == "use_fast_math";
        if let Some(at) = SETTINGS.iter().position(|setting| setting.nvrtc == name) {
            self.given[at] = Some(matches!(value, "true" | "1"));
        }
    }

    /// The same for an option of the linker's, which refuses to be given one twice. Says whether it was taken.
    pub fn take_linkers(&mut self, option: &str) -> bool {
        let Some((name, value @ ("0" | "1"))) = option.trim_start_matches('-').split_once('=') else { return false };
        let at = SETTINGS.iter().position(|setting| setting.linker == name);
        at.inspect(|&at| self.given[at] = Some(value == "1")).is_some()
    }

    fn each(&self) -> impl Iterator<Item = (&'static Setting, Option<bool>)> {
        let or_fast = |(setting, given): (&'static Setting, Option<bool>)| {
            (setting, given.or(self.is_fast.then_some(setting.with_fast_math)))
        };
        SETTINGS.iter().zip(self.given).map(or_fast)
    }

    /// For an object's note: the settings that were given, by NVRTC's names.
    pub fn to_note(&self) -> BTreeMap<String, bool> {
        self.each().filter_map(|(setting, given)| Some((setting.nvrtc.to_owned(), given?))).collect()
    }

    /// The linker's options. What the call leaves open is taken from the inputs' notes, which must then agree.
    pub fn for_link(&self, inputs: &[(&CStr, BTreeMap<String, bool>)]) -> Result<Vec<CString>> {
        let mut options = Vec::new();
        for (&Setting { nvrtc, linker, by_default, .. }, given) in self.each() {
            let first_with = |value| inputs.iter().find(|(_, own)| *own.get(nvrtc).unwrap_or(&by_default) == value);
            let value = match (given, first_with(true), first_with(false)) {
                (Some(given), ..) => given,
                (None, Some((on, _)), Some((off, _))) => fail!(
                    Compile,
                    "{on:?} is compiled with --{nvrtc}=true and {off:?} with --{nvrtc}=false, but they are optimised \
                     together; give this compile the one that all are to have"
                ),
                (None, ..) if first_with(!by_default).is_some() => !by_default,
                (None, ..) => continue,
            };
            options.push(CString::new(format!("-{linker}={}", u8::from(value))).expect("it has no NUL"));
        }
        Ok(options)
    }
}
