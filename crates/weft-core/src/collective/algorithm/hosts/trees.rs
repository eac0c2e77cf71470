//! A broadcast in pieces, each of which goes down a wide tree of hosts of its own.
//!
//! Rank `j` of each host receives piece `j`, and some other ranks each send it on to one host. The
//! trees have other hosts inside, so every port sends about as much as it receives.

use std::ops::Range;

use super::{Boxed, least_radix};
use crate::Result;
use crate::collective::algorithm::segments::Segments;
use crate::collective::algorithm::shared::allgather::Board;
use crate::collective::algorithm::{allgather, bcast, join, shared};
use crate::collective::blocks::{Blocks, Partition, Ranges};
use crate::collective::hierarchy::{Hierarchy, Location};
use crate::collective::selection::{COPIES_ON_THE_WAY, MULTILEADER_STEP};
use crate::collective::shared::LONGEST_POST;
use crate::collective::subcomm::{Batch, Subcomm};
use crate::datatype::Buffer;

/// A port carries this much while a rank reads one more post.
const PIECE_OVERHEAD: usize = 384;

/// Up to here the root's host sends each piece twice, which halves the next hosts' sends. Beyond
/// it, a slow port would take too long.
const LONGEST_DOUBLED: usize = 512 << 10;

/// Without shared memory, the root's host passes the pieces round in this many broadcasts.
const BROADCASTS: usize = 8;

/// In a piece's tree, the hosts but the root's have *places*, level by level.
struct Trees<'a> {
    hierarchy: &'a Hierarchy,
    root: Location,
    pieces: Partition<'a>,
    /// The children of the root's host, and of any other.
    first: usize,
    radix: usize,
}

impl<'a> Trees<'a> {
    fn new(hierarchy: &'a Hierarchy, root: usize, data: Buffer<'a>) -> Self {
        let (others, senders) = (hierarchy.hosts() - 1, hierarchy.narrowest);
        let (first, radix, count) = match others.min(senders) {
            // One latency costs more than sending all of it to so many.
            first if (first + COPIES_ON_THE_WAY) * data.len() <= MULTILEADER_STEP => {
                let radix = least_radix(others, senders);
                (radix.min(others), radix, 1)
            }
            _ => {
                let first =
                    others.min(if data.len() <= LONGEST_DOUBLED { 2 } else { 1 }).min(senders);
                let radix = least_radix(others.div_ceil(first), senders);
                // With so many, the last piece's way takes as long as reading all their posts.
                (first, radix, (data.len() * (radix + COPIES_ON_THE_WAY) / PIECE_OVERHEAD).isqrt())
            }
        };
        let pieces = Partition::even(data, count.clamp(1, senders));
        Self { hierarchy, root: hierarchy.location(root), pieces, first, radix }
    }

    fn others(&self) -> usize {
        self.hierarchy.hosts() - 1
    }

    /// The hosts of one tree that have children.
    fn inner(&self) -> usize {
        (self.others() - self.first).div_ceil(self.radix)
    }

    /// Each tree starts with the hosts that follow the inner ones of the last.
    fn shift(&self, piece: usize) -> usize {
        piece * self.inner() % self.others()
    }

    fn host_at(&self, piece: usize, place: usize) -> usize {
        let after_root = (self.shift(piece) + place) % self.others();
        (self.root.host + 1 + after_root) % self.hierarchy.hosts()
    }

    /// That of this host, unless it is the root's.
    fn place(&self, piece: usize) -> Option<usize> {
        let hosts = self.hierarchy.hosts();
        let after_root =
            ((self.hierarchy.me.host + hosts - self.root.host) % hosts).checked_sub(1)?;
        Some((after_root + self.others() - self.shift(piece)) % self.others())
    }

    /// The index of the rank that sends `piece` to a child of `host`, which is at `place`. Ranks take
    /// turns. Those that receive come last, and the root, which has all to copy out, only if need be.
    fn sender(&self, host: usize, place: Option<usize>, piece: usize, child: usize) -> usize {
        let ranks = self.hierarchy.positions_of(host).len();
        let turn = match place {
            // From piece to piece a host's turn then comes later, so that pieces arrive evenly.
            Some(place) => {
                let earlier = (piece * self.inner() + place) / self.others();
                self.pieces.lanes + (earlier + 1) * self.radix - 1 - child
            }
            None => self.root.local + 1 + (piece * self.first + child) % self.first.max(ranks - 1),
        };
        turn % ranks
    }

    /// The rank that sends `piece` to this host.
    fn source(&self, piece: usize) -> usize {
        let place = self.place(piece).expect("the root's host has all pieces");
        let (parent, child) = match place.checked_sub(self.first) {
            Some(below) => (Some(below / self.radix), below % self.radix),
            None => (None, place),
        };
        let host = parent.map_or(self.root.host, |it| self.host_at(piece, it));
        self.hierarchy.rank_on(host, self.sender(host, parent, piece, child))
    }

