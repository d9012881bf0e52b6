//! Connecting to a pool, and reading its owner's greeting.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::flights::Flights;
use super::{OpenRemote, Remote};
use crate::model::error::{Error, Result, error, fail};
use crate::model::id::Kind;
use crate::os::events::{is_too_soon, wait_for_input};
use crate::os::fork::between_forks;
use crate::os::listener::{Address, is_of_other_type};
use crate::os::peer::{Peer, we_are_in};
use crate::os::socket::Packets;
use crate::os::{Descriptor, door};
use crate::pool::data::keep_open::KeepOpen;
use crate::pool::served::protocol::area::Area;
use crate::pool::served::protocol::greeting::{self, Terms};
use crate::runtime::ops::watch::WatchQueue;
use crate::runtime::ops::{self, Deadline, extension};

/// How soon it tries again when the owner has too many waiting to be greeted.
const RETRY: Duration = Duration::from_millis(1);
const WHAT: &str = "its owner to answer";

#[derive(Clone, Copy)]
pub enum Way<'a> {
    Path(&'a Path),
    /// To the pool that has this id, in this process or one that it was forked from.
    Door(u64),
}

pub fn connect(owner: u64, way: Way<'_>, timeout_ms: u32) -> Result<u64> {
    ops::instance::check(owner)?;
    let deadline = Deadline::new(timeout_ms)?;
    let name = match way {
        Way::Path(path) => format!("the pool at {path:?}"),
        Way::Door(id) => format!("the pool {id:#x}"),
    };
    let (socket, area) =
        enter(way, &deadline).map_err(|why| why.after(format_args!("could not connect to {name}: ")))?;
    let watches = Arc::<WatchQueue>::default();
    let keep_open = Arc::new(KeepOpen(watches.clone()));
    let flights = Flights::new(&area).into();
    let (collected, returned, has_returned, next_look, watcher) = Default::default();
    let remote = Arc::new(Remote {
        owner,
        name,
        socket,
        area,
        flights,
        collected,
        returned,
        has_returned,
        next_look,
        watches,
        watcher,
    });
    extension::insert(owner, Kind::Remote, Arc::new(OpenRemote { remote, keep_open }))
}

fn enter(way: Way<'_>, deadline: &Deadline) -> Result<(Packets, Area)> {
    let socket = loop {
        // A child that kept the socket would hide this process's death from the owner.
        let tried = between_forks(|| match way {
            Way::Path(path) => Address::of(path)?.connect(),
            Way::Door(id) => door::knock(id),
        });
        match tried? {
            Err(why) if is_too_soon(&why) => deadline.pause(WHAT, |_| std::thread::sleep(RETRY))?,
            tried => break tried.map_err(|why| unreachable_by(way, &why))?,
        }
    };
    let (message, file) = receive(&socket, deadline)?;
    let Terms { share, group } = greeting::read(&message)?;
    if let Way::Path(_) = way {
        check_owner(&socket, group)?;
    }
    let file = file.ok_or_else(|| error!(OutOfMemory, "this process has no descriptor to spare; check `ulimit -n`"))?;
    Ok((socket, Area::of_file(file, share)?))
}

fn receive(socket: &Packets, deadline: &Deadline) -> Result<(Vec<u8>, Option<Descriptor>)> {
    loop {
        match socket.receive() {
            Ok(received) if !received.0.is_empty() => return Ok(received),
            Err(why) if is_too_soon(&why) => deadline.pause(WHAT, |until| wait_for_input(socket, until))?,
            _ => fail!(Disconnected, "its owner has ended, or has no descriptor to spare"),
        }
    }
}

/// Anyone might listen at a path in a shared folder, and so be given our inputs.
fn check_owner(socket: &Packets, group: Option<u32>) -> Result<()> {
    let peer = Peer::of(socket).map_err(|why| error!(Internal, "could not tell who its owner is: {why}"))?;
    if !peer.is_root() && !peer.is_us_or_in(group.filter(|&group| we_are_in(group)), socket) {
        fail!(InvalidArgument, "it belongs to the user {}, who does not serve it to a group of ours", peer.user);
    }
    Ok(())
}

fn unreachable_by(way: Way<'_>, why: &io::Error) -> Error {
    match (way, why.kind()) {
        (Way::Door(_), io::ErrorKind::NotFound) => error!(
            InvalidArgument,
            "it was not listening when this process was forked, or its descriptor has been closed; connect by a path"
        ),
        (Way::Door(_), _) => error!(Disconnected, "its owner has ended, or has closed it"),
        (_, io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
            error!(Disconnected, "nothing listens there: {why}; has its owner started?")
        }
        (_, io::ErrorKind::PermissionDenied) => {
            error!(InvalidArgument, "{why}; it is for its owner's user, and for a group if its owner names one")
        }
        _ if is_of_other_type(why) => greeting::foreign(),
        _ => error!(InvalidArgument, "{why}"),
    }
}
