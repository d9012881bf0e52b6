//! Issuing products to a stream, and what is kept for that on the stream's thread.

use std::cell::RefCell;

use cudarc::driver::sys::CUstream;
use rustc_hash::FxHashMap;

use crate::abi::{Call, Result};
use crate::cublas::Library;
use crate::gpu::Gpu;
use crate::plan::{Plan, Problem};
use crate::product::{Epilogue, Product};
use crate::table::call;
use crate::workspace::{self, Workspace};

/// Past this many, all are forgotten. cuBLAS has a larger cache of its own, so making one again is quick.
const MAX_PLANS: usize = 1024;

pub struct State {
    gpu: &'static Gpu,
    plans: FxHashMap<Problem, Plan>,
    workspace: Workspace,
}

thread_local! {
    static STATE: RefCell<Option<State>> = const { RefCell::new(None) };
}

pub fn issue(call: &Call, product: &Product) -> Result {
    STATE.with_borrow_mut(|state| {
        let state = match state {
            Some(state) => state,
            None => state.insert(State::new(Gpu::current(call)?)),
        };
        state.issue(product, call.stream().cast())
    })
}

impl State {
    /// For one stream, whose work must have finished when this is dropped.
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, plans: FxHashMap::default(), workspace: Workspace::new(&gpu.driver) }
    }

    pub fn issue(&mut self, product: &Product, stream: CUstream) -> Result {
        let (Gpu { driver, kernels, cublas, .. }, shape) = (self.gpu, &product.shape);
        let mut done = Epilogue::NONE;
        if shape.k == 0 {
            let bytes = (shape.count() * shape.element.bytes()) as usize;
            // SAFETY: these are the bytes of `c`.
            unsafe { call!(driver, cuMemsetD8Async(product.c, 0, bytes, stream)) }?;
        } else if let Some(cublas) = cublas {
            done = self.multiply(cublas, product, stream)?;
        } else {
            kernels.multiply(driver, product, stream)?;
        }
        match shape.epilogue.after(done) {
            Epilogue::NONE => Ok(()),
            rest => kernels.finish(driver, product, rest, stream),
        }
    }

    /// Gives the part of the epilogue that cuBLAS has applied.
    fn multiply(&mut self, cublas: &'static Library, product: &Product, stream: CUstream) -> Result<Epilogue> {
        let problem = Problem::of(product);
        if let Some(plan) = self.plans.get_mut(&problem) {
            // SAFETY: the plan is this problem's, and the workspace this stream's.
            return unsafe { plan.run(product, &self.workspace, stream) }.map(|()| plan.fused);
        }
        // cuBLAS may refuse an epilogue in its heuristic, or only when it is run.
        let plan = self.gpu.driver.outside_capture(|| {
            (problem.fusible().into_iter())
                .find_map(|fused| self.plan_and_run(cublas, product, fused, stream).ok())
                .map_or_else(|| self.plan_and_run(cublas, product, Epilogue::NONE, stream), Ok)
        })?;
        if self.plans.len() == MAX_PLANS {
            self.plans.clear();
        }
        Ok(self.plans.entry(problem).or_insert(plan).fused)
    }

    fn plan_and_run(
        &mut self,
        cublas: &'static Library,
        product: &Product,
        fused: Epilogue,
        stream: CUstream,
    ) -> Result<Plan> {
        let mut plan = Plan::new(cublas, product, fused, workspace::LIMIT)?;
        if self.workspace.grow(plan.workspace_bytes()).is_err() {
            // The GPU is full, or has no virtual memory calls. A slower algorithm does with what there is.
            plan = Plan::new(cublas, product, fused, self.workspace.bytes())?;
        }
        // SAFETY: the plan is this product's, and the workspace this stream's.
        unsafe { plan.run(product, &self.workspace, stream) }.map(|()| plan)
    }
}
