//! Kernels and their limits.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ctype::Declaration;
use super::element::Element;
use super::parameter::{Class, Parameter};
use super::residency::Residency;

/// The most bytes of parameters that any driver accepts.
pub const MAX_PARAMETER_BYTES: u32 = 32_764;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub function: u64,
    /// `None` when neither the image nor the driver can say. Shared, as a kernel is copied for each of its names.
    pub parameters: Option<Arc<[Parameter]>>,
    /// One for each parameter, or none. The host adds them.
    #[serde(skip)]
    pub declared: Arc<[Declaration]>,
    pub required_block: Option<[u32; 3]>,
    pub max_block_threads: u32,
    pub max_dynamic_shared_bytes: u32,
    pub required_cluster: Option<[u32; 3]>,
    /// It cannot be launched without clusters, though it may leave their size to the launch.
    pub needs_cluster: bool,
    /// The third of its `__launch_bounds__`.
    pub max_cluster_blocks: Option<u32>,
    /// It has `__block_size__`, so a launch's grid counts clusters, where others' count blocks.
    pub grid_counts_clusters: bool,
    /// `None` on a GPU that has no cooperative launches.
    pub residency: Option<Residency>,
    pub registers: u32,
    pub static_shared_bytes: u32,
    pub local_bytes: u32,
    pub constant_bytes: u32,
}

impl Kernel {
    /// Whether its parameters are in order, apart and within the limit.
    pub fn is_sound(&self) -> bool {
        let after = |end, next: &Parameter| next.offset.checked_add(next.bytes).filter(|_| next.offset >= end);
        let parameters = self.parameters.as_deref().unwrap_or_default();
        parameters.iter().try_fold(0, after).is_some_and(|end| end <= MAX_PARAMETER_BYTES)
    }

    /// Whether, as far as is known, it may write through a parameter to something that can hold an address.
    pub fn may_store_address(&self) -> bool {
        let may = |parameter: &Parameter| match parameter.class {
            // What is `const` may still hold a pointer to what is not.
            Class::Pointer(_, to) => matches!(to, Element::Any | Element::I64 | Element::U64),
            Class::Opaque | Class::Integer | Class::Signed | Class::Unsigned | Class::Struct => parameter.bytes >= 8,
            _ => false,
        };
        self.parameters.as_deref().is_none_or(|parameters| parameters.iter().any(may))
    }
}
