//! Each promise about dying paths, on a cluster that is made for it.

use std::time::Duration;

use weft_core::engine::SendMode;
use weft_settings::Settings;
use weft_sim::cluster::Cluster;
use weft_sim::rdma::Profile;
use weft_sim::rdma::profile::{BOND, INFINIBAND, IWARP, ROCE, with_memlock};
use weft_sim::scenario::{Job, settings};
use weft_sim::site::Cable;
use weft_sim::world::World;

const CUTS: [Cable; 3] = [Cable::Silent, Cable::Down, Cable::Pulled];
const LARGE: usize = 400_000;
const FIRST_PATH: &str = "node0 card0 port 1 (10.0.0.1) to node1 card0 port 1 (10.0.0.2), RoCE v2";

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Two hosts. The even ranks are on the first.
fn job(profile: Profile, rails: usize, size: usize, settings: &Settings) -> Job {
    let mut world = World::new(1, vec![profile; 2], rails);
    world.site.most_delay = Duration::from_micros(100);
    Job::new(Cluster::new(world, size, settings))
}

fn without_datagrams() -> Settings {
    let mut settings = settings();
    settings.general.datagrams = false;
    settings
}

fn only(transports: [bool; 2]) -> Settings {
    let mut settings = settings();
    [settings.general.transports.rdma, settings.general.transports.tcp] = transports;
    settings
}

/// Starts traffic of every kind between all ranks of different hosts.
fn start(job: &mut Job, len: usize) {
    let size = job.cluster.ranks.len();
    let pairs = (0..size * size).map(|index| (index / size, index % size));
    for pair in pairs.filter(|(from, to)| (from + to) % 2 == 1) {
        job.traffic.message(pair, 8, SendMode::Nonblocking);
        job.traffic.message(pair, len, SendMode::Nonblocking);
        if len == LARGE {
            job.put_and_get(pair);
        }
    }
}

fn exchange(job: &mut Job, len: usize) {
    start(job, len);
    job.complete(seconds(30));
}

/// Leaves the pairs with all the connections that they want.
fn warm(mut job: Job) -> Job {
    for _ in 0..3 {
        exchange(&mut job, LARGE);
        job.pass(seconds(1));
    }
    job
}

/// The bytes that each rail reads for one large message.
fn stripes(job: &mut Job) -> Vec<u64> {
    job.cluster.world().rdma.pairs.values_mut().for_each(|pair| pair.transferred = 0);
    job.traffic.message((0, 1), LARGE, SendMode::Nonblocking);
    job.complete(seconds(1));
    let world = job.cluster.world();
    let mut bytes = vec![0; world.site.rails];
    for pair in world.rdma.pairs.values() {
        bytes[world.rdma.contexts[pair.context].rail] += pair.transferred;
    }
    bytes
}

#[track_caller]
fn assert_even(bytes: &[u64]) {
    let fair = (LARGE / bytes.len()) as u64;
    assert!(bytes.iter().all(|share| share.abs_diff(fair) <= 8192), "{bytes:?}");
}

#[test]
fn large_messages_stripe_over_every_rail() {
    for (profile, rails) in [(ROCE, 2), (INFINIBAND, 8), (IWARP, 3)] {
        let mut job = warm(job(profile, rails, 2, &settings()));
        assert_even(&stripes(&mut job));
        assert_eq!(job.cluster.path(0, 1).matches(" + ").count(), rails - 1);
        assert_eq!(job.finish(), [""; 0]);
    }
}

#[test]
fn a_bond_gets_several_queue_pairs_and_a_note_in_the_report() {
    let mut job = warm(job(BOND, 1, 2, &settings()));
    stripes(&mut job);
    let world = job.cluster.world();
    let used = world.rdma.pairs.values().map(|pair| pair.transferred).filter(|&bytes| bytes > 0);
    let used: Vec<_> = used.collect();
    drop(world);
    assert_eq!(used.len(), 4);
    assert_even(&used);
    assert!(job.cluster.path(0, 1).ends_with("4 queue pairs over a bond"));
    assert_eq!(job.finish(), [""; 0]);
}

