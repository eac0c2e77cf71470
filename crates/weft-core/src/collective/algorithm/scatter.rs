//! In every function here, `into` is `None` at a root whose own block stays in place.

use super::binomial::Node;
use crate::Result;
use crate::collective::blocks::{Blocks, row};
use crate::collective::link::{Link, Transfers};
use crate::collective::selection::{self, Rooted};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;

/// `first` is the first of the root's equal blocks.
pub async fn scatter(
    link: &Link<'_>,
    first: Buffer<'_>,
    into: Option<Buffer<'_>>,
    root: usize,
) -> Result<()> {
    let block = into.filter(|_| link.rank != root).unwrap_or(first).len();
    match selection::rooted(link.size(), block) {
        Rooted::Binomial => binomial(link, first, into, block, root).await?,
        Rooted::Direct => direct(link, Blocks::Even(first), into, root).await,
    }
    Ok(())
}

pub async fn direct(link: &Link<'_>, blocks: Blocks<'_>, into: Option<Buffer<'_>>, root: usize) {
    if link.rank != root {
        let into = into.unwrap_or(Buffer::empty());
        return link.finish(link.start_receive_at_most(into, root)).await;
    }
    send_each(link, blocks, Some(root)).await;
    if let Some(into) = into {
        link.copy(blocks.get(root), into);
    }
}

pub async fn send_each(link: &Link<'_>, blocks: Blocks<'_>, except: Option<usize>) {
    link.with_each(except, |to| link.start_send(blocks.get(to), to)).await;
}

async fn binomial(
    link: &Link<'_>,
    first: Buffer<'_>,
    into: Option<Buffer<'_>>,
    block: usize,
    root: usize,
) -> Result<()> {
    let node = Node::new(link, root);
    let packed = Workspace::bytes(node.span * block)?;
    if let Some(parent) = node.parent {
        link.receive(packed.buffer(), parent).await;
    } else {
        let rest = link.size() - root;
        link.copy(row(first, root, rest), packed.part(0, rest * block));
        link.copy(row(first, 0, root), packed.part(rest * block, root * block));
    }
    let mut sends = Transfers::new();
    for child in node.children().rev() {
        let subtree = packed.part(child.distance * block, child.span * block);
        sends.push(link.start_send(subtree, link.after(child.distance)));
    }
    if let Some(into) = into {
        link.copy(packed.part(0, block), into);
    }
    link.finish_all(&mut sends).await;
    Ok(())
}
