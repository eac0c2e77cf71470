//! A network that is gone for a while, under the default time-out.

use std::time::Duration;

use weft_core::engine::SendMode;
use weft_settings::Settings;
use weft_sim::Dice;
use weft_sim::cluster::Cluster;
use weft_sim::rdma::Profile;
use weft_sim::rdma::profile::{INFINIBAND, IWARP, ROCE};
use weft_sim::scenario::Job;
use weft_sim::site::Cable;
use weft_sim::world::World;
use weft_transport::ControlPath;

const CUTS: [Cable; 3] = [Cable::Silent, Cable::Down, Cable::Pulled];
const LARGE: usize = 400_000;
const RAILS: usize = 2;

/// Each kind of pair: its adapter, and `WEFT_TRANSPORTS`.
const KINDS: [(Profile, &str); 5] =
    [(ROCE, "tcp"), (ROCE, "rdma,tcp"), (IWARP, "rdma,tcp"), (INFINIBAND, "rdma"), (IWARP, "rdma")];

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn settings(transports: &str) -> Settings {
    let mut settings = Settings::default();
    settings.general.transports = weft_settings::Value::parse(transports).unwrap();
    settings
}

/// Two hosts, with the even ranks on the first. Ranks 0 and 1 have talked.
fn job(seed: u64, profile: Profile, size: usize, settings: &Settings) -> Job {
    let mut world = World::new(seed, vec![profile; 2], RAILS);
    world.site.most_delay = Duration::from_micros(100);
    let mut job = Job::new(Cluster::new(world, size, settings));
    job.cluster.tick = Duration::from_millis(200);
    start(&mut job, (0, 1));
    job.complete(seconds(10));
    job.pass(seconds(3));
    job
}

fn start(job: &mut Job, (a, b): (usize, usize)) {
    for pair in [(a, b), (b, a)] {
        job.traffic.message(pair, 8, SendMode::Synchronous);
        job.traffic.message(pair, LARGE, SendMode::Nonblocking);
        job.put_and_get(pair);
    }
}

fn set_rails(job: &mut Job, cable: Cable) {
    (0..RAILS).for_each(|rail| job.cluster.world().set_cable(1, rail, cable));
}

/// Lets an outage that has just begun last for `time`. Each host must warn once within 30 s, which
/// includes the launcher's 2 s, and say once that it is over.
#[track_caller]
fn ride_out(job: &mut Job, time: Duration) {
    job.cluster.outages.clear();
    job.pass(seconds(28));
    let hosts_saying = |job: &Job, words: &str| {
        let reports = job.cluster.outages.iter().filter(|(_, _, text)| text.contains(words));
        let mut hosts: Vec<_> = reports.map(|&(_, host, _)| host).collect();
        hosts.sort_unstable();
        hosts
    };
    assert_eq!(hosts_saying(job, "the job waits up to 300 s"), [0, 1], "{}", job.log());
    job.pass(time - seconds(28));
    job.set_cables(1, Cable::Whole);
    job.complete(seconds(15));
    job.pass(seconds(15));
    assert_eq!(hosts_saying(job, "the outage is over"), [0, 1]);
    assert_eq!(job.cluster.outages.len(), 4, "{:#?}", job.cluster.outages);
}

#[test]
fn an_outage_of_300_seconds_is_ridden_out_by_busy_and_idle_pairs() {
    for ((profile, transports), cable) in KINDS.into_iter().flat_map(|k| CUTS.map(|cut| (k, cut))) {
        for is_busy in [true, false] {
            let mut job = job(1, profile, 2, &settings(transports));
            if is_busy {
                start(&mut job, (0, 1));
                (0..5).for_each(|_| job.round());
            }
            job.set_cables(1, cable);
            ride_out(&mut job, seconds(300));
            start(&mut job, (0, 1));
            job.complete(seconds(1));
            let path = job.cluster.path(0, 1);
            assert!(path.starts_with(&transports[..3]), "{path} {cable:?}\n{}", job.log());
            assert_eq!(job.finish(), [""; 0], "{transports} {cable:?}");
        }
    }
}

#[test]
fn a_longer_outage_ends_the_job_and_names_the_setting() {
    for (profile, transports) in KINDS {
        let mut job = job(1, profile, 2, &settings(transports));
        job.set_cables(1, Cable::Silent);
        start(&mut job, (0, 1));
        job.pass(seconds(305));
        let fault = job.fault();
        assert!(fault.contains("no network between the hosts works"), "{fault}");
        assert!(fault.contains("raise WEFT_HOST_TIMEOUT to wait longer than 300 s"), "{fault}");
        assert!(job.cluster.outages.iter().all(|(_, _, text)| text.contains("cannot reach")));
    }
}

#[test]
fn a_time_out_of_0_waits_for_ever() {
    let mut settings = settings("tcp");
    settings.launch.host_timeout = 0;
    let mut job = job(1, ROCE, 2, &settings);
    job.set_cables(1, Cable::Silent);
    start(&mut job, (0, 1));
    job.pass(seconds(3600));
    job.set_cables(1, Cable::Whole);
    job.complete(seconds(10));
}

/// A rail that keeps failing is otherwise left alone for longer each time.
#[test]
fn without_tcp_every_outage_of_the_rails_alone_is_ridden_out() {
    for (profile, cable) in [ROCE, IWARP].into_iter().flat_map(|kind| CUTS.map(|cut| (kind, cut))) {
        let mut settings = settings("rdma");
        settings.tcp.tcp_interface = weft_settings::Value::parse("eth2").unwrap();
        let mut job = job(1, profile, 2, &settings);
        for time in [30, 30, 30, 30, 30, 30, 300] {
            set_rails(&mut job, cable);
            start(&mut job, (0, 1));
            ride_out(&mut job, seconds(time));
        }
        set_rails(&mut job, cable);
        start(&mut job, (0, 1));
        job.pass(seconds(307));
        assert!(job.fault().contains("raise WEFT_HOST_TIMEOUT"));
        assert!(!job.log().contains("stopped,"), "{}", job.log());
    }
}

