//! Each collective on one byte for each rank, with a check of its result.

use weft_core::collective::{Blocks, Exchange, Root, Shares};
use weft_core::datatype::{Buffer, Datatype, Predefined};
use weft_core::op::{Builtin, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    ReduceScatter,
}

/// What `from` has for `to`. Sums wrap.
fn byte(from: usize, to: usize) -> u8 {
    (from * 7 + from / 251 + to * 3 + to / 241) as u8
}

fn sum(ranks: usize, to: usize) -> u8 {
    (0..ranks).fold(0, |sum: u8, from| sum.wrapping_add(byte(from, to)))
}

/// The first `count` of `bytes`, as numbers.
fn numbers(bytes: &mut [u8], count: usize) -> Buffer<'_> {
    assert!(count <= bytes.len());
    let address = bytes.as_mut_ptr();
    // SAFETY: the bytes are borrowed for as long as the buffer lives.
    unsafe { Buffer::new(address, count, Datatype::predefined(Predefined::Uint8)) }
}

impl Operation {
    pub const ALL: [Self; 10] = {
        use Operation::*;
        [
            Barrier,
            Bcast,
            Reduce,
            Allreduce,
            Scan,
            Gather,
            Scatter,
            Allgather,
            Alltoall,
            ReduceScatter,
        ]
    };

    /// Runs one rank's part.
    pub(super) async fn run(self, exchange: Exchange<'_>) {
        use Operation::*;
        let (rank, size, op) = (exchange.rank(), exchange.size(), Op::builtin(Builtin::Sum));
        // Not the first rank, nor the first of a host.
        let (root, is_root) = (Root::Rank(size - 1), rank == size - 1);
        let has_row = matches!(self, Alltoall | ReduceScatter) || (self == Scatter && is_root);
        let mut own: Vec<_> =
            (0..if has_row { size } else { 1 }).map(|to| byte(rank, to)).collect();
        let expected: Vec<_> = match self {
            Barrier => vec![0],
            Reduce | Gather if !is_root => vec![0],
            Bcast => vec![byte(size - 1, 0)],
            Reduce | Allreduce => vec![sum(size, 0)],
            Scan => vec![sum(rank + 1, 0)],
            Gather | Allgather => (0..size).map(|from| byte(from, 0)).collect(),
            Scatter => vec![byte(size - 1, rank)],
            Alltoall => (0..size).map(|from| byte(from, rank)).collect(),
            ReduceScatter => vec![sum(size, rank)],
        };
        let mut result =
            if self == Bcast && is_root { own.clone() } else { vec![0; expected.len()] };
        let send = numbers(&mut own, if self == ReduceScatter { size } else { 1 });
        let into = numbers(&mut result, 1);
        // SAFETY: the vectors have a byte for each rank where the operation needs that.
        let outcome = unsafe {
            match self {
                Barrier => exchange.barrier().await,
                Bcast => exchange.bcast(into, root).await,
                Reduce => exchange.reduce(Some(send), into, &op, root).await,
                Allreduce => exchange.allreduce(Some(send), into, &op).await,
                Scan => exchange.scan(Some(send), into, &op).await,
                Gather => exchange.gather(Some(send), into, root).await,
                Scatter => exchange.scatter(send, Some(into), root).await,
                Allgather => exchange.allgather(Some(send), Blocks::Even(into)).await,
                Alltoall => exchange.alltoall(Some(Blocks::Even(send)), Blocks::Even(into)).await,
                ReduceScatter => exchange.reduce_scatter(Some(send), into, Shares::Even, &op).await,
            }
        };
        assert_eq!((outcome, result), (Ok(()), expected), "{self:?} on rank {rank} of {size}");
    }
}
