//! Sorting the caller's options into NVRTC's, the linker's, and those that say what to make.

use std::ffi::CString;

use super::floats::Floats;
use crate::model::error::{Result, fail};

/// The options whose value may be the next element, among those that are read here.
#[rustfmt::skip]
const WITH_VALUES: [&str; 17] = [
    "rdc", "relocatable-device-code", "maxrregcount", "Xptxas", "ptxas-options", "Xnvlink", "nvlink-options",
    "create-pch", "use-pch", "pch-dir", "pch-verbose", "pch-messages", "instantiate-templates-in-pch",
    "fmad", "ftz", "prec-div", "prec-sqrt",
];

#[derive(Debug, Default)]
pub struct Options {
    pub nvrtc: Vec<CString>,
    pub linker: Vec<CString>,
    pub is_relocatable: bool,
    pub is_lto: bool,
    pub floats: Floats,
}

impl Options {
    pub fn sort(given: &[CString]) -> Result<Self> {
        let mut sorted = Self::default();
        let mut rest = given.iter();
        while let Some(option) = rest.next() {
            let text = option.to_string_lossy();
            let flag = text.trim().strip_prefix('-').unwrap_or_default().trim_start_matches('-');
            let (name, value) = flag.split_once(['=', ' ']).map_or((flag, None), |(name, value)| (name, Some(value)));
            let next = (value.is_none() && WITH_VALUES.contains(&name)).then(|| rest.next()).flatten();
            let value = value.map(Into::into).or(next.map(|next| next.to_string_lossy())).unwrap_or_default();
            if sorted.take(name, value.trim(), &text)? {
                sorted.nvrtc.extend([option].into_iter().chain(next).cloned());
            }
        }
        Ok(sorted)
    }

    /// Says whether NVRTC is to have it.
    fn take(&mut self, name: &str, value: &str, option: &str) -> Result<bool> {
        let mut for_linker = |option: &str| self.linker.push(CString::new(option).expect("it came from a C string"));
        match (name, value) {
            ("arch" | "gpu-architecture", _) => {
                fail!(
                    InvalidArgument,
                    "the option {option:?} names an architecture; give that as the architecture instead"
                )
            }
            ("optix-ir" | "fdevice-syntax-only", _) => {
                fail!(InvalidArgument, "the option {option:?} would give no kernel that can be launched; leave it out")
            }
            ("rdc" | "relocatable-device-code", "true")
            | ("dc" | "device-c" | "ewp" | "extensible-whole-program", _) => {
                self.is_relocatable = true;
            }
            ("rdc" | "relocatable-device-code", "false") | ("dw" | "device-w", _) => self.is_relocatable = false,
            ("dlto" | "dlink-time-opt", _) => self.is_lto = true,
            ("Xnvlink" | "nvlink-options", _) => {
                if !self.floats.take_linkers(value) {
                    for_linker(value);
                }
            }
            // A precompiled header serves only the process that made it, and a helper that is killed would leave it.
            ("pch" | "gen-opt-lto", _) => {}
            _ if name.contains("pch") && WITH_VALUES.contains(&name) => {}
            _ => {
                match name {
                    "G" | "device-debug" => for_linker("-g"),
                    "lineinfo" | "generate-line-info" => for_linker("-lineinfo"),
                    "maxrregcount" => for_linker(&format!("-maxrregcount={value}")),
                    "Xptxas" | "ptxas-options" => for_linker(&format!("-Xptxas={value}")),
                    _ => self.floats.take(name, value),
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_goes_to_those_that_need_it() {
        let given = [c"-DX=pch", c"--pch-dir", c"d", c" -rdc", c"true", c"--maxrregcount 32", c"-Xnvlink=-O0", c"-pch"];
        let sorted = Options::sort(&given.map(CString::from)).unwrap();
        assert_eq!(sorted.nvrtc, [c"-DX=pch", c"--maxrregcount 32"].map(CString::from));
        assert_eq!(sorted.linker, [c"-maxrregcount=32", c"-O0"].map(CString::from));
        assert!(sorted.is_relocatable && !sorted.is_lto);
    }
}
