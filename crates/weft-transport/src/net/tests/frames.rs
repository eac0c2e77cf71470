use super::*;

#[test]
fn frames_arrive_in_order_over_ipv4_and_ipv6() {
    for family in ["IPv4", "IPv6"] {
        let mut job = Job::strangers(2);
        let mut address = job.address(1);
        if family == "IPv6" {
            if address.port_v6 == 0 {
                return eprintln!("skipped: this machine has no IPv6 loopback");
            }
            address.port_v4 = 0;
        }
        job.introduce(0, 1, secret(1), address);
        job.send(0, 1, 0..1000);
        job.drain();
        job.assert_received(0, 1, 1000);
        assert_eq!(job.path(0), format!("tcp lo, {family}"));
    }
}

#[test]
fn five_ranks_all_talk_to_each_other() {
    let mut job = Job::new(5);
    let pairs = || (0..25).map(|pair| (pair / 5, pair % 5)).filter(|(from, to)| from != to);
    for first in [0, 150] {
        pairs().for_each(|(from, to)| job.send(from, to, first..first + 150));
    }
    job.drain();
    pairs().for_each(|(from, to)| job.assert_received(from, to, 300));
}

#[test]
fn each_frame_arrives_once_across_cut_connections() {
    let mut job = Job::new(2).connected();
    for round in 0..12 {
        job.send(0, 1, round * 70..(round + 1) * 70);
        job.send(1, 0, round * 30..(round + 1) * 30);
        (0..round).for_each(|_| job.step());
        job.ranks[round % 2].net.cut(peer(1 - round % 2));
    }
    job.drain();
    job.assert_received(0, 1, 840);
    job.assert_received(1, 0, 360);
    assert!(job.ranks.iter().all(|rank| rank.log.warnings.is_empty()));
}

#[test]
fn a_receiver_that_does_not_poll_stops_the_sender() {
    let mut job = Job::new(2).connected();
    let mut send =
        |_: &usize| job.ranks[0].net.try_send(peer(1), 0, FRAME_BYTES, |_| ()) == Post::Done;
    assert_eq!((0..1000).take_while(&mut send).count(), crate::net::sequence::WINDOW_BUFFERS);
}

#[test]
fn held_frames_call_the_service_thread_and_wake_a_sleeping_receiver() {
    let mut job = Job::new(2).connected();
    job.run_until(|job| job.ranks[1].net.prepare_sleep());
    assert!(!is_readable(job.ranks[1].net.data_fd(), Duration::ZERO));
    job.send(0, 1, 0..7);
    assert!(is_readable(job.ranks[0].net.control_fd(), Duration::from_secs(20)));
    job.service(0);
    let receiver = &mut job.ranks[1];
    while receiver.log.frames.len() < 7 {
        assert!(is_readable(receiver.net.data_fd(), Duration::from_secs(20)));
        receiver.net.poll(&mut receiver.log);
    }
    job.assert_received(0, 1, 7);
}

#[test]
fn a_rank_is_woken_when_the_service_thread_takes_its_frame() {
    let mut job = Job::new(2).connected();
    job.run_until(|job| job.ranks[1].net.prepare_sleep());
    job.send(0, 1, 0..1);
    job.run_until(|job| job.ranks[1].log.frames.len() == 1);
    assert!(is_readable(job.ranks[1].net.data_fd(), Duration::ZERO));
}

#[test]
fn draining_needs_no_timer() {
    let mut job = Job::new(2).connected();
    job.send(0, 1, 0..5);
    job.ranks[0].net.begin_drain();
    let frozen = job.now;
    job.run_until(|job| {
        job.now = frozen;
        job.ranks[0].net.is_drained()
    });
    job.assert_received(0, 1, 5);
}

#[test]
fn a_peer_that_closes_first_is_no_fault() {
    let mut job = Job::new(2).connected();
    job.send(0, 1, 0..3);
    job.ranks.pop();
    job.send(0, 1, 3..600);
    job.drain();
    (0..1000).for_each(|_| job.step());
    assert!(job.ranks[0].log.faults.is_empty() && job.ranks[0].log.warnings.is_empty());
}

/// A thread that is about to sleep in a probe learns of the frame in no other way.
#[test]
fn service_reports_a_frame_that_it_delivers() {
    let mut job = Job::new(2).connected();
    job.send(0, 1, 0..1);
    assert!(is_readable(job.ranks[1].net.data_fd(), Duration::from_secs(10)));
    assert!(job.service(1));
    job.assert_received(0, 1, 1);
    job.drain();
    assert!(!job.service(1));
}

#[test]
fn timers_are_short_only_while_something_is_outstanding() {
    let mut job = Job::new(2);
    let are_short = |job: &Job| [0, 1].map(|rank| job.ranks[rank].net.has_short_timers());
    assert_eq!(are_short(&job), [false, false]);
    for number in 0..2 {
        job.send(0, 1, number..number + 1);
        assert_eq!(are_short(&job), [true, false]);
        job.run_until(|job| job.ranks[1].log.frames.len() > number && are_short(job)[1]);
        job.drain();
        assert_eq!(are_short(&job), [false, false]);
    }
}
