//! What a pool puts on each member, and again after each restart: modules, constant buffers, and variables to find.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::model::error::{Error, Result, Status};
use crate::model::kernel::Kernel;
use crate::os::lock::Lock;

pub enum Recipe {
    /// An image for each compute capability, or one for all.
    Module(BTreeMap<Option<[u32; 2]>, Vec<u8>>),
    Constant(Vec<u8>),
    /// To be found in each module, earlier or later, that has it. Its values travel with the runs.
    Variable {
        name: Vec<u8>,
        bytes: u64,
    },
}

pub struct Asset {
    pub recipe: Recipe,
    /// A module's kernels, as the first member to load it found them.
    pub kernels: OnceLock<Arc<[Kernel]>>,
    /// What the call that gave it returns, or `None` while that waits. Until then a failure to install it fails that
    /// call. Afterwards it is the member's own fault.
    pub verdict: Lock<Option<Result<()>>>,
}

impl Asset {
    pub fn is_accepted(&self) -> bool {
        *self.verdict.lock() == Some(Ok(()))
    }

    /// Says whether the asset's caller is still waiting, and so takes the failure.
    pub fn refuse(&self, why: &Error) -> bool {
        // Looking for a variable cannot cause a loss, so the member just looks again after its restart.
        if why.status == Status::DeviceLost && matches!(self.recipe, Recipe::Variable { .. }) {
            return false;
        }
        self.verdict.lock().get_or_insert_with(|| Err(why.clone())).is_err()
    }
}
