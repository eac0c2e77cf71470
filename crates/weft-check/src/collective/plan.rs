//! What one rank means to do in a collective call.

use weft_core::collective::{Blocks, Neighbors, Root, Shares, Team};
use weft_core::datatype::Buffer;
use weft_core::op::Op;

use crate::buffers::Uses;
use crate::hash;
use crate::signature::Digest;
use crate::site::{SiteId, current_call, here};

/// What every rank must have alike. Zero stands for nothing.
#[derive(Clone, Copy, Default, Hash)]
pub struct Header {
    pub call: u64,
    /// The root's rank, plus one.
    pub root: u64,
    /// A predefined operation's number, plus one. Any greater number stands for the user's.
    pub op: u64,
    /// How a reduce-scatter divides its result.
    pub shares: u64,
}

/// Data for, or from, the process with this rank in the job.
pub type Edge = (u32, Digest);

pub struct Plan {
    pub site: SiteId,
    pub header: Header,
    /// The ranks before and after this one, in a ring of all that take part.
    pub ring: (u32, u32),
    pub sends: Vec<Edge>,
    pub receives: Vec<Edge>,
    /// The edges are those of the ring, because all ranks must have one signature.
    pub is_uniform: bool,
    pub uses: Uses,
    /// As a blocking call it returns at once, and the other ranks need not make it.
    pub is_skipped: bool,
}

/// Buffers, each with a rank of the team's targets.
type Parts<'a> = Vec<(usize, Buffer<'a>)>;

fn to_all<'a>(team: &Team, buffer: Buffer<'a>) -> Parts<'a> {
    (0..team.targets().size()).map(|rank| (rank, buffer)).collect()
}

fn each<'a>(team: &Team, blocks: Blocks<'a>) -> Parts<'a> {
    (0..team.targets().size()).map(|rank| (rank, blocks.get(rank))).collect()
}

fn neighbours<'a>(ranks: &[Option<usize>], block: impl Fn(usize) -> Buffer<'a>) -> Parts<'a> {
    ranks.iter().enumerate().filter_map(|(index, &rank)| Some((rank?, block(index)))).collect()
}

fn is_root(team: &Team, root: Root) -> bool {
    root == if team.remote().is_some() { Root::Here } else { Root::Rank(team.rank()) }
}

/// What a rank exchanges with the root, and what the root exchanges with each rank.
fn rooted<'a>(
    team: &Team,
    own: Option<Buffer<'a>>,
    blocks: Blocks<'a>,
    root: Root,
) -> [Parts<'a>; 2] {
    let own = if let Root::Rank(root) = root { own.map(|own| (root, own)) } else { None };
    let mut all = if is_root(team, root) { each(team, blocks) } else { Vec::new() };
    // In place, the root's own block does not move.
    all.retain(|&(rank, _)| own.is_some() || root != Root::Rank(rank));
    [Vec::from_iter(own), all]
}

fn edges<'a>(team: &Team, parts: &Parts<'a>) -> Vec<Edge> {
    let mut latest: Option<(Buffer<'a>, Digest)> = None;
    let edge = |&(rank, buffer): &(usize, Buffer<'a>)| {
        let known = latest
            .filter(|(it, _)| it.count() == buffer.count() && it.datatype().is(buffer.datatype()));
        (
            team.targets().peer(rank).0,
            latest.insert(known.unwrap_or_else(|| (buffer, Digest::of(buffer)))).1,
        )
    };
    parts.iter().map(edge).collect()
}

/// Each buffer once, where one goes to many ranks.
fn buffers<'a>(parts: &Parts<'a>) -> Vec<Buffer<'a>> {
    let mut all = Vec::from_iter(parts.iter().map(|part| part.1));
    all.dedup_by(|a, b| {
        (a.origin(), a.count()) == (b.origin(), b.count()) && a.datatype().is(b.datatype())
    });
    all
}

impl Plan {
    #[inline(never)]
    pub fn barrier(team: &Team) -> Self {
        let (local, rank) = (team.local(), team.rank());
        // On an intercommunicator the ring goes through one group and then the other.
        let others = team.targets();
        let before =
            rank.checked_sub(1).map_or(others.peer(others.size() - 1), |it| local.peer(it));
        let after = if rank + 1 < local.size() { local.peer(rank + 1) } else { others.peer(0) };
        // Programs mix collective file calls with and without an offset.
        let call = match current_call() {
            call if call.starts_with("MPI_File_") => hash(call.replace("_at_", "_")),
            call => hash(call),
        };
        Self {
            site: here(),
            header: Header { call, ..Header::default() },
            ring: (before.0, after.0),
            sends: Vec::new(),
            receives: Vec::new(),
            is_uniform: false,
            uses: Uses::default(),
            is_skipped: false,
        }
    }

    fn moving(team: &Team, sends: &Parts, receives: &Parts) -> Self {
        let plan = Self {
            sends: edges(team, sends),
            receives: edges(team, receives),
            ..Self::barrier(team)
        };
        plan.using(buffers(sends), buffers(receives))
    }

    fn uniform(team: &Team, buffer: Buffer) -> Self {
        let (plan, digest) = (Self::barrier(team), Digest::of(buffer));
        let (sends, receives) = (vec![(plan.ring.1, digest)], vec![(plan.ring.0, digest)]);
        Self { sends, receives, is_uniform: true, ..plan }
    }

