//! What Weft keeps in each of the program's contexts.

use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::driver::{self, Context, Driver};
use crate::ipc::Imports;
use crate::kernel::Kernels;
use crate::pool::Pools;
use crate::queue::Queue;
use crate::{Address, Allocation, Fence, fail, lock, program_stream};

/// Those whose context has ended are dropped from here, and never freed: fences may name them.
static GPUS: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
static IS_USED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_UNORDERED: Cell<bool> = const { Cell::new(false) };
}

pub struct Gpu {
    pub driver: &'static Driver,
    /// `CUdevice`.
    pub device: c_int,
    context: Context,
    /// A primary context keeps its handle through a reset, and changes this.
    context_id: Option<u64>,
    /// Where the driver has no such id: an allocation, which ends with the context.
    canary: Option<Allocation>,
    pub(crate) queue: Queue,
    pub(crate) pools: Pools,
    pub(crate) imports: Imports,
    pub(crate) kernels: Kernels,
}

/// Keeps a context current on this thread.
pub struct Current {
    to_pop: Option<&'static Driver>,
    _this_thread: PhantomData<*const ()>,
}

impl Current {
    fn enter(driver: &'static Driver, context: Context) -> Self {
        // SAFETY: the driver checks the handle.
        let is_pushed = current_context(driver) != Some(context)
            && unsafe { (driver.cuCtxPushCurrent_v2)(context) }.result().is_ok();
        Self { to_pop: is_pushed.then_some(driver), _this_thread: PhantomData }
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(driver) = self.to_pop {
            // SAFETY: it pops what `enter` has pushed on this thread.
            _ = unsafe { (driver.cuCtxPopCurrent_v2)(&mut Context::default()) };
        }
    }
}

impl Gpu {
    /// `None` for host memory.
    pub fn of(address: Address) -> Option<&'static Self> {
        Allocation::of(address).map(|allocation| Self::holding(&allocation))
    }

    pub fn holding(allocation: &Allocation) -> &'static Self {
        let driver = driver::get().expect("it has described the allocation");
        let context = Some(allocation.context)
            .filter(|it| it.0 != 0)
            .or_else(|| context_on(driver, allocation.ordinal));
        context.map(|it| Self::in_context(driver, it)).or_else(Self::any).unwrap_or_else(|| {
            let (base, ordinal) = (allocation.base, allocation.ordinal);
            fail(&format!("the buffer at {base:#x} is on GPU {ordinal}, which has no CUDA context"))
        })
    }

    /// That of the calling thread, or else one that Weft has met.
    pub fn any() -> Option<&'static Self> {
        let driver = driver::get()?;
        let current = current_context(driver).filter(|&it| context_id(driver, it).is_some());
        current.map(|it| Self::in_context(driver, it)).or_else(|| living().first().copied())
    }

    pub(crate) fn in_context(driver: &'static Driver, context: Context) -> &'static Self {
        let (context_id, mut gpus) = (context_id(driver, context), lock(&GPUS));
        let is_same = |it: &Self| (it.context, it.context_id) == (context, context_id);
        if let Some(known) = gpus.iter().find(|it| is_same(it) && it.has_its_canary()) {
            return known;
        }
        let (_current, mut device) = (Current::enter(driver, context), 0);
        // SAFETY: it stores one device.
        unsafe { (driver.cuCtxGetDevice)(&mut device) }.or_fail("use a buffer's context");
        let (queue, pools, imports) = (Queue::new(driver), Pools::default(), Imports::default());
        let gpu = Box::leak(Box::new(Self {
            driver,
            device,
            context,
            context_id,
            canary: driver.cuCtxGetId.is_none().then(|| allocate_canary(driver)).flatten(),
            queue,
            pools,
            imports,
            kernels: Kernels::default(),
        }));
        gpus.push(gpu);
        IS_USED.store(true, Relaxed);
        gpu
    }

    pub fn enter(&self) -> Current {
        Current::enter(self.driver, self.context)
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// False once the program has destroyed or reset the context, and with it all that Weft made there.
    pub fn is_alive(&self) -> bool {
        context_id(self.driver, self.context) == self.context_id && self.has_its_canary()
    }

    fn has_its_canary(&self) -> bool {
        let is_there = |old: Allocation| {
            Allocation::of(old.base).is_some_and(|it| it.buffer_id == old.buffer_id)
        };
        self.canary.is_none_or(is_there)
    }

    /// For an entry point that has been given memory of this GPU. It does not wait.
    pub fn follow_program(&'static self) {
        if crate::options().follows_default_stream && !IS_UNORDERED.get() {
            self.follow_default_stream();
        }
    }
}

fn current_context(driver: &Driver) -> Option<Context> {
    let mut context = Context::default();
    // SAFETY: it stores one handle.
    unsafe { (driver.cuCtxGetCurrent)(&mut context) }.result().ok()?;
    (context.0 != 0).then_some(context)
}

/// `None` if the context has ended. Drivers before CUDA 12 cannot tell.
fn context_id(driver: &Driver, context: Context) -> Option<u64> {
    let (Some(get_id), mut id) = (driver.cuCtxGetId, 0) else { return Some(0) };
    // SAFETY: the driver checks the handle, and stores one number.
    unsafe { get_id(context, &mut id) }.result().ok().map(|()| id)
}

/// The context is current.
fn allocate_canary(driver: &Driver) -> Option<Allocation> {
    let mut address = 0;
    // SAFETY: it stores one address.
    unsafe { (driver.cuMemAlloc_v2)(&mut address, 1) }.result().ok()?;
    Allocation::of(address)
}

/// The thread's context if it is on that device, or else the primary one if it is active.
fn context_on(driver: &Driver, ordinal: c_int) -> Option<Context> {
    let (mut device, mut current, mut is_active, mut primary) = (0, -1, 0, Context::default());
    // SAFETY: each call stores one value in each place. Retaining an active context makes none, and
    // the program's own reference keeps it after the release.
    unsafe {
        (driver.cuDeviceGet)(&mut device, ordinal).result().ok()?;
        if (driver.cuCtxGetDevice)(&mut current).result().is_ok() && current == device {
            return current_context(driver);
        }
        (driver.cuDevicePrimaryCtxGetState)(device, &mut 0, &mut is_active).result().ok()?;
        (is_active != 0)
            .then(|| (driver.cuDevicePrimaryCtxRetain)(&mut primary, device))?
            .result()
            .ok()?;
        _ = (driver.cuDevicePrimaryCtxRelease_v2)(device);
    }
    Some(primary)
}

fn living() -> Vec<&'static Gpu> {
    let mut gpus = lock(&GPUS);
    gpus.retain(|gpu| gpu.is_alive());
    gpus.clone()
}

