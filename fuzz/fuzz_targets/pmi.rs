//! What a rank says to its launcher, and what a launcher answers.
#![no_main]

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use weft_pmi::watch::{self, Report, Timeline};
use weft_pmi::{Client, JobInfo, Layout, Server, Spawn};

/// Gets a client as far as its question about the placement.
const GREETING: &[u8] = b"cmd=response_to_init weft=1\ncmd=maxes\ncmd=appnum\ncmd=universe_size\n\
    cmd=my_kvsname kvsname=job\ncmd=get_result value=";

fn serve(bytes: &[u8]) {
    let info = JobInfo {
        is_fault_tolerant: false,
        name: "job".to_owned(),
        layout: Layout::from_hosts([0, 0, 1]).unwrap(),
        universe_size: None,
        wants_report: true,
        wants_trace: true,
        stays_on_one_host: true,
    };
    let mut server = Server::new(info, [(0, 0), (1, 0)]);
    for (piece, rank) in bytes.split(|&byte| byte == 0).zip([0, 1].into_iter().cycle()) {
        server.handle_input(rank, piece);
        while server.poll_event().is_some() {}
    }
}

fn answer(answers: &[u8]) {
    let (near, mut far) = UnixStream::pair().unwrap();
    // The sockets hold this much, and the client's requests, with nobody reading.
    far.write_all(&answers[..answers.len().min(2048)]).unwrap();
    far.shutdown(Shutdown::Write).unwrap();
    if let Ok(mut client) = Client::over(near, 1, 4) {
        let _ = client.lookup(b"service");
        let _ =
            (client.publish_contact(b"contact"), client.look_up_contacts(2).map(|it| it.get(2)));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    serve(bytes);
    answer(bytes);
    answer(&[GREETING, bytes].concat());
    let _ = Spawn::decode(&String::from_utf8_lossy(bytes));
    let _ = (watch::decode::<Report>(bytes), watch::decode::<Timeline>(bytes));
});
