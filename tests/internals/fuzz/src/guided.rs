//! The long form, under libFuzzer. CUHOLD_FUZZ names the target.

#![no_main]

use std::sync::LazyLock;

use cuhold_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| Target::named(&std::env::var("CUHOLD_FUZZ").unwrap()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET.run(input));
