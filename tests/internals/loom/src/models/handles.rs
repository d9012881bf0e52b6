//! The instances' slots, and the table of handles.

use super::both;
use crate::model::error::{Result, Status};
use crate::model::id::{self, Kind};
use crate::runtime::handles::object::Object;
use crate::runtime::handles::table::{Entry, NO_LINK};
use crate::runtime::instance::Instance;
use crate::runtime::instance::settings::Settings;
use crate::runtime::instance::state::Report;
use crate::runtime::ops::instance::check;
use crate::runtime::ops::{close, init, shutdown};

fn new_instance() -> u64 {
    init(Settings::default()).unwrap()
}

fn new_handle(instance: u64) -> u64 {
    let entry = Entry { link: NO_LINK, ordinal: 0, object: Object::Image(<_>::default()) };
    Instance::of(instance, Kind::Instance).unwrap().lock().table.insert(entry).unwrap()
}

fn status(result: Result<()>) -> Option<Status> {
    result.err().map(|error| error.status)
}

pub fn racing_inits_get_slots_of_their_own() {
    let (theirs, ours) = both(new_instance, new_instance);
    assert_eq!((id::slot(theirs) + id::slot(ours), check(theirs), check(ours)), (1, Ok(()), Ok(())));
}

/// Serial numbers are also issued without the lock.
pub fn a_handle_is_closed_once_and_no_id_is_issued_twice() {
    let instance = new_instance();
    let (handle, ids) = (new_handle(instance), Instance::of(instance, Kind::Instance).unwrap().ids);
    let (theirs, ours) = both(
        move || (status(close(handle)), ids.serial().unwrap()),
        || (status(close(handle)), id::serial(new_handle(instance))),
    );
    assert_eq!(theirs.0.xor(ours.0), Some(Status::Closed));
    assert_ne!(theirs.1, ours.1);
}

pub fn an_old_handle_is_dead_in_a_reused_slot() {
    let old = new_instance();
    let handle = new_handle(old);
    let end = move || shutdown(old, u32::MAX, &mut Report::default()).unwrap();
    let ((), (new, own)) = both(end, || {
        let new = new_instance();
        let own = new_handle(new);
        end();
        (new, own)
    });
    assert_ne!(id::slot(new_instance()), id::slot(new));
    assert_eq!(
        [old, handle, new, own].map(check).map(status),
        [Some(Status::Closed), Some(Status::Closed), None, None]
    );
}
