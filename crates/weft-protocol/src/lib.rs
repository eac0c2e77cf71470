//! The one table that picks the protocol of a message, on every transport.
//!
//! [`select`] is a pure function, so the engine and `weft info` cannot disagree.

use std::ops::RangeInclusive;

use weft_transport::{Advice, Capabilities, MemoryKind, Rma};

/// The envelope, which is all that a short message has beside its data.
pub const SHORT_HEADER: usize = 16;

/// No message that is longer is sent before its receive is known.
pub const LONGEST_EAGER: usize = 64 << 20;

/// From here, one copy by the kernel beats two by ranks that take turns on a core.
const SHORTEST_CMA: usize = 32 << 10;

/// From here, one copy between GPUs and a handshake beat two copies through the host.
const SHORTEST_IPC: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// One frame, with no request.
    Short,
    /// Frames back to back, with no handshake.
    Eager,
    /// RTS with a remote key. The receiver reads the data in place, and answers FIN. Memory that is
    /// registered for one message is read in pieces, each with a key of its own.
    Get,
    /// RTS, CTS, then frames. It always works, so the others fall back to it.
    Pipeline,
    /// A pipeline from the front of the message. Whenever that stalls, because the sender has left
    /// MPI, the receiver gets the back.
    Cooperative,
}

impl Protocol {
    /// Whether the data leaves before its receive is known.
    #[inline]
    pub fn is_eager(self) -> bool {
        matches!(self, Self::Short | Self::Eager)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// The sender may leave MPI to compute.
    Nonblocking,
    /// The sender does nothing but wait for the send.
    Blocking,
    /// Blocking, and part of a collective call, so it may wait for its receive at any length.
    Collective,
    /// It completes only once a receive has matched.
    Synchronous,
}

/// What the table knows of a message.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub kind: MemoryKind,
    pub len: usize,
    pub is_contiguous: bool,
    pub mode: SendMode,
    /// Whether the receiver would hold it, if it came before its receive.
    pub has_credit: bool,
    /// What the path has measured for its buffer.
    pub advice: Advice,
}

#[inline]
pub fn select(path: &Capabilities, message: Message) -> Protocol {
    use SendMode::{Blocking, Collective, Synchronous};
    let Message { kind, len, is_contiguous, mode, has_credit, advice } = message;
    let is_small = len <= path.eager;
    let is_reachable = is_contiguous && (kind == MemoryKind::Host || path.rma == Rma::Rdma);
    match (if is_reachable { path.rma } else { Rma::None }, mode) {
        // What has gaps is packed on the GPU first.
        _ if kind == MemoryKind::Cuda && path.has_ipc && len >= SHORTEST_IPC => Protocol::Get,
        (Rma::Cma { is_pipeline_faster: false }, Collective) if len >= SHORTEST_CMA => {
            Protocol::Get
        }
        _ if has_credit && len <= longest_short(path) && mode != Synchronous => Protocol::Short,
        _ if has_credit && is_small => Protocol::Eager,
        // A small message that lacks only credit is not worth pinning.
        _ if is_small => Protocol::Pipeline,
        (Rma::Rdma, _) if advice.prefers_eager && has_credit && len <= LONGEST_EAGER => {
            Protocol::Eager
        }
        (Rma::Rdma, _) if !advice.is_reused && advice.pieces.is_none() => Protocol::Pipeline,
        (Rma::None, _) => Protocol::Pipeline,
        (Rma::Cma { is_pipeline_faster: true }, Blocking | Collective) => Protocol::Pipeline,
        (Rma::Cma { is_pipeline_faster: true }, _) => Protocol::Cooperative,
        (Rma::Cma { .. } | Rma::Rdma | Rma::Tcp, _) => Protocol::Get,
    }
}

/// A sender may keep this and skip [`select`], for messages that have credit and are not synchronous.
#[inline]
pub fn longest_short(path: &Capabilities) -> usize {
    path.eager.min(path.frame - SHORT_HEADER)
}

