//! Operations in two levels: within each host, and between one leader from each.
//!
//! A host's adapter then carries one rank's messages and holds one rank's connections.

use super::{barrier, bcast, doubling, reduce};
use crate::Result;
use crate::collective::hosts::Hosts;
use crate::collective::link::Link;
use crate::datatype::Buffer;
use crate::op::{Builtin, Op};

const LEADER: usize = 0;

struct Levels<'a> {
    host: Link<'a>,
    /// Only a leader has this one.
    leaders: Option<Link<'a>>,
}

impl<'a> Levels<'a> {
    fn of(link: &Link<'a>, hosts: &'a Hosts) -> Self {
        let host = link.among(&hosts.neighbours).expect("a rank is on its own host");
        Self { host, leaders: link.among(&hosts.leaders) }
    }
}

pub async fn barrier(link: &Link<'_>, hosts: &Hosts) -> Result<()> {
    let (Levels { host, leaders }, nothing) = (Levels::of(link, hosts), Buffer::empty());
    reduce::binomial(&host, nothing, nothing, &Op::builtin(Builtin::NoOp), LEADER).await?;
    if let Some(leaders) = &leaders {
        barrier::dissemination(leaders).await;
    }
    bcast::binomial(&host, nothing, LEADER).await;
    Ok(())
}

/// A root that is no leader hands the data to its leader first.
pub async fn bcast(link: &Link<'_>, hosts: &Hosts, buffer: Buffer<'_>, root: usize) -> Result<()> {
    let Levels { host, leaders } = Levels::of(link, hosts);
    let place = hosts.leader_place(link.peers.peer(root));
    let first_leader = hosts.leaders[place] as usize;
    if root != first_leader && link.rank == root {
        link.send(buffer, first_leader).await;
    } else if root != first_leader && link.rank == first_leader {
        link.receive(buffer, root).await;
    }
    if let Some(leaders) = &leaders {
        bcast::bcast(leaders, buffer, place).await?;
    }
    // The root's buffer may be read-only, so on its host the tree starts from the root, and leaves
    // out the leader, which has the data already.
    match hosts.neighbours.binary_search(&(root as u32)) {
        Ok(root) if root != LEADER => {
            let Some(others) = link.among(&hosts.neighbours[LEADER + 1..]) else { return Ok(()) };
            bcast::bcast(&others, buffer, root - 1).await
        }
        _ => bcast::bcast(&host, buffer, LEADER).await,
    }
}

/// The operation commutes, or the hosts are in order.
pub async fn allreduce(
    link: &Link<'_>,
    hosts: &Hosts,
    (input, result): (Buffer<'_>, Buffer<'_>),
    op: &Op,
) -> Result<()> {
    let Levels { host, leaders } = Levels::of(link, hosts);
    reduce::binomial(&host, input, result, op, LEADER).await?;
    if let Some(leaders) = &leaders {
        doubling::allreduce(leaders, result, result, op).await?;
    }
    bcast::binomial(&host, result, LEADER).await;
    Ok(())
}
