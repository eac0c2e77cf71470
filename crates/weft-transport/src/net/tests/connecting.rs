use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use socket2::{Domain, Socket, Type};

use super::*;

/// A port that refuses connections for as long as the socket lives.
fn closed_port() -> (Socket, u16) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    (socket, port)
}

/// A port that takes connections and never answers.
fn silent_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn first_fault(mut job: Job) -> String {
    job.send(0, 1, 0..1);
    job.run_until(|job| {
        job.now += Duration::from_millis(100);
        !job.ranks[0].log.faults.is_empty()
    });
    job.assert_received(0, 1, 0);
    let fault = job.ranks[0].log.faults.remove(0);
    assert!(matches!(fault, Fault::Unreachable { peer: Peer(1), .. }), "{fault:?}");
    fault.to_string()
}

#[test]
fn both_ends_may_connect_at_once_in_any_interleaving() {
    for schedule in 0..256 {
        let mut job = Job::new(2);
        job.send(0, 1, 0..4);
        job.send(1, 0, 0..4);
        for turn in 0..8 {
            let rank = schedule >> turn & 1;
            job.service(rank);
            job.service((rank + turn) % 2);
        }
        job.drain();
        job.assert_received(0, 1, 4);
        job.assert_received(1, 0, 4);
    }
}

#[test]
fn a_caller_can_be_answered_and_called_back_without_an_introduction() {
    let mut job = Job::strangers(2);
    job.introduce(0, 1, secret(1), job.address(1));
    assert!(!job.ranks[1].net.knows(peer(0)));
    let mut job = job.connected();
    job.ranks[1].net.cut(peer(0));
    job.send(1, 0, 0..9);
    job.drain();
    job.assert_received(1, 0, 9);
}

#[test]
fn a_wrong_secret_gets_nothing_through() {
    let mut job = Job::strangers(2);
    job.introduce(0, 1, [99; 32], job.address(1));
    let fault = first_fault(job);
    assert!(fault.contains("a process that is not the expected rank"), "{fault}");
}

#[test]
fn a_closed_or_silent_port_is_a_fault_that_names_hosts_and_addresses() {
    // The test's clock outruns the kernel's keepalives, so the silent port looks like a dead path.
    let ((_closed, closed), (_silent, silent)) = (closed_port(), silent_port());
    for (port, outcome) in [(closed, "Connection refused"), (silent, "timed out")] {
        let mut job = Job::strangers(2);
        let here = job.address(0);
        let there = Address { host: "node2".into(), port_v4: port, port_v6: 0, ..here.clone() };
        job.introduce(0, 1, secret(1), there);
        let fault = first_fault(job);
        let expected = format!(
            "rank 0 on {} cannot reach rank 1 on node2\n  tried    127.0.0.1:{port}: {outcome}",
            here.host
        );
        assert!(fault.starts_with(&expected), "{fault}");
    }
}

#[test]
fn a_silent_address_does_not_hold_up_the_next() {
    let mut job = Job::strangers(2);
    if job.address(1).port_v6 == 0 {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    }
    let (_silent, port_v4) = silent_port();
    job.introduce(0, 1, secret(1), Address { port_v4, ..job.address(1) });
    assert_eq!(job.connected().path(0), "tcp lo, IPv6");
}

#[test]
fn stray_and_silent_callers_are_dropped_and_the_job_goes_on() {
    let mut job = Job::new(2);
    let port = job.address(1).port_v4;
    let mut strays = [&b""[..], b"GET / HTTP/1.0\r\n\r\n", &pattern(0, 1000)].map(|bytes| {
        let mut stray = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stray.write_all(bytes).unwrap();
        stray.set_nonblocking(true).unwrap();
        stray
    });
    job.send(0, 1, 0..20);
    job.drain();
    job.pass_seconds(61);
    for stray in &mut strays {
        job.run_until(|_| match stray.read(&mut [0]) {
            Ok(len) => len == 0 || panic!("a stray was answered"),
            Err(error) => error.kind() != std::io::ErrorKind::WouldBlock,
        });
    }
    job.assert_received(0, 1, 20);
}

#[test]
fn an_unreadable_address_is_refused() {
    let mut job = Job::strangers(1);
    assert!(job.ranks[0].net.introduce(peer(1), name(1), secret(1), &[1, 2, 3]).is_err());
}

#[test]
fn a_peer_that_is_given_up_is_refused_whether_it_was_known_or_not() {
    for mut job in [Job::strangers(3), Job::new(3), Job::new(3).connected()] {
        job.introduce(1, 0, secret(0), job.address(0));
        job.introduce(2, 0, secret(0), job.address(0));
        job.send(1, 0, 0..1);
        job.give_up(0, 1);
        job.send(2, 0, 0..5);
        (0..100).for_each(|_| job.step());
        job.pass_seconds(5);
        job.assert_received(1, 0, 0);
        job.assert_received(2, 0, 5);
        job.send(0, 1, 0..2000);
        let Rank { net, log, .. } = &job.ranks[0];
        assert!(net.is_drained() && net.connected() == [peer(2)] && log.warnings.is_empty());
    }
}
