//! One-sided communication.

use std::marker::PhantomData;
use std::slice;
use std::sync::Arc;

use weft_core::datatype::{Buffer, Memory};
use weft_core::info::Info;
use weft_core::op::Builtin;
use weft_core::process::Process;
use weft_core::window::{self, LockKind, Operation, Target};
use weft_core::{ErrorClass, error};

use crate::comm::member;
use crate::data::zeroed;
use crate::slice::{recv_buffer, send_buffer};
use crate::unwind::without_unwinding;
use crate::{Comm, Data, DeviceSlice, Integer, Op, Result, Slice, SliceMut};

/// An array on each rank, which all ranks can read and write.
///
/// Other ranks may change the array at any time, so it is never exposed as a slice. All access is by
/// copying, within an [`Epoch`].
///
/// ```
/// # weft::run(|world| {
/// let mut counter = weft::Window::new(&world, &[0_u64])?;
/// let ticket = counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, 0, 0, &weft::Op::SUM))?;
/// assert!(ticket < world.size() as u64);
/// counter.free()
/// # }).unwrap();
/// ```
///
/// What is fetched cannot be read before its epoch ends:
///
/// ```compile_fail,E0503
/// # fn misuse(mut window: weft::Window<i32>) -> weft::Result<i32> {
/// let mut got = [0];
/// window.fence(|epoch| {
///     epoch.get(&mut got, 0, 0)?;
///     Ok(got[0])
/// })
/// # }
/// ```
pub struct Window<'job, T> {
    core: Arc<window::Window>,
    is_freed: bool,
    comm: Comm<'job>,
    len: usize,
    element: PhantomData<T>,
}

impl<'job, T: Data> Window<'job, T> {
    /// Makes a window in which this rank's array starts as a copy of `initial`. The ranks' arrays
    /// may differ in length. Collective.
    pub fn new(comm: &Comm<'job>, initial: &[T]) -> Result<Self> {
        let (size, unit) = (size_of_val(initial), size_of::<T>().max(1));
        let core = window::Window::allocate(&comm.core, size, unit, &Info::new())?;
        let mut window = Self::around(core, comm, initial.len());
        window.fence(|epoch| epoch.put(initial, comm.rank(), 0))?;
        Ok(window)
    }

    /// Makes a window in which this rank's array is `array` itself, on its GPU. Collective.
    ///
    /// # Safety
    /// The memory stays allocated until [`free`](Self::free) returns. If the window is only dropped,
    /// it stays allocated until [`run`](crate::run) returns.
    pub unsafe fn on_device(comm: &Comm<'job>, array: DeviceSlice<T>) -> Result<Self> {
        let memory = Memory::classify(array.address() as *mut u8, array.len() * size_of::<T>());
        // SAFETY: the memory is valid for as long as other ranks can reach it.
        let core = unsafe {
            window::Window::create(&comm.core, memory, size_of::<T>().max(1), &Info::new())
        };
        Ok(Self::around(core?, comm, array.len()))
    }

    fn around(core: Arc<window::Window>, comm: &Comm<'job>, len: usize) -> Self {
        let comm = Comm::new(comm.core.clone());
        Self { core, is_freed: false, comm, len, element: PhantomData }
    }

    /// Calls `work` in an epoch that reaches every rank. When this returns, all ranks' operations
    /// have ended. Collective.
    pub fn fence<'env, R>(
        &'env mut self,
        work: impl for<'scope> FnOnce(&'scope Epoch<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.core.fence(true)?;
        self.epoch(work, |core| core.fence(false))
    }

    /// Calls `work` in an epoch that reaches `rank`, whose array no other epoch uses meanwhile. That
    /// rank need do nothing.
    pub fn lock<'env, R>(
        &'env mut self,
        rank: usize,
        work: impl for<'scope> FnOnce(&'scope Epoch<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.acquire(rank, LockKind::Exclusive)?;
        self.epoch(work, |core| core.unlock(rank))
    }

    /// Like [`lock`](Self::lock), but beside other shared epochs.
    pub fn lock_shared<'env, R>(
        &'env mut self,
        rank: usize,
        work: impl for<'scope> FnOnce(&'scope Epoch<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.acquire(rank, LockKind::Shared)?;
        self.epoch(work, |core| core.unlock(rank))
    }

    /// A copy of this rank's array, taken under a shared lock.
    pub fn to_vec(&mut self) -> Result<Vec<T>> {
        let (mut values, rank) = (zeroed(self.len), self.comm.rank());
        self.lock_shared(rank, |epoch| epoch.get(&mut values, rank, 0))?;
        Ok(values)
    }

    /// Waits for the other ranks, and releases the memory. Collective.
    ///
    /// A window that is only dropped is released in the background, once every rank has dropped
    /// it. Waiting there could hang a rank that is returning an error.
    pub fn free(mut self) -> Result<()> {
        self.is_freed = true;
        let request = self.core.clone().ifree();
        self.comm.core.process().requests.wait_internal(request).into_result().map(drop)
    }

    fn acquire(&self, rank: usize, kind: LockKind) -> Result<()> {
        self.core.lock(member("rank", rank, self.comm.size(), ErrorClass::Rank)?, kind, true)
    }

    fn epoch<'env, R>(
        &'env self,
        work: impl for<'scope> FnOnce(&'scope Epoch<'scope, 'env, T>) -> Result<R>,
        close: impl FnOnce(&window::Window) -> Result<()>,
    ) -> Result<R> {
        let process = self.comm.core.process();
        let epoch = Epoch { core: &self.core, process, borrowed: PhantomData };
        let outcome = without_unwinding(process, "a window's epoch", || work(&epoch));
        let closed = close(&self.core);
        outcome.and_then(|result| closed.map(|()| result))
    }
}