#[test]
fn a_first_message_waits_if_other_ranks_of_the_hosts_have_talked() {
    for (profile, transports) in KINDS {
        let mut job = job(1, profile, 4, &settings(transports));
        job.set_cables(1, Cable::Silent);
        start(&mut job, (2, 3));
        ride_out(&mut job, seconds(300));
        job.finish();
    }
    // Ranks 0 and 1 are idle, and so notice nothing.
    for profile in [ROCE, IWARP] {
        let mut settings = settings("rdma");
        settings.tcp.tcp_interface = weft_settings::Value::parse("eth2").unwrap();
        let mut job = job(1, profile, 4, &settings);
        set_rails(&mut job, Cable::Silent);
        start(&mut job, (2, 3));
        ride_out(&mut job, seconds(300));
        job.finish();
    }
}

#[test]
fn a_host_that_never_answered_is_not_waited_for() {
    for (transports, networks, error) in
        [("tcp", RAILS + 1, "a firewall drops"), ("rdma", RAILS, "no path between node0 and node2")]
    {
        let mut world = World::new(1, vec![ROCE; 3], RAILS);
        (0..networks).for_each(|network| world.set_cable(2, network, Cable::Silent));
        let mut job = Job::new(Cluster::new(world, 3, &settings(transports)));
        start(&mut job, (0, 1));
        job.complete(seconds(10));
        job.traffic.message((0, 2), 8, SendMode::Synchronous);
        assert!(job.fault().contains(error), "{}", job.log());
        assert_eq!(job.cluster.outages, []);
    }
}

#[test]
fn a_shortage_is_no_outage_though_other_ranks_have_talked() {
    let mut settings = settings("rdma");
    // Within their own budgets the ranks would take turns.
    settings.general.connections = Some(3);
    let mut job = job(1, Profile { queue_pairs: 5, has_datagrams: false, ..ROCE }, 6, &settings);
    for pair in (0..9).map(|index| (index / 3 * 2, index % 3 * 2 + 1)) {
        start(&mut job, pair);
    }
    assert!(job.fault().contains("cannot use RDMA"), "{}", job.log());
    assert_eq!(job.cluster.outages, []);
}

#[test]
fn a_rank_that_died_in_an_outage_is_named_when_that_is_over() {
    for (profile, transports) in KINDS {
        let mut job = job(1, profile, 2, &settings(transports));
        job.set_cables(1, Cable::Silent);
        job.traffic.message((0, 1), 8, SendMode::Synchronous);
        job.pass(seconds(40));
        job.cluster.kill(1);
        job.set_cables(1, Cable::Whole);
        assert!(job.fault().contains("that rank has ended"), "{}", job.log());
    }
}

/// A rank that has not drained is also one that the deadlock detector does not count as still.
#[test]
fn finalize_waits_for_the_last_message() {
    for (profile, transports) in KINDS {
        let mut job = job(1, profile, 2, &settings(transports));
        job.set_cables(1, Cable::Silent);
        job.traffic.message((0, 1), 8, SendMode::Nonblocking);
        job.round();
        (0..2).for_each(|rank| job.cluster.rank(rank).engine.transport().net.begin_drain());
        let has_drained =
            job.run(seconds(300), |job| job.cluster.rank(0).engine.transport().net.is_drained());
        assert!(!has_drained && job.cluster.faults.is_empty(), "{}", job.log());
        job.set_cables(1, Cable::Whole);
        job.finish();
    }
}

#[test]
fn a_host_of_many_ranks_is_dialled_like_one_and_reports_once() {
    let mut job = job(1, ROCE, 32, &settings("tcp"));
    let greet = |job: &mut Job| {
        for pair in (0..16 * 16).map(|index| (index / 16 * 2, index % 16 * 2 + 1)) {
            job.traffic.message(pair, 8, SendMode::Synchronous);
        }
    };
    greet(&mut job);
    job.complete(seconds(10));
    job.set_cables(1, Cable::Silent);
    greet(&mut job);
    let before = job.cluster.world().sockets_made();
    ride_out(&mut job, seconds(100));
    // Each rank dials 3 addresses every 2 s, and each of its 16 peers at both ends of the outage.
    let dials = job.cluster.world().sockets_made() - before;
    assert!(dials < 32 * 3 * (50 + 4 * 16), "{dials}");
    job.finish();
}

#[test]
fn outages_may_begin_and_end_at_any_moment() {
    for seed in 0..150 {
        let mut dice = Dice(seed);
        let (profile, transports) = dice.pick(&KINDS);
        let mut job = job(seed, profile, 4, &settings(transports));
        for _ in 0..3 {
            start(&mut job, (0, 1));
            let (host, cable) = (dice.roll(2), dice.pick(&CUTS));
            (0..dice.roll(30)).for_each(|_| job.round());
            job.set_cables(host, cable);
            job.pass(dice.up_to(seconds(10)));
            start(&mut job, dice.pick(&[(0, 3), (2, 1), (2, 3)]));
            job.pass(dice.up_to(seconds(40)));
            job.set_cables(host, Cable::Whole);
            job.pass(dice.up_to(seconds(8)));
        }
        job.complete(seconds(60));
        job.finish();
    }
}
