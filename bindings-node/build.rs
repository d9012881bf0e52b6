//! Links the addon to `libcuhold.so`.

use std::env;
use std::path::Path;

fn main() {
    let manifest = env::var("CARGO_MANIFEST_DIR").unwrap();
    let root = Path::new(&manifest).parent().unwrap();
    println!("cargo::rustc-link-search=native={}", root.join("dist/lib").display());
    println!("cargo::rustc-link-lib=dylib=cuhold");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-rpath,$ORIGIN");
    // Our threads and callbacks may outlive the Worker that loaded the addon.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // generate.js names a new folder each time, so that the addon is recompiled and napi-derive writes its types.
    println!("cargo::rerun-if-env-changed=NAPI_TYPE_DEF_TMP_FOLDER");
}