/// The protocol of every length, for messages that are otherwise like `message`.
pub fn by_length(path: &Capabilities, message: Message) -> Vec<(RangeInclusive<usize>, Protocol)> {
    let protocol = |len| select(path, Message { len, ..message });
    let mut ranges = Vec::new();
    let mut next = Some(0);
    while let Some(first) = next {
        // No protocol comes back after another, so a bisection finds the end of each.
        let (mut last, mut bound) = (first, usize::MAX);
        while last < bound {
            let middle = last + (bound - last).div_ceil(2);
            if protocol(middle) == protocol(first) { last = middle } else { bound = middle - 1 }
        }
        ranges.push((first..=last, protocol(first)));
        next = last.checked_add(1);
    }
    ranges
}

#[cfg(test)]
mod tests {
    use weft_transport::{Pieces, shm_capabilities};

    use super::Protocol::*;
    use super::SendMode::*;
    use super::*;

    fn message(mode: SendMode) -> Message {
        Message {
            kind: MemoryKind::Host,
            len: 0,
            is_contiguous: true,
            mode,
            has_credit: true,
            advice: Advice::READ,
        }
    }

    /// Where each protocol starts.
    fn starts(path: Capabilities, message: Message) -> Vec<(usize, Protocol)> {
        by_length(&path, message).into_iter().map(|(range, it)| (*range.start(), it)).collect()
    }

    #[test]
    fn a_network_reads_long_contiguous_messages_in_place() {
        let path = Capabilities::new(1016, 5000, Rma::Rdma);
        assert_eq!(starts(path, message(Blocking)), [(0, Short), (1001, Eager), (5001, Get)]);
        assert_eq!(starts(path, message(Synchronous)), [(0, Eager), (5001, Get)]);
        let strided = Message { is_contiguous: false, ..message(Nonblocking) };
        assert_eq!(starts(path, strided), [(0, Short), (1001, Eager), (5001, Pipeline)]);
        let without_credit = Message { has_credit: false, ..message(Blocking) };
        assert_eq!(starts(path, without_credit), [(0, Pipeline), (5001, Get)]);
    }

    #[test]
    fn a_buffer_is_copied_where_registering_it_does_not_pay() {
        let longest = |is_reused, pieces, prefers_eager, has_credit| {
            let advice = Advice { is_reused, pieces, prefers_eager, may_register: true };
            let message = Message { len: 5001, has_credit, advice, ..message(Blocking) };
            select(&Capabilities::new(1016, 5000, Rma::Rdma), message)
        };
        assert_eq!(longest(false, None, true, true), Eager);
        assert_eq!(longest(false, None, true, false), Pipeline);
        assert_eq!(longest(true, None, true, true), Eager);
        assert_eq!(longest(true, None, true, false), Get);
        assert_eq!(longest(false, Some(Pieces::new(2, 1, 1.0)), false, true), Get);
    }

    #[test]
    fn device_memory_is_read_by_ipc_or_rdma_and_otherwise_staged() {
        let device = Message { kind: MemoryKind::Cuda, ..message(Nonblocking) };
        let strided = Message { is_contiguous: false, ..device };
        let longest = |path, message| *starts(path, message).last().unwrap();
        for (single_copy, message) in [(true, device), (false, device), (true, strided)] {
            assert_eq!(longest(shm_capabilities(single_copy, true), message), (SHORTEST_IPC, Get));
        }
        let [rdma, tcp] = [Rma::Rdma, Rma::Tcp].map(|rma| Capabilities::new(1016, 5000, rma));
        assert_eq!(longest(rdma, device), (5001, Get));
        assert_eq!(longest(rdma, Message { advice: Advice::COPY, ..device }), (5001, Pipeline));
        assert_eq!(longest(rdma, strided), (5001, Pipeline));
        assert_eq!(longest(tcp, device), (5001, Pipeline));
    }

    #[test]
    fn shared_memory_pipelines_only_where_both_ends_can_copy_at_once() {
        let longest = |single_copy, has_cores, mode| {
            *starts(shm_capabilities(single_copy, has_cores), message(mode)).last().unwrap()
        };
        assert_eq!(longest(true, true, Blocking), ((128 << 10) + 1, Pipeline));
        assert_eq!(longest(true, true, Nonblocking), ((128 << 10) + 1, Cooperative));
        assert_eq!(longest(true, false, Blocking), ((64 << 10) + 1, Get));
        assert_eq!(longest(true, false, Collective), (32 << 10, Get));
        assert_eq!(longest(false, false, Collective), ((64 << 10) + 1, Pipeline));
    }
}
