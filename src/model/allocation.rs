//! Memory for what is as large as the host's input. A refusal is an error here, where elsewhere it ends the process.

use crate::model::error::{Bytes, Result, error};

/// A list that needs no memory of its own while it is as short as a run's mostly are.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;

pub fn reserve(memory: &mut Vec<u8>, bytes: u64) -> Result<()> {
    memory
        .try_reserve_exact(bytes as usize)
        .map_err(|_| error!(OutOfMemory, "could not allocate {} of host memory", Bytes(bytes)))
}

/// The copy has room for a final NUL.
pub fn copy_of(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    reserve(&mut copy, bytes.len() as u64 + 1)?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
