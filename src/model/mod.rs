//! Plain data: ids, commands, errors, module images and kernel signatures.

pub mod argument;
pub mod command;
pub mod ctype;
pub mod cubin;
pub mod declared;
pub mod device;
pub mod element;
pub mod error;
pub mod fatbin;
mod fields;
pub mod id;
pub mod image;
mod inferred;
pub mod loss;
pub mod mangled;
pub mod note;
pub mod parameter;
mod place;
pub mod pointers;
pub mod ptx;
pub mod request;
pub mod residency;
pub mod room;
pub mod shape;
pub mod signature;
pub mod text;
pub mod types;
pub mod uses;
pub mod value;
pub mod variables;

/// The library and the `cuhold` program work together only if theirs are the same.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
