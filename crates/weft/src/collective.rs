//! Blocking collectives.

use weft_core::collective::{Blocks, Call, Root};
use weft_core::datatype::Buffer;
use weft_core::{ErrorClass, error};

use crate::comm::member;
use crate::data::zeroed;
use crate::slice::{recv_buffer, send_buffer};
use crate::{Comm, Data, Op, Result, Slice, SliceMut};

/// Every method here is collective. Unless it says otherwise, all ranks must give slices of the
/// same length.
impl Comm<'_> {
    fn call(&self) -> Call<'_> {
        Call::Blocking(self.core.team())
    }

    pub(crate) fn root(&self, root: usize) -> Result<Root> {
        member("root", root, self.size(), ErrorClass::Root).map(Root::Rank)
    }

    /// The first of a row of equal blocks, one for each rank.
    fn first_block(&self, name: &str, all: Buffer<'static>) -> Result<Buffer<'static>> {
        let (len, ranks) = (all.count(), self.size());
        if !len.is_multiple_of(ranks) {
            return Err(error!(
                Count,
                "{name} has {len} elements, which {ranks} ranks cannot share"
            ));
        }
        Ok(all.elements(0, len / ranks))
    }

    /// A buffer that only the root uses, and that needs `len` elements there.
    fn at_root(
        &self,
        root: usize,
        name: &str,
        buffer: Buffer<'static>,
        len: usize,
    ) -> Result<Buffer<'static>> {
        if self.rank() == root { of_length(name, buffer, len) } else { Ok(buffer.elements(0, 0)) }
    }

    /// Waits until every rank has called this.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: there are no buffers.
        unsafe { self.call().barrier() }.map(drop)
    }

    /// Copies the root's `values` into everyone else's.
    pub fn broadcast<T: Data>(
        &self,
        values: &mut (impl SliceMut<T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        // SAFETY: `values` is borrowed until the call has ended.
        unsafe { self.call().bcast(recv_buffer(values), self.root(root)?) }.map(drop)
    }

    /// Combines all ranks' `values`, element by element. Only the root gets the result.
    pub fn reduce<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        op: &Op<T>,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let is_root = self.rank() == root;
        let mut result = zeroed::<T>(if is_root { send_buffer(values).count() } else { 0 });
        self.reduce_into(values, &mut result, op, root)?;
        Ok(is_root.then_some(result))
    }

    /// [`reduce`](Self::reduce) into the root's `result`. The other ranks' is not looked at.
    pub fn reduce_into<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        result: &mut (impl SliceMut<T> + ?Sized),
        op: &Op<T>,
        root: usize,
    ) -> Result<()> {
        let (op, send) = (op.bind(self.core.process())?, send_buffer(values));
        let into = self.at_root(root, "result", recv_buffer(result), send.count())?;
        // SAFETY: both outlive the call, and the root has room for the result.
        unsafe { self.call().reduce(Some(send), into, &op, self.root(root)?) }.map(drop)
    }

    /// Combines all ranks' `values`, element by element, and leaves the result in each.
    pub fn all_reduce<T: Data>(
        &self,
        values: &mut (impl SliceMut<T> + ?Sized),
        op: &Op<T>,
    ) -> Result<()> {
        let op = op.bind(self.core.process())?;
        // SAFETY: `values` is borrowed until the call has ended.
        unsafe { self.call().allreduce(None, recv_buffer(values), &op) }.map(drop)
    }

    /// [`all_reduce`](Self::all_reduce) for one value.
    pub fn all_reduce_one<T: Data>(&self, mut value: T, op: &Op<T>) -> Result<T> {
        self.all_reduce(std::slice::from_mut(&mut value), op)?;
        Ok(value)
    }

    /// Replaces `values` with their combination over this rank and all before it.
    pub fn scan<T: Data>(
        &self,
        values: &mut (impl SliceMut<T> + ?Sized),
        op: &Op<T>,
    ) -> Result<()> {
        let op = op.bind(self.core.process())?;
        // SAFETY: `values` is borrowed until the call has ended.
        unsafe { self.call().scan(None, recv_buffer(values), &op) }.map(drop)
    }

    /// Joins all ranks' `values`, in order. Only the root gets the result.
    pub fn gather<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let (is_root, len) = (self.rank() == root, send_buffer(values).count());
        let mut all = zeroed::<T>(if is_root { len * self.size() } else { 0 });
        self.gather_into(values, &mut all, root)?;
        Ok(is_root.then_some(all))
    }

    /// [`gather`](Self::gather) into the root's `all`. The other ranks' is not looked at.
    pub fn gather_into<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        all: &mut (impl SliceMut<T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        let send = send_buffer(values);
        let all = self.at_root(root, "all", recv_buffer(all), send.count() * self.size())?;
        let into = self.first_block("all", all)?;
        // SAFETY: both outlive the call, and the root has a block for each rank.
        unsafe { self.call().gather(Some(send), into, self.root(root)?) }.map(drop)
    }

    /// Joins all ranks' `values`, in order.
    pub fn all_gather<T: Data>(&self, values: &(impl Slice<T> + ?Sized)) -> Result<Vec<T>> {
        let mut all = zeroed::<T>(send_buffer(values).count() * self.size());
        self.all_gather_into(values, &mut all).map(|()| all)
    }

    /// [`all_gather`](Self::all_gather) into `all`.
    pub fn all_gather_into<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        all: &mut (impl SliceMut<T> + ?Sized),
    ) -> Result<()> {
        let send = send_buffer(values);
        let all = of_length("all", recv_buffer(all), send.count() * self.size())?;
        let into = Blocks::Even(self.first_block("all", all)?);
        // SAFETY: both outlive the call, and there is a block for each rank.
        unsafe { self.call().allgather(Some(send), into) }.map(drop)
    }

    /// Gives each rank's `values`, which may differ in length.
    pub fn all_gather_varying<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
    ) -> Result<Vec<Vec<T>>> {
        let send = send_buffer(values);
        let mut all: Vec<Vec<T>> =
            self.all_gather(&[send.count()])?.into_iter().map(zeroed).collect();
        let into: Vec<_> = all.iter_mut().map(recv_buffer).collect();
        // SAFETY: all outlive the call, and there is a block for each rank.
        unsafe { self.call().allgather(Some(send), Blocks::Listed(&into)) }?;
        Ok(all)
    }

    /// Splits the root's `all` into equal parts, one into each rank's `part`. The other ranks'
    /// `all` is not looked at.
    pub fn scatter<T: Data>(
        &self,
        all: &(impl Slice<T> + ?Sized),
        part: &mut (impl SliceMut<T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        let part = recv_buffer(part);
        let all = self.at_root(root, "all", send_buffer(all), part.count() * self.size())?;
        let send = self.first_block("all", all)?;
        // SAFETY: both are borrowed until the call has ended, and the root has a block for each rank.
        unsafe { self.call().scatter(send, Some(part), self.root(root)?) }.map(drop)
    }

    /// Sends an equal part of `values` to each rank, and joins the parts that come, in order.
    pub fn all_to_all<T: Data>(&self, values: &(impl Slice<T> + ?Sized)) -> Result<Vec<T>> {
        let mut all = zeroed::<T>(send_buffer(values).count());
        self.all_to_all_into(values, &mut all).map(|()| all)
    }

    /// [`all_to_all`](Self::all_to_all) into `all`.
    pub fn all_to_all_into<T: Data>(
        &self,
        values: &(impl Slice<T> + ?Sized),
        all: &mut (impl SliceMut<T> + ?Sized),
    ) -> Result<()> {
        let values = send_buffer(values);
        let all = of_length("all", recv_buffer(all), values.count())?;
        let send = Blocks::Even(self.first_block("values", values)?);
        let into = Blocks::Even(self.first_block("all", all)?);
        // SAFETY: both outlive the call, and have a block for each rank.
        unsafe { self.call().alltoall(Some(send), into) }.map(drop)
    }

    /// Sends each rank its one of `parts`, which may differ in length, and gives what each sent.
    pub fn all_to_all_varying<T: Data>(&self, parts: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let (len, ranks) = (parts.len(), self.size());
        if len != ranks {
            return Err(error!(Count, "there are {len} parts, but {ranks} ranks"));
        }
        let lens: Vec<_> = parts.iter().map(Vec::len).collect();
        let mut all: Vec<Vec<T>> = self.all_to_all(&lens)?.into_iter().map(zeroed).collect();
        let send: Vec<_> = parts.iter().map(send_buffer).collect();
        let into: Vec<_> = all.iter_mut().map(recv_buffer).collect();
        // SAFETY: all outlive the call, and both lists have a block for each rank.
        unsafe { self.call().alltoall(Some(Blocks::Listed(&send)), Blocks::Listed(&into)) }?;
        Ok(all)
    }
}

fn of_length(name: &str, buffer: Buffer<'static>, needed: usize) -> Result<Buffer<'static>> {
    match buffer.count() {
        len if len == needed => Ok(buffer),
        len => Err(error!(Count, "{name} has {len} elements, but the call needs {needed}")),
    }
}
