//! The members of a communicator that are known here to have failed.

use super::Comm;
use crate::group::Group;

impl Comm {
    /// From both groups of an intercommunicator. Later calls give the same members first.
    pub fn failed_group(&self) -> Group {
        self.first_failed(usize::MAX)
    }

    /// Acknowledges the first `count` of [`Self::failed_group`], so that wildcard receives wait
    /// again. Returns how many are acknowledged.
    pub fn acknowledge_failed(&self, count: usize) -> usize {
        let context = self.team.context();
        self.process().progress.with_engine(|engine| engine.acknowledge_failed(context, count))
    }

    pub fn acknowledged_group(&self) -> Group {
        self.first_failed(self.acknowledge_failed(0))
    }

    fn first_failed(&self, count: usize) -> Group {
        let (progress, context) = (&self.process().progress, self.team.context());
        let failed = progress.with_engine(|engine| engine.failed_members(context).to_vec());
        let all = match self.team.remote() {
            Some(remote) => &self.team.local().union(remote),
            None => self.team.local(),
        };
        all.derive(failed.into_iter().take(count))
    }
}
