//! Primary contexts: retained once for the process, however many instances use them.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::arrays::Arrays;
use super::call::{call, destroyed, fault};
use super::convention::Conventions;
use super::device::Device;
use super::quiet::Quiet;
use super::slots::Slots;
use crate::diagnostics::log::log;
use crate::driver::sys::CUcontext;
use crate::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
use crate::driver::{self, Driver, code};
use crate::gate::{self, Moment};
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, fail, lost};
use crate::os::lock::{Lock, rank};

/// Each GPU's retained context and its number of users. The inner lock is held across a retain or release, and only
/// executors take it. A child forked while either lock is held never gets this far: see `gate::claim_driver`.
static GPUS: Lock<BTreeMap<u32, Arc<Lock<Users, { rank::CONTEXT }>>>> = Lock::new(BTreeMap::new());

type Users = Option<(Arc<Context>, usize)>;

/// A bit for each GPU whose context has been given up as hung.
static STRANDED: AtomicU64 = AtomicU64::new(0);

fn bit_of(ordinal: u32) -> u64 {
    1 << (ordinal % u64::BITS)
}

/// Whether work may still be running in a context of this process that has been given up.
pub fn is_stranded(ordinal: u32) -> bool {
    STRANDED.load(Relaxed) & bit_of(ordinal) != 0
}

fn check_stranded(ordinal: u32) -> Result<()> {
    match is_stranded(ordinal) {
        false => Ok(()),
        true => Err(lost(format_args!("GPU {ordinal} hung, or was aborted, in this process"))),
    }
}

/// Fails if the GPU is known to be of no more use in this process. It takes no lock and calls no driver.
pub fn check_usable(ordinal: u32) -> Result<()> {
    gate::check_driver()?;
    fault().cloned().map_or_else(|| check_stranded(ordinal), Err)
}

pub struct Context {
    pub(super) device: Device,
    pub info: DeviceInfo,
    pub quiet: Quiet,
    /// Busy with code that may wait for the whole context, which fails during a capture; and paused for each capture.
    pub library_code: Quiet,
    pub arrays: Arc<Arrays>,
    pub slots: Arc<Slots>,
    pub(super) conventions: Arc<Conventions>,
    /// A kernel that could print has run.
    pub(super) has_printed: AtomicBool,
    is_kept: AtomicBool,
    handle: usize,
    /// A context that is destroyed and made again has the same handle. Only this differs.
    id: u64,
    destroyed: AtomicBool,
}

impl Context {
    /// Counts one more user of the GPU's context, who must call `release`.
    pub fn retain(ordinal: u32) -> Result<Arc<Self>> {
        check_usable(ordinal)?;
        let device = Device::find(ordinal)?;
        let gpu = GPUS.lock().entry(ordinal).or_default().clone();
        let mut users = gpu.lock();
        if let Some((context, count)) = &mut *users {
            match context.verify() {
                Err(_) if context.is_destroyed() => {}
                verdict => return verdict.inspect(|()| *count += 1).map(|()| context.clone()),
            }
        }
        let context = Arc::new(Self::make(device)?);
        *users = Some((context.clone(), 1));
        Ok(context)
    }

    fn make(device: Device) -> Result<Self> {
        let info = device.describe()?;
        let (mut handle, mut id) = (ptr::null_mut(), 0);
        let _pass = gate::pass_to_open()?;
        // SAFETY: the outputs are writable, and the release undoes a retain that succeeded.
        unsafe {
            let retained = call!(device.driver, cuDevicePrimaryCtxRetain(&mut handle, device.handle));
            if info.is_exclusive && retained.code == code::DEVICE_UNAVAILABLE {
                fail!(
                    Driver,
                    "GPU {} is in exclusive-process compute mode, and another process has it, which may be this \
                     one's host or another of its workers; use one worker on it, or the default compute mode ({})",
                    info.ordinal,
                    retained.describe()
                );
            }
            retained.check()?;
            gate::watch_exit(Moment::ContextMade);
            call!(device.driver, cuCtxGetId(handle, &mut id))
                .check()
                .inspect_err(|_| drop(call!(device.driver, cuDevicePrimaryCtxRelease_v2(device.handle))))?;
        }
        log!(Info, "retained the context of GPU {} ({})", info.ordinal, info.name);
        Ok(Self {
            device,
            info,
            quiet: Default::default(),
            library_code: Default::default(),
            arrays: Arrays::new(device.driver).into(),
            slots: Default::default(),
            conventions: Default::default(),
            has_printed: Default::default(),
            is_kept: Default::default(),
            handle: handle as usize,
            id,
            destroyed: Default::default(),
        })
    }