#[test]
fn queue_pairs_are_made_only_for_the_peers_and_rails_in_use() {
    let mut job = job(ROCE, 4, 256, &without_datagrams());
    for rank in 0..256 {
        job.traffic.message((rank, (rank + 1) % 256), 8, SendMode::Synchronous);
    }
    job.complete(seconds(5));
    job.pass(seconds(1));
    assert_eq!(job.cluster.world().rdma.pairs.len(), 2 * 256);
}

#[test]
fn pairs_past_the_limit_on_queue_pairs_use_tcp_and_say_why() {
    let mut job = job(Profile { queue_pairs: 5, ..ROCE }, 1, 6, &settings());
    exchange(&mut job, LARGE);
    let lines = job.finish();
    let [line] = &lines[..] else { panic!("{lines:#?}") };
    assert!(line.contains("the device has 5 queue pairs") && line.contains("up to 9 in this job"));
}

#[test]
fn little_locked_memory_is_not_spent_on_further_rails() {
    for (limit, rails) in [(3 << 20, 1), (8 << 20, 3)] {
        let mut job = warm(job(with_memlock(IWARP, limit), 3, 2, &settings()));
        assert_eq!(job.cluster.path(0, 1).matches("iWARP").count(), rails, "{}", job.log());
        job.finish();
    }
}

#[test]
fn a_pair_that_found_no_locked_memory_tries_rdma_again() {
    const LIMIT: u64 = 3 << 20;
    let mut job = job(with_memlock(ROCE, LIMIT), 1, 2, &without_datagrams());
    job.cluster.tick = Duration::from_millis(400);
    *job.cluster.world().rdma.pinned_bytes.entry(0).or_default() += LIMIT;
    exchange(&mut job, 8);
    job.pass(seconds(2));
    assert!(job.cluster.path(0, 1).starts_with("tcp"), "{}", job.log());
    *job.cluster.world().rdma.pinned_bytes.entry(0).or_default() -= LIMIT;
    job.demand("RDMA is used", seconds(400), |job| job.cluster.path(0, 1).starts_with("rdma"));
    exchange(&mut job, LARGE);
    job.finish();
}

/// TCP prefers the first rail, so this cuts the connection that is needed to change rails.
#[test]
fn traffic_leaves_a_dead_rail_and_returns_with_one_line_for_each_change() {
    for (cable, host, rail) in CUTS.into_iter().flat_map(|cut| [(cut, 0, 0), (cut, 1, 1)]) {
        let mut job = warm(job(ROCE, 2, 6, &settings()));
        let mut expected = Vec::new();
        for number in ["", " (outage 2)"] {
            start(&mut job, LARGE);
            (0..5).for_each(|_| job.round());
            job.cluster.world().set_cable(host, rail, cable);
            exchange(&mut job, LARGE);
            job.pass(seconds(20));
            let bytes = stripes(&mut job);
            assert_eq!((bytes[rail], bytes[1 - rail]), (0, LARGE as u64));
            job.cluster.world().set_cable(host, rail, Cable::Whole);
            job.pass(seconds(20));
            assert_even(&stripes(&mut job));

            let port = format!("node{host} card{rail} port 1");
            let path = FIRST_PATH.replace("card0", &format!("card{rail}"));
            let path = path.replace("10.0.", &format!("10.{rail}."));
            let (lost, back) = match cable {
                Cable::Silent => (
                    format!("RDMA from {path} failed: it stopped answering"),
                    format!("RDMA from {path} is in use again"),
                ),
                _ => (format!("{port} is down"), format!("{port} is up, and in use again")),
            };
            expected.push(format!("{lost}; its traffic moves to another rail{number}"));
            expected.push(format!("{back}{number}"));
        }
        assert_eq!(job.finish(), expected, "{cable:?}");
    }
}