/// Whether the program has ever passed device memory.
#[inline(always)]
pub fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

/// Whether work was unfinished at the last look. No descriptor tells of its end.
pub fn is_busy() -> bool {
    // An idle process asks the driver nothing, since a call can wait for a held stream.
    let has_work = || lock(&GPUS).iter().any(|gpu| !gpu.fence().is_known_done());
    is_used() && has_work() && living().iter().any(|gpu| gpu.was_busy())
}

/// For a call that starts work on buffers which an earlier call has passed. It does not wait.
#[inline(always)]
pub fn follow_program() {
    #[cold]
    fn follow_all() {
        living().into_iter().for_each(Gpu::follow_program);
    }
    if is_used() {
        follow_all();
    }
}

/// Waits for what is in the default streams now.
pub fn wait_for_program() {
    follow_program();
    program_fences().into_iter().for_each(Fence::wait);
}

/// See [`Gpu::program_fence`].
pub fn program_fences() -> Vec<Fence> {
    living().into_iter().map(Gpu::program_fence).collect()
}

/// Within `work`, this thread's buffers do not make Weft wait for the default stream.
pub fn unordered<R>(work: impl FnOnce() -> R) -> R {
    let before = IS_UNORDERED.replace(true);
    let result = work();
    IS_UNORDERED.set(before);
    result
}

/// Gives back memory and mappings that have been idle. It may wait for the GPU, so no lock may be held.
pub fn sweep() {
    for gpu in if is_used() && !program_stream::is_any_held() { living() } else { Vec::new() } {
        gpu.close_imports(false);
        gpu.reap_tables();
        gpu.trim_pools(false);
    }
}

/// Gives everything back, once no operation is left.
pub fn release() {
    for gpu in if is_used() { living() } else { Vec::new() } {
        lock(&GPUS).retain(|other| !other.is(gpu));
        gpu.close_kernels();
        gpu.close_queue();
        gpu.close_imports(true);
        gpu.trim_pools(true);
        if let Some(canary) = gpu.canary {
            let _current = gpu.enter();
            // SAFETY: nothing uses the memory.
            _ = unsafe { (gpu.driver.cuMemFree_v2)(canary.base) };
        }
    }
}
