//! What the host sends to an executor: commands for a stream, and requests outside any.

pub mod command;
pub mod graph;
pub mod pointers;
pub mod request;
pub mod rows;

/// Serde would otherwise write a slice one element at a time.
#[inline(always)]
fn as_block<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
