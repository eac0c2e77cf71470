//! Monitors of one rank each, over a network that can split.

use std::collections::VecDeque;
use std::time::Duration;

use weft_pmi::watch::Tolerance;

use super::*;

const TIMEOUT: u32 = 10;

struct Node {
    membership: Membership,
    /// The deaths and the fences that its rank has been told of.
    dead: BTreeSet<u32>,
    stage: Option<Stage>,
    is_running: bool,
    /// Only hosts on the same side hear each other.
    side: u32,
}

struct Cluster {
    nodes: Vec<Node>,
    /// The two ends of each link, which has the same number at both.
    links: Vec<[usize; 2]>,
    lines: Vec<String>,
    now: Instant,
}

impl Cluster {
    fn start(size: u32) -> Self {
        let tolerance = Some(Tolerance { job: 7, host_timeout: TIMEOUT });
        let job = Announcement { ticket: vec![0], size, tolerance, ..Announcement::default() };
        let node = |rank: u32| {
            let mut membership =
                Membership::new(&job, vec![rank as u8], &format!("n{rank}")).unwrap();
            membership.handle_report(rank, Some(Report::Join(rank, job.clone())));
            Node { membership, dead: BTreeSet::new(), stage: None, is_running: true, side: 0 }
        };
        let nodes = (0..size).map(node).collect();
        let mut cluster = Self { nodes, links: Vec::new(), lines: Vec::new(), now: Instant::now() };
        cluster.fence(Stage::Watched);
        cluster.run(2);
        cluster
    }

    fn running(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&host| self.nodes[host].is_running).collect()
    }

    fn fence(&mut self, stage: Stage) {
        for host in self.running() {
            assert!(self.nodes[host].stage < Some(stage));
            self.nodes[host].membership.handle_report(host as u32, Some(Report::Reached(stage)));
            self.settle();
        }
        self.running().into_iter().for_each(|host| assert_eq!(self.nodes[host].stage, Some(stage)));
    }

    /// Its monitor is killed, and says nothing.
    fn kill(&mut self, host: usize) {
        self.nodes[host].is_running = false;
        for link in 0..self.links.len() {
            self.deliver(host, link as LinkId, None);
        }
    }

    fn deliver(&mut self, from: usize, link: LinkId, message: Option<Message>) -> Option<usize> {
        let ends = self.links[link as usize];
        let to = ends[1 - ends.iter().position(|&end| end == from)?];
        let arrives = self.nodes[to].is_running && self.nodes[to].side == self.nodes[from].side;
        arrives.then(|| self.nodes[to].membership.handle_message(link, message)).map(|()| to)
    }

    fn connect(&mut self, from: usize, to: usize, number: usize) {
        let attempt = match () {
            () if self.nodes[from].side != self.nodes[to].side => Attempt::Failed,
            () if !self.nodes[to].is_running => Attempt::Refused,
            () => {
                self.links.push([from, to]);
                Attempt::Linked(self.links.len() as LinkId - 1)
            }
        };
        self.nodes[from].membership.handle_attempt(number, attempt);
    }

    fn settle(&mut self) {
        let mut due = VecDeque::from(self.running());
        while let Some(host) = due.pop_front() {
            if !self.nodes[host].is_running {
                continue;
            }
            for action in self.nodes[host].membership.advance(self.now, false) {
                match action {
                    Action::Send(link, message) => {
                        due.extend(self.deliver(host, link, Some(message)))
                    }
                    Action::Connect(number, ticket) => {
                        self.connect(host, ticket[0].into(), number);
                        due.push_back(host);
                    }
                    Action::Announce(Request::Died(set)) => {
                        self.nodes[host].dead.extend(set.iter().map(|id| id.rank))
                    }
                    Action::Announce(Request::Passed(stage)) => {
                        self.nodes[host].stage = Some(stage)
                    }
                    Action::Kill(victims) if victims.contains(&(host as u32)) => {
                        self.kill(host);
                        due.extend(self.running());
                    }
                    Action::Print(line) => self.lines.push(line),
                    _ => {}
                }
            }
        }
    }

    fn run(&mut self, seconds: u32) {
        self.settle();
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            for host in self.running() {
                self.nodes[host].membership.tick();
                self.settle();
            }
        }
    }

    /// Each of `survivors` runs, and knows that all others are dead.
    fn assert_known(&self, survivors: &[usize]) {
        let others = (0..self.nodes.len()).filter(|host| !survivors.contains(host));
        let dead = BTreeSet::from_iter(others.map(|host| host as u32));
        for &host in survivors {
            assert!(self.nodes[host].is_running, "{host} of {survivors:?}: {:?}", self.lines);
            assert_eq!(self.nodes[host].dead, dead, "{host} of {survivors:?}");
        }
    }
}

