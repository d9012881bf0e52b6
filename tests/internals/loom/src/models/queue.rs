//! A queue, whose ring has 64 bytes here, and attachments.

use std::memory::watch;
use std::sync::Arc;

use super::both;
use crate::executor::protocol::channel::Channel;
use crate::executor::protocol::queue::Header;
use crate::executor::{CAPACITY, Executor, Queue, Reader, Writer, encode};
use crate::model::error::error;
use crate::model::work::command::Command;
use crate::model::work::request::Request;

pub fn channel() -> Arc<Channel> {
    Executor::in_process(Arc::default(), true).unwrap().channel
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
    let queue = channel().zeroing.clone();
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

/// The first command finishes while it is being looked at, and the third needs its room.
pub fn the_writer_overwrites_no_command_that_is_being_inspected() {
    let channel = channel();
    let queue = channel.zeroing.clone();
    watch_ring(&queue);
    let mut record = Vec::new();
    let command = Command::Copy { to: u64::MAX, from: u64::MAX, bytes: 1 };
    encode(&mut record, &command, false);
    let mut writer = Writer::new(queue.clone());
    writer.push(&record).unwrap();
    writer.push(&record).unwrap();
    let inspect = move || queue.each_unfinished(|seen| seen == command || panic!("{seen:?} was never written"));
    both(inspect, || {
        writer.queue.done.publish(record.len() as u64, &channel.progress);
        writer.push(&record).unwrap();
    });
}

/// A request with a region, and an answer too large for the queue.
pub fn an_attachment_arrives_before_its_record() {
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
