//! Blocking collectives.

use weft_core::collective::{Blocks, Call, Root};
use weft_core::datatype::Buffer;
use weft_core::{ErrorClass, error};

use crate::comm::member;
use crate::data::{recv_buffer, send_buffer, zeroed};
use crate::{Comm, Data, Op, Result};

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

    /// Waits until every rank has called this.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: there are no buffers.
        unsafe { self.call().barrier() }.map(drop)
    }

    /// Copies the root's `values` into everyone else's.
    pub fn broadcast<T: Data>(&self, values: &mut [T], root: usize) -> Result<()> {
        // SAFETY: `values` is borrowed until the call has ended.
        unsafe { self.call().bcast(recv_buffer(values), self.root(root)?) }.map(drop)
    }

    /// Combines all ranks' `values`, element by element. Only the root gets the result.
    pub fn reduce<T: Data>(&self, values: &[T], op: &Op<T>, root: usize) -> Result<Option<Vec<T>>> {
        let (op, is_root) = (op.bind(self.core.process())?, self.rank() == root);
        let mut result = zeroed(if is_root { values.len() } else { 0 });
        let (send, into) = (Some(send_buffer(values)), recv_buffer(&mut result));
        // SAFETY: both outlive the call, and the root has room for the result.
        unsafe { self.call().reduce(send, into, &op, self.root(root)?) }?;
        Ok(is_root.then_some(result))
    }

    /// Combines all ranks' `values`, element by element, and leaves the result in each.
    pub fn all_reduce<T: Data>(&self, values: &mut [T], op: &Op<T>) -> Result<()> {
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
    pub fn scan<T: Data>(&self, values: &mut [T], op: &Op<T>) -> Result<()> {
        let op = op.bind(self.core.process())?;
        // SAFETY: `values` is borrowed until the call has ended.
        unsafe { self.call().scan(None, recv_buffer(values), &op) }.map(drop)
    }

    /// Joins all ranks' `values`, in order. Only the root gets the result.
    pub fn gather<T: Data>(&self, values: &[T], root: usize) -> Result<Option<Vec<T>>> {
        let is_root = self.rank() == root;
        let mut all = zeroed::<T>(if is_root { values.len() * self.size() } else { 0 });
        let into = self.first_block("the result", recv_buffer(&mut all))?;
        // SAFETY: both outlive the call, and the root has a block for each rank.
        unsafe { self.call().gather(Some(send_buffer(values)), into, self.root(root)?) }?;
        Ok(is_root.then_some(all))
    }

    /// Joins all ranks' `values`, in order.
    pub fn all_gather<T: Data>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut all = zeroed(values.len() * self.size());
        let into = Blocks::Even(self.first_block("the result", recv_buffer(&mut all))?);
        // SAFETY: both outlive the call, and there is a block for each rank.
        unsafe { self.call().allgather(Some(send_buffer(values)), into) }?;
        Ok(all)
    }

    /// Gives each rank's `values`, which may differ in length.
    pub fn all_gather_varying<T: Data>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let mut all: Vec<_> = self.all_gather(&[values.len()])?.into_iter().map(zeroed).collect();
        let into: Vec<_> = all.iter_mut().map(|part| recv_buffer::<T>(part)).collect();
        // SAFETY: all outlive the call, and there is a block for each rank.
        unsafe { self.call().allgather(Some(send_buffer(values)), Blocks::Listed(&into)) }?;
        Ok(all)
    }

    /// Splits the root's `all` into equal parts, one into each rank's `part`. The other ranks'
    /// `all` is not looked at.
    pub fn scatter<T: Data>(&self, all: &[T], part: &mut [T], root: usize) -> Result<()> {
        let (len, needed) = (all.len(), part.len() * self.size());
        if self.rank() == root && len != needed {
            return Err(error!(Count, "all has {len} elements, but the parts need {needed}"));
        }
        let send =
            self.first_block("all", send_buffer(if self.rank() == root { all } else { &[] }))?;
        // SAFETY: both are borrowed until the call has ended, and the root has a block for each rank.
        unsafe { self.call().scatter(send, Some(recv_buffer(part)), self.root(root)?) }.map(drop)
    }

    /// Sends an equal part of `values` to each rank, and joins the parts that come, in order.
    pub fn all_to_all<T: Data>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut all = zeroed(values.len());
        let send = Blocks::Even(self.first_block("values", send_buffer(values))?);
        let into = Blocks::Even(self.first_block("the result", recv_buffer(&mut all))?);
        // SAFETY: both outlive the call, and have a block for each rank.
        unsafe { self.call().alltoall(Some(send), into) }?;
        Ok(all)
    }

    /// Sends each rank its one of `parts`, which may differ in length, and gives what each sent.
    pub fn all_to_all_varying<T: Data>(&self, parts: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let (len, ranks) = (parts.len(), self.size());
        if len != ranks {
            return Err(error!(Count, "there are {len} parts, but {ranks} ranks"));
        }
        let lens: Vec<_> = parts.iter().map(Vec::len).collect();
        let mut all: Vec<_> = self.all_to_all(&lens)?.into_iter().map(zeroed).collect();
        let send: Vec<_> = parts.iter().map(|part| send_buffer(part)).collect();
        let into: Vec<_> = all.iter_mut().map(|part| recv_buffer::<T>(part)).collect();
        // SAFETY: all outlive the call, and both lists have a block for each rank.
        unsafe { self.call().alltoall(Some(Blocks::Listed(&send)), Blocks::Listed(&into)) }?;
        Ok(all)
    }
}
