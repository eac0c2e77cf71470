//! The children of the head or a relay in the launch tree, and the route to each host through them.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use rustix::event::PollFd;
use weft_pmi::{Contacts, ContactsId, Upcall};

use super::connection::Connection;
use super::contacts::ContactStore;
use crate::placement::HostId;
use crate::remote::{Remote, Role};
use crate::wire::{AgentEvent, Command, Down, JobId, Target, Up};

#[derive(Default)]
pub(crate) struct Children {
    connections: Vec<Connection>,
    /// The connection that leads to each host's agent.
    routes: HashMap<HostId, usize>,
    relay_here: Option<usize>,
    is_shutting_down: bool,
    messages: Vec<Up>,
    contacts: ContactStore,
}

impl Children {
    pub fn reaches(&self, host: HostId) -> bool {
        self.routes.contains_key(&host)
    }

    pub fn start_agent_here(&mut self, target: &Target) {
        let route = self.open(&[target], Role::Agent, None);
        self.routes.extend(route.map(|route| (target.host, route)));
    }

    /// Has a relay on this host, called `here`, start the agents of `targets`. That relay keeps
    /// the channels alive while this process is stopped.
    pub fn delegate(&mut self, here: &Target, targets: Vec<Target>, remote: &Remote) {
        self.relay_here = self.relay_here.or_else(|| self.open(&[here], Role::Relay, None));
        if let Some(relay) = self.relay_here {
            self.hand_to(relay, targets, remote);
        }
    }

    /// Starts agents on other hosts: directly, or through relays on some of them if they are many.
    /// `advice` is added to the message about a host that cannot be reached from here.
    pub fn reach(&mut self, targets: Vec<Target>, remote: &Remote, advice: Option<&str>) {
        let (mut by_srun, by_shell): (Vec<_>, _) = targets.into_iter().partition(|it| it.by_srun);
        by_srun.sort_by(|a, b| a.srun_options.cmp(&b.srun_options));
        let share_step =
            |a: &Target, b: &Target| a.srun_options == b.srun_options && remote.may_share_step();
        for step in by_srun.chunk_by(share_step) {
            self.start_step(step, remote);
        }
        for group in groups(&by_shell, remote.fanout) {
            let role = if group.len() == 1 { Role::Agent } else { Role::Relay };
            let Some(route) = self.open(&[&group[0]], role, Some(remote)) else { continue };
            self.connections[route].advice = advice.map(str::to_owned);
            match role {
                Role::Agent => self.routes.extend([(group[0].host, route)]),
                _ => self.hand_to(route, group.to_vec(), remote),
            }
        }
    }

    fn start_step(&mut self, targets: &[Target], remote: &Remote) {
        let groups: Vec<_> = groups_in_step(targets, remote.fanout).map(<[_]>::to_vec).collect();
        let leaders: Vec<_> = groups.iter().map(|group| &group[0]).collect();
        if let Some(route) = self.open(&leaders, Role::Step, Some(remote)) {
            self.routes.extend(targets.iter().map(|target| (target.host, route)));
            self.connections[route].send(&Down::LaunchInStep(groups, remote.clone()));
        }
    }

    fn hand_to(&mut self, relay: usize, targets: Vec<Target>, remote: &Remote) {
        self.routes.extend(targets.iter().map(|target| (target.host, relay)));
        self.connections[relay].send(&Down::Launch(targets, remote.clone()));
    }

    fn open(&mut self, targets: &[&Target], role: Role, remote: Option<&Remote>) -> Option<usize> {
        if self.is_shutting_down || targets.is_empty() {
            return None;
        }
        let connection = Connection::open(targets, role, remote);
        let lost = |why| Up::Lost(why, targets.iter().map(|target| target.host).collect());
        self.connections.push(connection.map_err(|why| self.messages.push(lost(why))).ok()?);
        Some(self.connections.len() - 1)
    }

    pub fn send(&mut self, hosts: &[HostId], command: &Command) {
        let mut shares: BTreeMap<usize, Vec<HostId>> = BTreeMap::new();
        for (host, route) in hosts.iter().filter_map(|host| self.routes.get_key_value(host)) {
            shares.entry(*route).or_default().push(*host);
        }
        for (route, hosts) in shares {
            self.connections[route].send(&Down::To(hosts, command.clone()));
        }
    }

