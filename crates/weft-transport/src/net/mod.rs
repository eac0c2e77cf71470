//! Delivery between hosts: sequenced frames over RDMA where it works, and over TCP elsewhere.
//!
//! Where both ends have datagrams, a pair starts on those. It connects once it is busy, or when they
//! get no answer; any other pair connects for its first frame. Each rank listens for that on one TCP
//! port for each address family. If both ends have RDMA, the authenticated connection carries the
//! link's wireup and then stays in reserve; otherwise it carries the frames. A rank has a budget of
//! connections, and gives up the least recently used.
//!
//! A link that needs no connection carries a pair's frames from the first, however busy it is.
//!
//! Frames have sequence numbers above all three, and are kept until they are acknowledged. So a broken
//! connection and a dead link are handled alike: both ends close the old path, and resend on the
//! new one. docs/internals/rdma.md says how a dead path is detected.
//!
//! | Layer | Modules |
//! |---|---|
//! | The whole | `endpoint`, `table`, `channel` |
//! | No connection | `datagram` |
//! | Connecting | `budget`, `connector`, `schedule`, `handshake`, `address` |
//! | One connection | `input`, `output`, `bulk` |
//! | Sequencing | `sequence`, `record` |
//! | Dead paths | `liveness`, `black_hole`, `host_flag` |
//! | Streams for helper processes | `side_channel` |
//! | System calls | `os`, `kernel` |

mod address;
mod black_hole;
mod budget;
mod bulk;
mod channel;
mod connector;
mod datagram;
mod endpoint;
mod handshake;
mod host_flag;
mod input;
mod kernel;
mod liveness;
mod os;
mod output;
mod record;
mod schedule;
mod sequence;
mod side_channel;
mod table;
#[cfg(test)]
mod tests;

use weft_settings::Settings;

pub use address::Reach;
pub(crate) use address::published_ips;
pub use datagram::BUSY_FRAMES;
pub use endpoint::{Endpoint, Member};
pub use kernel::interfaces;
pub use liveness::KEEPALIVE;
pub use os::{Backlog, Interface, Key, Os, Reservation, Set, Socket};
pub use record::FRAME_BYTES;
pub use side_channel::{Ticket, listen_on_all};

use self::endpoint::cannot_listen;
use self::kernel::Kernel;
use crate::fault::Fault;
use crate::link::{Link, LinkFailure};

impl<L: Link> Endpoint<L> {
    /// An endpoint on this host's sockets. It opens the link only if the job may have a use for it.
    pub fn open(
        me: Member,
        settings: &Settings,
        reach: Reach,
        open_link: impl FnOnce() -> Result<L, LinkFailure>,
    ) -> Result<Self, Fault> {
        let transports = settings.general.transports;
        let link = if !(transports.rdma || transports.ofi) {
            Err(LinkFailure::new("WEFT_TRANSPORTS leaves it out", false))
        } else if reach == Reach::Loopback && transports.tcp && !transports.ofi {
            Err(LinkFailure::new("all ranks are on one machine", false))
        } else {
            open_link()
        };
        let os = Kernel::new().map_err(|error| cannot_listen(&kernel::host_name(), error))?;
        Self::new(link, Box::new(os), me, settings, reach)
    }
}
