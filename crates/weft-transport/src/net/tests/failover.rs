use std::sync::{Arc, Mutex};

use super::fake_link::Wire;
use super::*;

fn linked(settings: &Settings) -> (Job, Arc<Mutex<Wire>>) {
    let wire = Arc::default();
    let job = Job::open([0, 1].map(|rank| Ok(FakeLink::new(rank, &wire))), settings);
    (job.introduced(), wire)
}

fn without_tcp() -> Settings {
    let mut settings = Settings::default();
    settings.general.transports.tcp = false;
    settings
}

#[test]
fn frames_take_the_link_from_the_first() {
    let (mut job, wire) = linked(&without_tcp());
    job.send(0, 1, 0..1);
    job.run_until(|job| !job.ranks[1].log.frames.is_empty());
    assert!(wire.lock().unwrap().batches > 0);
    job.send(0, 1, 1..500);
    job.drain();
    job.assert_received(0, 1, 500);
    assert_eq!([job.path(0), job.path(1)], ["rdma fake0"; 2]);
    assert_eq!(job.ranks[0].net.capabilities(peer(1)).eager, 1234);
}

#[test]
fn a_dead_link_is_replaced_by_tcp_with_one_warning() {
    for breaks in [[true, false], [false, true], [true, true]] {
        let (job, wire) = linked(&Settings::default());
        let mut job = job.connected();
        job.send(0, 1, 0..300);
        job.send(1, 0, 0..100);
        wire.lock().unwrap().breaks = breaks;
        job.run_until(|job| (0..2).any(|rank| job.path(rank).starts_with("tcp")));
        assert_eq!(wire.lock().unwrap().closings, [1; 2]);
        job.send(0, 1, 300..400);
        job.drain();
        job.assert_received(0, 1, 400);
        job.assert_received(1, 0, 100);
        let [warning] = &job.ranks[0].log.warnings[..] else { panic!("not one warning") };
        assert!(
            matches!(warning, Warning::TcpFallback { reason, .. } if reason.summary.ends_with("the cable pulled"))
        );
        assert_eq!(job.ranks[0].log.warnings, job.ranks[1].log.warnings);
    }
}

#[test]
fn a_dead_link_is_a_fault_where_tcp_is_forbidden() {
    let mut settings = without_tcp();
    settings.launch.host_timeout = 5;
    let (job, wire) = linked(&settings);
    let mut job = job.connected();
    wire.lock().unwrap().breaks[0] = true;
    job.pass_seconds(20);
    let fault = &job.ranks[1].log.faults[0];
    assert!(matches!(fault, Fault::PathLost { peer: Peer(0), .. }), "{fault:?}");
    let fault = fault.to_string();
    assert!(fault.contains("the cable pulled") && fault.contains("WEFT_TRANSPORTS"), "{fault}");
}

#[test]
fn the_link_starts_over_with_the_connection_beside_it() {
    let (job, wire) = linked(&Settings::default());
    let mut job = job.connected();
    job.send(0, 1, 0..100);
    job.ranks[0].net.cut(peer(1));
    job.run_until(|_| wire.lock().unwrap().closings == [1; 2]);
    job.send(0, 1, 100..200);
    job.drain();
    job.assert_received(0, 1, 200);
    assert_eq!(wire.lock().unwrap().closings, [1; 2]);
    assert_eq!(job.path(0), "rdma fake0");
}

#[test]
fn a_peer_without_a_link_gets_tcp_and_no_warning() {
    let settings = Settings::default();
    let links = [Ok(FakeLink::new(0, &Arc::default())), FakeLink::absent()];
    let job = Job::open(links, &settings).introduced().connected();
    assert_eq!(job.path(0), "tcp lo, IPv4");
    assert!(job.ranks.iter().all(|rank| rank.log.warnings.is_empty()));
}

#[test]
fn a_link_that_dies_because_its_peer_closed_is_not_mentioned() {
    let (job, wire) = linked(&Settings::default());
    let mut job = job.connected();
    job.ranks.pop();
    wire.lock().unwrap().breaks[0] = true;
    job.send(0, 1, 0..9);
    job.drain();
    assert!(job.ranks[0].log.faults.is_empty() && job.ranks[0].log.warnings.is_empty());
}

#[test]
fn with_neither_path_the_network_does_not_open() {
    let opened = endpoint(FakeLink::absent(), 0, &without_tcp());
    assert!(opened.err().unwrap().to_string().contains("cannot use RDMA: there is no device"));
}