impl<T> Drop for Window<'_, T> {
    fn drop(&mut self) {
        if !self.is_freed {
            let request = self.core.clone().ifree();
            self.comm.core.process().progress.with_engine(|engine| engine.detach(request));
        }
    }
}

/// An access epoch of a [`Window`]. Slices are borrowed until it ends, and a panic in it
/// ends the job. Each `offset` counts elements in the array of `rank`.
pub struct Epoch<'scope, 'env: 'scope, T> {
    core: &'env Arc<window::Window>,
    process: &'env Process,
    /// Both lifetimes are invariant, as in `std::thread::Scope`.
    borrowed: PhantomData<(&'scope mut &'scope T, &'env mut &'env ())>,
}

impl<'scope, T: Data> Epoch<'scope, '_, T> {
    fn target(
        &self,
        rank: usize,
        offset: usize,
        origin: Buffer<'static>,
    ) -> Result<Target<'static>> {
        let rank = member("rank", rank, self.core.group().size(), ErrorClass::Rank)?;
        let beyond = |_| error!(RmaRange, "offset is {offset}, which is beyond all memory");
        let displacement = offset.try_into().map_err(beyond)?;
        Ok(Target { rank, displacement, count: origin.count(), datatype: origin.datatype() })
    }

    /// Issues the operation, and waits until it is complete here.
    fn run(&self, operation: Operation) -> Result<()> {
        let issued = self.core.issue(operation)?;
        self.process.requests.wait(self.core.request(issued))?.0.into_result().map(drop)
    }

    /// Writes `values` there.
    pub fn put(
        &'scope self,
        values: &'scope (impl Slice<T> + ?Sized),
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        let values = send_buffer(values);
        // SAFETY: `values` is borrowed until the epoch ends, which waits for the operation.
        self.core
            .issue(unsafe { Operation::put(values, self.target(rank, offset, values)?) }?)
            .map(drop)
    }

    /// Fills `buffer` from there.
    pub fn get(
        &'scope self,
        buffer: &'scope mut (impl SliceMut<T> + ?Sized),
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        let buffer = recv_buffer(buffer);
        // SAFETY: `buffer` is borrowed until the epoch ends, which waits for the operation.
        self.core
            .issue(unsafe { Operation::get(buffer, self.target(rank, offset, buffer)?) }?)
            .map(drop)
    }

    /// Combines `values` into the elements there, each atomically. `op` must be a predefined one.
    pub fn accumulate(
        &'scope self,
        values: &'scope (impl Slice<T> + ?Sized),
        rank: usize,
        offset: usize,
        op: &Op<T>,
    ) -> Result<()> {
        let (values, op) = (send_buffer(values), predefined(op)?);
        // SAFETY: `values` is borrowed until the epoch ends, which waits for the operation.
        self.core
            .issue(unsafe {
                Operation::accumulate(values, self.target(rank, offset, values)?, op)
            }?)
            .map(drop)
    }

    /// Combines `value` into one element atomically, and waits for what it held before.
    pub fn fetch_and_op(&self, value: T, rank: usize, offset: usize, op: &Op<T>) -> Result<T> {
        let mut before = [value];
        let (value, result) = (send_buffer(slice::from_ref(&value)), recv_buffer(&mut before));
        let target = self.target(rank, offset, value)?;
        // SAFETY: both outlive the wait.
        self.run(unsafe { Operation::get_accumulate(value, result, target, predefined(op)?) }?)?;
        Ok(before[0])
    }

    /// Replaces one element with `new` if it is `expected`, atomically, and waits for what it held.
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, offset: usize) -> Result<T>
    where
        T: Integer,
    {
        let mut before = [new];
        let [expected, new] = [&expected, &new].map(|value| send_buffer(slice::from_ref(value)));
        let (result, target) = (recv_buffer(&mut before), self.target(rank, offset, new)?);
        // SAFETY: all three outlive the wait.
        self.run(unsafe { Operation::compare_and_swap(new, expected, result, target) }?)?;
        Ok(before[0])
    }
}

fn predefined<T: Data>(op: &Op<T>) -> Result<Builtin> {
    op.as_builtin().ok_or_else(|| error!(Op, "a window takes only predefined operations"))
}
