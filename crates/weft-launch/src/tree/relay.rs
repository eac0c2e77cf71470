//! The process that starts other hosts, and passes messages between them and the head.

use std::io::{self, Write};

use libc::{SIGCHLD, SIGUSR1, SIGUSR2};

use super::{Branch, Uplink};
use crate::placement::Roster;
use crate::system::{self, Signals};
use crate::wire::Down;

/// Serves the link on standard input until the job is over. Returns the exit status.
pub fn serve_as_relay() -> u8 {
    let outcome = serve();
    if let Err(error) = &outcome {
        let _ = writeln!(io::stderr(), "Weft's relay: {error}");
    }
    outcome.is_err().into()
}

fn serve() -> io::Result<()> {
    let _ = rustix::thread::set_name(c"weft-relay");
    system::raise_open_file_limit();
    // A scheduler sends the signals that are meant for ranks to every process of a job.
    let mut signals = Signals::catch(&[SIGCHLD, SIGUSR1, SIGUSR2])?;
    let (mut uplink, mut branch) = (Uplink::open()?, Branch::default());
    loop {
        signals.take();
        for message in uplink.receive()? {
            pass_down(message, &uplink, &mut branch);
        }
        branch.take_news().iter().for_each(|news| uplink.send(news));
        branch.flush();
        uplink.flush();
        if uplink.is_lost() {
            // Every link closes with this process, and the agents then end their ranks.
            return Ok(());
        }
        if branch.is_ending() && branch.is_gone() {
            return uplink.say_goodbye();
        }
        let mut interests: Vec<_> = uplink.interests().chain(branch.interests()).collect();
        interests.push(signals.interest());
        system::wait(&mut interests, branch.deadline().into_iter().chain(uplink.deadline()).min())?;
    }
}

fn pass_down(message: Down, uplink: &Uplink, branch: &mut Branch) {
    match message {
        Down::Reach(mut targets, remote) => {
            let here = targets.extract_if(.., |target| target.host == uplink.host).last();
            let advice = here.as_ref().filter(|here| here.host != Roster::LOCAL).map(|here| {
                format!(
                    "this ran on {}; if hosts cannot log in to each other, set \
                     WEFT_LAUNCH_FANOUT=0",
                    here.name
                )
            });
            branch.reach(&targets, &remote, advice.as_deref());
            here.iter().for_each(|here| branch.start_agent_here(here));
        }
        Down::To(hosts, order) => branch.send(&hosts, &order),
        Down::ToAll(order) => branch.send_to_all(&order),
        Down::Welcome { .. } | Down::Beat => {}
    }
}
