//! The process that starts other hosts, and passes messages between them and the head.

use std::io::{self, Write};

use libc::{SIGCHLD, SIGUSR1, SIGUSR2};

use super::branch::Branch;
use super::uplink::Uplink;
use crate::placement::Roster;
use crate::remote::Remote;
use crate::system::{self, Signals};
use crate::wire::{Down, Notice, Order, TERMINATING_SIGNALS, Target, Up};

/// Serves the link on standard input until the job is over. Returns the exit status.
pub fn serve_as_relay() -> u8 {
    exit_status(serve(None))
}

/// The same, as a task of a Slurm step.
pub fn serve_in_step() -> u8 {
    let name = std::env::var("SLURMD_NODENAME");
    let name = name.map_err(|_| io::Error::other("srun has not set SLURMD_NODENAME"));
    exit_status(name.and_then(|name| serve(Some(name))))
}

fn exit_status(outcome: io::Result<()>) -> u8 {
    if let Err(error) = &outcome {
        let _ = writeln!(io::stderr(), "Weft's relay: {}", weft_limits::explain(error));
    }
    outcome.is_err().into()
}

fn serve(name_in_step: Option<String>) -> io::Result<()> {
    let _ = rustix::thread::set_name(c"weft-relay");
    weft_limits::raise_open_files(weft_limits::MANY_FILES);
    // A scheduler sends the signals that are meant for ranks to every process of a job.
    let caught = [[SIGCHLD, SIGUSR1, SIGUSR2], TERMINATING_SIGNALS].concat();
    let mut signals = Signals::catch(&caught)?;
    let (mut uplink, mut branch) = (Uplink::open(name_in_step.clone())?, Branch::default());
    let mut is_detached = false;
    loop {
        for signal in signals.take().into_iter().filter(|it| TERMINATING_SIGNALS.contains(it)) {
            // Slurm may signal only this process, and may have killed the head.
            uplink.send(&Up::From(uplink.host, Notice::Interrupted(signal)));
            branch.send_to_all(&Order::Terminate { signal, from_relay: true });
            if name_in_step.is_some() {
                // Standard input stays open after `srun` has been killed.
                uplink.hurry();
            }
        }
        for message in uplink.receive()? {
            pass_down(message, name_in_step.as_ref(), &mut uplink, &mut branch);
        }
        branch.take_news().iter().for_each(|news| uplink.send(news));
        uplink.flush();
        // This process stays, since Slurm kills the ranks of a step as soon as its task ends.
        if uplink.is_lost() && !std::mem::replace(&mut is_detached, true) {
            branch.send_to_all(&Order::Detach);
        }
        branch.flush();
        if branch.is_ending() && branch.is_gone() {
            return uplink.say_goodbye();
        }
        let mut interests: Vec<_> = uplink.interests().chain(branch.interests()).collect();
        interests.push(signals.interest());
        system::wait(&mut interests, branch.deadline().into_iter().chain(uplink.deadline()).min())?;
    }
}

fn pass_down(message: Down, name: Option<&String>, uplink: &mut Uplink, branch: &mut Branch) {
    match message {
        Down::Reach(targets, remote) => reach(targets, &remote, false, uplink, branch),
        Down::Share(groups, remote) => {
            let is_ours =
                |group: &Vec<Target>| group.first().is_some_and(|it| Some(&it.name) == name);
            if let Some(group) = groups.into_iter().find(is_ours) {
                uplink.host = group[0].host;
                reach(group, &remote, true, uplink, branch);
            }
        }
        Down::To(hosts, order) => branch.send(&hosts, &order),
        Down::ToAll(order) => branch.send_to_all(&order),
        Down::Welcome { .. } | Down::Beat => {}
    }
}

fn reach(
    mut targets: Vec<Target>,
    remote: &Remote,
    is_in_step: bool,
    uplink: &Uplink,
    branch: &mut Branch,
) {
    let is_ours = |target: &mut Target| target.host == uplink.host && target.by_srun == is_in_step;
    let here = targets.extract_if(.., is_ours).last();
    let advice = here.as_ref().filter(|here| here.host != Roster::LOCAL).map(|here| {
        format!(
            "this ran on {}; if hosts cannot log in to each other, set WEFT_LAUNCH_FANOUT=0",
            here.name
        )
    });
    branch.reach(targets, remote, advice.as_deref());
    here.iter().for_each(|here| branch.start_agent_here(here));
}
