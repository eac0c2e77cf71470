//! Reaching other processes in ways that are not messages.

use std::os::fd::{BorrowedFd, OwnedFd};

use weft_transport::net::Reach;
use weft_transport::{Peer, Post, ProcessName};

use super::Process;
use super::lifecycle::failure;
use crate::engine::Engine;
use crate::group::Lease;
use crate::{Result, error};

impl Process {
    pub fn name_of(&self, peer: Peer) -> ProcessName {
        self.with_engine(|engine| engine.transport().name_of(peer))
    }

    /// What lets a process of another job reach `peer`. It holds secrets.
    pub fn contact(&self, peer: Peer) -> Result<Vec<u8>> {
        self.with_engine(|engine| engine.transport().contact(peer)).map_err(failure)
    }

    /// Learns of a process from its [`Self::contact`].
    pub fn meet(&self, contact: &[u8]) -> Result<Lease> {
        // The wait may end with no message: the other job's transport says goodbye.
        let _outside = self.outside_wait();
        self.wait_for(|engine| engine.meet(contact)).map_err(failure)
    }

    /// Starts to close the connections to other jobs that no group needs any more. The service
    /// thread would do so within a second.
    pub fn close_unused(&self) {
        self.with_engine(Engine::close_unused);
    }

    /// Makes a one-host job reachable from other hosts. Only contacts that this process makes of
    /// itself afterwards have the address.
    pub fn open_network(&self, reach: Reach) -> Result<()> {
        self.core.with(|shared| {
            shared.engine.transport().open_network(reach).map_err(failure)?;
            shared.refresh_descriptors().map_err(failure)
        })?;
        self.core.service_alarm.ring();
        Ok(())
    }

    /// Gives a process of this host a copy of `descriptor`, which it takes by `label`.
    pub fn pass_descriptor(&self, peer: Peer, label: u64, descriptor: BorrowedFd) -> Result<()> {
        self.wait_until(|| {
            match self
                .with_engine(|engine| engine.transport().pass_descriptor(peer, label, descriptor))
            {
                Some(Post::Done) => Some(Ok(())),
                Some(Post::Again) => None,
                None => {
                    Some(Err(error!(RmaShared, "rank {} shares no memory with this one", peer.0)))
                }
            }
        })
    }

    /// Waits for the descriptor that a peer passes under `label`.
    pub fn take_descriptor(&self, label: u64) -> OwnedFd {
        self.wait_for(|engine| engine.transport().take_descriptor(label))
    }
}
