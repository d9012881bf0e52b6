//! Calls on an instance as a whole.

use std::sync::Arc;

use crate::model::error::Result;
use crate::model::id::Kind;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::ids::never_issued;
use crate::runtime::handles::table::NO_LINK;
use crate::runtime::instance::Instance;
use crate::runtime::instance::settings::Settings;

pub fn read_environment(id: u64) -> Result<()> {
    let instance = Instance::of(id, Kind::Instance)?;
    instance.renew_environment(&mut instance.lock(), id, true)
}

/// Fails as any other call with this handle would, before it did anything.
pub fn check(id: u64) -> Result<()> {
    let kind = Kind::of(id).ok_or_else(|| never_issued(id))?;
    let mut state = Instance::of(id, kind)?.lock();
    if kind == Kind::Instance {
        return state.check_open(id);
    }
    if state.table.get(id)?.link == NO_LINK { Ok(()) } else { state.scope(id).map(drop) }
}

/// The deadline of a call that has no timeout of its own.
pub fn deadline(id: u64) -> Result<Deadline> {
    Instance::of(id, Kind::Instance)?.deadline()
}

/// Its settings, with the environment as it is now unless the instance already depends on its copy.
pub fn settings(id: u64) -> Result<Arc<Settings>> {
    let instance = Instance::of(id, Kind::Instance)?;
    let mut state = instance.lock();
    instance.renew_environment(&mut state, id, false)?;
    Ok(state.settings.clone())
}
