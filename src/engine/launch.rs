//! Launching kernels: one at a time, or a sequence as a graph.

use std::ptr;
use std::sync::Arc;

use super::call::call;
use super::context::Context;
use super::convention::{Call, Conventions};
use super::objects::name_of;
use crate::diagnostics::log::log;
use crate::driver::Driver;
use crate::driver::sys::CUlaunchAttributeID::{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
use crate::driver::sys::*;
use crate::model::error::{Error, Result, Status};
use crate::model::kernel::shape::Shape;
use crate::model::work::command::Launch;

/// A stream keeps the graphs of this many sequences. A job has one for each size of batch.
const KEPT_GRAPHS: usize = 96;

fn attributes(shape: Shape) -> Vec<CUlaunchAttribute> {
    let attribute = |id, set: &dyn Fn(&mut CUlaunchAttributeValue)| {
        let mut value = CUlaunchAttributeValue { pad: [0; 64] };
        set(&mut value);
        CUlaunchAttribute { id, pad: [0; 4], value }
    };
    let cluster = shape.cluster.map(|[x, y, z]| {
        let sizes = CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
        attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|value| value.clusterDim = sizes)
    });
    let cooperative = attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|value| value.cooperative = 1);
    cluster.into_iter().chain(shape.is_cooperative.then_some(cooperative)).collect()
}

/// What it takes to give the driver a launch of one of a context's functions.
pub(super) struct Launcher {
    driver: &'static Driver,
    conventions: Arc<Conventions>,
}

impl Launcher {
    pub fn new(context: &Context) -> Self {
        Self { driver: context.driver(), conventions: context.conventions.clone() }
    }

    /// Gives the entries that it took in the driver's queue.
    ///
    /// # Safety
    /// The function and the memory that it uses are alive until it has finished, and its parameters were checked.
    pub unsafe fn launch(&self, stream: CUstream, launch: Launch<'_>) -> Result<u64> {
        let driver = self.driver;
        // SAFETY: the caller's contract, and the attributes outlive the call.
        let outcome = self.conventions.with_call(launch, |Call { function, shape, each, packed }| unsafe {
            let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared, .. } = shape;
            if shape.is_plain() {
                return call!(driver, cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, each, packed));
            }
            let mut attributes = attributes(shape);
            let config = CUlaunchConfig {
                gridDimX: gx,
                gridDimY: gy,
                gridDimZ: gz,
                blockDimX: bx,
                blockDimY: by,
                blockDimZ: bz,
                sharedMemBytes: shared,
                hStream: stream,
                numAttrs: attributes.len() as u32,
                attrs: attributes.as_mut_ptr(),
            };
            call!(driver, cuLaunchKernelEx(&config, function, each, packed))
        });
        outcome.check().map_err(|error| {
            match name_of(driver, launch.function as CUfunction).filter(|_| error.status != Status::DeviceLost) {
                Some(name) => Error { message: format!("for the kernel {name:?}, {}", error.message), ..error },
                None => error,
            }
        })?;
        // Parameters take room in the driver's queue too.
        Ok(1 + launch.parameters.len() as u64 / 128)
    }

    fn as_node<T>(&self, launch: Launch<'_>, action: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        self.conventions.with_call(launch, |Call { function, shape, each, packed }| {
            action(&CUDA_KERNEL_NODE_PARAMS {
                func: function,
                gridDimX: shape.grid[0],
                gridDimY: shape.grid[1],
                gridDimZ: shape.grid[2],
                blockDimX: shape.block[0],
                blockDimY: shape.block[1],
                blockDimZ: shape.block[2],
                sharedMemBytes: shape.shared_bytes,
                kernelParams: each,
                extra: packed,
                kern: ptr::null_mut(),
                ctx: ptr::null_mut(),
            })
        })
    }
}

/// A stream's graphs, latest used first. One serves every sequence of the same functions.
#[derive(Default)]
pub(super) struct Graphs(Vec<Graph>);

#[derive(Default)]
struct Graph {
    /// Updates name a node by its handle in the graph, so that is kept as well as the executable form.
    template: usize,
    executable: usize,
    nodes: Vec<usize>,
    /// The launches that it is set to.
    launches: Vec<u8>,
}

impl Graphs {
    /// Issues a `Command::Replay`. Where a graph cannot be had, the kernels are launched in turn, up to a refusal.
    ///
    /// # Safety
    /// As for `Launcher::launch`; and the functions stay loaded until `destroy`.
    pub unsafe fn replay(&mut self, launcher: &Launcher, stream: CUstream, launches: &[u8]) -> Result<u64> {
        let driver = launcher.driver;
        // SAFETY: the caller's contract. A graph that `prepare` gave is at the front, and leaves it as it is destroyed.
        unsafe {
            match self.prepare(launcher, launches) {
                Ok(Some(graph)) => return call!(driver, cuGraphLaunch(graph, stream)).check().map(|()| 1),
                Ok(None) => {}
                Err(error) if error.status == Status::DeviceLost => return Err(error),
                Err(error) => {
                    log!(Warn, "a job runs without a graph: {}", error.message);
                    self.0.remove(0).destroy(driver)?;
                }
            }
            Launch::each_in(launches).map(|one| launcher.launch(stream, one)).sum()
        }
    }

