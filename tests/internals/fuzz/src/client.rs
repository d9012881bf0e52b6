//! A pool's owner with two clients, of which one writes anything to the memory that it shares. The pool has no thread:
//! the script says when the owner looks, and what becomes of the runs.
//!
//! Each step is a byte for what happens, a byte for a length, and that many bytes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::serving::{JOBS, number};
use crate::model::argument::Role;
use crate::model::argument::value::Type;
use crate::model::error::error;
use crate::os::clock::Time;
use crate::os::events::Alarm;
use crate::os::socket::Packets;
use crate::pool::data::cargo::Cargo;
use crate::pool::data::keep_open::KeepOpen;
use crate::pool::data::layout::Layout;
use crate::pool::data::ticket::Ticket;
use crate::pool::schedule::Schedule;
use crate::pool::served::client::flights::Flights;
use crate::pool::served::owner::entrance::Entrance;
use crate::pool::served::owner::thread::Thread;
use crate::pool::served::owner::{Published, Register, Server};
use crate::pool::served::protocol::area::{Area, MAX_REQUEST_BYTES, Order, Share};
use crate::pool::served::protocol::catalog::{self, Interface};
use crate::pool::served::protocol::greeting::Terms;
use crate::pool::served::protocol::request::{self, Request};
use crate::pool::state::{Member, OpenPool, Pool};

const SUBMIT: u8 = 0;
const CANCEL: u8 = 1;
const COLLECT: u8 = 2;
const ORDER: u8 = 3;
const SCRIBBLE: u8 = 4;
const SERVE: u8 = 5;
const FINISH: u8 = 6;
const STEPS: u8 = 7;

const SHARE: Share = Share { runs: 3, bytes: 32 << 10 };

pub fn seeds() -> Vec<Vec<u8>> {
    let step = |what, bytes: &[u8]| [&[what, bytes.len() as u8], bytes].concat();
    let [serve, finish, collect] = [SERVE, FINISH, COLLECT].map(|what| step(what, &[]));
    let (submit, large) = (step(SUBMIT, &[1, 2]), step(SUBMIT, &[200, 250]));
    let order = |slot, request_bytes, from_end| step(ORDER, &[slot, request_bytes, from_end]);
    let scripts: [&[Vec<u8>]; 11] = [
        &[submit.clone(), submit.clone(), serve.clone(), step(CANCEL, &[1]), finish.clone(), serve.clone(), collect],
        &[submit.clone(), step(SCRIBBLE, &[2, 4, 0, 255]), serve.clone(), step(FINISH, &[1]), serve.clone()],
        &[submit.clone(), serve.clone(), order(0, 0, 0), step(FINISH, &[2]), order(0, 20, 0), serve.clone()],
        // More orders than the ring holds, a slot too many, a block with no room for a message, and a long request.
        &[step(SCRIBBLE, &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]), serve.clone()],
        &[order(3, 20, 0), serve.clone()],
        &[order(0, 20, 1), serve.clone(), order(1, 255, 0), serve.clone()],
        &[order(0, 255, 0), serve.clone()],
        // A block past the end, and a long message for the last block that there can be.
        &[order(0, 20, 255), serve.clone()],
        &[submit, step(CANCEL, &[0]), order(1, 254, 16), serve.clone(), step(FINISH, &[1]), serve.clone()],
        // The same request again, past the share; and at the end of the memory, where its buffers do not fit.
        &[large.clone(), order(1, 254, 0), serve.clone(), finish.clone(), finish.clone(), serve.clone()],
        &[large, step(CANCEL, &[0]), order(1, 254, 16), serve.clone(), finish, serve],
    ];
    scripts.map(<[_]>::concat).into()
}

struct Client {
    socket: Packets,
    area: Area,
    flights: Flights,
    keep_open: Arc<KeepOpen>,
    runs: Vec<(u32, Arc<Ticket>)>,
    latest_request: Vec<u8>,
}

