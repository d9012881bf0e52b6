//! JavaScript's values and errors, to and from C's.

pub mod external;
pub mod failure;
pub mod packed;
pub mod records;
pub mod returned;
pub mod values;
