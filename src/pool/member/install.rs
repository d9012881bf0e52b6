//! Putting an asset on one member.

use std::sync::Arc;

use super::globals::{Globals, absent, upload};
use crate::model::error::{Result, error};
use crate::model::kernel::Kernel;
use crate::pool::data::asset::{Asset, Recipe};
use crate::runtime::ops::memory::{self, Contents};
use crate::runtime::ops::{close, device, module, stream};

/// An asset on one member.
pub enum Installed {
    Module { id: u64, kernels: Arc<[Kernel]> },
    Constant { id: u64, address: u64 },
}

impl Installed {
    pub fn id(&self) -> u64 {
        let (Self::Module { id, .. } | Self::Constant { id, .. }) = self;
        *id
    }
}

/// A variable gives `None`. After a failure, remove the asset's number from `globals`.
pub fn install(asset: &Asset, number: u32, device: u64, globals: &mut Globals) -> Result<Option<Installed>> {
    match &asset.recipe {
        Recipe::Module(images) => {
            let compute = device::properties(device)?.compute;
            let image = images.get(&Some(compute)).or(images.get(&None));
            let image = image.ok_or_else(|| error!(Internal, "a module has no image for this GPU"))?;
            let id = module::load(device, image)?;
            let kernels = module::kernels(id)?;
            globals.add_module(number, id).inspect_err(|_| drop(close(id)))?;
            asset.kernels.get_or_init(|| kernels.clone());
            Ok(Some(Installed::Module { id, kernels }))
        }
        Recipe::Constant(bytes) => {
            let id = memory::alloc(device, bytes.len() as u64, Contents::Unspecified)?;
            let address = fill(device, id, bytes).inspect_err(|_| drop(close(id)))?;
            Ok(Some(Installed::Constant { id, address }))
        }
        Recipe::Variable { name, bytes } => {
            // An accepted variable may be in no module, if it was found in one whose load then timed out.
            let is_found = globals.add_variable(number, name, *bytes)?;
            if is_found || asset.is_accepted() { Ok(None) } else { Err(absent(name)) }
        }
    }
}

/// Fills the whole buffer, waits for that, and gives its address.
fn fill(device: u64, id: u64, value: &[u8]) -> Result<u64> {
    memory::expose(id)?;
    let stream = stream::create(device)?;
    let filled = upload(stream, id, value).and_then(|()| stream::wait(stream, u32::MAX));
    let _ = close(stream);
    filled.and_then(|()| memory::address(id))
}
