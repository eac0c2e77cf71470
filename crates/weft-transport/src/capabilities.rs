//! What the path to one peer can do. That is all the say a transport has in the choice of protocol.

/// A header before a long payload fills a cache line. The frames then cut the user's buffer at
/// line boundaries, where copying is fastest.
pub const FRAME_HEADER: usize = 64;

/// The length that senders cut a frame to, and transports size a buffer for, if it is to carry about
/// `payload` bytes: a power of two, and a header. The end of a message of a round length then needs
/// no frame of its own.
pub const fn frame_for(payload: usize) -> usize {
    (1 << (payload | 1).ilog2()) + FRAME_HEADER
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The most bytes in one frame; at least 256, if there is a path. It never shrinks.
    pub frame: usize,
    /// The most bytes in one frame of a long message at present; at least `frame`.
    pub long_frame: usize,
    /// The longest message that is worth sending before its receive is known.
    pub eager: usize,
    pub rma: Rma,
    /// The peer is on this host, so the two may be able to map each other's device memory.
    pub has_ipc: bool,
}

impl Capabilities {
    /// The peer's address is not known yet, so no protocol can be chosen.
    pub const NO_PATH: Self = Self::new(0, 0, Rma::None);

    #[inline(always)]
    pub fn has_path(&self) -> bool {
        self.frame != 0
    }

    /// A path whose frames all have one limit.
    pub const fn new(frame: usize, eager: usize, rma: Rma) -> Self {
        Self { frame, long_frame: frame, eager, rma, has_ipc: false }
    }
}

/// How a path reads and writes a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rma {
    None,
    /// The adapter does it, with no help from the peer's processor.
    Rdma,
    /// The peer's transport serves it from a socket.
    Tcp,
    /// The kernel copies on the caller's core, and pins each page to do so.
    Cma {
        /// Both ends can copy frames at once: each has a core, and there are bounce buffers.
        /// Those two copies take less time than the kernel's one.
        is_pipeline_faster: bool,
    },
}
