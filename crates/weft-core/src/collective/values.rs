//! Collectives on plain data, for making communicators, windows and files.
//!
//! Except for `swap_vec`, they work within the local group, also on an intercommunicator.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::algorithm::{allgather, alltoall, bcast};
use super::blocks::Blocks;
use super::exchange::Exchange;
use crate::datatype::Buffer;
use crate::{Error, ErrorClass, Result, error};

/// Data that is nothing but its bytes.
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Send + Sync {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync> Plain for T {}

impl Exchange<'_> {
    pub async fn bcast_value<T: Plain>(&self, value: &mut T, root: usize) -> Result<()> {
        bcast::bcast(&self.link(), Buffer::from_bytes_mut(value.as_mut_bytes()), root).await?;
        self.outcome()
    }

    /// Only the root needs to know the length.
    pub async fn bcast_vec<T: Plain>(&self, values: &mut Vec<T>, root: usize) -> Result<()> {
        let mut len = values.len() as u64;
        self.bcast_value(&mut len, root).await?;
        if self.rank() != root {
            *values = zeroed(len)?;
        }
        bcast::bcast(&self.link(), writable(values), root).await?;
        self.outcome()
    }

    pub async fn allgather_value<T: Plain>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![value; self.size()];
        let first = writable(&mut all).elements(0, size_of::<T>());
        allgather::allgather(&self.link(), None, Blocks::Even(first)).await?;
        self.outcome().map(|()| all)
    }

    pub async fn allgather_vec<T: Plain>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let mut all = zeroed_rows(&self.allgather_value(values.len() as u64).await?)?;
        let blocks = writable_rows(&mut all);
        allgather::allgather(&self.link(), Some(readable(values)), Blocks::Listed(&blocks)).await?;
        self.outcome().map(|()| all)
    }

    /// Combines the ranks' values in rank order. `combine` must be associative.
    pub async fn allreduce_value<T: Plain>(
        &self,
        value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let (link, mut value) = (self.link(), value);
        // Up a binomial tree, whose subtrees are runs of ranks, and down again.
        let mut run = 1;
        while run < link.size() && link.rank & run == 0 {
            if link.rank + run < link.size() {
                let mut higher = value;
                link.receive(Buffer::from_bytes_mut(higher.as_mut_bytes()), link.rank + run).await;
                value = combine(value, higher);
            }
            run *= 2;
        }
        if link.rank != 0 {
            link.send(Buffer::from_bytes(value.as_bytes()), link.rank - run).await;
        }
        self.bcast_value(&mut value, 0).await.map(|()| value)
    }

    /// Sends `values[r]` to rank `r`.
    pub async fn alltoall_value<T: Plain>(&self, values: &[T]) -> Result<Vec<T>> {
        assert_eq!(values.len(), self.size());
        let mut all = values.to_vec();
        let send = Blocks::Even(readable(values).elements(0, size_of::<T>()));
        let into = Blocks::Even(writable(&mut all).elements(0, size_of::<T>()));
        alltoall::alltoall(&self.link(), Some(send), into).await?;
        self.outcome().map(|()| all)
    }

    /// Sends `rows[r]` to rank `r`.
    pub async fn alltoall_vec<T: Plain>(&self, rows: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let lens: Vec<u64> = rows.iter().map(|row| row.len() as u64).collect();
        let mut all = zeroed_rows(&self.alltoall_value(&lens).await?)?;
        let send: Vec<Buffer<'_>> = rows.iter().map(|row| readable(row)).collect();
        let into = writable_rows(&mut all);
        alltoall::alltoall(&self.link(), Some(Blocks::Listed(&send)), Blocks::Listed(&into))
            .await?;
        self.outcome().map(|()| all)
    }

    /// Fails on every rank if it failed on any. The others get the lowest failing rank's error.
    pub async fn agree<T>(&self, result: Result<T>) -> Result<T> {
        let mine = if result.is_ok() { u64::MAX } else { self.rank() as u64 };
        let first = self.allreduce_value(mine, u64::min).await?;
        if first >= self.size() as u64 {
            return result;
        }
        let (mut code, mut message) = match &result {
            Ok(_) => (0, Vec::new()),
            Err(error) => (error.class() as i32, error.message().as_bytes().to_vec()),
        };
        self.bcast_value(&mut code, first as usize).await?;
        self.bcast_vec(&mut message, first as usize).await?;
        result?;
        let class = ErrorClass::ALL.iter().copied().find(|&class| class as i32 == code);
        let message = format!("on rank {first}: {}", String::from_utf8_lossy(&message));
        Err(Error::new(class.unwrap_or(ErrorClass::Other), message))
    }

    /// On an intercommunicator, gives every rank the `values` of the other group's rank 0.
    pub async fn swap_vec<T: Plain>(&self, values: &[T]) -> Result<Vec<T>> {
        let bridge = self.bridge().ok_or_else(|| error!(Comm, "comm is an intracommunicator"))?;
        let (ours, mut theirs) = ([values.len() as u64], [0]);
        bridge.swap(readable(&ours), writable(&mut theirs)).await?;
        let mut received = zeroed(theirs[0])?;
        bridge.swap(readable(values), writable(&mut received)).await?;
        self.outcome().map(|()| received)
    }
}

fn readable<T: Plain>(values: &[T]) -> Buffer<'_> {
    Buffer::from_bytes(values.as_bytes())
}

fn writable<T: Plain>(values: &mut [T]) -> Buffer<'_> {
    Buffer::from_bytes_mut(values.as_mut_bytes())
}

fn writable_rows<T: Plain>(rows: &mut [Vec<T>]) -> Vec<Buffer<'_>> {
    rows.iter_mut().map(|row| writable(row)).collect()
}

/// `len` came from another process, so it is not trusted to fit.
fn zeroed<T: Plain>(len: u64) -> Result<Vec<T>> {
    let (mut values, len) = (Vec::new(), usize::try_from(len).unwrap_or(usize::MAX));
    if values.try_reserve_exact(len).is_err() {
        return Err(error!(NoMem, "no room for {len} values of {} bytes", size_of::<T>()));
    }
    values.resize(len, T::new_zeroed());
    Ok(values)
}

fn zeroed_rows<T: Plain>(lens: &[u64]) -> Result<Vec<Vec<T>>> {
    lens.iter().map(|&len| zeroed(len)).collect()
}
