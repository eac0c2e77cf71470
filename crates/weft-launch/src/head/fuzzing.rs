//! For `fuzz/`: takes bytes as the head and an agent would take them from a link, and acts on them
//! as far as that starts nothing.

use std::time::Duration;

use weft_pmi::{Question, Server};

use super::jobs::Jobs;
use super::plan::Planner;
use super::trace::Trace;
use super::watch::Watch;
use crate::hosts::{HostList, MOST_RANKS};
use crate::request::{Program, Request};
use crate::topology::Topology;
use crate::tree::{FarEnds, Inbox};
use crate::wire::{Down, GREETING, Notice, Order, Stream, Up, VERSION};

/// Returns what the head would print at the end of a job of four ranks on two other hosts.
pub fn towards_head(bytes: &[u8]) -> String {
    let (mut inbox, mut news) = (Inbox::default(), Vec::new());
    for is_step in [true, false] {
        *inbox.unread() = [GREETING.as_bytes(), VERSION.as_bytes(), b"\n", bytes].concat();
        let _ = FarEnds::new(["a"], is_step).read(&mut inbox, 0, &mut news);
    }
    let hosts = HostList::parse("a.test:2,b.test:2").ok();
    let programs = vec![Program { hosts, directory: Some("/".into()), ..Program::default() }];
    let request =
        Request { programs, report_bindings: true, report_paths: true, ..Request::default() };
    let mut jobs =
        Jobs::new(&request, Planner::new(&request, Duration::ZERO)).expect("the request is sound");
    // The time limit has every rank asked for its condition, and the answers put in a table.
    let mut watch = Watch::new(Some(Duration::ZERO), false);
    watch.advance(&mut jobs);
    let mut trace = Trace::create("/dev/null".as_ref()).expect("there is a /dev/null");
    for news in news {
        let Up::From(host @ (1 | 2), notice) = news else { continue };
        match notice {
            // A rank may ask for a large job, but each would take the fuzzer a second.
            Notice::Question(_, Question::Spawn(spawn))
                if spawn.commands.iter().any(|each| (64..=MOST_RANKS).contains(&each.ranks)) => {}
            Notice::Started(job, outcome) => jobs.handle_started(host, job, outcome),
            Notice::Question(rank, question) => jobs.handle_question(rank, question),
            Notice::Exited(rank, exit, phase, limits) => {
                jobs.handle_exit(rank, exit, phase, &limits)
            }
            Notice::Profile(rank, profile) => jobs.handle_profile(rank, profile),
            Notice::Condition(rank, number, reply) => watch.handle_condition(rank, number, reply),
            Notice::Output(rank, Stream::Timeline, bytes) => drop(trace.add(rank, &bytes)),
            _ => {}
        }
        watch.advance(&mut jobs);
    }
    jobs.release_warnings(None);
    jobs.report() + &jobs.ending.reason().unwrap_or_default()
}

pub fn towards_agent(bytes: &[u8]) {
    let (mut inbox, mut server) = (Inbox::default(), None);
    inbox.unread().extend(bytes);
    while let Ok(Some(message)) = inbox.next_message() {
        let (Down::To(_, order) | Down::ToAll(order)) = message else { continue };
        match (order, &mut server) {
            (Order::Start(start), _) => {
                let ranks = start.ranks_on(0);
                let _ = Topology::detect().divide(ranks.len(), start.binding);
                server = Some(Server::new(start.facts, ranks));
            }
            (Order::Answer(_, answer), Some(server)) => server.handle_answer(answer),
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
        let crash = Notice::Exited(
            RankId::FIRST,
            Exit::Signal(libc::SIGSEGV),
            Phase::Silent,
            String::new(),
        );
        let text = towards_head(&frame(&Up::From(1, crash)));
        assert!(text.contains("rank 0 on a.test was killed by signal 11"), "{text}");
    }
}
