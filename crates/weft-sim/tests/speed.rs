//! Holds the data path to what the cost model gives it.

use weft_sim::rdma::profile::CONNECTX_6;
use weft_sim::speed::{Buffers, latency, share_of_link};

fn share(bytes: usize, pairs: usize) -> f64 {
    share_of_link(CONNECTX_6, bytes, latency(CONNECTX_6, Buffers::Reused, bytes, pairs))
}

#[test]
fn a_reused_buffer_gets_nine_tenths_of_the_link_from_one_mebibyte() {
    for bytes in [1 << 20, 3_000_000] {
        assert!((0.9..1.0).contains(&share(bytes, 1)), "{bytes} B: {}", share(bytes, 1));
    }
}

/// Each pair uses one direction at a time, so two of them can fill both.
#[test]
fn a_hosts_ranks_share_its_link() {
    let total = 4.0 * share(1 << 20, 4);
    assert!((0.9..2.0).contains(&total), "{total}");
}
