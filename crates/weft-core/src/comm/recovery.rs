//! Revoking a communicator, agreeing on it, and shrinking it to its survivors. The last two work
//! whoever has died, and on a revoked communicator.

use std::sync::Arc;

use super::Comm;
use crate::collective::Team;
use crate::engine::Agreement;
use crate::{Result, error};

/// What an agreement gives. Every survivor gets the same outcome.
#[derive(Clone, Debug)]
pub struct Agreed {
    /// The AND of the flags, or on an intercommunicator of the remote group's. It holds whatever
    /// the outcome.
    pub flag: i32,
    /// `ProcFailed` if a member has failed, and another had not acknowledged that.
    pub outcome: Result<()>,
}

impl Comm {
    /// Makes the operations on this communicator fail at every member. It does not wait for them.
    pub fn revoke(&self) {
        self.process().progress.with_engine(|engine| engine.revoke(self.team.context()));
    }

    /// Makes progress first, so that a program can wait for a revocation in a loop.
    pub fn is_revoked(&self) -> bool {
        let context = self.team.context();
        self.process().progress.test(|engine| engine.is_revoked(context).then_some(())).is_some()
    }

    pub fn agree(&self, flag: i32) -> Agreed {
        self.process().progress.block_on(self.iagree(flag))
    }

    /// The call takes its place among this communicator's agreements now, not when first polled.
    pub fn iagree(&self, flag: i32) -> impl Future<Output = Agreed> + Send + use<> {
        let (team, agreement) = (self.shared_team(), self.enter_agreement(flag));
        async move {
            let Agreement { flag, failed, has_new_failures, .. } = agreement.await;
            let outcome = has_new_failures.then(|| {
                let (count, members) = (failed.len(), team.local().union(team.targets()).size());
                error!(
                    ProcFailed,
                    "{count} of {members} members failed, and not every survivor had acknowledged that"
                )
            });
            Agreed { flag, outcome: outcome.map_or(Ok(()), Err) }
        }
    }

    /// The survivors, in their order. `None` if the whole remote group has failed.
    pub fn shrink(&self) -> Option<Arc<Comm>> {
        self.process().progress.block_on(self.ishrink())
    }

    /// It takes its place as [`Self::iagree`] does.
    pub fn ishrink(&self) -> impl Future<Output = Option<Arc<Comm>>> + Send + use<> {
        let (team, agreement) = (self.shared_team(), self.enter_agreement(!0));
        async move {
            let agreement = agreement.await;
            let members = agreement.survivors(&team.members())?;
            let team = Team::of(team.process().clone(), agreement.context, members);
            Some(Arc::new(Comm::new(team)))
        }
    }

    fn enter_agreement(&self, flag: i32) -> impl Future<Output = Agreement> + Send + use<> {
        let process = self.process();
        process.progress.agree(self.team.context(), flag, process.new_context())
    }
}