    pub fn send_to_all(&mut self, command: &Command) {
        if let Command::Forget(job) = *command {
            self.contacts.forget(job);
        }
        for connection in &mut self.connections {
            if command.is_final() {
                connection.prepare_shutdown(command.is_urgent());
            }
            connection.send(&Down::ToAll(command.clone()));
        }
        self.is_shutting_down |= command.is_final();
    }

    /// Answers the requests for these contacts, now and later.
    pub fn provide_contacts(&mut self, job: JobId, id: ContactsId, contacts: Contacts) {
        self.contacts.insert(job, id, contacts);
    }

    pub fn flush(&mut self) {
        for (route, answer) in self.contacts.answers.drain(..) {
            self.connections[route].send(&answer);
        }
        self.connections.iter_mut().for_each(Connection::flush);
    }

    /// All but the requests for contacts that need go no further.
    pub fn take_messages(&mut self) -> Vec<Up> {
        for (route, connection) in self.connections.iter_mut().enumerate() {
            let known = self.messages.len();
            connection.poll(&mut self.messages);
            for message in &mut self.messages[known..] {
                if let Up::Lost(_, hosts) = message
                    && hosts.is_empty()
                {
                    hosts.extend(self.routes.iter().filter(|it| *it.1 == route).map(|it| *it.0));
                }
            }
        }
        let mut messages = std::mem::take(&mut self.messages);
        messages.retain(|message| {
            let Up::From(host, AgentEvent::Upcall(rank, upcall)) = message else { return true };
            match (upcall, self.routes.get(host)) {
                (Upcall::Contacts(id, contacts), _) => {
                    self.contacts.insert(rank.job, *id, contacts.clone());
                    true
                }
                (Upcall::FetchContacts(id), Some(&route)) => {
                    self.contacts.request(route, rank.job, *id)
                }
                _ => true,
            }
        });
        messages
    }

    pub fn is_shutting_down(&self) -> bool {
        self.is_shutting_down
    }

    pub fn has_exited(&self) -> bool {
        self.messages.is_empty() && self.connections.iter().all(Connection::has_exited)
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.connections.iter().flat_map(Connection::interests)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let at_once = (!self.messages.is_empty()).then(Instant::now);
        self.connections.iter().filter_map(Connection::deadline).chain(at_once).min()
    }
}

/// Divides hosts among at most `fanout` logins. Two levels of equal width are the quickest tree.
fn groups<T>(targets: &[T], fanout: usize) -> std::slice::Chunks<'_, T> {
    let count = targets.len();
    let width = if count <= fanout { count } else { (count.isqrt() + 1).min(fanout) };
    targets.chunks(count.div_ceil(width.max(1)).max(1))
}

/// Divides hosts among at most `fanout` tasks of a step. Each task that has other hosts to start
/// makes a step of its own, so the groups are few and large.
fn groups_in_step<T>(targets: &[T], fanout: usize) -> std::slice::Chunks<'_, T> {
    let count = targets.len();
    targets.chunks(if count <= fanout { 1 } else { count.div_ceil(fanout).max(fanout) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_hosts_are_started_directly_and_many_in_groups() {
        let sizes =
            |count, fanout| groups(&vec![(); count], fanout).map(<[_]>::len).collect::<Vec<_>>();
        assert_eq!(sizes(0, 32), [0; 0]);
        assert_eq!(sizes(32, 32), [1; 32]);
        assert_eq!(sizes(64, 32), [8; 8]);
        assert_eq!(sizes(4096, 32), [128; 32]);
        assert_eq!(sizes(3, 1), [3]);
    }

    #[test]
    fn slurm_gets_one_step_and_one_more_for_each_32_hosts_of_a_large_job() {
        fn steps(count: usize, fanout: usize) -> usize {
            let hosts = vec![(); count];
            let below = groups_in_step(&hosts, fanout).map(|group| steps(group.len() - 1, fanout));
            usize::from(count > 0) + below.sum::<usize>()
        }
        assert_eq!([0, 1, 32, 64, 1024].map(|count| steps(count, 32)), [0, 1, 1, 3, 33]);
        assert_eq!(steps(1024, usize::MAX), 1);
    }
}
