//! For tests of jobs that no machine here could hold: a relay that starts nothing, and answers for
//! the agents of all its hosts as if their ranks called `MPI_Init` and then `MPI_Finalize`.

use std::io;

use weft_pmi::{Contacts, ContactsId, Layout, Response, Upcall};

use crate::placement::HostId;
use crate::system;
use crate::tree::Uplink;
use crate::wire::{AgentEvent, Bound, Command, Down, RankId, Up};

/// Serves the channel on standard input until the job is over. `contact` gives that of a rank.
pub fn serve(contact: impl Fn(u32) -> Vec<u8>) -> io::Result<()> {
    let mut uplink = Uplink::open(None)?;
    // Each host with its number in the job.
    let (mut hosts, mut layout): (Vec<(HostId, u32)>, Option<Layout>) = (Vec::new(), None);
    let mut fences = 0;
    while !uplink.is_lost() {
        for message in uplink.receive()? {
            let (addressed, command) = match message {
                Down::To(hosts, command) => (hosts, command),
                Down::ToAll(command) if command.is_final() => return uplink.shut_down(),
                _ => continue,
            };
            match command {
                Command::Start(start) => {
                    let all = start.hosts.into_iter().zip(0..);
                    hosts = all.filter(|(host, _)| addressed.binary_search(host).is_ok()).collect();
                    layout = Some(start.info.layout);
                }
                Command::Response(_, Response::Fence(_)) => fences += 1,
                _ => continue,
            }
            let layout = layout.as_ref().expect("a job starts before its first fence");
            for &(host, number) in &hosts {
                for event in events(layout, number, fences, &contact) {
                    uplink.send(&Up::From(host, event));
                }
                uplink.flush();
            }
        }
        uplink.flush();
        system::wait(&mut uplink.interests().collect::<Vec<_>>(), uplink.deadline())?;
    }
    Ok(())
}

/// What the agent of `host` reports once that many `fences` are complete.
fn events(
    layout: &Layout,
    host: u32,
    fences: u32,
    contact: impl Fn(u32) -> Vec<u8>,
) -> Vec<AgentEvent> {
    let ranks = layout.ranks_on(host);
    let upcall = |it| AgentEvent::Upcall(RankId { job: 0, rank: layout.rank_on(host, 0) }, it);
    let complete = upcall(Upcall::FenceLocallyComplete(Vec::new()));
    match fences {
        0 => {
            let bound = Bound { cpus: vec![Vec::new(); ranks.len()], remark: None };
            let contacts = Contacts::new(ranks.map(|rank| (rank, contact(rank))));
            let contacts = upcall(Upcall::Contacts(ContactsId { fence: 1, host }, contacts));
            vec![
                AgentEvent::Started(0, Ok(bound)),
                upcall(Upcall::FenceEntered),
                contacts,
                complete,
            ]
        }
        1 => vec![upcall(Upcall::FenceEntered), complete],
        _ => vec![AgentEvent::Finished(0, ranks.collect())],
    }
}
