//! Each promise about datagrams, promotion and demotion, on a cluster that is made for it.

use std::time::Duration;

use weft_core::engine::SendMode;
use weft_settings::Settings;
use weft_sim::cluster::Cluster;
use weft_sim::rdma::profile::{INFINIBAND, IWARP, ROCE};
use weft_sim::rdma::{DatagramFaults, Profile};
use weft_sim::scenario::Job;
use weft_sim::site::Cable;
use weft_sim::world::World;
use weft_transport::net::BUSY_FRAMES;

const SILENCE: [&str; 0] = [];

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Two hosts with two rails. The even ranks are on the first.
fn job(profile: Profile, size: usize, change: impl FnOnce(&mut Settings)) -> Job {
    let (mut world, mut settings) = (World::new(1, vec![profile; 2], 2), Settings::default());
    world.site.most_delay = Duration::from_micros(100);
    change(&mut settings);
    Job::new(Cluster::new(world, size, &settings))
}

fn all_pairs(job: &Job) -> Vec<(usize, usize)> {
    let size = job.cluster.ranks.len();
    let pairs = (0..size * size).map(|index| (index / size, index % size));
    pairs.filter(|(from, to)| (from + to) % 2 == 1).collect()
}

fn send(job: &mut Job, pairs: &[(usize, usize)], count: u16, len: usize) {
    for &pair in pairs {
        (0..count).for_each(|_| job.traffic.message(pair, len, SendMode::Nonblocking));
    }
    job.complete(seconds(40));
}

/// Makes a pair busy, and leaves it the time to connect.
fn chat(job: &mut Job, pair: (usize, usize)) {
    send(job, &[pair], BUSY_FRAMES * 4, 8);
    job.pass(seconds(1));
}

fn connections(job: &Job) -> usize {
    job.cluster.world().rdma.pairs.len() / 2
}

/// Those that are not listeners.
fn sockets_made(job: &Job) -> usize {
    job.cluster.world().sockets_made() - job.cluster.ranks.len()
}

#[test]
fn a_few_messages_take_no_connection_and_no_socket() {
    for profile in [INFINIBAND, ROCE] {
        let mut job = job(profile, 24, |_| {});
        let pairs = all_pairs(&job);
        send(&mut job, &pairs, 3, 8);
        send(&mut job, &pairs, 1, 20_000);
        job.pass(seconds(60));
        assert_eq!((connections(&job), sockets_made(&job)), (0, 0));
        assert!(pairs.iter().all(|&(from, to)| job.cluster.path(from, to).starts_with("rdma")));
        assert_eq!(job.finish(), SILENCE);
    }
}

#[test]
fn loss_alone_takes_no_connection_either() {
    let mut job = job(ROCE, 8, |_| {});
    let faults = DatagramFaults { lost: 10, doubled: 10, reordered: 10, failed: 0 };
    job.cluster.world().rdma.datagram_faults = faults;
    let pairs = all_pairs(&job);
    send(&mut job, &pairs, 10, 20_000);
    assert_eq!((connections(&job), sockets_made(&job)), (0, 0));
    assert_eq!(job.finish(), SILENCE);
}

#[test]
fn a_busy_pair_is_promoted_in_place_of_an_idle_one() {
    // The rank that lacks room may be the one that asks, or the one that is asked.
    for pairs in [[(0, 1), (0, 3), (0, 5)], [(1, 0), (3, 0), (5, 0)]] {
        let mut job = job(ROCE, 6, |settings| settings.general.connections = Some(2));
        pairs.into_iter().for_each(|pair| chat(&mut job, pair));
        chat(&mut job, pairs[2]);
        assert_eq!(pairs.map(|pair| job.cluster.is_connected(pair)), [false, true, true]);
        assert_eq!(connections(&job), 2);

        let sent = job.cluster.world().rdma.sent.iter().map(|it| it.datagrams).sum::<u64>();
        send(&mut job, &pairs[1..], 10, 8);
        assert_eq!(job.cluster.world().rdma.sent.iter().map(|it| it.datagrams).sum::<u64>(), sent);
        send(&mut job, &pairs[..1], 10, 8);
        assert!(!job.cluster.is_connected(pairs[0]));
        assert_eq!(job.finish(), SILENCE);
    }
}

#[test]
fn pairs_that_are_all_busy_keep_their_places() {
    let mut job = job(ROCE, 12, |settings| settings.general.connections = Some(2));
    let pairs = all_pairs(&job);
    let made_at_start = job.cluster.world().rdma.pair_requests;
    while job.cluster.now < seconds(3) {
        send(&mut job, &pairs, 8, 8);
        job.pass(Duration::from_millis(20));
        assert!(connections(&job) <= 12);
    }
    let made = job.cluster.world().rdma.pair_requests - made_at_start;
    assert!(connections(&job) >= 6 && made == 2 * connections(&job), "{made} queue pairs");
    assert_eq!(job.finish(), SILENCE);
}

#[test]
fn pairs_with_no_datagrams_take_turns() {
    for (profile, uses_rdma) in [(IWARP, true), (ROCE, false)] {
        let (mut world, mut settings) = (World::new(1, vec![profile; 2], 1), Settings::default());
        (world.tcp.spare_files, settings.general.transports.rdma) = (Some(8), uses_rdma);
        let mut job = Job::new(Cluster::new(world, 16, &settings));
        let pairs = all_pairs(&job);
        send(&mut job, &pairs, 2, 200_000);
        job.pass(seconds(2));
        assert!((0..16).all(|rank| job.cluster.net(rank).connected().len() <= 3));
        assert_eq!(job.finish(), SILENCE);
    }
}

