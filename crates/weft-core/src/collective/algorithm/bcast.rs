use super::binomial::Node;
use crate::Result;
use crate::collective::link::{Link, SHORT_BLOCK, Transfers};
use crate::collective::selection::{self, BCAST_SEGMENT, Bcast};
use crate::collective::workspace::Workspace;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::process::Process;

pub async fn bcast(link: &Link<'_>, buffer: Buffer<'_>, root: usize) -> Result<()> {
    match selection::bcast(link.size(), buffer.len()) {
        Bcast::Binomial => binomial(link, buffer, root).await,
        Bcast::Pipelined => pipelined(link, buffer, root).await?,
    }
    Ok(())
}

pub async fn binomial(link: &Link<'_>, buffer: Buffer<'_>, root: usize) {
    let node = Node::new(link, root);
    if let Some(parent) = node.parent {
        link.receive(buffer, parent).await;
    }
    let mut sends = Transfers::new();
    // The largest subtree has the most still to do.
    for child in node.children().rev() {
        sends.push(link.start_send(buffer, link.after(child.distance)));
    }
    link.finish_all(&mut sends).await;
}

/// The messages of [`binomial`] with no future, for a blocking call. False if [`bcast`] must run.
#[inline(always)]
pub fn at_once(link: &Link<'_>, process: &Process, buffer: Buffer<'_>, root: usize) -> bool {
    if buffer.len() > SHORT_BLOCK {
        return false;
    }
    let node = Node::new(link, root);
    if let Some(parent) = node.parent {
        link.receive_now(process, buffer, parent, buffer.len());
    }
    for child in node.children().rev() {
        link.send_now(process, buffer, link.after(child.distance));
    }
    true
}

/// Each step takes one segment from the parent while the previous one goes to the children.
async fn pipelined(link: &Link<'_>, buffer: Buffer<'_>, root: usize) -> Result<()> {
    let (size, place) = (link.size(), link.distance_from(root));
    let parent = place.checked_sub(1).map(|previous| (previous / 2 + root) % size);
    let children = 2 * place + 1..size.min(2 * place + 3);
    let segments = Segments::new(buffer)?;
    let mut transfers = Transfers::new();
    for index in 0..=segments.count() {
        let arriving = index < segments.count();
        if let Some(previous) = index.checked_sub(1) {
            for child in children.clone() {
                transfers.push(link.start_send(segments.get(previous), (child + root) % size));
            }
        }
        match parent {
            Some(parent) if arriving => {
                transfers.push(link.start_receive(segments.get(index), parent))
            }
            None if arriving => segments.load(index),
            _ => {}
        }
        link.finish_all(&mut transfers).await;
        if arriving && parent.is_some() {
            segments.store(index);
        }
    }
    Ok(())
}

/// A buffer cut by packed bytes, since its elements may end at other places on other ranks.
struct Segments<'a> {
    buffer: Buffer<'a>,
    /// Two segments, used in turn, unless the buffer is contiguous.
    staging: Option<Workspace<'a>>,
}

impl<'a> Segments<'a> {
    fn new(buffer: Buffer<'a>) -> Result<Self> {
        let staging = match buffer.contiguous() {
            Some(_) => None,
            None => Some(Workspace::bytes(2 * BCAST_SEGMENT)?),
        };
        Ok(Self { buffer, staging })
    }

    fn count(&self) -> usize {
        self.buffer.len().div_ceil(BCAST_SEGMENT)
    }

    fn get(&self, index: usize) -> Buffer<'_> {
        let offset = index * BCAST_SEGMENT;
        let len = BCAST_SEGMENT.min(self.buffer.len() - offset);
        if let Some(staging) = &self.staging {
            return staging.part(index % 2 * BCAST_SEGMENT, len);
        }
        let first = self.buffer.contiguous().expect("only a contiguous buffer has no staging");
        // SAFETY: the range lies within the buffer.
        unsafe { Buffer::new(first.add(offset), len, Datatype::predefined(Predefined::Byte)) }
    }

    /// Makes `get(index)` hold the user's data.
    fn load(&self, index: usize) {
        if self.staging.is_some() {
            let segment = self.get(index);
            // SAFETY: no transfer is using this half of the staging; the user's buffer is readable.
            unsafe {
                let bytes = std::slice::from_raw_parts_mut(segment.address(), segment.len());
                self.buffer.pack(index * BCAST_SEGMENT, bytes);
            }
        }
    }

    /// Gives the user what `get(index)` holds.
    fn store(&self, index: usize) {
        if self.staging.is_some() {
            let segment = self.get(index);
            // SAFETY: the segment has arrived, and off the root the user's buffer is writable.
            unsafe {
                let bytes = std::slice::from_raw_parts(segment.address(), segment.len());
                self.buffer.unpack(index * BCAST_SEGMENT, bytes);
            }
        }
    }
}