#[test]
fn with_every_rail_dead_traffic_takes_tcp_until_one_is_back() {
    for (profile, cable) in [ROCE, IWARP].into_iter().flat_map(|kind| CUTS.map(|cut| (kind, cut))) {
        let mut job = warm(job(profile, 2, 4, &settings()));
        start(&mut job, LARGE);
        (0..5).for_each(|_| job.round());
        (0..2).for_each(|rail| job.cluster.world().set_cable(1, rail, cable));
        exchange(&mut job, LARGE);
        assert_eq!(job.cluster.path(0, 1), "tcp eth2, IPv4");
        job.cluster.world().set_cable(1, 1, Cable::Whole);
        for _ in 0..40 {
            exchange(&mut job, 3000);
            job.pass(seconds(1));
        }
        assert_eq!(stripes(&mut job), [0, LARGE as u64]);
        let lines = job.finish();
        let [lost, back] = &lines[..] else { panic!("{cable:?}: {lines:#?}") };
        assert!(lost.starts_with("node0 and node1 use TCP, not RDMA: the path from node0 card0"));
        assert!(back.contains("card1") && back.ends_with("in use again"), "{back}");
    }
}

#[test]
fn a_path_that_fails_under_load_and_works_again_points_to_packet_loss() {
    let mut settings = settings();
    settings.tcp.tcp_interface = weft_settings::Value::parse("eth1").unwrap();
    let mut job = warm(job(ROCE, 1, 2, &settings));
    job.cluster.world().set_cable(0, 0, Cable::Silent);
    start(&mut job, LARGE);
    job.demand("the device gives up", seconds(10), |job| {
        job.cluster.world().rdma.pairs.values().any(|pair| pair.is_stopped)
    });
    job.cluster.world().set_cable(0, 0, Cable::Whole);
    job.complete(seconds(1));
    let lines = job.finish();
    let [line] = &lines[..] else { panic!("{lines:#?}") };
    assert!(line.starts_with(&format!("RDMA from {FIRST_PATH} failed, and works again")));
    assert!(line.contains("PFC") && line.contains("WEFT_RDMA_TRAFFIC_CLASS"));
}

#[test]
fn a_device_that_stops_completing_and_says_nothing_is_noticed() {
    let mut job = warm(job(ROCE, 1, 2, &settings()));
    job.cluster.world().rdma.pairs.values_mut().for_each(|pair| pair.to_lose = u32::MAX / 2);
    exchange(&mut job, LARGE);
    assert!(job.finish()[0].contains("it stopped answering"));
}

#[test]
fn with_no_path_left_the_job_ends_in_time_and_blames_the_network() {
    let kinds = [(ROCE, [true; 2]), (IWARP, [true; 2]), (ROCE, [false, true])];
    for ((profile, transports), cable) in kinds.into_iter().flat_map(|k| CUTS.map(|cut| (k, cut))) {
        for is_busy in [true, false] {
            let mut job = warm(job(profile, 2, 2, &only(transports)));
            job.set_cables(1, cable);
            if is_busy {
                start(&mut job, LARGE);
            }
            let fault = job.fault();
            let ends = ["rank 0 on node0", "rank 1 on node1", "no network between the hosts works"];
            assert!(ends.iter().all(|text| fault.contains(text)), "{fault}");
            assert_eq!(job.cluster.warnings, [""; 0]);
        }
    }
}

#[test]
fn a_host_with_no_port_up_is_mentioned_once_and_takes_tcp_until_one_is() {
    for (profile, host) in [(ROCE, 0), (ROCE, 1), (IWARP, 1)] {
        let mut world = World::new(1, vec![profile; 2], 1);
        world.set_cable(host, 0, Cable::Down);
        let mut job = Job::new(Cluster::new(world, 4, &settings()));
        exchange(&mut job, LARGE);
        assert_eq!(job.cluster.path(0, 1), "tcp eth1, IPv4");
        job.cluster.world().set_cable(host, 0, Cable::Whole);
        job.pass(seconds(12));
        assert_eq!(stripes(&mut job), [LARGE as u64]);
        let lines = job.finish();
        let [lost, found] = &lines[..] else { panic!("{lines:#?}") };
        assert!(
            lost.starts_with("TCP, not RDMA, is used by some ranks: no port is usable"),
            "{lost}"
        );
        assert!(found.starts_with("RDMA from node0 card0") && found.ends_with("is now in use"));
    }
}

