//! A queue, whose ring has 64 bytes here, and the post.

use std::sync::Arc;

use super::both;
use crate::executor::channel::Channel;
use crate::executor::queue::Header;
use crate::executor::{CAPACITY, Executor, Queue, Reader, Writer, encode};
use crate::model::command::Request;
use crate::model::error::error;
use std::memory::watch;

pub fn channel() -> Arc<Channel> {
    Executor::new(&<_>::default(), false, None).unwrap().channel
}

pub fn watch_ring(queue: &Queue) {
    watch(queue.region().start().wrapping_add(size_of::<Header>()), CAPACITY as usize);
}

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => loom::thread::yield_now(),
        }
    }
}

/// The third record wraps, and needs the room of the first.
pub fn records_arrive_whole_through_a_wrap() {
    let queue = channel().house.clone();
    watch_ring(&queue);
    let (mut writer, mut reader) = (Writer::new(queue.clone()), Reader::new(queue));
    let read = move || (1..=3).for_each(|byte| assert_eq!(poll(|| reader.take::<[u8; 24]>().unwrap()), [byte; 24]));
    both(read, || {
        for byte in 1..=3_u8 {
            let mut record = Vec::new();
            encode(&mut record, &[byte; 24], false);
            poll(|| writer.push(&record).ok());
        }
    });
}

/// A request with a region, and an answer too large for the queue.
pub fn mail_arrives_before_its_record() {
    let (host, answer) = (channel(), error!(Driver, "{:600}", "long"));
    let (executor, expected) = (host.clone(), answer.clone());
    let serve = move || {
        let mut requests = Reader::new(executor.requests.clone());
        let job = poll(|| executor.receive_request(&mut requests).unwrap());
        assert_eq!(job.region.unwrap().unwrap().bytes(), 7);
        executor.send_answer(&mut Writer::new(executor.answers.clone()), &(job.number, Err(answer))).unwrap();
    };
    both(serve, || {
        let (region, mut answers) = (Arc::new(host.map(7).unwrap()), Reader::new(host.answers.clone()));
        host.send_request(&mut Writer::new(host.requests.clone()), 5, Request::Memory, Some(region)).unwrap();
        let (number, result) = poll(|| host.receive_answer(&mut answers).unwrap());
        assert_eq!((number, result.unwrap_err()), (5, expected));
    });
}
