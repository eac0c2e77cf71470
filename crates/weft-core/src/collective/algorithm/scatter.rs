//! In every function here, `into` is `None` at a root whose own block stays in place.

use super::binomial::Node;
use crate::Result;
use crate::collective::blocks::{Blocks, row};
use crate::collective::link::{Link, SHORT_BLOCK, Transfers};
use crate::collective::selection::{self, Rooted};
use crate::collective::workspace::Workspace;
use crate::datatype::Buffer;
use crate::process::Process;

/// `first` is the first of the root's equal blocks.
pub async fn scatter(
    link: &Link<'_>,
    first: Buffer<'_>,
    into: Option<Buffer<'_>>,
    root: usize,
) -> Result<()> {
    let block = block_len(link, first, into, root);
    match selection::rooted(link.size(), block) {
        Rooted::Binomial => binomial(link, first, into, block, root).await?,
        Rooted::Direct => direct(link, Blocks::Even(first), into, root).await,
    }
    Ok(())
}

#[inline(always)]
fn block_len(link: &Link<'_>, first: Buffer<'_>, into: Option<Buffer<'_>>, root: usize) -> usize {
    into.filter(|_| link.rank != root).unwrap_or(first).len()
}

/// For a blocking call. False if it has done nothing, and [`scatter`] must run.
#[inline(always)]
pub fn at_once(
    link: &Link<'_>,
    process: &Process,
    (first, into): (Buffer<'_>, Option<Buffer<'_>>),
    root: usize,
) -> bool {
    matches!(selection::rooted(link.size(), block_len(link, first, into, root)), Rooted::Direct)
        && direct_at_once(link, process, (Blocks::Even(first), into), root)
}

/// The messages of [`direct`] with no future, for a blocking call. False if that must run.
#[inline(always)]
pub fn direct_at_once(
    link: &Link<'_>,
    process: &Process,
    (blocks, into): (Blocks<'_>, Option<Buffer<'_>>),
    root: usize,
) -> bool {
    if link.rank != root {
        link.receive_now(process, into.unwrap_or(Buffer::empty()), root, 0);
        return true;
    }
    let others = || (0..link.size()).filter(|&rank| rank != root);
    if others().any(|to| blocks.get(to).len() > SHORT_BLOCK) {
        return false;
    }
    others().for_each(|to| link.send_now(process, blocks.get(to), to));
    if let Some(into) = into {
        link.copy(blocks.get(root), into);
    }
    true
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
