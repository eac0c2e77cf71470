//! Gather and scatter by hosts. `first` is the first of the root's blocks, which have `block` bytes.

use std::ops::Range;

use super::{Boxed, Rows};
use crate::collective::algorithm::binomial::Node;
use crate::collective::algorithm::{gather, scatter};
use crate::collective::blocks::row;
use crate::collective::hierarchy::{Hierarchy, Location};
use crate::collective::subcomm::{Batch, Subcomm, WINDOW};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// The most that one rank gathers or scatters for others.
const LONGEST_RUN: usize = 1 << 20;

/// A leader's part of a binomial tree of hosts. It holds its subtree's blocks in the order of
/// positions, from those of its own host on.
struct Subtree<'a> {
    leader: usize,
    leaders: Option<(Subcomm<'a>, Node)>,
    positions: Range<usize>,
    packed: Workspace<'a>,
    block: usize,
}

impl<'a> Subtree<'a> {
    fn new(comm: &Subcomm<'a>, root: Location, block: usize) -> crate::Result<Self> {
        let (hierarchy, (leader, leaders)) = (comm.levels(), comm.leaders(root));
        let leaders = leaders.map(|it| (it, Node::new(&it, root.host)));
        let hosts = leaders.as_ref().map_or(0, |(_, node)| node.span);
        let positions = Self::position(hierarchy, 0)..Self::position(hierarchy, hosts);
        Ok(Self {
            leader,
            leaders,
            packed: Workspace::bytes(positions.len() * block)?,
            positions,
            block,
        })
    }

    /// The first position of the host `distance` after this one. It goes on rising past the last.
    fn position(hierarchy: &Hierarchy, distance: usize) -> usize {
        let (host, hosts) = (hierarchy.me.host + distance, hierarchy.hosts());
        host / hosts * hierarchy.size() + hierarchy.positions_of(host % hosts).start
    }

    /// The blocks of `span` hosts, from `distance` after this one.
    fn part(&self, hierarchy: &Hierarchy, distance: usize, span: usize) -> Buffer<'_> {
        let [start, end] = [distance, distance + span].map(|it| Self::position(hierarchy, it));
        self.packed.part((start - self.positions.start) * self.block, (end - start) * self.block)
    }

    fn first_block(&self) -> Buffer<'_> {
        self.packed.part(0, if self.leaders.is_some() { self.block } else { 0 })
    }
}

pub unsafe fn gather_hierarchical<'a>(
    comm: &'a Subcomm<'a>,
    send: Option<Buffer<'a>>,
    (first, block): (Buffer<'a>, usize),
    root: usize,
) -> Boxed<'a> {
    Box::pin(async move {
        let (hierarchy, send) = (comm.levels(), send.unwrap_or_else(|| row(first, root, 1)));
        let tree = Subtree::new(comm, hierarchy.location(root), block)?;
        gather::gather(&comm.host(), Some(send), tree.first_block(), tree.leader).await?;
        let Some((leaders, node)) = &tree.leaders else { return Ok(()) };
        let mut receives = Batch::new();
        for child in node.children() {
            let part = tree.part(hierarchy, child.distance, child.span);
            receives.push(leaders.irecv(part, leaders.after(child.distance)));
        }
        comm.wait_all(&mut receives).await;
        match node.parent {
            Some(parent) => leaders.send(tree.packed.buffer(), parent).await,
            None => {
                Rows::new(comm, first, block).unpack(tree.positions.clone(), tree.packed.buffer())
            }
        }
        Ok(())
    })
}

pub unsafe fn scatter_hierarchical<'a>(
    comm: &'a Subcomm<'a>,
    (first, block): (Buffer<'a>, usize),
    into: Option<Buffer<'a>>,
    root: usize,
) -> Boxed<'a> {
    Box::pin(async move {
        let hierarchy = comm.levels();
        let tree = Subtree::new(comm, hierarchy.location(root), block)?;
        if let Some((leaders, node)) = &tree.leaders {
            match node.parent {
                Some(parent) => leaders.recv(tree.packed.buffer(), parent).await,
                None => {
                    Rows::new(comm, first, block).pack(tree.positions.clone(), tree.packed.buffer())
                }
            }
            let mut sends = Batch::new();
            for child in node.children().rev() {
                let part = tree.part(hierarchy, child.distance, child.span);
                sends.push(leaders.isend(part, leaders.after(child.distance)));
            }
            comm.wait_all(&mut sends).await;
        }
        scatter::scatter(&comm.host(), tree.first_block(), into, tree.leader).await
    })
}

