//! The client against the server, over a socket pair.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use weft_pmi::{
    Client, Contacts, ContactsId, Event, JobInfo, Layout, Phase, PmiError, Response, Server, Spawn,
    SpawnCommand, Upcall,
};

fn info() -> JobInfo {
    JobInfo {
        is_fault_tolerant: false,
        name: "job".to_owned(),
        layout: Layout::from_hosts([0, 1, 1]).unwrap(),
        universe_size: Some(8),
        wants_report: true,
        wants_trace: false,
        stays_on_one_host: false,
    }
}

/// Runs `body` as rank 0, alone on its host, and returns what the server passed on.
fn serve(body: impl FnOnce(Client) + Send) -> (Vec<Upcall>, Phase) {
    serve_as("weft=1", body)
}

/// `mark` is how the server introduces itself.
fn serve_as(mark: &str, body: impl FnOnce(Client) + Send) -> (Vec<Upcall>, Phase) {
    let (near, mut far) = UnixStream::pair().unwrap();
    near.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let mut server = Server::new(info(), [(0, 4)]);
    let mut questions = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| body(Client::over(near, 0, 3).unwrap()));
        // A small buffer cuts the lines at odd places.
        let mut bytes = [0; 13];
        while let count @ 1.. = far.read(&mut bytes).unwrap() {
            server.handle_input(0, &bytes[..count]);
            while let Some(event) = server.poll_event() {
                match event {
                    Event::Reply { line, .. } => {
                        assert!(line.len() <= 1024);
                        far.write_all(line.replace("weft=1", mark).as_bytes()).unwrap();
                    }
                    Event::Upcall { upcall: Upcall::FenceLocallyComplete(pairs), .. } => {
                        server.handle_response(Response::Fence(pairs));
                    }
                    Event::Upcall { rank, upcall } => {
                        if matches!(upcall, Upcall::Spawn(_)) {
                            server.handle_response(Response::Spawn {
                                rank,
                                outcome: Err("no room".into()),
                            });
                        }
                        questions.push(upcall);
                    }
                }
            }
        }
    });
    (questions, server.phase(0))
}

#[test]
fn a_rank_learns_its_job() {
    let (_, phase) = serve(|client| {
        assert_eq!((client.appnum(), client.universe_size()), (Some(4), Some(8)));
        assert_eq!((client.job_name(), client.local_ranks()), ("job", Some(1)));
        assert!(client.wants_report());
    });
    assert_eq!(phase, Phase::Initialized);
}

#[test]
fn contacts_of_any_length_come_back_through_another_launcher() {
    for length in [0, 1, 5000].into_iter().chain(720..745) {
        let contact = Vec::from_iter((0..length).map(|at: usize| (at * 7) as u8));
        let (_, phase) = serve_as("", |mut client| {
            assert_eq!(client.publish_contact(&contact).unwrap(), []);
            assert_eq!(client.look_up_contacts(0).unwrap().get(0).as_ref(), Some(&contact));
            assert!(matches!(client.look_up_contacts(1), Err(PmiError::Missing(_))));
            client.finalize().unwrap();
        });
        assert_eq!(phase, Phase::Finalized);
    }
}

#[test]
fn ranks_share_one_fetch_and_are_told_when_it_cannot_end() {
    let info = JobInfo { layout: Layout::from_hosts([0, 0, 1, 2]).unwrap(), ..info() };
    let mut server = Server::new(info, [(0, 0), (1, 0)]);
    let events = |server: &mut Server| Vec::from_iter(std::iter::from_fn(|| server.poll_event()));
    (0..2)
        .for_each(|rank| server.handle_input(rank, b"cmd=weft_contact value=AA\ncmd=barrier_in\n"));
    server.handle_response(Response::Fence(Vec::new()));
    events(&mut server);

    (0..2).for_each(|rank| server.handle_input(rank, b"cmd=weft_contacts rank=2\n"));
    let id = ContactsId { fence: 1, host: 1 };
    assert_eq!(events(&mut server), [Event::Upcall { rank: 0, upcall: Upcall::FetchContacts(id) }]);
    server.handle_response(Response::Contacts(vec![(id, Contacts::new([(2, b"two")]))]));
    assert!(matches!(&events(&mut server)[..], [Event::Reply { .. }, Event::Reply { .. }]));

    server.handle_input(1, b"cmd=weft_contacts rank=3\n");
    server.handle_response(Response::Detached);
    let [_, Event::Reply { rank: 1, line }] = &events(&mut server)[..] else { panic!("no answer") };
    assert!(line.contains("rc=-1 msg=mpirun%20has%20gone"), "{line}");
}

#[test]
fn texts_and_arguments_arrive_unchanged() {
    let command = SpawnCommand {
        ranks: 2,
        program: "a b".into(),
        arguments: vec!["".into(), OsString::from_vec(vec![0xff, b'\n', b'=']), "".into()],
        directory: "/".into(),
        hosts: Some("a:2,b".to_owned()),
    };
    let spawn = Spawn { commands: vec![command; 2], environment: vec![("A".into(), "1 2".into())] };
    let warning = weft_diagnostic::Warning::NoRdma("x = \"100%\"".into());
    let (questions, phase) = serve(|mut client| {
        client.warn(&warning);
        client.warn(&warning);
        assert_eq!(client.spawn(&spawn).unwrap_err().to_string(), "no room");
        client.abort(-3, "two\nlines");
    });
    let abort = Upcall::Abort { code: -3, message: "two\nlines".to_owned() };
    assert_eq!(questions, [Upcall::Warning(warning), Upcall::Spawn(spawn), abort]);
    assert_eq!(phase, Phase::Aborted);
}

#[test]
fn a_fence_waits_for_every_rank_and_counts_none_twice() {
    let mut server = Server::new(info(), [(1, 0), (2, 0)]);
    let mut input = |rank, text: &str| {
        server.handle_input(rank, text.as_bytes());
        match server.poll_event() {
            Some(Event::Upcall { upcall, .. }) if server.poll_event().is_none() => upcall,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(input(1, "cmd=barrier_in\n"), Upcall::FenceEntered);
    assert_eq!(input(1, "cmd=barrier_in\n"), Upcall::Malformed("cmd=barrier_in".to_owned()));
    assert_eq!(input(2, "cmd=barrier_in\n"), Upcall::FenceLocallyComplete(Vec::new()));
}

#[test]
fn a_line_past_the_limit_is_refused_before_its_end() {
    let mut server = Server::new(info(), [(0, 0)]);
    server.handle_input(0, &vec![b'x'; 8 << 20]);
    assert!(server.poll_event().is_none());
    server.handle_input(0, b"x");
    let event = server.poll_event();
    assert!(matches!(event, Some(Event::Upcall { upcall: Upcall::Malformed(_), .. })));
}
