//! Holds the data path to what the cost model gives it.

use weft_sim::rdma::Profile;
use weft_sim::rdma::profile::{CONNECTX_6, OMNI_PATH, PVRDMA, QEDR};
use weft_sim::speed::{Buffers, latency, share_of_link};

const MIB: usize = 1 << 20;

fn share(buffers: Buffers, bytes: usize, pairs: usize) -> f64 {
    share_of_link(CONNECTX_6, bytes, latency(CONNECTX_6, buffers, bytes, pairs))
}

#[track_caller]
fn gets_at_least(least: f64, buffers: Buffers, sizes: [usize; 2]) {
    for bytes in sizes {
        let share = share(buffers, bytes, 1);
        assert!((least..1.0).contains(&share), "{buffers:?}, {bytes} B: {share}");
    }
}

#[test]
fn a_reused_buffer_gets_nine_tenths_of_the_link_from_one_mebibyte() {
    gets_at_least(0.9, Buffers::Reused, [MIB, 3_000_000]);
}

#[test]
fn with_no_monitor_a_buffer_gets_four_tenths_from_four_mebibytes() {
    gets_at_least(0.4, Buffers::Unmonitored, [4 * MIB, 9_000_000]);
}

/// On one core, registering and deregistering alone take twice as long as the wire.
#[test]
fn from_four_mebibytes_a_new_buffer_gets_six_tenths_on_two_cores_and_four_on_one() {
    gets_at_least(0.6, Buffers::NewOnTwoCores, [4 * MIB, 9_000_000]);
    gets_at_least(0.4, Buffers::New, [4 * MIB, 9_000_000]);
}

/// Each pair uses one direction at a time, so two of them can fill both.
#[test]
fn a_hosts_ranks_share_its_link() {
    let total = 4.0 * share(Buffers::Reused, MIB, 4);
    assert!((0.9..2.0).contains(&total), "{total}");
}

/// Equal protocols differ by the phase of a poll or of a returned credit, hence the margin.
fn nothing_is_slower_than_copying(profile: Profile) {
    for bytes in [8, 32 << 10, (128 << 10) + 1, 400_000, MIB, 2 * MIB, 3 * MIB, 5 * MIB] {
        let copied = latency(profile, Buffers::Copied, bytes, 1);
        for buffers in Buffers::ALL.into_iter().filter(|&buffers| buffers != Buffers::Copied) {
            let time = latency(profile, buffers, bytes, 1);
            assert!(time <= copied.mul_f64(1.005), "{buffers:?}, {bytes} B: {time:?}, {copied:?}");
        }
    }
}

#[test]
fn nothing_is_slower_than_copying_on_connectx_6() {
    nothing_is_slower_than_copying(CONNECTX_6);
}

#[test]
fn nothing_is_slower_than_copying_on_qedr() {
    nothing_is_slower_than_copying(QEDR);
}

#[test]
fn nothing_is_slower_than_copying_on_pvrdma() {
    nothing_is_slower_than_copying(PVRDMA);
}

#[test]
fn nothing_is_slower_than_copying_on_omni_path() {
    nothing_is_slower_than_copying(OMNI_PATH);
}
