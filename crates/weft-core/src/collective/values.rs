//! Collectives on plain data, for making communicators, windows and files.
//!
//! Except for `swap_vec`, they work within the local group, also on an intercommunicator.
//!
//! They are safe because the engine is lent only memory that the future owns. Leaking the future
//! leaks that memory, and [`to_completion`] keeps it from being dropped early.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::algorithm::{allgather, bcast};
use super::blocks::Blocks;
use super::exchange::Exchange;
use super::subcomm::Subcomm;
use crate::datatype::Buffer;
use crate::{Error, ErrorClass, Result, error};

/// Data that is nothing but its bytes.
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Send + Sync {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync> Plain for T {}

impl Exchange<'_> {
    pub async fn bcast_value<T: Plain>(&self, value: &mut T, root: usize) -> Result<()> {
        let (comm, mut owned) = (self.local(), [*value]);
        // SAFETY: `owned` is part of this future, and is not touched until the broadcast has ended.
        to_completion(unsafe { bcast::bcast(&comm, writable(&mut owned), root) }).await?;
        [*value] = owned;
        self.outcome()
    }

    /// Only the root needs to know the length.
    pub async fn bcast_vec<T: Plain>(&self, values: &mut Vec<T>, root: usize) -> Result<()> {
        let (comm, mut len) = (self.local(), values.len() as u64);
        self.bcast_value(&mut len, root).await?;
        let mut owned = if self.rank() == root { values.clone() } else { zeroed(len)? };
        // SAFETY: this future owns `owned`, which is not touched until the broadcast has ended.
        to_completion(unsafe { bcast::bcast(&comm, writable(&mut owned), root) }).await?;
        *values = owned;
        self.outcome()
    }

    pub async fn allgather_value<T: Plain>(&self, value: T) -> Result<Vec<T>> {
        let all = allgather_value(&self.local(), value).await?;
        self.outcome().map(|()| all)
    }

    pub async fn allgather_vec<T: Plain>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let mut all = zeroed_rows(&self.allgather_value(values.len() as u64).await?)?;
        all[self.rank()].copy_from_slice(values);
        let (comm, blocks) = (self.local(), writable_rows(&mut all));
        // SAFETY: this future owns `all`, whose rows are separate allocations.
        to_completion(unsafe { allgather::allgather(&comm, None, Blocks::Listed(&blocks)) })
            .await?;
        self.outcome().map(|()| all)
    }

    /// Combines the ranks' values in rank order. `combine` must be associative.
    pub async fn allreduce_value<T: Plain>(
        &self,
        value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let (comm, mut value) = (self.local(), value);
        // Up a binomial tree, whose subtrees are ranges of ranks, and down again.
        let mut span = 1;
        while span < comm.size && comm.rank & span == 0 {
            if comm.rank + span < comm.size {
                let mut higher = [value];
                // SAFETY: `higher` is part of this future, and is read only after the receive.
                to_completion(unsafe { comm.recv(writable(&mut higher), comm.rank + span) }).await;
                value = combine(value, higher[0]);
            }
            span *= 2;
        }
        if comm.rank != 0 {
            let partial = [value];
            // SAFETY: `partial` is part of this future, and is never written.
            to_completion(unsafe { comm.send(readable(&partial), comm.rank - span) }).await;
        }
        self.bcast_value(&mut value, 0).await.map(|()| value)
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
        if !self.is_inter() {
            return Err(error!(Comm, "comm is an intracommunicator"));
        }
        let theirs = self.swap(vec![values.len() as u64], 1).await?;
        self.swap(values.to_vec(), theirs[0]).await
    }

    async fn swap<T: Plain>(&self, ours: Vec<T>, len: u64) -> Result<Vec<T>> {
        let (comm, mut theirs) = (self.intercomm(), zeroed(len)?);
        // SAFETY: this future owns both vectors, and touches neither until the swap has ended.
        to_completion(unsafe { comm.swap(readable(&ours), writable(&mut theirs)) }).await?;
        self.outcome().map(|()| theirs)
    }
}

/// If a message fails, only the call's outcome says so.
pub(super) async fn allgather_value<T: Plain>(comm: &Subcomm<'_>, value: T) -> Result<Vec<T>> {
    let mut all = vec![value; comm.size];
    let blocks = Blocks::Even(writable(&mut all).elements(0, size_of::<T>()));
    // SAFETY: this future owns `all`, which has a block for each rank.
    to_completion(unsafe { allgather::allgather(comm, None, blocks) }).await?;
    Ok(all)
}

/// Runs `future`, and aborts if it is dropped unfinished: its requests would point at freed memory.
pub(super) async fn to_completion<F: Future>(future: F) -> F::Output {
    struct AbortOnDrop;
    impl Drop for AbortOnDrop {
        fn drop(&mut self) {
            eprintln!("weft: a collective operation was dropped with messages in flight");
            std::process::abort();
        }
    }
    let future = std::pin::pin!(future);
    // Declared last, so that it is dropped before the future's workspaces.
    let guard = AbortOnDrop;
    let output = future.await;
    std::mem::forget(guard);
    output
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
pub(super) fn zeroed<T: Plain>(len: u64) -> Result<Vec<T>> {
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
