//! The agent's part in fault tolerance: it makes sure of a death, and passes deaths on to its ranks.

use rustix::process::{self, Pid, Signal};
use weft_pmi::Phase;
use weft_pmi::watch::{RankSet, Request};

use super::{Ranks, signal_rank};
use crate::agent::supervisor;
use crate::system::peer_pid;
use crate::wire::{AgentEvent, RankId};

impl Ranks {
    pub fn announce(&mut self, sets: Vec<RankSet>) {
        sets.into_iter().for_each(|set| self.notices.push(Request::Died(set)));
    }

    /// A rank that has finalized can do the job no harm, so it only counts as dead.
    pub fn kill(&mut self, victims: &[RankId]) {
        let running = self.running.iter().map(|(&pid, rank)| (pid, rank.id));
        for (pid, id) in Vec::from_iter(running.filter(|(_, id)| victims.contains(id))) {
            match self.phase(id) {
                Some(Phase::Finalized) => self.report_left(id),
                _ => signal_rank(pid, Signal::KILL),
            }
        }
    }

    /// The process that called `MPI_Init` has ended, which its wrapper script may outlast by far.
    pub(super) fn note_closed_watch(&mut self, id: RankId) {
        // A script's next program opens a new one.
        let is_closed = self.watch_keys.contains_key(&id) && self.watch_socket(id).is_none();
        let is_in_mpi = matches!(self.phase(id), Some(Phase::Initialized | Phase::Aborted));
        if self.is_fault_tolerant && is_closed && is_in_mpi {
            self.report_left(id);
        }
    }

    /// The `wrapper` has exited, so its rank counts as dead, and must not go on in MPI.
    pub(super) fn kill_wrapped_program(&self, id: RankId, wrapper: Pid) {
        if !self.is_fault_tolerant || self.phase(id) != Some(Phase::Initialized) {
            return;
        }
        let program = self.watch_socket(id).and_then(peer_pid).and_then(Pid::from_raw);
        let Some(program) = program.filter(|&program| program != wrapper) else { return };
        let _ = process::kill_process_group(wrapper, Signal::KILL);
        if supervisor::children().contains(&program) {
            signal_rank(program, Signal::KILL);
        }
    }

    pub(super) fn leave_fences(&mut self, id: RankId) {
        if let Some(server) = self.servers.get_mut(&id.job).filter(|_| self.is_fault_tolerant) {
            server.leave(id.rank);
            self.act_for(id.job);
        }
    }

    fn report_left(&mut self, id: RankId) {
        self.leave_fences(id);
        self.events.push(AgentEvent::Left(id));
    }

    fn phase(&self, id: RankId) -> Option<Phase> {
        Some(self.servers.get(&id.job)?.phase(id.rank))
    }
}
