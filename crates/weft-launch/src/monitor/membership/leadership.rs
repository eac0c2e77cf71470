//! Which monitor leads, and which hosts it may give up. No I/O.
//!
//! The leader is the first host of the roster that is neither lost nor passed over. The others
//! trade heartbeats with it alone. A host whose port refuses is lost for certain. A silent one may
//! still run, and may think the same of the rest, so only a majority gives it up.

use super::super::wire::LinkId;

/// The heartbeats for which a connection to a possible successor may be awaited.
const CONNECT_TIME: u32 = 2;
/// A monitor that is exiting may break a handshake off, and refuses the next.
const TRIES_IN_A_TICK: u32 = 3;

/// How a connect has ended.
pub(in crate::monitor) enum Attempt {
    Linked(LinkId),
    Refused,
    Failed,
}

/// What this monitor knows of one host's.
#[derive(Clone, Default)]
pub(super) struct Host {
    pub link: Option<LinkId>,
    pub is_lost: bool,
    /// This monitor has stopped waiting for it to lead. It never goes back.
    is_passed: bool,
    /// Whether a heartbeat has come under this leader, and how many have been missed since.
    is_heard: bool,
    missed: u32,
    is_connecting: bool,
    tries: u32,
    /// The heartbeats for which connects to it have brought nothing.
    unreached: Option<u32>,
}

impl Host {
    fn is_out_of_reach(&self) -> bool {
        !self.is_heard && self.unreached.is_some_and(|ticks| ticks > CONNECT_TIME)
    }
}

/// What the leader makes of the hosts' silence.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Ruling {
    Wait,
    GiveUp(Vec<usize>),
    /// This side cannot be the majority.
    Withdraw,
}

pub(super) struct Leadership {
    pub hosts: Vec<Host>,
    pub me: usize,
    pub leader: usize,
    /// The most heartbeats that a host may miss.
    pub limit: u32,
    /// How many possible successors are tried at once. It doubles while none answers, since a whole
    /// rack may have gone.
    window: usize,
}

impl Leadership {
    pub fn new(hosts: usize, me: usize, limit: u32) -> Self {
        Self { hosts: vec![Host::default(); hosts], me, leader: 0, limit, window: 1 }
    }

    pub fn leads(&self) -> bool {
        self.leader == self.me
    }

    pub fn hear(&mut self, host: usize) {
        (self.hosts[host].is_heard, self.hosts[host].missed) = (true, 0);
    }

    pub fn tick(&mut self) {
        for host in &mut self.hosts {
            (host.missed, host.tries) = (host.missed.saturating_add(1), 0);
            host.unreached = host.unreached.map(|ticks| ticks + 1);
        }
        let is_searching = self.leader > 0 && self.hosts[self.leader].link.is_none();
        self.window = if is_searching { self.window.saturating_mul(2) } else { 1 };
    }

    /// Passes over the leaders that do not lead. True if there is a new one.
    pub fn elect(&mut self) -> bool {
        let before = self.leader;
        while !self.leads() {
            let (is_first, host) = (self.leader == 0, &mut self.hosts[self.leader]);
            let is_out_of_reach = !is_first && self.limit < u32::MAX && host.is_out_of_reach();
            host.is_passed = is_out_of_reach || (self.leader == before && host.missed > self.limit);
            if !(host.is_passed || host.is_lost) {
                break;
            }
            self.leader += 1;
        }
        let is_new = self.leader != before;
        for host in self.hosts.iter_mut().filter(|host| is_new && host.missed > 0) {
            (host.is_heard, host.missed) = (false, 0);
        }
        is_new
    }

    /// The hosts to connect to now. A follower needs its leader, over another link if this one is
    /// quiet. The leader needs a link to every host, whose end tells that the host may be gone.
    pub fn take_connects(&mut self) -> Vec<usize> {
        let (leads, leader) = (self.leads(), self.leader);
        let range = if leads { self.me + 1..self.hosts.len() } else { leader..self.me };
        let count = if leads { usize::MAX } else { self.window };
        let hosts = self.hosts.iter_mut().enumerate().take(range.end).skip(range.start);
        let mut connects = Vec::new();
        for (number, host) in hosts.filter(|(_, host)| !host.is_lost).take(count) {
            let is_quiet = number == leader && host.missed > 1 && host.tries == 0;
            if (host.link.is_none() || is_quiet)
                && !host.is_connecting
                && host.tries < TRIES_IN_A_TICK
            {
                (host.is_connecting, host.tries) = (true, host.tries + 1);
                host.unreached.get_or_insert(0);
                connects.push(number);
            }
        }
        connects
    }

    pub fn end_connect(&mut self, host: usize, attempt: &Attempt) {
        let host = &mut self.hosts[host];
        host.is_connecting = false;
        if let Attempt::Linked(link) = *attempt {
            (host.link, host.unreached) = (Some(link), None);
        }
    }

    /// Of two halves, that with the earlier host counts as the majority.
    fn is_majority(&self, counts: impl Fn(&Host) -> bool) -> bool {
        let voters = self.hosts.iter().enumerate().filter(|(_, host)| !host.is_lost);
        let votes = Vec::from_iter(voters.map(|(number, host)| number == self.me || counts(host)));
        let ayes = votes.iter().filter(|&&vote| vote).count();
        2 * ayes + usize::from(votes.first() == Some(&true)) > votes.len()
    }

    /// Hosts that were cut off together fall silent a heartbeat apart, and the later must not
    /// outvote the earlier.
    fn is_near(&self, host: &Host) -> bool {
        host.is_heard && !host.is_passed && host.missed < (self.limit / 2).max(2)
    }

    pub fn followers(&self) -> Vec<usize> {
        (self.me + 1..self.hosts.len()).filter(|&host| self.is_near(&self.hosts[host])).collect()
    }

    /// For the leader.
    pub fn rule(&self) -> Ruling {
        let is_silent = |host: &Host| !host.is_lost && (host.is_passed || host.missed > self.limit);
        let others = (0..self.hosts.len()).filter(|&host| host != self.me);
        let silent = Vec::from_iter(others.filter(|&host| is_silent(&self.hosts[host])));
        match () {
            () if silent.is_empty() => Ruling::Wait,
            () if self.is_majority(|host| self.is_near(host)) => Ruling::GiveUp(silent),
            () if self.is_majority(|it| !(is_silent(it) || it.is_out_of_reach())) => Ruling::Wait,
            () => Ruling::Withdraw,
        }
    }
}
