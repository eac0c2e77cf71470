//! For `fuzz/`: takes bytes as the head and an agent would take them from a channel, and acts on them
//! as far as that starts nothing.

use std::time::Duration;

use weft_pmi::{Server, Upcall};

use super::jobs::Jobs;
use super::plan::Planner;
use super::trace::Trace;
use super::watch::Watch;
use crate::hosts::{HostList, MAX_RANKS};
use crate::request::{Program, Request};
use crate::topology::Topology;
use crate::tree::{Inbox, Peers};
use crate::wire::{AgentEvent, BANNER, Command, Down, Stream, Up, VERSION};

/// Returns what the head would print at the end of a job of four ranks on two other hosts.
pub fn towards_head(bytes: &[u8]) -> String {
    let (mut inbox, mut messages) = (Inbox::default(), Vec::new());
    for is_step in [true, false] {
        *inbox.unread() = [BANNER.as_bytes(), VERSION.as_bytes(), b"\n", bytes].concat();
        let _ = Peers::new(["a"], is_step).read(&mut inbox, 0, &mut messages);
    }
    let hosts = HostList::parse("a.test:2,b.test:2").ok();
    let programs = vec![Program { hosts, directory: Some("/".into()), ..Program::default() }];
    let request =
        Request { programs, report_bindings: true, report_paths: true, ..Request::default() };
    let mut jobs =
        Jobs::new(&request, Planner::new(&request, Duration::ZERO)).expect("the request is sound");
    // The time limit has every rank asked for its state, and the answers put in a table.
    let mut watch = Watch::new(Some(Duration::ZERO), false, false);
    watch.advance(&mut jobs);
    let mut trace = Trace::create("/dev/null".as_ref()).expect("there is a /dev/null");
    for messages in messages {
        let Up::From(host @ (1 | 2), event) = messages else { continue };
        match event {
            // A rank may ask for a large job, but each would take the fuzzer a second.
            AgentEvent::Upcall(_, Upcall::Spawn(spawn))
                if spawn.commands.iter().any(|each| (64..=MAX_RANKS).contains(&each.ranks)) => {}
            AgentEvent::Started(job, outcome) => jobs.handle_started(host, job, outcome),
            AgentEvent::Upcall(rank, upcall) => jobs.handle_upcall(rank, upcall),
            AgentEvent::Exited(rank, exit, phase, limits) => {
                jobs.handle_exit(rank, exit, phase, &limits)
            }
            AgentEvent::Finished(job, ranks) => jobs.handle_finished(job, &ranks),
            AgentEvent::Profile(rank, profile) => jobs.handle_profile(rank, profile),
            AgentEvent::RankState(rank, number, reply) => {
                watch.handle_rank_state(rank, number, reply)
            }
            AgentEvent::Output(rank, Stream::Timeline, bytes) => drop(trace.add(rank, &bytes)),
            _ => {}
        }
        watch.advance(&mut jobs);
    }
    jobs.release_warnings(None);
    jobs.report() + &jobs.shutdown.reason().unwrap_or_default()
}

pub fn towards_agent(bytes: &[u8]) {
    let (mut inbox, mut server) = (Inbox::default(), None);
    inbox.unread().extend(bytes);
    while let Ok(Some(message)) = inbox.next_message() {
        let (Down::To(_, command) | Down::ToAll(command)) = message else { continue };
        match (command, &mut server) {
            // A few bytes can name a great many ranks.
            (Command::Start(start), _) if start.info.layout.size() <= 4096 => {
                let ranks = start.ranks_on(0);
                let numbers = Vec::from_iter(ranks.iter().map(|it| it.0));
                let _ = start.pinning.divide(Topology::detect(), &numbers, start.binding);
                server = Some(Server::new(start.info, ranks));
            }
            (Command::Response(_, answer), Some(server)) => server.handle_response(answer),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use weft_pmi::Phase;

    use super::*;
    use crate::tree::frame;
    use crate::wire::{Exit, RankId};

    #[test]
    fn the_bytes_reach_the_decisions() {
        let crash = AgentEvent::Exited(
            RankId { job: 0, rank: 0 },
            Exit::Signal(libc::SIGSEGV),
            Phase::Uninitialized,
            String::new(),
        );
        let text = towards_head(&frame(&Up::From(1, crash)));
        assert!(text.contains("rank 0 on a.test was killed by signal 11"), "{text}");
    }
}
