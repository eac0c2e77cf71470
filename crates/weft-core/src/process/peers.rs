//! Other processes' names and addresses, and descriptor passing.

use std::fmt::Display;
use std::os::fd::BorrowedFd;

use weft_pmi::watch::ProcId;
use weft_transport::net::Reach;
use weft_transport::{Peer, Post, ProcessName};

use super::progress::Progress;
use crate::engine::Engine;
use crate::group::PeerRef;
use crate::{Error, ErrorClass, Result, error};

/// The error for something that failed below MPI and explains itself.
pub(super) fn failure(cause: impl Display) -> Error {
    Error::new(ErrorClass::Other, cause.to_string())
}

pub struct Peers {
    pub(super) progress: Progress,
}

impl Peers {
    pub fn name_of(&self, peer: Peer) -> ProcessName {
        self.progress.with_engine(|engine| engine.transport().name_of(peer))
    }

    /// What lets a process of another job reach `peer`. It holds secrets.
    pub fn contact(&self, peer: Peer) -> Result<Vec<u8>> {
        let known = self.progress.with_engine(|engine| engine.transport().contact(peer));
        let look_up = || self.progress.shared.lookups.fetch(peer);
        let is_tolerant = self.progress.shared.deaths.is_some();
        known.transpose().unwrap_or_else(look_up).map_err(|fault| match fault.suspect() {
            Some(_) if is_tolerant => error!(ProcFailed, "{fault}"),
            _ => failure(fault),
        })
    }

    /// Adds a process, from its [`Self::contact`].
    pub fn import(&self, contact: &[u8]) -> Result<PeerRef> {
        // The wait may end with no message: the other job's transport closes its connection.
        let _external = self.progress.shared.observer.external_wait();
        let meet = |engine: &mut Engine| {
            let met = engine.meet(contact)?;
            if let (Ok(peer_ref), Some(deaths)) = (&met, &self.progress.shared.deaths) {
                deaths.check_newcomer(engine, peer_ref.peer());
            }
            Some(met)
        };
        self.progress.wait_for(meet).map_err(failure)
    }

    /// Whether a rank of another job is known to have died.
    pub fn has_deaths_in(&self, job: u64) -> bool {
        self.progress.shared.deaths.as_ref().is_some_and(|deaths| deaths.has_any_in(job))
    }

    /// With fault tolerance, has the launcher kill the `size` ranks of another job.
    pub fn kill_job(&self, job: u64, size: u32, reason: &str) {
        if let Some(deaths) = &self.progress.shared.deaths {
            deaths.kill((0..size).map(|rank| ProcId { job, rank }), 1, reason);
        }
    }

    /// Starts to close the connections to other jobs that no group needs any more. The service
    /// thread would do so within a second.
    pub fn close_unused(&self) {
        self.progress.with_engine(Engine::close_unused);
    }

    /// Makes a one-host job reachable from other hosts. Only contacts that this process makes of
    /// itself afterwards have the address.
    pub fn open_network(&self, reach: Reach) -> Result<()> {
        self.progress.shared.with(|locked| {
            locked.engine.transport().open_network(reach).map_err(failure)?;
            locked.refresh_descriptors().map_err(failure)
        })?;
        self.progress.shared.service_wakeup.signal();
        Ok(())
    }

    /// Gives a process of this host a copy of `descriptor`, which it takes by `label`.
    pub fn pass_descriptor(&self, peer: Peer, label: u64, descriptor: BorrowedFd) -> Result<()> {
        self.progress.wait_until(|| {
            match self
                .progress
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
}
