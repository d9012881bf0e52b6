//! The host's side: instances, handles, checking arguments, and waiting.
//!
//! Each module here imports only from those declared after it. The rest of the crate sees only `ops`.

pub mod ops;

mod lifecycle;

mod instance;

mod link;

mod handles;

mod deadline;

mod callback;