impl Client {
    fn connect(door: &Packets, owner: &mut Thread) -> Self {
        let (socket, theirs) = Packets::pair().unwrap();
        door.send(&[0], Some(theirs)).unwrap();
        owner.see_to_sockets(Time(0));
        let area = Area::of_file(socket.receive().unwrap().1.unwrap(), SHARE).unwrap();
        let (flights, keep_open) = (Flights::new(&area), Arc::new(KeepOpen(Arc::default())));
        Self { socket, area, flights, keep_open, runs: Vec::new(), latest_request: Vec::new() }
    }

    fn submit(&mut self, input: &[u8], output_bytes: u64) {
        let sizes = [&[input.len() as u64][..], &[output_bytes], &[]];
        let (stamp, scalars) = (Interface::of(&JOBS[0]).stamp(), [number(Type::U32, 7)]);
        self.latest_request = Request::write("job", stamp, sizes, &[], scalars.iter()).unwrap();
        let request_bytes = self.latest_request.len() as u64;
        let ticket = Arc::new(Ticket::new(self.keep_open.clone(), Arc::new(Layout::of(sizes))));
        let block_bytes = request::block_bytes(request_bytes, &ticket.layout);
        let Some(Ok((slot, block))) = self.flights.reserve(&ticket, block_bytes, None) else { return };
        self.area.write(block, &self.latest_request);
        self.area.write(block + request::inputs_offset(request_bytes), input);
        self.flights.order(&self.area, slot, request_bytes as u32);
        self.runs.push((slot, ticket));
        self.runs.retain(|(_, ticket)| !ticket.is_settled());
    }

    fn cancel(&mut self, index: u8) {
        if let Some((slot, ticket)) = self.runs.get(usize::from(index)) {
            ticket.settle(Err(error!(Cancelled, "")));
            self.flights.cancel(&self.area, *slot, ticket);
        }
    }

    /// An order that its own accounts know nothing of. A length of 254 repeats its latest request, and 255 is too long.
    fn order(&mut self, slot: u8, length: u8, from_end: u8) {
        let blocks = self.area.blocks();
        let block = match from_end {
            0 => blocks.start,
            255 => blocks.end,
            _ => blocks.end - 256 * u64::from(from_end),
        };
        let request_bytes = match length {
            254 if block < blocks.end => {
                self.area.write(block, &self.latest_request);
                self.latest_request.len() as u32
            }
            255 => MAX_REQUEST_BYTES as u32 + 1,
            _ => length.into(),
        };
        self.area.put_order(self.flights.ordered, Order { slot: slot.into(), request_bytes, block });
        self.flights.ordered += 1;
    }

