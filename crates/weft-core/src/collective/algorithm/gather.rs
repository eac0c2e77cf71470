//! In every function here, `send` is `None` at a root whose own block is in place.

use super::binomial::Node;
use crate::Result;
use crate::collective::blocks::{Blocks, row};
use crate::collective::link::{Link, Transfers};
use crate::collective::selection::{self, Rooted};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `first` is the first of the root's equal blocks.
pub async fn gather(
    link: &Link<'_>,
    send: Option<Buffer<'_>>,
    first: Buffer<'_>,
    root: usize,
) -> Result<()> {
    let block = send.filter(|_| link.rank != root).unwrap_or(first).len();
    match selection::rooted(link.size(), block) {
        Rooted::Binomial => binomial(link, send, first, block, root).await?,
        Rooted::Direct => direct(link, send, Blocks::Even(first), root).await,
    }
    Ok(())
}

pub async fn direct(link: &Link<'_>, send: Option<Buffer<'_>>, blocks: Blocks<'_>, root: usize) {
    if link.rank != root {
        return link.send(send.unwrap_or(Buffer::empty()), root).await;
    }
    if let Some(send) = send {
        link.copy(send, blocks.get(root));
    }
    receive_each(link, blocks, Some(root)).await;
}

/// Receives into the user's blocks, which the messages need not fill.
pub async fn receive_each(link: &Link<'_>, blocks: Blocks<'_>, except: Option<usize>) {
    link.with_each(except, |from| link.start_receive_at_most(blocks.get(from), from)).await;
}

/// Receives blocks that are parts of something larger, and so must be filled.
pub async fn fill_each(link: &Link<'_>, blocks: Blocks<'_>, except: Option<usize>) {
    link.with_each(except, |from| link.start_receive(blocks.get(from), from)).await;
}

async fn binomial(
    link: &Link<'_>,
    send: Option<Buffer<'_>>,
    first: Buffer<'_>,
    block: usize,
    root: usize,
) -> Result<()> {
    let node = Node::new(link, root);
    let packed = Workspace::bytes(node.span * block)?;
    let mut receives = Transfers::new();
    for child in node.children() {
        let into = packed.part(child.distance * block, child.span * block);
        receives.push(link.start_receive(into, link.after(child.distance)));
    }
    if let Some(send) = send {
        let into = if link.rank == root { row(first, root, 1) } else { packed.part(0, block) };
        link.copy(send, into);
    }
    link.finish_all(&mut receives).await;
    if let Some(parent) = node.parent {
        link.send(packed.buffer(), parent).await;
    } else {
        let later = link.size() - root - 1;
        link.copy(packed.part(block, later * block), row(first, root + 1, later));
        link.copy(packed.part((later + 1) * block, root * block), row(first, 0, root));
    }
    Ok(())
}
