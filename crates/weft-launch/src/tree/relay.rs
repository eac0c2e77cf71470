//! A relay: an inner node of the launch tree, which starts other hosts and routes their messages.

use std::io::{self, Write};

use super::children::Children;
use super::uplink::Uplink;
use crate::placement::HostTable;
use crate::remote::Remote;
use crate::system::{self, Signals};
use crate::wire::{AgentEvent, Command, Down, PASSED_SIGNALS, Target, Up};

/// Serves the channel on standard input until the job is over. Returns the exit status.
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
    let mut signals = Signals::catch_all()?;
    let (mut uplink, mut children) = (Uplink::open(name_in_step.clone())?, Children::default());
    let mut is_detached = false;
    loop {
        for signal in signals.take().into_iter().filter(|&signal| signal != libc::SIGCHLD) {
            if PASSED_SIGNALS.contains(&signal) {
                // Slurm may signal only the tasks of steps, and each host has its own.
                let own_host = name_in_step.as_ref().map(|_| uplink.host);
                children.send(own_host.as_slice(), &Command::Pass { signal, from_step: true });
                continue;
            }
            // Slurm may signal only this process, and may have killed the head.
            uplink.send(&Up::From(uplink.host, AgentEvent::Interrupted(signal)));
            children.send_to_all(&Command::Terminate { signal, from_relay: true });
            if name_in_step.is_some() {
                // Standard input stays open after `srun` has been killed.
                uplink.shorten_timeout();
            }
        }
        for message in uplink.receive()? {
            pass_down(message, name_in_step.as_ref(), &mut uplink, &mut children);
        }
        children.take_messages().iter().for_each(|messages| uplink.send(messages));
        uplink.flush();
        // This process stays, since Slurm kills the ranks of a step as soon as its task ends.
        if uplink.is_lost() && !std::mem::replace(&mut is_detached, true) {
            children.send_to_all(&Command::Detach);
        }
        children.flush();
        if children.is_shutting_down() && children.has_exited() {
            return uplink.shut_down();
        }
        let mut interests: Vec<_> = uplink.interests().chain(children.interests()).collect();
        interests.push(signals.interest());
        system::wait(
            &mut interests,
            children.deadline().into_iter().chain(uplink.deadline()).min(),
        )?;
    }
}

fn pass_down(message: Down, name: Option<&String>, uplink: &mut Uplink, children: &mut Children) {
    match message {
        Down::Launch(targets, remote) => reach(targets, &remote, false, uplink, children),
        Down::LaunchInStep(groups, remote) => {
            let is_ours =
                |group: &Vec<Target>| group.first().is_some_and(|it| Some(&it.name) == name);
            if let Some(group) = groups.into_iter().find(is_ours) {
                uplink.host = group[0].host;
                reach(group, &remote, true, uplink, children);
            }
        }
        Down::To(hosts, command) => children.send(&hosts, &command),
        Down::ToAll(command) => children.send_to_all(&command),
        Down::Contacts(job, id, contacts) => children.provide_contacts(job, id, contacts),
        Down::Hello { .. } | Down::Heartbeat => {}
    }
}

fn reach(
    mut targets: Vec<Target>,
    remote: &Remote,
    is_in_step: bool,
    uplink: &Uplink,
    children: &mut Children,
) {
    let is_ours = |target: &mut Target| target.host == uplink.host && target.by_srun == is_in_step;
    let here = targets.extract_if(.., is_ours).last();
    let advice = here.as_ref().filter(|here| here.host != HostTable::LOCAL).map(|here| {
        format!(
            "this ran on {}; if hosts cannot log in to each other, set WEFT_LAUNCH_FANOUT=0",
            here.name
        )
    });
    children.reach(targets, remote, advice.as_deref());
    here.iter().for_each(|here| children.start_agent_here(here));
}
