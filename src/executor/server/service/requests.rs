//! What the service thread does for each request.

use std::sync::Arc;

use super::Service;
use crate::engine::{self, Stream};
use crate::executor::protocol::board::lane_of;
use crate::executor::protocol::queue::Queue;
use crate::executor::server::feeder;
use crate::executor::server::shared::{Feed, Shared, feed_key};
use crate::executor::server::threads::spawn;
use crate::model::array::is_array;
use crate::model::error::{Result, error};
use crate::model::image::Image;
use crate::model::image::variables;
use crate::model::work::request::{Reply, Request, Resource};
use crate::os::fork::Uninherited;
use crate::os::memory::Mapping;

impl Service {
    pub(super) fn perform(
        &mut self,
        request: Request,
        region: Option<Arc<Mapping>>,
        descriptor: Option<Arc<Uninherited>>,
    ) -> Result<Reply> {
        let Shared { context, stamps, .. } = &*self.shared;
        Ok(match (request, region) {
            (Request::CreateStream { stream, priority }, Some(region)) => {
                self.create_stream(stream, priority, Queue::over(region)?)?;
                Reply::Made(Resource::Stream(stream))
            }
            (Request::Allocate { bytes }, _) => {
                let address = self.memory.allocate(bytes)?;
                self.report_buffer(address, bytes)?
            }
            (Request::AllocateArray(array), _) => {
                let address = self.memory.trimming(|| context.arrays.create(array))?;
                self.report_buffer(address, array.rows().bytes())?
            }
            (Request::MakeView { number, address, .. }, Some(region)) => {
                // SAFETY: as for a load.
                let description = postcard::from_bytes(unsafe { region.contents() });
                let description = description.map_err(|why| error!(Internal, "a view cannot be read: {why}"))?;
                // SAFETY: the host has checked it against its buffer, which it frees only after the view.
                Reply::Words(unsafe { self.views.create(context, number, address, &description) }?)
            }
            (Request::Pin { bytes, is_read_only }, Some(region)) => {
                Reply::Made(Resource::Pinned { address: self.pinned.pin(region, is_read_only)?, bytes })
            }
            (Request::Load { .. }, Some(region)) => {
                // SAFETY: the host filled the region before it sent the request, and does not touch it again.
                let image = unsafe { region.contents() };
                let (module, kernels) = engine::load(context, image)?;
                let constants = Image::check(without_nul(image)).map(variables::constants).unwrap_or_default();
                self.shared.change_spoilt(|spoilt| spoilt.add_module(module, &kernels, constants));
                Reply::Loaded(Resource::Module(module), kernels)
            }
            (Request::Global { module }, Some(region)) => {
                // SAFETY: as for a load.
                let name = unsafe { region.contents() };
                // SAFETY: a module is unloaded only after the requests that were sent before.
                let (address, bytes) = unsafe { engine::global(context, module, name) }?;
                let name = String::from_utf8_lossy(without_nul(name));
                self.shared.change_spoilt(|spoilt| spoilt.add_variable(module, &name, address..address + bytes));
                Reply::Range { address, bytes }
            }
            (Request::AddGraph { graph }, Some(region)) => {
                // SAFETY: as for a load.
                self.shared.graphs.add(graph, unsafe { region.contents() }).map(|()| Reply::Done)?
            }
            (Request::Occupancy { function, threads, shared_bytes }, _) => {
                // SAFETY: a module is unloaded only after the requests that were sent before.
                let (threads, blocks) = unsafe { engine::occupancy(context, function, threads, shared_bytes) }?;
                Reply::Occupancy { threads, blocks }
            }
            (Request::Mapped { address }, _) => {
                let (mapped, bytes) = self.pinned.mapped(address)?;
                self.shared.change_spoilt(|spoilt| spoilt.add_pinned(mapped, address..address + bytes));
                Reply::Range { address: mapped, bytes }
            }
            // SAFETY: a module is unloaded only after the requests that were sent before.
            (Request::Attribute(which), _) => Reply::Number(unsafe { engine::attribute(context, which) }?),
            (Request::Prefer { function, wish }, _) => {
                // SAFETY: likewise.
                unsafe { engine::prefer(context, function, wish) }.map(|()| Reply::Done)?
            }
            (Request::Priority { stream }, _) => {
                let feed = self.shared.feeds.lock().get(&feed_key(stream)).cloned();
                Reply::Number(feed.ok_or_else(|| error!(Internal, "a stream is missing"))?.stream.priority()?.into())
            }
            (Request::Memory, _) => self.usage()?,
            (Request::Trim, _) => self.memory.trim().map(|()| Reply::Done)?,
            (Request::Elapsed { start, end }, _) => {
                // SAFETY: only this thread destroys stamps.
                Reply::Elapsed { milliseconds: unsafe { stamps.elapsed(context, start, end) }? }
            }
            (request, _) => self.perform_for_slab(request, descriptor)?,
        })
    }