#[test]
fn a_port_that_comes_up_before_the_first_message_is_used_without_a_word() {
    let mut world = World::new(1, vec![ROCE; 2], 1);
    world.set_cable(1, 0, Cable::Down);
    let mut job = Job::new(Cluster::new(world, 2, &settings()));
    job.cluster.world().set_cable(1, 0, Cable::Whole);
    job.pass(seconds(2));
    exchange(&mut job, 8);
    assert_eq!(stripes(&mut job), [LARGE as u64]);
    assert_eq!(job.finish(), [""; 0]);
}

/// More resets than a region has keys for, each with windows registered and transfers under way.
#[test]
fn an_adapter_is_used_again_after_each_fatal_error() {
    for (profile, rails, transports) in
        [(ROCE, 2, [true; 2]), (IWARP, 1, [true; 2]), (INFINIBAND, 1, [true, false])]
    {
        let mut job = warm(job(profile, rails, 2, &only(transports)));
        job.cluster.tick = Duration::from_millis(250);
        for _ in 0..10 {
            start(&mut job, LARGE);
            (0..5).for_each(|_| job.round());
            job.cluster.world().reset_adapter(1, 0, seconds(3));
            exchange(&mut job, LARGE);
            job.pass(seconds(70));
            job = warm(job);
            assert_even(&stripes(&mut job));
        }
        let outages = std::mem::take(&mut job.cluster.outages);
        let mut lines = job.finish();
        lines.extend(outages.into_iter().map(|(_, _, text)| text));
        let is_back = |line: &String| line.contains("in use again") || line.contains("is over");
        let is_explained = |line: &String| line.contains("fatal error") || is_back(line);
        assert!(lines.iter().all(is_explained), "{lines:#?}");
        assert!(is_back(lines.last().unwrap()), "{lines:#?}");
    }
}

#[test]
fn a_first_contact_over_silent_rails_ends_in_time_and_names_both_ends() {
    for (profile, rails) in [(IWARP, 1), (IWARP, 2), (IWARP, 4), (ROCE, 4), (INFINIBAND, 8)] {
        for allows_tcp in [false, true] {
            let mut job = job(profile, rails, 2, &only([true, allows_tcp]));
            (0..rails).for_each(|rail| job.cluster.world().set_cable(1, rail, Cable::Silent));
            start(&mut job, 8);
            let text = if allows_tcp {
                job.complete(seconds(30));
                job.log()
            } else {
                job.fault()
            };
            let parts = ["no path between node0 and node1 works", "nothing arrived", "\n  fix  "];
            assert!(parts.iter().all(|part| text.contains(part)), "{text}");
        }
    }
}

/// The bad host is the first of some pairs and the second of others.
#[test]
fn the_pairs_of_one_bad_host_warn_of_one_cause() {
    let bad_hosts =
        [(ROCE, Cable::Silent, false), (IWARP, Cable::Whole, false), (ROCE, Cable::Silent, true)];
    for (profile, cable, has_worked) in bad_hosts {
        let world = World::new(1, vec![ROCE, ROCE, profile, ROCE, ROCE], 1);
        let mut job = Job::new(Cluster::new(world, 10, &settings()));
        let greet_everyone = |job: &mut Job| {
            let pairs = (0..100).map(|index| (index / 10, index % 10));
            for pair in pairs.filter(|(from, to)| from % 5 != to % 5) {
                job.traffic.message(pair, 8, SendMode::Synchronous);
            }
            job.complete(seconds(40));
        };
        if has_worked {
            greet_everyone(&mut job);
        }
        job.cluster.world().set_cable(2, 0, cable);
        greet_everyone(&mut job);
        let causes: Vec<_> = job.cluster.causes.values().collect();
        let [lines] = causes[..] else { panic!("{causes:#?}") };
        assert!(lines.len() >= 4 && *lines == job.cluster.warnings, "{}", job.log());
    }
}

#[test]
fn a_host_that_never_answers_is_given_up_in_time() {
    let mut job = job(ROCE, 1, 2, &settings());
    job.set_cables(1, Cable::Silent);
    job.traffic.message((0, 1), 8, SendMode::Synchronous);
    let fault = job.fault();
    let start = "rank 0 on node0 cannot reach rank 1 on node1\n  tried    10.0.0.2:1025: no answer";
    assert!(fault.starts_with(start), "{fault}");
}

