//! One rank's part in each collective, with a check of its result.

use weft_core::Result;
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
}

/// What is in the buffers, and how a reduction combines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// Nothing: lengths stand in for bytes, and no buffer may be touched.
    Lengths,
    /// Bytes, whose sums wrap.
    Sums,
    /// A byte stands for the map x -> high * x + low. Composing is associative and does not commute.
    Maps,
    /// The operation claims to commute, and is not even associative. Its result shows the order.
    Order,
}

impl Data {
    fn combine(self, left: u8, right: u8) -> u8 {
        match self {
            Self::Lengths | Self::Sums => left.wrapping_add(right),
            Self::Maps => {
                let scale = left >> 4;
                (scale * (right >> 4)) << 4 | (scale * (right & 15) + (left & 15)) & 15
            }
            Self::Order => left.rotate_left(3).wrapping_mul(5).wrapping_add(right.rotate_left(1)),
        }
    }

    fn op(self) -> Op {
        let function = move |input: *mut u8, inout: *mut u8, count| {
            for index in 0..count {
                // SAFETY: an operation is given `count` elements in both buffers.
                unsafe { *inout.add(index) = self.combine(*input.add(index), *inout.add(index)) }
            }
        };
        match self {
            Self::Lengths | Self::Sums => Op::builtin(Builtin::Sum),
            Self::Maps | Self::Order => Op::user(function, self == Self::Order, usize::MAX),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub operation: Operation,
    /// Of one block or share where there is one for each rank, and otherwise of all the data.
    pub bytes: usize,
    pub data: Data,
    pub root: usize,
    /// Calls that follow each other with no pause. Each has other data.
    pub calls: usize,
}

/// Byte `index` of what `from` contributes. Its high half is odd, so no map is forgotten.
fn byte(from: usize, index: usize) -> u8 {
    (from * 7 + from / 251 + phase(index)) as u8 | 0x10
}

/// All that a byte depends on of its index.
fn phase(index: usize) -> usize {
    (index * 3 + index / 241) % 256
}

impl Workload {
    /// Returns the last call's result.
    pub(super) async fn run(self, exchange: Exchange<'_>) -> Vec<u8> {
        let mut result = Vec::new();
        for call in 0..self.calls {
            let outcome = self.call(&exchange, call).await;
            result = outcome.unwrap_or_else(|error| panic!("{self:?} failed: {error}"));
        }
        result
    }

    /// Panics if it succeeds with a wrong result.
    pub(crate) async fn call(self, exchange: &Exchange<'_>, call: usize) -> Result<Vec<u8>> {
        use Operation::*;
        let Self { operation, bytes, data, root, .. } = self;
        let (rank, size, op) = (exchange.rank(), exchange.size(), data.op());
        let blocks = |count: usize| if data == Data::Lengths { 0 } else { count * bytes };
        let byte = |from, index| byte(from, index + call);
        let mut totals = [None; 256];
        let mut total = |ranks, index| {
            *totals[phase(index + call)].get_or_insert_with(|| {
                let all = (0..ranks).map(|from| byte(from, index));
                all.reduce(|left, right| data.combine(left, right)).expect("there is a rank")
            })
        };
        let has_row =
            matches!(operation, Alltoall | ReduceScatter) || (operation, rank) == (Scatter, root);
        let mut own: Vec<_> =
            (0..blocks(if has_row { size } else { 1 })).map(|it| byte(rank, it)).collect();
        let received = match operation {
            Barrier => 0,
            Reduce | Gather if rank != root => 0,
            Gather | Allgather | Alltoall => size,
            _ => 1,
        };
        let mut expected = |index| match operation {
            Barrier | Bcast => byte(root, index),
            Reduce | Allreduce => total(size, index),
            Scan => total(rank + 1, index),
            Gather | Allgather => byte(index / bytes, index % bytes),
            Scatter => byte(root, rank * bytes + index),
            Alltoall => byte(index / bytes, rank * bytes + index % bytes),
            ReduceScatter => total(size, rank * bytes + index),
        };
        let mut result = if (operation, rank) == (Bcast, root) {
            own.clone()
        } else {
            vec![0; blocks(received)]
        };
        let addresses = match data {
            // No page is mapped there, so a slip is a crash and not a wrong figure.
            Data::Lengths => [1 << 60, 1 << 61].map(std::ptr::without_provenance_mut),
            _ => [own.as_mut_ptr(), result.as_mut_ptr()],
        };
        let (root, byte_type) = (Root::Rank(root), Datatype::predefined(Predefined::Uint8));
        // SAFETY: the vectors have a block for each rank where the operation needs that, or else
        // the meter keeps anything from touching the buffers.
        unsafe {
            let [send, into] = addresses.map(|address| Buffer::new(address, bytes, byte_type));
            match operation {
                Barrier => exchange.barrier().await,
                Bcast => exchange.bcast(into, root).await,
                Reduce => exchange.reduce(Some(send), into, &op, root).await,
                Allreduce => exchange.allreduce(Some(send), into, &op).await,
                Scan => exchange.scan(Some(send), into, &op).await,
                Gather => exchange.gather(Some(send), into, root).await,
                Scatter => exchange.scatter(send, Some(into), root).await,
                Allgather => exchange.allgather(Some(send), Blocks::Even(into)).await,
                Alltoall => exchange.alltoall(Some(Blocks::Even(send)), Blocks::Even(into)).await,
                ReduceScatter => {
                    exchange
                        .reduce_scatter(
                            Some(send.elements(0, size * bytes)),
                            into,
                            Shares::Even,
                            &op,
                        )
                        .await
                }
            }
        }?;
        let wrong = (0..result.len()).find(|&it| data != Data::Order && result[it] != expected(it));
        assert_eq!(wrong, None, "wrong data: {self:?} on rank {rank} of {size}");
        Ok(result)
    }
}
