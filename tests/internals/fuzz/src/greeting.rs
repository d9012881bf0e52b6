//! A worker's first message. The host will signal the process that it names.

use crate::executor::worker::launch;
use crate::model::VERSION;
use crate::model::error::Status;
use crate::os::relay::Relay;
use crate::os::socket::Packets;

pub fn seeds() -> Vec<Vec<u8>> {
    let ours = ["4321", "0", "-1", "2147483648", "could not start a thread"].map(|rest| (VERSION, rest));
    ours.iter().chain(&[("9.9.9", "4321")]).map(|(version, rest)| format!("cuhold {version} {rest}").into()).collect()
}

pub fn greeting(input: &[u8]) {
    let (ours, theirs) = Packets::pair().unwrap();
    theirs.send(input, None).unwrap();
    // The host reads no more than this.
    let read = &input[..input.len().min(512)];
    let rest = read.strip_prefix(format!("cuhold {VERSION} ").as_bytes());
    // To `kill`, 0 and below are groups of processes.
    let named = rest.and_then(|rest| str::from_utf8(rest).ok()?.parse::<i32>().ok()).filter(|&id| id > 0);
    let (relay, errors) = Relay::new().unwrap();
    match launch(&<_>::default(), (theirs, errors), &ours, &relay) {
        Ok(worker) => assert_eq!(Some(worker.id() as i32), named),
        Err(error) => {
            assert_eq!(named, None);
            assert_eq!(error.status, if rest.is_some() { Status::OutOfMemory } else { Status::Internal });
        }
    }
}
