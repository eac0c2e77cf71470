//! The memory that a call reads or writes: a slice, or one on a GPU.

use std::marker::PhantomData;

use weft_core::datatype::Buffer;

use crate::Data;

/// Values in CUDA memory. A call that takes a slice also takes a reference to one of these.
///
/// ```no_run
/// # fn sum(world: weft::Comm, address: u64, len: usize) -> weft::Result<()> {
/// // SAFETY: the address is that of `len` floats, which are freed after the call.
/// let mut values = unsafe { weft::DeviceSlice::<f32>::from_raw_parts(address, len) };
/// world.all_reduce(&mut values, &weft::Op::SUM)
/// # }
/// ```
#[derive(Debug)]
pub struct DeviceSlice<T> {
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Data> DeviceSlice<T> {
    /// Takes a `CUdeviceptr`, as cudarc and cust give it, and a number of elements.
    ///
    /// # Safety
    /// The address is that of `len` values in device or managed memory, and `WEFT_GPU` is not
    /// `off`. The memory stays allocated while the result is used. While a call borrows the result,
    /// nothing else writes the memory, or reads it if the borrow is mutable.
    pub unsafe fn from_raw_parts(address: u64, len: usize) -> Self {
        Self { address, len, element: PhantomData }
    }

    /// The `CUdeviceptr` of the first element.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no element.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// What a call can read: a [`DeviceSlice`], or a slice, an array, a `Vec` or any other `AsRef<[T]>`.
pub trait Slice<T>: sealed::Read<T> {}

/// What a call can write: a [`DeviceSlice`], or anything that is `AsMut<[T]>`.
pub trait SliceMut<T>: sealed::Write<T> {}

impl<T, S: sealed::Read<T> + ?Sized> Slice<T> for S {}
impl<T, S: sealed::Write<T> + ?Sized> SliceMut<T> for S {}

/// The crate's unsafe calls trust these descriptions, so no other crate may give one.
pub(crate) mod sealed {
    use super::Buffer;

    pub trait Read<T> {
        fn readable(&self) -> Buffer<'static>;
    }

    pub trait Write<T> {
        /// `[T]`, or `DeviceSlice<T>`.
        type Target: Write<T> + ?Sized;

        fn target(&mut self) -> &mut Self::Target;

        fn writable(&mut self) -> Buffer<'static>;
    }
}

impl<T: Data, S: AsRef<[T]> + ?Sized> sealed::Read<T> for S {
    #[inline]
    fn readable(&self) -> Buffer<'static> {
        let values = self.as_ref();
        // SAFETY: the packed length is at most the slice's size, which fits an `isize`.
        unsafe { Buffer::new(values.as_ptr().cast_mut().cast(), values.len(), T::layout().0) }
    }
}

impl<T: Data, S: AsMut<[T]> + ?Sized> sealed::Write<T> for S {
    type Target = [T];

    #[inline]
    fn target(&mut self) -> &mut [T] {
        self.as_mut()
    }

    #[inline]
    fn writable(&mut self) -> Buffer<'static> {
        let values = self.as_mut();
        // SAFETY: the packed length is at most the slice's size, which fits an `isize`.
        unsafe { Buffer::new(values.as_mut_ptr().cast(), values.len(), T::layout().0) }
    }
}

impl<T: Data> sealed::Read<T> for DeviceSlice<T> {
    fn readable(&self) -> Buffer<'static> {
        // SAFETY: the values lie in one address space, so their size fits an `isize`.
        unsafe { Buffer::new(self.address as *mut u8, self.len, T::layout().0) }
    }
}

impl<T: Data> sealed::Write<T> for DeviceSlice<T> {
    type Target = Self;

    fn target(&mut self) -> &mut Self {
        self
    }

    fn writable(&mut self) -> Buffer<'static> {
        send_buffer(self)
    }
}

/// Describes memory that will only be read.
#[inline]
pub(crate) fn send_buffer<T: Data>(values: &(impl Slice<T> + ?Sized)) -> Buffer<'static> {
    values.readable()
}

/// Describes memory that may be written.
#[inline]
pub(crate) fn recv_buffer<T: Data>(values: &mut (impl SliceMut<T> + ?Sized)) -> Buffer<'static> {
    values.writable()
}