#[test]
fn hosts_whose_monitors_have_ended_are_known_at_once_and_need_no_majority() {
    for dead in 1..31u32 {
        let mut cluster = Cluster::start(5);
        (0..5).filter(|host| dead >> host & 1 == 1).for_each(|host| cluster.kill(host));
        cluster.settle();
        cluster.assert_known(&cluster.running());
        cluster.run(3 * TIMEOUT);
        assert_eq!(cluster.lines.len() as u32, dead.count_ones(), "{:?}", cluster.lines);
        cluster.fence(Stage::Finalized);
    }
}

#[test]
fn however_the_network_splits_one_side_goes_on_and_the_other_ends() {
    for (size, cut) in
        (2..=6).flat_map(|size| (1..1 << (size - 1)).map(move |cut| (size, cut << 1)))
    {
        let mut cluster = Cluster::start(size);
        (0..size).for_each(|host| cluster.nodes[host as usize].side = cut >> host & 1);
        let side = u32::from(2 * u32::count_ones(cut) > size);
        let survivors =
            Vec::from_iter((0..size as usize).filter(|&it| cluster.nodes[it].side == side));
        cluster.run(2 * TIMEOUT + 5);
        cluster.assert_known(&survivors);
        assert_eq!(cluster.running(), survivors);
        let is_misled = |node: &Node| survivors.iter().any(|&it| node.dead.contains(&(it as u32)));
        assert!(!cluster.nodes.iter().any(is_misled));
        cluster.fence(Stage::Finalized);
    }
}

#[test]
fn any_one_silent_host_is_given_up_in_time_and_no_sooner() {
    for silent in 0..4 {
        let mut cluster = Cluster::start(4);
        cluster.nodes[silent].side = 1;
        cluster.run(TIMEOUT - 2);
        assert!(cluster.nodes.iter().all(|node| node.dead.is_empty()));
        cluster.run(2);
        cluster.assert_known(&Vec::from_iter((0..4).filter(|&host| host != silent)));
    }
}

#[test]
fn a_short_outage_loses_nobody() {
    let mut cluster = Cluster::start(4);
    (0..4).for_each(|host| cluster.nodes[host].side = host as u32);
    cluster.run(TIMEOUT - 3);
    cluster.nodes.iter_mut().for_each(|node| node.side = 0);
    cluster.run(3 * TIMEOUT);
    cluster.assert_known(&[0, 1, 2, 3]);
}

#[test]
fn a_silent_rack_at_the_start_of_the_roster_is_passed_in_seconds() {
    let mut cluster = Cluster::start(40);
    (0..16).for_each(|host| cluster.nodes[host].side = 1);
    cluster.run(2 * TIMEOUT);
    cluster.assert_known(&Vec::from_iter(16..40));
}

#[test]
fn a_suspicion_outlives_the_leader_that_it_was_sent_to() {
    let mut cluster = Cluster::start(4);
    let (suspect, evidence) = (ProcId { job: 7, rank: 3 }, "no path".to_owned());
    let suspicion = Suspicion { suspect, blames_network: true, evidence };
    cluster.nodes[2].membership.handle_report(2, Some(Report::Suspicion(suspicion)));
    cluster.run(1);
    cluster.kill(0);
    cluster.run(TIMEOUT);
    cluster.assert_known(&[1, 2]);
    assert_eq!(cluster.lines[1..], ["warning: no path; the job loses rank 3"]);
}
