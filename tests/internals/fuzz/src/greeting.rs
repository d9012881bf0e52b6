//! A worker's first message. The host will signal the process that it names.

use crate::executor::worker::greeting::Greeting;
use crate::model::VERSION;
use crate::model::error::Status;

pub fn seeds() -> Vec<Vec<u8>> {
    let ours = ["4321", "0", "-1", "2147483648", "could not start a thread"].map(|rest| (VERSION, rest));
    ours.iter().chain(&[("9.9.9", "4321")]).map(|(version, rest)| format!("cuhold {version} {rest}").into()).collect()
}

pub fn greeting(input: &[u8]) {
    let rest = input.strip_prefix(format!("cuhold {VERSION} ").as_bytes());
    // To `kill`, 0 and below are groups of processes.
    let named = rest.and_then(|rest| str::from_utf8(rest).ok()?.parse::<i32>().ok()).filter(|&id| id > 0);
    match Greeting::read(input) {
        Greeting::Ready(id) => assert_eq!(Some(id as i32), named),
        other => {
            assert_eq!(named, None);
            let status = other.into_error("cuhold".as_ref(), "", "").status;
            assert_eq!(status, if rest.is_some() { Status::OutOfMemory } else { Status::Internal });
        }
    }
}
