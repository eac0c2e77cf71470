//! Messages between processes that do not yet share the communicator they are making.
//!
//! A rank in the new group would not do as a message's source. A process may join two groups in
//! turn under one tag, and an early message for the second must not be taken for the first. So the
//! envelope's source and tag together hold a 62-bit digest of the call's label and the sender's name.
//! The label covers the group, since a call that a death has ended leaves messages behind.

use weft_transport::fingerprint;
use zerocopy::IntoBytes;

use crate::datatype::Buffer;
use crate::group::{Group, Run};
use crate::process::{Context, Envelope, Pattern, Process, Request, SendMode, Status, each_turn};
use crate::{ErrorClass, Peer, Result, error};

#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    process: &'a Process,
    context: Context,
    label: u64,
    /// The failure of any of these ends the call, since others may then never come.
    needed: &'a Group,
}

impl<'a> Setup<'a> {
    /// Calls that may run at the same time need different contexts, purposes or tags.
    pub fn new(
        process: &'a Process,
        context: Context,
        (purpose, tag): (&str, &[u8]),
        needed: &'a Group,
    ) -> Self {
        let label = fingerprint(&[purpose.as_bytes(), tag]);
        Self { process, context: context.lane(Context::CONSTRUCTION), label, needed }
    }

    /// For a call that all of `group` make, and no other process.
    pub fn of_group(
        process: &'a Process,
        context: Context,
        (purpose, tag): (&str, &[u8]),
        group: &'a Group,
    ) -> Self {
        let members = match group.is_within(process.size()) {
            true => Run::compress(group.peers().map(|peer| peer.0)).as_bytes().to_vec(),
            false => Vec::from_iter(group.peers().map(|it| process.peers.name_of(it)))
                .as_bytes()
                .to_vec(),
        };
        let tag = fingerprint(&[tag, &members]);
        Self::new(process, context, (purpose, tag.as_bytes()), group)
    }

    /// A new context for `group`, of which this process is member `rank`. No member gets it before
    /// all have asked.
    pub async fn common_context(&self, group: &Group, rank: usize) -> Result<Context> {
        let (parent, children) = binomial_tree(group, rank);
        for child in children {
            self.receive(child, &mut []).await?;
        }
        if let Some(parent) = parent {
            self.send(parent, &[]).await?;
        }
        self.bcast_context(group, rank).await
    }

    /// The same for members that have synchronised already.
    pub async fn bcast_context(&self, group: &Group, rank: usize) -> Result<Context> {
        let (parent, children) = binomial_tree(group, rank);
        let mut context = 0u64;
        match parent {
            Some(parent) => self.receive(parent, context.as_mut_bytes()).await?,
            None => context = self.process.new_context().0,
        }
        for child in children.rev() {
            self.send(child, context.as_bytes()).await?;
        }
        Ok(Context(context))
    }

    /// Sends `bytes` to `peer`, which makes the same call, and returns what it sent.
    pub async fn exchange(&self, peer: Peer, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut len = 0u64;
        self.sendrecv(peer, (bytes.len() as u64).as_bytes(), len.as_mut_bytes()).await?;
        let mut theirs = Vec::new();
        theirs
            .try_reserve_exact(len as usize)
            .map_err(|_| error!(NoMem, "the remote leader announced {len} bytes"))?;
        theirs.resize(len as usize, 0);
        self.sendrecv(peer, bytes, &mut theirs).await?;
        Ok(theirs)
    }

    /// One side sends first and the other receives first, so neither relies on buffering.
    async fn sendrecv(&self, peer: Peer, ours: &[u8], theirs: &mut [u8]) -> Result<()> {
        if self.process.peers.name_of(self.process.me()) < self.process.peers.name_of(peer) {
            self.send(peer, ours).await?;
            self.receive(peer, theirs).await
        } else {
            self.receive(peer, theirs).await?;
            self.send(peer, ours).await
        }
    }

    async fn send(&self, to: Peer, bytes: &[u8]) -> Result<()> {
        let (envelope, buffer) = (self.envelope(self.process.me()), Buffer::from_bytes(bytes));
        // SAFETY: `bytes` is borrowed until the send completes, and this future is never abandoned.
        let request =
            unsafe { self.process.messages.isend(buffer, to, envelope, SendMode::Nonblocking) };
        self.completion(request).await.map(drop)
    }

    async fn receive(&self, from: Peer, bytes: &mut [u8]) -> Result<()> {
        let Envelope { context, source, tag } = self.envelope(from);
        let (pattern, len) =
            (Pattern { context, source: Some(source), tag: Some(tag) }, bytes.len());
        // SAFETY: as in `send`.
        let request =
            unsafe { self.process.messages.irecv(Buffer::from_bytes_mut(bytes), pattern) };
        match self.completion(request).await?.bytes {
            arrived if arrived == len => Ok(()),
            arrived => Err(error!(Intern, "a peer sent {arrived} bytes where {len} were due")),
        }
    }

    /// Nothing wakes this future, so it is for a blocking call.
    async fn completion(&self, request: Request) -> Result<Status> {
        let (mut checked, mut error) = (0, None);
        let outcome = each_turn(|| {
            self.process.progress.with_engine(|engine| {
                let news = &engine.failed()[checked..];
                checked += news.len();
                if let Some(rank) = news.iter().find_map(|&peer| self.needed.rank_of(peer)) {
                    let failure = error!(ProcFailed, "rank {rank} of the group has failed");
                    engine.interrupt(request, error.get_or_insert(failure).clone());
                }
                engine.test(request)
            })
        });
        match outcome.await {
            Err(revoked) if revoked.class() == ErrorClass::Revoked => Err(revoked),
            outcome => error.map_or(outcome, Err),
        }
    }

    fn envelope(&self, sender: Peer) -> Envelope {
        let key =
            fingerprint(&[self.label.as_bytes(), self.process.peers.name_of(sender).as_bytes()]);
        let (source, tag) = (key as i32 & i32::MAX, (key >> 33) as i32);
        Envelope { context: self.context, source, tag }
    }
}

/// The parent and the children of `rank`, the smallest subtree first.
fn binomial_tree(
    group: &Group,
    rank: usize,
) -> (Option<Peer>, impl DoubleEndedIterator<Item = Peer>) {
    let levels = (rank | group.size().next_power_of_two()).trailing_zeros();
    let children = (0..levels).map(move |level| rank + (1 << level));
    (
        (rank != 0).then(|| group.peer(rank - (1 << levels))),
        children.filter(|&child| child < group.size()).map(|child| group.peer(child)),
    )
}
