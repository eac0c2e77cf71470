//! What no algorithm can beat under the model. docs/internals/collectives.md derives it.

use super::network::{COMPLETION, LATENCY, POST};
use crate::rdma::costs::{CONNECTX_6, COPY};
use crate::scale::Operation;

/// In microseconds, on `hosts` hosts of `ranks_each`. `bytes` is as in a workload.
pub fn lower_bound(
    operation: Operation,
    hosts: usize,
    ranks_each: usize,
    bytes: usize,
) -> Option<f64> {
    let [hosts, cores, bytes] = [hosts, ranks_each, bytes].map(|it| it as f64);
    let (ranks, remote) = (hosts * cores, (hosts - 1.0) / hosts);
    // In bytes for each nanosecond. A port can fill buffers beside the cores.
    let port = f64::from(CONNECTX_6.gigabits) / 8.0;
    let host = cores / COPY.nanoseconds_per_byte + port;
    // What one port must carry, and what one host must write or reduce: after a message has come, and at all.
    let (carried, written_later, written) = match operation {
        Operation::Barrier => (0.0, 0.0, 0.0),
        Operation::Bcast => (bytes, cores * bytes, 0.0),
        Operation::Allreduce => {
            (2.0 * remote * bytes, cores * bytes, 2.0 * (ranks - 1.0) / hosts * bytes)
        }
        Operation::Allgather => {
            (remote * ranks * bytes, cores * remote * ranks * bytes, cores * ranks * bytes)
        }
        Operation::Alltoall => (cores * remote * ranks * bytes, 0.0, 0.0),
        _ => return None,
    };
    let message = (POST + LATENCY + COMPLETION) as f64;
    Some((message + (carried / port).max(written_later / host)).max(written / host) / 1e3)
}
