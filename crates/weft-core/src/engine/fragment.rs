//! Cuts a long message into frames.

use std::ops::Range;

use weft_transport::{Capabilities, Frame, Peer, Post, Transport, frame_for};

use super::payload::Payload;
use super::wire::Headed;

/// Longer frames cost less, but the receiver idles during the first and the sender during the last.
const FRAMES_OF_A_MESSAGE: usize = 8;

/// Sends `header`, then as much of `payload[rest]` as suits one frame. Says how much that was, or
/// gives `None` if the transport has no room, or a GPU has not delivered the data.
#[inline(never)]
pub fn send_fragment(
    transport: &mut impl Transport,
    (to, path): (Peer, &Capabilities),
    (kind, header): (u8, &[u8]),
    payload: &mut Payload,
    rest: Range<usize>,
) -> Option<usize> {
    let frame = frame_for(rest.end / FRAMES_OF_A_MESSAGE).clamp(path.frame, path.long_frame);
    let len = rest.len().min(frame - header.len());
    let data = payload.next_frame(rest.start..rest.start + len)?;
    let len = data.size();
    (transport.try_send(to, kind, Headed(header, data)) == Post::Done).then_some(len)
}