    /// `bytes` are whether in the head, a catalog or the blocks, two of offset, and what to write there.
    fn scribble(&self, bytes: &[u8]) {
        let [part, low, high, bytes @ ..] = bytes else { return };
        let [_, catalogs, blocks, _] = self.area.bounds.map(|bound| bound as usize);
        let parts = [(0, catalogs), (catalogs + catalog::MAX_BYTES as usize, 64), (blocks, 16 << 10)];
        let (start, size) = parts[usize::from(*part) % parts.len()];
        let at = start + usize::from(u16::from_le_bytes([*low, *high])) % size;
        // SAFETY: the range is in the mapping, which is valid in any state, and no other thread uses it.
        unsafe { self.area.mapping().start().add(at).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    fn collect(&mut self) -> bool {
        self.flights.take_answers(&self.area, &self.keep_open.0)
    }
}

fn new_owner(knocks: Packets) -> Thread {
    let pool = Pool {
        owner: 0,
        members: vec![Member::new(0)],
        schedule: Schedule::new(&[0], 1, 1, 1, 1).into(),
        staging: <_>::default(),
        changed: <_>::default(),
        watches: <_>::default(),
        has_workers: true,
        has_watchdog: false,
        ending: <_>::default(),
        is_given_up: false.into(),
    };
    let pool = OpenPool { keep_open: Arc::new(KeepOpen(pool.watches.clone())), pool: Arc::new(pool) };
    let published = Published::of(vec![("job".into(), JOBS[0].clone())]).unwrap();
    let server = Server {
        register: Register { published, clients: Vec::new() }.into(),
        ended: <_>::default(),
        has_ended_runs: false.into(),
        is_asleep: false.into(),
        is_stopping: false.into(),
        alarm: Alarm::new().unwrap(),
    };
    let entrance = Entrance::new(None, knocks, Terms { share: SHARE, group: None }, 2);
    Thread::new(Arc::new(pool), Arc::new(server), entrance).unwrap()
}

fn serve(owner: &mut Thread) {
    // News that came before it said that it sleeps has woken no one.
    if owner.server.has_ended_runs.load(SeqCst) || owner.connections.iter().any(|it| it.has_orders()) {
        owner.entrance.paused_until = Time::after(Duration::from_secs(30));
        owner.sleep();
        assert!(!owner.entrance.paused_until.has_passed(), "it slept through news");
    }
    owner.answer();
    owner.read_orders();
    owner.give_turns();
    for connection in &owner.connections {
        let unfinished = connection.client.counts.lock().unfinished;
        assert_eq!(unfinished, connection.slots.iter().flatten().count() as u64);
        assert!(
            connection.bytes <= SHARE.bytes && connection.waiting.len() + connection.admitted == unfinished as usize
        );
        assert!(connection.slots.iter().flatten().all(|it| u64::from(it.order.request_bytes) <= MAX_REQUEST_BYTES));
    }
}

/// The first run gives the first byte of its input all over its output, or fails at length, or is handed back.
fn finish(pool: &Pool, way: u8) {
    let Some(run) = pool.update(|schedule| schedule.withdraw(schedule.waiting.front()?.number)) else { return };
    let Cargo::Small(inputs) = &run.cargo else { panic!("a share has no room for a large run") };
    assert_eq!(inputs.len() as u64, run.layout.bytes_of(Role::Input));
    let outputs = vec![inputs.first().copied().unwrap_or_default(); run.layout.bytes_of(Role::Output) as usize];
    match way % 3 {
        0 => run.ticket.settle(Ok(run.ticket.pass_on(outputs))),
        1 => run.ticket.settle(Err(error!(Driver, "{}", "é".repeat(3000)))),
        _ => {}
    }
}

pub fn client(mut script: &[u8]) {
    let (knocks, door) = Packets::pair().unwrap();
    let mut owner = new_owner(knocks);
    let [mut wild, mut honest] = [(); 2].map(|()| Client::connect(&door, &mut owner));

    while let [what, length, rest @ ..] = script {
        let bytes;
        (bytes, script) = rest.split_at(rest.len().min(usize::from(*length)));
        let [first, second, third] = [0, 1, 2].map(|at| bytes.get(at).copied().unwrap_or(0));
        match what % STEPS {
            SUBMIT => wild.submit(&vec![first; 50 * usize::from(first)], 70 * u64::from(second)),
            CANCEL => wild.cancel(first),
            COLLECT => _ = wild.collect(),
            ORDER => wild.order(first, second, third),
            SCRIBBLE => wild.scribble(bytes),
            SERVE => serve(&mut owner),
            _ => finish(&owner.pool, first),
        }
    }
    let _ = wild.area.catalog().and_then(|bytes| catalog::read(&bytes));

    // The other's run waits at most for those that the first has in the pool, and for one more.
    honest.submit(&[42], 256);
    for _ in 0..SHARE.runs + 3 {
        serve(&mut owner);
        finish(&owner.pool, 0);
    }
    assert!(honest.collect());
    assert_eq!(honest.runs[0].1.outcome.get().map(Result::as_deref), Some(Ok(&[42; 256][..])));

    wild.socket.hang_up();
    owner.see_to_sockets(Time(0));
    serve(&mut owner);
    assert_eq!((owner.connections.len(), owner.load.turns, owner.load.bytes), (1, 0, 0));
    assert_eq!(owner.pool.lock().unfinished, 0);
}
