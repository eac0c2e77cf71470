//! How ranks find each other: both ends of the PMI wire protocol, and a PMIx client.
//!
//! The protocol is PMI 1.1, which Hydra and Slurm speak too: lines of `key=value` fields on a
//! socket that the rank inherits. Weft's own launcher says so in its first answer, and only then
//! does the client use the extra commands, whose names start with `weft_`.

mod ancestry;
mod channel;
mod client;
mod contacts;
mod directory;
mod environment;
mod error;
mod layout;
mod line;
mod mapping;
mod pmi1;
mod pmix;
mod printable;
mod rank_info;
mod rank_set;
mod server;
mod slurm;
mod spawn;
pub mod watch;
mod watchdog;

pub use client::Client;
pub use contacts::{ContactCache, Contacts, ContactsId};
pub use error::PmiError;
pub use layout::Layout;
pub use mapping::Mapping;
pub use printable::{printable, printable_message};
pub use server::{Event, JobInfo, Phase, Response, Server, Upcall};
pub use spawn::{Spawn, SpawnCommand};
pub use watchdog::open_descriptors;