#[test]
fn the_least_recently_used_connection_is_closed() {
    let mut job = job(IWARP, 8, |settings| settings.general.connections = Some(3));
    for to in [1, 3, 5, 1, 7] {
        send(&mut job, &[(0, to)], 1, 8);
        job.pass(seconds(1));
    }
    assert_eq!([1, 3, 5, 7].map(|to| job.cluster.is_connected((0, to))), [true, false, true, true]);
    assert_eq!(job.finish(), SILENCE);
}

#[test]
fn a_stopped_peer_holds_up_nobody_else_and_is_not_blamed() {
    for profile in [ROCE, IWARP] {
        let mut job = job(profile, 4, |settings| settings.general.connections = Some(1));
        job.cluster.rank(1).stopped_until = seconds(50);
        job.traffic.message((0, 1), 8, SendMode::Nonblocking);
        job.pass(seconds(3));
        job.traffic.message((0, 3), 8, SendMode::Nonblocking);
        job.pass(seconds(2));
        assert!(job.cluster.path(3, 0).starts_with("rdma"));
        job.complete(seconds(50));
        assert_eq!(job.finish(), SILENCE);
    }
}

#[test]
fn datagrams_change_rails_with_no_connection() {
    for (rail, cable) in [(0, Cable::Silent), (1, Cable::Silent), (0, Cable::Down)] {
        let mut job = job(ROCE, 8, |_| {});
        let pairs = all_pairs(&job);
        send(&mut job, &pairs, 1, 8);
        job.cluster.world().set_cable(1, rail, cable);
        send(&mut job, &pairs, 2, 20_000);
        assert!(job.cluster.now < seconds(2), "{cable:?} took {:?}", job.cluster.now);
        assert_eq!((connections(&job), sockets_made(&job)), (0, 0));
        job.finish();
    }
}

#[test]
fn unanswered_datagrams_lead_to_tcp_and_only_the_first_pair_waits() {
    let mut job = job(ROCE, 4, |_| {});
    (0..2).for_each(|rail| job.cluster.world().set_cable(1, rail, Cable::Silent));
    send(&mut job, &[(0, 1)], 1, 8);
    assert!(job.cluster.path(0, 1).starts_with("tcp"));
    let start = job.cluster.now;
    job.traffic.message((0, 3), 8, SendMode::Nonblocking);
    job.demand("the next pair connects", seconds(1), |job| job.cluster.is_connected((0, 3)));
    job.complete(seconds(30));
    assert!(start < seconds(30));
    let lines = job.finish();
    assert!(lines.iter().all(|line| line.contains("use TCP, not RDMA")) && !lines.is_empty());
}

#[test]
fn a_path_that_drops_long_datagrams_is_diagnosed() {
    let mut job = job(Profile { mtu: 4096, ..ROCE }, 2, |_| {});
    job.cluster.world().rdma.widest = 1024;
    send(&mut job, &[(0, 1)], 3, 8);
    send(&mut job, &[(0, 1)], 3, 3000);
    assert!(job.cluster.path(0, 1).contains("MTU 1024"), "{}", job.cluster.path(0, 1));
    let lines = job.finish();
    assert!(matches!(&lines[..], [line] if line.contains("MTU")), "{lines:#?}");
}

#[test]
fn a_card_with_no_queue_pair_left_keeps_pairs_on_datagrams() {
    let mut job = job(Profile { queue_pairs: 1, ..ROCE }, 2, |_| {});
    chat(&mut job, (0, 1));
    send(&mut job, &[(0, 1), (1, 0)], 3, 400_000);
    job.cluster.rank(1).stopped_until = job.cluster.now + seconds(20);
    send(&mut job, &[(0, 1)], 3, 8);
    assert!(job.cluster.path(0, 1).starts_with("rdma") && connections(&job) == 0);
    job.finish();
}

#[test]
fn a_firewall_leaves_a_busy_pair_on_datagrams_with_a_warning() {
    let mut job = job(ROCE, 2, |_| {});
    job.cluster.world().tcp.is_firewalled = true;
    chat(&mut job, (0, 1));
    job.pass(seconds(30));
    send(&mut job, &[(0, 1), (1, 0)], 3, 400_000);
    let lines = job.finish();
    assert!(matches!(&lines[..], [line] if line.contains("firewall")), "{lines:#?}");
}

#[test]
fn an_idle_job_sends_nothing() {
    for (profile, uses_rdma) in [(INFINIBAND, true), (IWARP, true), (ROCE, false)] {
        let mut job = job(profile, 8, |settings| settings.general.transports.rdma = uses_rdma);
        let pairs = all_pairs(&job);
        send(&mut job, &pairs, 1, 8);
        send(&mut job, &pairs[..4], 3, 400_000);
        job.pass(seconds(20));
        let before = job.cluster.world().packets_from(0);
        job.pass(seconds(120));
        assert_eq!(job.cluster.world().packets_from(0), before);
        assert_eq!(job.cluster.world().tcp.keepalives_on(0), 0);
        assert_eq!(job.finish(), SILENCE);
    }
}
