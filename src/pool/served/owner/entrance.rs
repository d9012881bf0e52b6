//! Letting clients in, by the socket or by the door.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::connection::Connection;
use super::{Client, Server};
use crate::diagnostics::log::log;
use crate::model::error::{Result, error, fail};
use crate::os::Descriptor;
use crate::os::clock::Time;
use crate::os::events::{Events, is_too_soon};
use crate::os::fork::between_forks;
use crate::os::listener::Listener;
use crate::os::peer::Peer;
use crate::os::process::is_packet_socket;
use crate::os::socket::{Packets, make_room_for_descriptors};
use crate::pool::served::protocol::area::Area;
use crate::pool::served::protocol::greeting::{self, Terms};

/// Keys among the thread's events. A connection's is its client's number.
pub const LISTENER: u64 = u64::MAX;
pub const DOOR: u64 = u64::MAX - 1;
/// How long it leaves the listener alone when it has no descriptor for a client.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Entrance {
    listener: Option<Listener>,
    knocks: Packets,
    terms: Terms,
    max_clients: usize,
    latest_number: u64,
    pub paused_until: Time,
}

impl Entrance {
    pub fn new(listener: Option<Listener>, knocks: Packets, terms: Terms, max_clients: usize) -> Self {
        Self { listener, knocks, terms, max_clients, latest_number: 0, paused_until: Time::NEVER }
    }

    pub fn open(&self, events: &Events) -> Result<()> {
        make_room_for_descriptors(&self.knocks, self.max_clients);
        events.add(&self.knocks, DOOR)?;
        self.listener.iter().try_for_each(|listener| events.add(listener, LISTENER))
    }

    pub fn resume_if_due(&mut self, events: &Events) {
        if let Some(listener) = self.listener.as_ref().filter(|_| self.paused_until.has_passed()) {
            self.paused_until = events.add(listener, LISTENER).map_or(Time::after(PAUSE), |()| Time::NEVER);
        }
    }

    /// For a door that a child has shut down.
    pub fn close_door(&self, events: &Events) {
        events.remove(&self.knocks);
    }

    /// Greets one client that is waiting at `key`, beside `count` others.
    pub fn take(&mut self, key: u64, count: usize, server: &Server, events: &Events) -> Option<Connection> {
        // A server forks its next child just as the last one connects.
        between_forks(|| self.greet(key, count, server, events))
    }

    fn greet(&mut self, key: u64, count: usize, server: &Server, events: &Events) -> Option<Connection> {
        let socket = if key == DOOR { self.answer_door() } else { self.accept(events) }?;
        let client = self.make_client(&socket, key, count).and_then(|client| {
            events.add(&socket, client.number)?;
            Ok(client)
        });
        match client {
            Ok(client) => {
                log!(Info, "client {} of a pool has connected, from process {}", client.number, client.peer.process);
                server.enrol(&client);
                // If this fails the client has gone, or is hung up on. Either is an event.
                if socket.send(&greeting::write(Ok(self.terms)), client.area.mapping().take_file()).is_err() {
                    socket.hang_up();
                }
                Some(Connection::new(client, socket))
            }
            Err(why) => {
                log!(Warn, "a client of a pool was refused: {}", why.message);
                let _ = socket.send(&greeting::write(Err(why)), None::<Descriptor>);
                None
            }
        }
    }

    fn answer_door(&self) -> Option<Packets> {
        self.knocks.receive().ok()?.1.filter(|socket| is_packet_socket(socket)).map(|socket| Packets(socket.into()))
    }

    fn accept(&mut self, events: &Events) -> Option<Packets> {
        let listener = self.listener.as_ref()?;
        match listener.accept() {
            Ok(socket) => return Some(socket),
            Err(why) if is_too_soon(&why) || why.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(why) => {
                log!(Warn, "a pool could not take a client: {why}");
                events.remove(listener);
                self.paused_until = Time::after(PAUSE);
            }
        }
        None
    }

    fn make_client(&mut self, socket: &Packets, key: u64, count: usize) -> Result<Arc<Client>> {
        let peer = Peer::of(socket).map_err(|why| error!(Internal, "its owner could not tell who this is: {why}"))?;
        // Only a fork of this process has the door, though it may since have become another user.
        if key != DOOR && !peer.is_us_or_in(self.terms.group, socket) {
            let user = peer.user;
            fail!(InvalidArgument, "the user {user} is not its owner's, nor in a group that its owner has named");
        }
        if count >= self.max_clients {
            fail!(OutOfMemory, "it has {count} clients, which is its owner's max_clients");
        }
        let area = Area::new(self.terms.share).map_err(|why| why.after(format_args!("its owner ")))?;
        self.latest_number += 1;
        Ok(Arc::new(Client { number: self.latest_number, peer, since: Time::now(), counts: <_>::default(), area }))
    }
}
