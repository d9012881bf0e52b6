//! The durable memory that a link's executor has, and what its loss does to that.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Link, staging};
use crate::executor;
use crate::model::loss::damages_memory;
use crate::model::work::command::{Command, Mark};
use crate::model::work::request::Resource;
use crate::os::clock::Time;
use crate::runtime::handles::contents::{Contents, Queued, Source, Write};

#[derive(Default)]
pub struct Durable {
    /// By the slab's key: its address in the executor, and how many buffers here are in it.
    slabs: FxHashMap<u64, (u64, usize)>,
    /// By address.
    buffers: BTreeMap<u64, Attached>,
    /// Those of the buffers, without variables.
    pub bytes: u64,
    /// When it last let go of a slab. Its memory is free only once the standby has done so too.
    pub released_at: Option<Time>,
    /// A write was unfinished at its loss, and may land until the executor has ended.
    pub has_stray_writes: bool,
    is_judged: bool,
    /// What is added to its streams' positions for the host, and will be on its replacement. So a durable stream never
    /// gives the same position twice.
    pub first_position: u64,
    pub next_first_position: u64,
}

struct Attached {
    contents: Arc<Contents>,
    handles: usize,
    /// For a variable: its module's handle.
    module: Option<u64>,
}

impl Durable {
    /// Where the executor has mapped a slab.
    pub fn address_of(&self, key: u64) -> Option<u64> {
        self.slabs.get(&key).map(|&(address, _)| address)
    }

    /// Notes a buffer in the slab that the executor has at `slab`, and gives the buffer's address.
    pub fn attach(&mut self, contents: &Arc<Contents>, slab: u64) -> u64 {
        self.slabs.entry(contents.slab.key).or_insert((slab, 0)).1 += 1;
        self.bytes += contents.bytes;
        self.note(contents, slab + contents.offset, None);
        slab + contents.offset
    }

    pub fn note(&mut self, contents: &Arc<Contents>, address: u64, module: Option<u64>) {
        let new = || Attached { contents: contents.clone(), handles: 0, module };
        self.buffers.entry(address).or_insert_with(new).handles += 1;
    }
}

impl Link {
    /// Notes a command that has been queued for the buffer at `address`, and ends at the mark.
    pub fn note_write(&self, contents: &Contents, address: u64, mut command: Command<'_>, end: Mark) {
        let Some((&mut to, bytes)) = command.target() else {
            // The host has accepted all of it.
            return contents.history.lock().trust();
        };
        let source = match command {
            Command::Upload { from, .. } if from.wrapping_sub(self.staging.address) < staging::BYTES as u64 => {
                Source::Staged(self.staging.memory.clone(), (from - self.staging.address) as usize)
            }
            Command::Fill { value, value_bytes, .. } => {
                Source::Value(value.to_le_bytes()[..value_bytes.into()].to_vec())
            }
            _ => Source::Fleeting,
        };
        let range = to - address..to - address + bytes;
        // Of a pitched write only the last byte is noted, which is what an unfinished upload leaves in doubt.
        let replaced = if let Command::Pitched(_) = command { range.end - 1..range.end } else { range.clone() };
        let write = Write { range, source };
        let queue = self.queue(end.stream).expect("an open stream is in its link");
        let queued = Queued { write, link: Arc::downgrade(&self.channel), queue, end: end.position };
        contents.history.lock().add(queued, replaced);
    }

    /// Destroys a durable buffer that no work uses, and its slab if it was the last there.
    pub(super) fn detach(&mut self, address: u64, bytes: u64) {
        // First, because the cause of a loss may need the name that is about to be forgotten.
        self.channel.notice_loss();
        let attached = self.durable.buffers.get_mut(&address).expect("each durable buffer is attached");
        attached.handles -= 1;
        let contents = attached.contents.clone();
        if attached.handles == 0 {
            self.durable.buffers.remove(&address);
            self.channel.names.lock().forget(Resource::Durable { address, bytes });
        }
        if self.channel.is_lost() && !self.durable.is_judged {
            self.judge(address, &contents, self.channel.spoilt_durables.read().as_deref());
        }
        self.durable.bytes -= bytes;
        let key = contents.slab.key;
        self.requests.destroy_holding(Resource::Durable { address, bytes }, contents);
        let (slab, count) = self.durable.slabs.get_mut(&key).expect("its slab is mapped");
        *count -= 1;
        if *count == 0 {
            self.requests.destroy(Resource::Slab(*slab));
            self.durable.slabs.remove(&key);
            self.durable.released_at = Some(Time::now());
        }
    }

    /// For a module that is being destroyed.
    pub(super) fn detach_variables(&mut self, module: u64) {
        self.durable.buffers.retain(|_, attached| attached.module != Some(module));
    }

    /// For a link that is lost: notes which contents are lost with it, and which writes are to be made again.
    pub fn judge_durables(&mut self) {
        if std::mem::replace(&mut self.durable.is_judged, true) {
            return;
        }
        let longest = self.streams.values().map(|stream| stream.writer.tail()).max().unwrap_or(0);
        self.durable.next_first_position = self.durable.first_position + longest + 1;
        let all = Vec::from_iter(self.durable.buffers.iter().map(|(&address, it)| (address, it.contents.clone())));
        // What has finished is read first, since a write spoils a buffer before it finishes.
        for (_, contents) in &all {
            self.interrupt(contents);
        }
        let spoilt = self.channel.spoilt_durables.read();
        for (address, contents) in &all {
            self.judge(*address, contents, spoilt.as_deref());
        }
    }

    fn interrupt(&mut self, contents: &Contents) {
        // Only a worker's death or a fault ends the first try. Otherwise it could land over a later write.
        let may_repeat = self.channel.has_worker() || executor::fault().is_some();
        self.durable.has_stray_writes |= contents.history.lock().interrupt(&self.channel, may_repeat);
    }

    fn judge(&mut self, address: u64, contents: &Contents, spoilt: Option<&[u64]>) {
        self.interrupt(contents);
        if spoilt.is_none_or(|spoilt| spoilt.contains(&address)) {
            contents.history.lock().doubt(0..contents.bytes);
        }
        if self.channel.check().is_err_and(|loss| damages_memory(&loss.message)) {
            contents.slab.condemn();
        }
    }
}
