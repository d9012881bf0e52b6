//! Handles: their ids, an instance's table of them, and what each stands for. This is data, under the instance's lock.

pub mod contents;
pub mod covered;
pub mod graph;
pub mod ids;
pub mod made;
pub mod object;
pub mod order;
pub mod pinned;
pub mod place;
pub mod recipes;
pub mod slab;
pub mod table;
pub mod uses;
pub mod view;