    /// The places that this host sends `piece` to.
    fn children(&self, piece: usize) -> Range<usize> {
        let Some(place) = self.place(piece) else { return 0..self.first };
        let start = self.first + place * self.radix;
        start..self.others().min(start + self.radix)
    }

    /// The rank that this one sends `piece` to.
    fn destination(&self, piece: usize) -> Option<usize> {
        let (me, place) = (self.hierarchy.me, self.place(piece));
        let mut children = self.children(piece).enumerate();
        let (_, child) =
            children.find(|it| self.sender(me.host, place, piece, it.0) == me.local)?;
        Some(self.hierarchy.rank_on(self.host_at(piece, child), piece))
    }
}

pub unsafe fn bcast<'a>(comm: &'a Subcomm<'a>, buffer: Buffer<'a>, root: usize) -> Boxed<'a> {
    Box::pin(async move {
        let packed = Segments::new(buffer, buffer.len())?;
        let (trees, mut sends) = (Trees::new(comm.levels(), root, packed.get(0)), Batch::new());
        if comm.rank == root {
            packed.pack(comm, 0);
        }
        let outcome = match comm.levels().me.host == trees.root.host {
            true => send_out(comm, &trees, &mut sends).await,
            false => pass_on(comm, &trees, &mut sends).await,
        };
        comm.wait_all(&mut sends).await;
        if comm.rank != root {
            packed.unpack(comm, 0);
        }
        outcome
    })
}

/// On the root's host.
async unsafe fn send_out(comm: &Subcomm<'_>, trees: &Trees<'_>, sends: &mut Batch) -> Result<()> {
    let (host, pieces, count) = (comm.host(), &trees.pieces, trees.pieces.lanes);
    let mut next = 0;
    let mut send_up_to = |bytes: usize| {
        while next < count && pieces.start(next + 1) <= bytes {
            trees.destination(next).inspect(|&to| sends.push(comm.isend(pieces.share(next), to)));
            next += 1;
        }
    };
    if host.has_shared_memory() && count > 1 {
        // Half as many flags leave the root time to stay ahead.
        let part = 2 * pieces.longest();
        shared::movement::stream(host.shm(), pieces.whole, trees.root.local, part, send_up_to)
            .await;
        return Ok(());
    }
    let (mut outcome, each) = (Ok(()), count.div_ceil(BROADCASTS));
    for first in (0..count).step_by(each) {
        let (start, end) = (pieces.start(first), pieces.start(count.min(first + each)));
        let part = pieces.whole.elements(start as isize, end - start);
        outcome = outcome.and(bcast::bcast(&host, part, trees.root.local).await);
        send_up_to(end);
    }
    outcome
}

/// On the other hosts.
async unsafe fn pass_on(comm: &Subcomm<'_>, trees: &Trees<'_>, sends: &mut Batch) -> Result<()> {
    let (host, pieces, count) = (comm.host(), &trees.pieces, trees.pieces.lanes);
    let mut receive = Batch::new();
    if host.rank < count {
        receive.push(comm.irecv(pieces.share(host.rank), trees.source(host.rank)));
    }

    if host.has_shared_memory() && count > 1 && pieces.longest() <= LONGEST_POST {
        let range = |local| if local < count { pieces.elements_of(local) } else { 0..0 };
        let blocks = Ranges { whole: pieces.whole, ranks: host.size, range: &range };
        let board = Board::direct(host.shm(), Blocks::Ranges(&blocks), pieces.longest());
        let give = async {
            comm.wait_all(&mut receive).await;
            board.give().await;
        };
        let forward = async {
            for piece in 0..count {
                if let Some(to) = trees.destination(piece) {
                    sends.push(comm.isend(board.posted(piece).await, to));
                }
            }
            comm.wait_all(sends).await;
        };
        board.take_beside(0, join(give, forward)).await;
        board.release();
        return Ok(());
    }

    // The pieces that other hosts wait for go first.
    let is_first = |piece| count == 1 || !trees.children(piece).is_empty();
    let mut outcome = Ok(());
    for piece in (0..count).filter(|&it| is_first(it)) {
        if host.rank == piece {
            comm.wait_all(&mut receive).await;
        }
        outcome = outcome.and(bcast::bcast(&host, pieces.share(piece), piece).await);
        trees.destination(piece).inspect(|&to| sends.push(comm.isend(pieces.share(piece), to)));
    }
    comm.wait_all(&mut receive).await;
    if (0..count).all(is_first) {
        return outcome;
    }
    let range =
        |local| if local < count && !is_first(local) { pieces.elements_of(local) } else { 0..0 };
    let rest = Ranges { whole: pieces.whole, ranks: host.size, range: &range };
    outcome.and(allgather::allgather(&host, None, Blocks::Ranges(&rest)).await)
}
