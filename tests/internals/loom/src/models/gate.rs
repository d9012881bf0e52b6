//! The gate. A driver call reads the driver's state, and what follows `close` at exit overwrites it.

use super::{both, spawn};
use crate::gate::{self, Pass};
use crate::model::error::Result;
use std::memory::Pair;

fn call(driver: Pair, pass: Result<Pass>) {
    if let Ok(_pass) = pass {
        assert_eq!(driver.get(), [0, 0], "the driver was called after exit");
    }
}

pub fn exit_waits_for_calls_and_lets_no_more_in() {
    let driver = Pair::zeroed();
    spawn(move || call(driver, gate::pass_to_open()));
    spawn(move || {
        gate::close();
        driver.set([1, 1]);
        assert!(gate::check().is_err());
    });
    call(driver, gate::pass());
}

pub fn a_guest_that_exits_waits_only_for_others() {
    let driver = Pair::zeroed();
    spawn(move || {
        let _pass = gate::guest_pass().unwrap();
        gate::close();
        driver.set([1, 1]);
    });
    call(driver, gate::pass());
}

pub fn threads_agree_on_the_generation() {
    let claim = || (gate::generation(), gate::claim_driver());
    let (theirs, ours) = both(claim, claim);
    assert!(ours.0 != 0 && ours.1.is_ok() && ours == theirs && ours.0 == gate::generation());
}