/// The other hosts' ranks in runs, whose first ranks each exchange one message with the root. On
/// the root's host every rank is a run.
struct Runs<'a> {
    comm: &'a Subcomm<'a>,
    root: Location,
    block: usize,
}

impl<'a> Runs<'a> {
    fn ranks_each(&self, host: usize) -> usize {
        if host == self.root.host { 1 } else { (LONGEST_RUN / self.block.max(1)).max(1) }
    }

    /// This rank's run, and room for its blocks at a first rank that has company.
    fn own(&self) -> crate::Result<(Subcomm<'a>, Workspace<'a>)> {
        let hierarchy = self.comm.levels();
        let (local, each) = (hierarchy.me.local, self.ranks_each(hierarchy.me.host));
        let start = local - local % each;
        let run = self.comm.run_on_host(start..hierarchy.neighbours.min(start + each));
        let blocks = if run.rank == 0 && run.size > 1 { run.size } else { 0 };
        Ok((run, Workspace::bytes(blocks * self.block)?))
    }

    /// The positions of every run but the root's.
    fn all(&self) -> impl Iterator<Item = Range<usize>> + Send {
        let hierarchy = self.comm.levels();
        let runs = (0..hierarchy.hosts()).flat_map(move |host| {
            let (all, each) = (hierarchy.positions_of(host), self.ranks_each(host));
            all.clone().step_by(each).map(move |start| start..all.end.min(start + each))
        });
        runs.filter(move |run| hierarchy.rank_at(run.start) != self.comm.rank)
    }

    /// At the root, exchanges a message with each run, a window at a time.
    async unsafe fn serve(&self, first: Buffer<'_>, is_gather: bool) -> crate::Result<()> {
        let (comm, rows) = (self.comm, Rows::new(self.comm, first, self.block));
        let is_direct = |run: &Range<usize>| run.len() == 1 || rows.are_adjacent();
        let longest = self.all().filter(|run| !is_direct(run)).map(|run| run.len()).max();
        let (stage, mut batch) =
            (Workspace::bytes(longest.unwrap_or(0) * self.block)?, Batch::new());
        for (index, run) in self.all().enumerate() {
            let rank = rows.hierarchy.rank_at(run.start);
            let blocks = row(first, rank, run.len());
            match (is_direct(&run), is_gather) {
                (true, true) if run.len() == 1 => batch.push(comm.irecv_at_most(blocks, rank)),
                (true, true) => batch.push(comm.irecv(blocks, rank)),
                (true, false) => batch.push(comm.isend(blocks, rank)),
                (false, true) => {
                    comm.recv(stage.part(0, run.len() * self.block), rank).await;
                    rows.unpack(run, stage.buffer());
                }
                (false, false) => {
                    rows.pack(run.clone(), stage.buffer());
                    comm.send(stage.part(0, run.len() * self.block), rank).await;
                }
            }
            if (index + 1) % WINDOW == 0 {
                comm.wait_all(&mut batch).await;
            }
        }
        comm.wait_all(&mut batch).await;
        Ok(())
    }
}

pub unsafe fn gather_multileader<'a>(
    comm: &'a Subcomm<'a>,
    send: Option<Buffer<'a>>,
    (first, block): (Buffer<'a>, usize),
    root: usize,
) -> Boxed<'a> {
    Box::pin(async move {
        let runs = Runs { comm, root: comm.levels().location(root), block };
        if comm.rank == root {
            send.inspect(|&send| comm.copy(send, row(first, root, 1)));
            return runs.serve(first, true).await;
        }
        let (run, packed) = runs.own()?;
        let mut message = send.unwrap_or(Buffer::empty());
        if run.size > 1 {
            message = packed.buffer();
            gather::gather(&run, send, message.elements(0, block.min(message.len())), 0).await?;
        }
        if run.rank == 0 {
            comm.send(message, root).await;
        }
        Ok(())
    })
}

pub unsafe fn scatter_multileader<'a>(
    comm: &'a Subcomm<'a>,
    (first, block): (Buffer<'a>, usize),
    into: Option<Buffer<'a>>,
    root: usize,
) -> Boxed<'a> {
    Box::pin(async move {
        let runs = Runs { comm, root: comm.levels().location(root), block };
        if comm.rank == root {
            into.inspect(|&into| comm.copy(row(first, root, 1), into));
            return runs.serve(first, false).await;
        }
        let (run, packed) = runs.own()?;
        if run.size == 1 {
            comm.recv_at_most(into.unwrap_or(Buffer::empty()), root).await;
            return Ok(());
        }
        let all = packed.buffer();
        if run.rank == 0 {
            comm.recv(all, root).await;
        }
        scatter::scatter(&run, all.elements(0, block.min(all.len())), into, 0).await
    })
}