#[test]
fn where_tcp_is_forbidden_a_flap_is_survived_and_a_cut_ends_the_job() {
    for (profile, cable) in [ROCE, IWARP].into_iter().flat_map(|kind| CUTS.map(|cut| (kind, cut))) {
        let mut job = warm(job(profile, 4, 2, &only([true, false])));
        let set_rails = |job: &mut Job, cable| {
            (0..4).for_each(|rail| job.cluster.world().set_cable(0, rail, cable));
            start(job, LARGE);
        };
        set_rails(&mut job, cable);
        job.pass(seconds(2));
        set_rails(&mut job, Cable::Whole);
        job.complete(seconds(30));
        job.pass(seconds(30));
        set_rails(&mut job, cable);
        let fault = job.fault();
        assert!(fault.starts_with("node0 and node1 cannot use RDMA: the path from"), "{fault}");
    }
}

#[test]
fn a_dead_peer_is_not_taken_for_a_dead_link() {
    for (profile, transports) in [(ROCE, [true; 2]), (IWARP, [true; 2]), (ROCE, [false, true])] {
        let mut job = warm(job(profile, 2, 2, &only(transports)));
        job.cluster.kill(1);
        job.traffic.message((0, 1), LARGE, SendMode::Nonblocking);
        let fault = job.fault();
        assert!(fault.starts_with("rank 0 on node0 lost its connection to rank 1 on node1"));
        assert!(fault.contains("that rank has ended; its host still answers"), "{fault}");
        assert_eq!(job.cluster.warnings, [""; 0]);
    }
}

/// Its shared receive queue runs dry, or its TCP window closes, for ten minutes.
#[test]
fn a_stopped_peer_is_named_and_never_declared_dead() {
    let cramped = with_memlock(ROCE, 64 << 10);
    for (profile, transports) in [(cramped, [true; 2]), (IWARP, [true; 2]), (ROCE, [false, true])] {
        let mut job = job(profile, 1, 6, &only(transports));
        exchange(&mut job, 3000);
        job.cluster.tick = Duration::from_millis(500);
        job.cluster.rank(1).stopped_until = job.cluster.now + seconds(600);
        (0..40).for_each(|_| start(&mut job, 8000));
        job.pass(seconds(600));
        job.complete(seconds(5));
        let lines = job.finish();
        let [line] = &lines[..] else { panic!("{lines:#?}") };
        assert!(line.starts_with("rank 1 on node1 has taken no message for 60 s"), "{line}");
    }
}

#[test]
fn a_peer_may_be_stopped_at_any_point_of_connecting() {
    for (profile, rank) in [(ROCE, 0), (ROCE, 1), (IWARP, 0), (IWARP, 1)] {
        for rounds in 0..50 {
            let mut job = job(profile, 1, 2, &only([true, false]));
            job.cluster.tick = Duration::from_millis(500);
            start(&mut job, 8);
            (0..rounds).for_each(|_| job.round());
            job.cluster.rank(rank).stopped_until = job.cluster.now + seconds(100);
            job.complete(seconds(105));
            job.cluster.rank(rank).stopped_until = Duration::ZERO;
            assert!(job.finish().iter().all(|line| line.contains("that rank is stopped")));
        }
    }
}

#[test]
fn rdma_goes_on_when_only_the_tcp_network_dies() {
    let mut settings = settings();
    settings.tcp.tcp_interface = weft_settings::Value::parse("eth1").unwrap();
    let mut job = warm(job(ROCE, 1, 2, &settings));
    job.cluster.world().set_cable(0, 1, Cable::Silent);
    for _ in 0..6 {
        job.pass(seconds(10));
        exchange(&mut job, LARGE);
    }
    assert!(job.log().starts_with("node0 and node1 have lost their TCP network"));
    job.cluster.world().set_cable(0, 0, Cable::Silent);
    assert!(job.fault().contains("no network between the hosts works"));
}
