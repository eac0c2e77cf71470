//! Runs the shipped engine, sequencing, connection and failover code for many ranks in one thread.
//!
//! Only the two lowest seams are replaced: the verbs by [`rdma`], and the sockets by `tcp`. Time is
//! virtual, and every choice comes from one seed. Whatever goes wrong is a panic.

pub mod cluster;
pub mod dense;
pub mod messages;
pub mod rdma;
pub mod recovery;
pub mod scale;
pub mod scenario;
pub mod site;
pub mod speed;
pub mod wire;
pub mod world;

mod dice;
mod node;
mod tcp;

pub use dice::Dice;
