//! What a pool puts on each member, and again after each restart: modules, constant buffers, and variables to find.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::globals::{Globals, absent, upload};
use super::lease_of;
use super::seat::Phase;
use crate::model::error::{Error, Result, Status, error};
use crate::model::id::Kind;
use crate::model::room::copy_of;
use crate::model::signature::Kernel;
use crate::os::lock;
use crate::runtime::compile::Order;
use crate::runtime::instance::with;
use crate::runtime::memory::{self, Contents};
use crate::runtime::wait::Deadline;
use crate::runtime::{close, module, stream};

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
    /// `None` while its caller waits. Until then a member's failure is the caller's, and afterwards the member's own.
    pub verdict: Mutex<Option<Result<()>>>,
}

/// An asset on one member.
pub enum Installed {
    Module { id: u64, kernels: Arc<[Kernel]> },
    Constant { id: u64, address: u64 },
}

pub fn load(pool: u64, image: &[u8]) -> Result<()> {
    module::check_size(image)?;
    add(pool, Recipe::Module([(None, copy_of(image)?)].into())).map(drop)
}

/// Compiles once for each kind of GPU in the pool.
pub fn compile(pool: u64, order: &Order<'_>) -> Result<()> {
    let lease = lease_of(pool)?;
    let deadline = order.deadline(lease.0.instance)?;
    let kinds: BTreeMap<_, _> =
        lease.0.lock().seats.iter().filter_map(|seat| seat.info.clone()).map(|info| (info.compute, info)).collect();
    let compile = |(compute, info)| Ok((Some(compute), order.compile(lease.0.owner, Some(&info), &deadline)?));
    add_by(pool, Recipe::Module(kinds.into_iter().map(compile).collect::<Result<_>>()?), &deadline).map(drop)
}

/// Gives the index by which jobs name it.
pub fn constant(pool: u64, bytes: &[u8]) -> Result<u32> {
    add(pool, Recipe::Constant(copy_of(bytes)?))
}

pub(super) fn add(pool: u64, recipe: Recipe) -> Result<u32> {
    add_by(pool, recipe, &lease_of(pool)?.0.instance.deadline()?)
}

fn add_by(pool: u64, recipe: Recipe, deadline: &Deadline) -> Result<u32> {
    let pool = &lease_of(pool)?.0;
    let asset = Arc::new(Asset { recipe, kernels: OnceLock::new(), verdict: Mutex::default() });
    let number = pool.update(|schedule| {
        schedule.latest_asset_number = schedule.latest_asset_number.checked_add(1)?;
        schedule.assets.insert(schedule.latest_asset_number, asset.clone());
        Some(schedule.latest_asset_number)
    });
    let number = number.ok_or_else(|| error!(OutOfMemory, "this pool has been given 2^32 things; make a new one"))?;
    let result = pool.wait(deadline, "the pool's members to finish their runs and take it", |schedule| {
        let mut ready = schedule.seats.iter().filter(|seat| matches!(seat.phase, Phase::Ready)).peekable();
        let is_installed = ready.peek().is_some() && ready.all(|seat| seat.installed >= number);
        let mut verdict = lock(&asset.verdict);
        *verdict = verdict.take().or(schedule.check().err().map(Err)).or(is_installed.then_some(Ok(())));
        verdict.clone()
    });
    if result.is_err() {
        pool.update(|schedule| schedule.assets.remove(&number));
    }
    result.map(|()| number)
}

impl Asset {
    /// Says whether the asset's caller is still waiting, and so takes the failure.
    pub(super) fn refuse(&self, why: &Error) -> bool {
        // Looking for a variable cannot cause a loss, so the member just looks again after its restart.
        if why.status == Status::DeviceLost && matches!(self.recipe, Recipe::Variable { .. }) {
            return false;
        }
        lock(&self.verdict).get_or_insert_with(|| Err(why.clone())).is_err()
    }

    /// After a failure, remove the number from `globals`.
    pub(super) fn install(&self, number: u32, device: u64, globals: &mut Globals) -> Result<Option<Installed>> {
        match &self.recipe {
            Recipe::Module(images) => {
                let compute = with(device, Kind::Device, |scope| Ok(scope.link.info.compute))?;
                let image = images.get(&Some(compute)).or(images.get(&None));
                let (id, kernels) =
                    load_on(device, image.ok_or_else(|| error!(Internal, "a module has no image for this GPU"))?)?;
                globals.add_module(number, id).inspect_err(|_| drop(close(id)))?;
                self.kernels.get_or_init(|| kernels.clone());
                Ok(Some(Installed::Module { id, kernels }))
            }
            Recipe::Constant(bytes) => {
                let id = memory::alloc(device, bytes.len() as u64, Contents::Unspecified)?;
                let address = fill(device, id, bytes).inspect_err(|_| drop(close(id)))?;
                Ok(Some(Installed::Constant { id, address }))
            }
            Recipe::Variable { name, bytes } => {
                // One that was accepted may have been only in a module whose load then timed out.
                let is_wanted = globals.add_variable(number, name, *bytes)? || *lock(&self.verdict) == Some(Ok(()));
                if is_wanted { Ok(None) } else { Err(absent(name)) }
            }
        }
    }
}

impl Installed {
    pub fn id(&self) -> u64 {
        let (Self::Module { id, .. } | Self::Constant { id, .. }) = self;
        *id
    }
}

pub(super) fn load_on(device: u64, image: &[u8]) -> Result<(u64, Arc<[Kernel]>)> {
    let id = module::load(device, image)?;
    with(id, Kind::Module, |scope| Ok((id, scope.module(id)?.kernels.clone())))
}

/// Fills the whole buffer, waits for that, and gives its address.
fn fill(device: u64, id: u64, value: &[u8]) -> Result<u64> {
    let address = memory::expose(id).and_then(|()| memory::address(id))?;
    let stream = stream::create(device)?;
    (upload(stream, id, value).and_then(|()| stream::wait(stream, u32::MAX)), close(stream)).0.map(|()| address)
}
