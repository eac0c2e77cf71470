//! Two full hosts. `weft-sim dense` runs 64.

use std::time::Duration;

use weft_sim::dense::Dense;
use weft_sim::rdma::profile::QEDR;

#[test]
fn full_hosts_leave_half_of_a_small_card_and_fall_silent() {
    let mut job = Dense::new(QEDR, 2, 128);
    job.alltoallv(1000);
    let first = job.resources();
    assert_eq!((first.queue_pairs, first.connections, first.pairs_on_tcp), (128, 0, 0));

    job.make_busy(40, Duration::from_secs(30));
    job.alltoallv(1000);
    let busy = job.resources();
    assert!(busy.connections > 128 * 20 && busy.queue_pairs <= QEDR.queue_pairs / 2, "{busy:?}");
    assert!(busy.pinned_bytes < 32 << 20 && busy.pairs_on_tcp == 0, "{busy:?}");
    assert_eq!(busy.warnings, [""; 0]);

    job.pass(Duration::from_secs(20));
    assert_eq!(job.idle_packets(Duration::from_secs(20)), (0, 0));
}