    /// The answer to an allocation, which had too little memory if it has no address.
    fn report_buffer(&self, address: Option<u64>, bytes: u64) -> Result<Reply> {
        let Some(address) = address else { return self.usage() };
        self.shared.change_spoilt(|spoilt| spoilt.add_buffer(address, bytes));
        Ok(Reply::Made(Resource::Buffer { address, bytes }))
    }

    pub(super) fn usage(&self) -> Result<Reply> {
        self.memory.usage().map(|(total, free)| Reply::Memory { total, free })
    }

    pub(super) fn create_stream(&mut self, number: u64, priority: i32, queue: Arc<Queue>) -> Result<()> {
        let lane = lane_of(number);
        let shared = self.shared.clone();
        if self.feeders[lane].is_none() {
            let feeder = spawn(c"cuhold-feeder", shared.channel.clone(), move || feeder::run(&shared, lane), || ())?;
            self.feeders[lane] = Some(feeder);
        }
        let feed = Arc::new(Feed {
            stream: Stream::create(&self.shared.context, priority, queue.track())?,
            queue,
            caller: <_>::default(),
            opening: <_>::default(),
            is_opened: false.into(),
        });
        self.shared.feeds.lock().insert(feed_key(number), feed);
        Ok(())
    }

    pub(super) fn destroy(&mut self, resource: Resource) -> Result<()> {
        let is_alive = self.prepare_to_destroy();
        self.shared.change_spoilt(|spoilt| spoilt.forget(resource));
        let Shared { context, stamps, feeds, slabs, graphs, .. } = &*self.shared;
        // SAFETY: the host destroys each thing once, after the work that uses it; and see `prepare_to_destroy`.
        unsafe {
            match resource {
                Resource::Stream(number) => {
                    let feed = feeds.lock().remove(&feed_key(number));
                    let opening = feed.as_ref().and_then(|feed| feed.opening.lock().take());
                    let closed = opening.filter(|_| !context.is_stranded()).map_or(Ok(()), |opening| opening.close());
                    closed.and(feed.filter(|_| is_alive).map_or(Ok(()), |feed| feed.stream.destroy()))
                }
                Resource::Pinned { address, .. } => self.pinned.unpin(context, address),
                // The library thread has destroyed it.
                Resource::Object(_) => Ok(()),
                Resource::Graph(number) => graphs.destroy(number, is_alive),
                Resource::Durable { .. } => Ok(()),
                Resource::Slab(_) | Resource::Foreign(_) if context.is_stranded() => Ok(()),
                Resource::Foreign(number) => self.bridges.destroy(number),
                Resource::Slab(address) => slabs.destroy(&mut self.memory, address, is_alive),
                _ if !is_alive => Ok(()),
                Resource::Stamp(number) | Resource::Loan(Some(number)) => stamps.destroy(context, number),
                Resource::Loan(None) => Ok(()),
                Resource::Module(module) => {
                    slabs.forget_variables(module);
                    let replays = feeds.lock().values().map(|feed| feed.stream.drop_graphs()).fold(Ok(()), Result::and);
                    replays.and(engine::unload(context, module))
                }
                Resource::View(number) => self.views.destroy(context, number),
                Resource::Buffer { address, .. } if is_array(address) => context.arrays.destroy(address),
                Resource::Buffer { address, .. } => self.memory.free(address),
            }
        }
    }
}

fn without_nul(bytes: &[u8]) -> &[u8] {
    bytes.strip_suffix(b"\0").unwrap_or(bytes)
}