    /// Counts one user fewer. The last one releases the context, unless it is stranded or now another library's.
    pub fn release(self: Arc<Self>) -> Result<()> {
        if self.is_stranded() {
            return Ok(());
        }
        let gpu = GPUS.lock().entry(self.device.ordinal).or_default().clone();
        let mut users = gpu.lock();
        let Some((_, count)) = users.as_mut().filter(|(context, _)| Arc::ptr_eq(context, &self)) else { return Ok(()) };
        *count -= 1;
        if *count > 0 || self.is_kept.load(Relaxed) && fault().is_none() {
            return Ok(());
        }
        *users = None;
        if self.verify().is_err() && self.is_destroyed() {
            return Ok(());
        }
        log!(Info, "releasing the context of GPU {}", self.device.ordinal);
        // SAFETY: this is the one release for the retain in `make`.
        unsafe { call!(self.driver(), cuDevicePrimaryCtxRelease_v2(self.device.handle)) }.check()
    }

    /// It waits for every kernel.
    pub fn refill_slots(&self) -> Result<()> {
        self.verify().and_then(|()| self.slots.refill(self.driver()))
    }

    /// Keeps it for the life of the process, unless it faults. A library's globals live as long, and may refer to it.
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    pub(super) fn driver(&self) -> &'static Driver {
        self.device.driver
    }

    /// Makes the context current on this thread, which must be an executor's. What the thread then does leaves the
    /// host's captures of graphs valid.
    pub fn bind(&self) -> Result<()> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: a primary context's handle stays valid for the life of the process, and the mode is writable.
        unsafe {
            call!(self.driver(), cuCtxSetCurrent(self.handle as CUcontext)).check()?;
            call!(self.driver(), cuThreadExchangeStreamCaptureMode(&mut mode)).check()
        }
    }

    pub(super) fn is_current(&self) -> Result<bool> {
        let mut current = ptr::null_mut();
        // SAFETY: the output is writable.
        unsafe { call!(self.driver(), cuCtxGetCurrent(&mut current)) }.check()?;
        Ok(current as usize == self.handle)
    }

    /// Makes the context current on any thread, until `pop`.
    pub fn push(&self) -> Result<()> {
        // SAFETY: as in `bind`.
        unsafe { call!(self.driver(), cuCtxPushCurrent_v2(self.handle as CUcontext)) }.check()
    }

    /// Runs `body` on a thread of the host's, in such a way that the host's captures of graphs stay valid.
    pub fn beside_captures<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the mode is writable.
        let mut exchange = || unsafe { call!(self.driver(), cuThreadExchangeStreamCaptureMode(&mut mode)) }.check();
        exchange()?;
        let result = body();
        exchange().and(result)
    }

    /// Undoes this thread's latest `push`. It fails only at exit, or if the host has popped the context itself.
    pub fn pop() {
        if let Ok(driver) = driver::load() {
            // SAFETY: the output is writable.
            let _ = unsafe { call!(driver, cuCtxPopCurrent_v2(&mut ptr::null_mut())) };
        }
    }

    /// Fails if another library has destroyed the context. Any use of our driver objects could then crash, or affect
    /// those of the context's next owner, so this comes before each batch of calls.
    pub fn verify(&self) -> Result<()> {
        check_stranded(self.device.ordinal)?;
        if !self.is_destroyed() {
            let mut id = 0;
            // SAFETY: as in `bind`, and the output is writable.
            let outcome = unsafe { call!(self.driver(), cuCtxGetId(self.handle as CUcontext, &mut id)) };
            if outcome.unless(code::CONTEXT_IS_DESTROYED)? && id == self.id {
                return Ok(());
            }
            self.destroyed.store(true, Relaxed);
        }
        Err(destroyed())
    }

    /// Whether `verify` has found the context destroyed.
    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(Relaxed)
    }

    /// Gives the context up for good: work in it may never end, and any call on it may never return.
    pub fn strand(&self) {
        STRANDED.fetch_or(bit_of(self.device.ordinal), Relaxed);
    }

    pub fn is_stranded(&self) -> bool {
        is_stranded(self.device.ordinal)
    }

    /// Whether our objects in it may still be destroyed, and not only forgotten.
    pub fn is_alive(&self) -> bool {
        !self.is_destroyed() && !self.is_stranded()
    }

    /// Waits for all work in the context. After a fault it fails at once, and no work is running.
    pub fn synchronize(&self) -> Result<()> {
        // A check that merely fails leaves the context's objects to be destroyed, and so its work to be waited for.
        self.verify().or_else(|why| if self.is_alive() { Ok(()) } else { Err(why) })?;
        let _busy = self.library_code.await_entry();
        // SAFETY: it has no arguments.
        unsafe { call!(self.driver(), cuCtxSynchronize()) }.check()
    }
}