    /// Brings the graph for these launches to the front, also if it fails.
    ///
    /// # Safety
    /// As for `replay`.
    unsafe fn prepare(&mut self, launcher: &Launcher, launches: &[u8]) -> Result<Option<CUgraphExec>> {
        if let Some(graph) = self.0.first().filter(|graph| graph.launches == launches) {
            return Ok(Some(graph.executable as CUgraphExec));
        }
        if !Launch::each_in(launches).all(|launch| launch.shape.is_plain()) {
            return Ok(None);
        }
        let functions = |launches| Launch::each_in(launches).map(|launch| launch.function);
        let found = self.0.iter().position(|graph| functions(&graph.launches).eq(functions(launches)));
        // SAFETY: the caller's contract, and a graph leaves the list as it is destroyed.
        unsafe {
            if let Some(at) = found {
                self.0[..=at].rotate_right(1);
                self.0[0].update(launcher, launches)?;
            } else {
                self.0.insert(0, Graph::default());
                self.0.drain(KEPT_GRAPHS.min(self.0.len())..).try_for_each(|oldest| oldest.destroy(launcher.driver))?;
                self.0[0].build(launcher, launches)?;
            }
        }
        launches.clone_into(&mut self.0[0].launches);
        Ok(Some(self.0[0].executable as CUgraphExec))
    }

    /// Goes on after a failure, and gives the first.
    ///
    /// # Safety
    /// The context is alive.
    pub unsafe fn destroy(&mut self, driver: &'static Driver) -> Result<()> {
        // SAFETY: the caller's contract.
        self.0.drain(..).map(|graph| unsafe { graph.destroy(driver) }).fold(Ok(()), Result::and)
    }
}

impl Graph {
    /// # Safety
    /// As for `Graphs::replay`.
    unsafe fn build(&mut self, launcher: &Launcher, launches: &[u8]) -> Result<()> {
        let driver = launcher.driver;
        let mut template = ptr::null_mut();
        let mut executable = ptr::null_mut();
        // SAFETY: the caller's contract; each output is writable, and each node but the first follows the one before.
        unsafe {
            call!(driver, cuGraphCreate(&mut template, 0)).check()?;
            self.template = template as usize;
            for launch in Launch::each_in(launches) {
                let (mut node, before) = (ptr::null_mut(), self.nodes.last().map(|&node| node as CUgraphNode));
                let first = before.as_ref().map_or(ptr::null(), ptr::from_ref);
                let count = before.is_some().into();
                launcher
                    .as_node(launch, |node_is| {
                        call!(driver, cuGraphAddKernelNode_v2(&mut node, template, first, count, node_is))
                    })
                    .check()?;
                self.nodes.push(node as usize);
            }
            call!(driver, cuGraphInstantiateWithFlags(&mut executable, template, 0)).check()?;
        }
        self.executable = executable as usize;
        Ok(())
    }

    /// Sets the nodes that differ. That leaves earlier launches of the graph as they were.
    ///
    /// # Safety
    /// As for `Graphs::replay`.
    unsafe fn update(&self, launcher: &Launcher, launches: &[u8]) -> Result<()> {
        let pairs = Launch::each_in(launches).zip(Launch::each_in(&self.launches));
        for ((launch, _), &node) in pairs.zip(&self.nodes).filter(|((new, old), _)| new != old) {
            let graph = self.executable as CUgraphExec;
            let node = node as CUgraphNode;
            // SAFETY: the caller's contract, and the node is this graph's.
            let set = |node_is: &CUDA_KERNEL_NODE_PARAMS| unsafe {
                call!(launcher.driver, cuGraphExecKernelNodeSetParams_v2(graph, node, node_is))
            };
            launcher.as_node(launch, set).check()?;
        }
        Ok(())
    }

    /// # Safety
    /// The context is alive. The driver itself waits for launches under way.
    unsafe fn destroy(self, driver: &'static Driver) -> Result<()> {
        let mut result = Ok(());
        // SAFETY: the caller's contract, and each handle is alive unless it is 0.
        unsafe {
            if self.executable != 0 {
                result = call!(driver, cuGraphExecDestroy(self.executable as CUgraphExec)).check();
            }
            if self.template != 0 {
                result = result.and(call!(driver, cuGraphDestroy(self.template as CUgraph)).check());
            }
        }
        result
    }
}