    fn using<'a>(
        self,
        read: impl IntoIterator<Item = Buffer<'a>>,
        written: impl IntoIterator<Item = Buffer<'a>>,
    ) -> Self {
        Self { uses: Uses::new(self.site, read, written).unaliased(), ..self }
    }

    /// On an intercommunicator the edges say who the root is.
    fn with_root(mut self, team: &Team, root: Root) -> Self {
        if let (Root::Rank(root), None) = (root, team.remote()) {
            self.header.root = root as u64 + 1;
        }
        self
    }

    fn with_op(mut self, op: &Op) -> Self {
        self.header.op = op.as_builtin().map_or(u64::MAX, |op| op as u64 + 1);
        self
    }

    fn unless_empty(self, team: &Team) -> Self {
        let is_empty = self.sends.iter().chain(&self.receives).all(|edge| edge.1.bytes == 0);
        Self { is_skipped: is_empty && team.remote().is_none(), ..self }
    }

    #[inline(never)]
    pub fn bcast(team: &Team, buffer: Buffer, root: Root) -> Self {
        let plan = match root {
            Root::Here => Self::moving(team, &to_all(team, buffer), &Vec::new()),
            Root::Null => Self::barrier(team),
            Root::Rank(root) if team.remote().is_some() => {
                Self::moving(team, &Vec::new(), &vec![(root, buffer)])
            }
            _ if is_root(team, root) => Self::uniform(team, buffer).using([buffer], None),
            _ => Self::uniform(team, buffer).using(None, [buffer]),
        };
        plan.with_root(team, root).unless_empty(team)
    }

    #[inline(never)]
    pub fn gather(team: &Team, send: Option<Buffer>, into: Buffer, root: Root) -> Self {
        Self::gatherv(team, send, Blocks::Even(into), root).unless_empty(team)
    }

    #[inline(never)]
    pub fn gatherv(team: &Team, send: Option<Buffer>, into: Blocks, root: Root) -> Self {
        let [own, all] = rooted(team, send, into, root);
        Self::moving(team, &own, &all).with_root(team, root)
    }

    #[inline(never)]
    pub fn scatter(team: &Team, send: Buffer, into: Option<Buffer>, root: Root) -> Self {
        Self::scatterv(team, Blocks::Even(send), into, root).unless_empty(team)
    }

    #[inline(never)]
    pub fn scatterv(team: &Team, send: Blocks, into: Option<Buffer>, root: Root) -> Self {
        let [own, all] = rooted(team, into, send, root);
        Self::moving(team, &all, &own).with_root(team, root)
    }

    #[inline(never)]
    pub fn allgather(team: &Team, send: Option<Buffer>, into: Blocks) -> Self {
        let (mut sends, mut receives) =
            (to_all(team, send.unwrap_or_else(|| into.get(team.rank()))), each(team, into));
        if send.is_none() {
            sends.remove(team.rank());
            receives.remove(team.rank());
        }
        Self::moving(team, &sends, &receives).unless_empty(team)
    }

    #[inline(never)]
    pub fn alltoall(team: &Team, send: Option<Blocks>, into: Blocks) -> Self {
        let receives = each(team, into);
        match send {
            Some(send) => Self::moving(team, &each(team, send), &receives),
            None => {
                Self { sends: edges(team, &receives), ..Self::moving(team, &Vec::new(), &receives) }
            }
        }
    }

    #[inline(never)]
    pub fn reduce(team: &Team, send: Option<Buffer>, into: Buffer, op: &Op, root: Root) -> Self {
        match root {
            Root::Here => Self::moving(team, &Vec::new(), &to_all(team, into)),
            Root::Null => Self::barrier(team),
            // The root's group names no operation, so there is none that all could have.
            Root::Rank(root) if team.remote().is_some() => {
                Self::moving(team, &Vec::from_iter(send.map(|send| (root, send))), &Vec::new())
            }
            _ => Self::scan(team, send, into, op).with_root(team, root),
        }
    }

    #[inline(never)]
    pub fn allreduce(team: &Team, send: Option<Buffer>, into: Buffer, op: &Op) -> Self {
        Self::uniform(team, send.unwrap_or(into)).using(send, [into]).with_op(op)
    }

    #[inline(never)]
    pub fn reduce_scatter(
        team: &Team,
        send: Option<Buffer>,
        into: Buffer,
        shares: Shares,
        op: &Op,
    ) -> Self {
        let mut plan = Self::scan(team, send, into, op);
        if let (Shares::Ending(ends), None) = (shares, team.remote()) {
            let size = into.datatype().size();
            plan.header.shares = ends.iter().fold(0, |all, end| hash((all, end * size)));
        }
        plan
    }

    #[inline(never)]
    pub fn scan(team: &Team, send: Option<Buffer>, into: Buffer, op: &Op) -> Self {
        Self::allreduce(team, send, into, op).unless_empty(team)
    }

    #[inline(never)]
    pub fn exscan(team: &Team, send: Option<Buffer>, into: Buffer, op: &Op) -> Self {
        match team.rank() {
            0 => Self::scan(team, send.or(Some(into)), Buffer::empty(), op),
            _ => Self::scan(team, send, into, op),
        }
    }

    #[inline(never)]
    pub fn neighbor_allgather(team: &Team, all: Neighbors, send: Buffer, into: Blocks) -> Self {
        Self::moving(
            team,
            &neighbours(all.destinations, |_| send),
            &neighbours(all.sources, |it| into.get(it)),
        )
    }

    #[inline(never)]
    pub fn neighbor_alltoall(team: &Team, all: Neighbors, send: Blocks, into: Blocks) -> Self {
        let sends = neighbours(all.destinations, |index| send.get(index));
        Self::moving(team, &sends, &neighbours(all.sources, |index| into.get(index)))
    }
}
