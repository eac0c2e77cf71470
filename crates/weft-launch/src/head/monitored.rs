//! The head's view of a job that another launcher has started, from what its
//! [monitors](crate::monitor) say. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use weft_pmi::watch::{Announcement, Request};
use weft_pmi::{printable, printable_message};

use super::report::Report;
use super::watch::{DEADLOCK_STATUS, Verdict, Watch, Watched};
use crate::monitor::wire::{Down, LinkId, Up};
use crate::placement::{HostId, HostTable};
use crate::wire::RankId;

/// The report is printed without the missing ranks once no profile has come for this long.
const PROFILE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
struct Place {
    host: Option<HostId>,
    /// `None` while the rank cannot be reached.
    link: Option<LinkId>,
}

pub(crate) struct Monitored {
    title: String,
    host_table: HostTable,
    /// By rank.
    places: Vec<Place>,
    /// The ranks that have joined through each link.
    links: HashMap<LinkId, Vec<u32>>,
    reachable: usize,
    /// With fault tolerance.
    pub dead: BTreeSet<u32>,
    /// What the ranks were last told.
    all_are_watched: bool,
    report: Report,
    profiles: usize,
    report_deadline: Option<Instant>,
    /// Each for one link, or for all.
    pub messages: Vec<(Option<LinkId>, Down)>,
}

fn id(rank: u32) -> RankId {
    RankId { job: 0, rank }
}

impl Monitored {
    pub fn new(job: &Announcement) -> Self {
        Self {
            title: printable(&job.title),
            host_table: HostTable::new(),
            places: vec![Place::default(); job.size as usize],
            links: HashMap::new(),
            reachable: 0,
            dead: BTreeSet::new(),
            all_are_watched: false,
            report: Report::default(),
            profiles: 0,
            report_deadline: None,
            messages: Vec::new(),
        }
    }

    fn place(&self, rank: u32) -> Place {
        self.places.get(rank as usize).copied().unwrap_or_default()
    }

    pub fn handle_message(&mut self, link: LinkId, message: Up, watch: &mut Watch) {
        match message {
            Up::Joined(name, ranks) => self.handle_joined(link, &name, ranks),
            Up::Left(rank) => self.lose(rank, link),
            Up::RankState(rank, number, state) => {
                watch.handle_rank_state(id(rank), number, Some(state))
            }
            Up::Crashed(rank, crash) => watch.handle_crash(id(rank), crash, self),
            Up::Stacks(number, stacks) => watch.handle_stacks(number, stacks),
            Up::Paths(rank, paths) => {
                for path in paths {
                    if let Some((from, to)) = self.place(rank).host.zip(self.place(path.peer).host)
                    {
                        self.report.add_path(from, to, path.transport, path.detail);
                    }
                }
            }
            Up::CounterGrowth(host, growth) => self.report.add_counter_growth(&host, &growth),
            Up::Profile(rank, profile) => {
                let Some(host) = self.place(rank).host else { return };
                self.report.add_profile(id(rank), host, profile);
                self.profiles += 1;
                let is_last = self.profiles + self.dead.len() >= self.places.len();
                let wait = if is_last { Duration::ZERO } else { PROFILE_TIMEOUT };
                self.report_deadline = Some(Instant::now() + wait);
            }
        }
    }

    fn handle_joined(&mut self, link: LinkId, name: &str, ranks: Vec<u32>) {
        let host = Some(self.host_table.id(name));
        for &rank in &ranks {
            let Some(place) = self.places.get_mut(rank as usize) else { continue };
            self.reachable += usize::from(place.link.is_none());
            *place = Place { host, link: Some(link) };
        }
        self.links.entry(link).or_default().extend(ranks);
        // A host has reconnected before its old link was seen to break.
        if self.all_are_watched {
            self.messages.push((Some(link), Down::Request(None, Request::AllAreWatched(true))));
        }
    }

    pub fn handle_loss(&mut self, link: LinkId) {
        self.links.remove(&link).into_iter().flatten().for_each(|rank| self.lose(rank, link));
    }

    fn lose(&mut self, rank: u32, link: LinkId) {
        if let Some(place) = self.places.get_mut(rank as usize) {
            self.reachable -= usize::from(place.link.take_if(|it| *it == link).is_some());
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.report_deadline
    }

    /// Returns text for the user, to be printed before the messages are sent.
    pub fn advance(&mut self, watch: &mut Watch) -> Option<String> {
        let all_are_watched = self.reachable == self.places.len();
        if std::mem::replace(&mut self.all_are_watched, all_are_watched) != all_are_watched {
            self.request(None, Request::AllAreWatched(all_are_watched));
        }
        if self.report_deadline.take_if(|time| *time <= Instant::now()).is_some() {
            self.messages.push((None, Down::Finish));
            let note = match self.places.len().saturating_sub(self.profiles + self.dead.len()) {
                0 => String::new(),
                missing => format!("note: {missing} ranks are missing from this report\n"),
            };
            return Some(self.report.text(&self.host_table) + &note);
        }
        match watch.advance(self)? {
            Verdict::Deadlock(message) => {
                let first = self.live_ranks().next().map(|id| id.rank);
                self.request(first, Request::EndDeadlock(DEADLOCK_STATUS));
                Some(format!("error: {}\n", printable_message(&message)))
            }
            Verdict::Crash(text) => Some(printable_message(&text) + "\n"),
            Verdict::TimeLimit(_) => None,
        }
    }

    fn request(&mut self, only: Option<u32>, request: Request) {
        self.tell_host(only, Down::Request(only, request));
    }

    /// That of one rank, or all.
    fn tell_host(&mut self, only: Option<u32>, message: Down) {
        let link = only.and_then(|rank| self.place(rank).link);
        if only.is_none() || link.is_some() {
            self.messages.push((link, message));
        }
    }
}

/// Without fault tolerance, only the launcher knows what has become of a rank that is out of reach.
/// So it counts as live, and its silence rules a deadlock out.
impl Watched for Monitored {
    fn title(&self) -> String {
        format!("monitor {} of {}", std::process::id(), self.title)
    }

    fn is_ending(&self) -> bool {
        self.profiles > 0
    }

    fn live_ranks(&self) -> impl Iterator<Item = RankId> + Clone {
        (0..self.places.len() as u32).map(id).filter(|&id| self.is_live(id))
    }

    fn is_live(&self, id: RankId) -> bool {
        !self.dead.contains(&id.rank)
    }

    fn host_name(&self, id: RankId) -> String {
        self.place(id.rank).host.map_or("?", |host| self.host_table.name(host)).to_owned()
    }

    fn query(&mut self, number: u64, only: Option<RankId>) {
        self.request(only.map(|id| id.rank), Request::QueryState(number));
    }

    fn query_stacks(&mut self, number: u64, only: Option<RankId>) {
        let only = only.map(|id| id.rank);
        self.tell_host(only, Down::QueryStacks(number, only));
    }

    fn release_sends(&mut self) {
        self.request(None, Request::ReleaseSends);
    }

    fn release_crashed(&mut self, only: Option<RankId>) {
        self.tell_host(only.map(|id| id.rank), Down::ReleaseCrashed);
    }
}

#[cfg(test)]
mod tests {
    use weft_pmi::watch::{Crash, Profile};

    use super::*;
    use crate::stacks::Calls;

    const HOSTS: u32 = 64;
    const EACH: u32 = 128;

    fn joined(host: u32) -> Up {
        Up::Joined(format!("node{host}"), Vec::from_iter(host * EACH..(host + 1) * EACH))
    }

    /// Every host has joined, through the link of its own number.
    fn large_job() -> (Monitored, Watch) {
        let announcement = Announcement { size: HOSTS * EACH, ..Announcement::default() };
        let (mut job, mut watch) = (Monitored::new(&announcement), Watch::new(None, false, false));
        for host in 0..HOSTS {
            assert_eq!(sent(&mut job, &mut watch), []);
            job.handle_message(host.into(), joined(host), &mut watch);
        }
        assert_eq!(sent(&mut job, &mut watch), [all_are_watched(None, true)]);
        (job, watch)
    }

    fn sent(job: &mut Monitored, watch: &mut Watch) -> Vec<(Option<LinkId>, Down)> {
        assert_eq!(job.advance(watch), None);
        std::mem::take(&mut job.messages)
    }

    fn all_are_watched(link: Option<LinkId>, is_so: bool) -> (Option<LinkId>, Down) {
        (link, Down::Request(None, Request::AllAreWatched(is_so)))
    }

    #[test]
    fn ranks_send_heartbeats_while_any_of_them_is_out_of_reach() {
        let (mut job, mut watch) = large_job();
        job.handle_loss(5);
        assert_eq!(sent(&mut job, &mut watch), [all_are_watched(None, false)]);
        job.handle_message(100, joined(5), &mut watch);
        assert_eq!(sent(&mut job, &mut watch), [all_are_watched(None, true)]);

        job.handle_message(101, joined(5), &mut watch);
        job.handle_loss(100);
        assert_eq!(sent(&mut job, &mut watch), [all_are_watched(Some(101), true)]);

        job.handle_message(1, Up::Left(EACH), &mut watch);
        assert_eq!(sent(&mut job, &mut watch), [all_are_watched(None, false)]);
    }

    #[test]
    fn a_query_for_one_rank_goes_to_its_host_alone() {
        let (mut job, _) = large_job();
        job.query(7, Some(id(3 * EACH)));
        assert_eq!(
            job.messages,
            [(Some(3), Down::Request(Some(3 * EACH), Request::QueryState(7)))]
        );
    }

    #[test]
    fn one_stack_is_read_and_printed_when_every_rank_crashes() {
        let (mut job, mut watch) = large_job();
        let crash = Crash { signal: libc::SIGSEGV, address: Some(8), registers: [0; 4] };
        for rank in (1..HOSTS * EACH).rev() {
            job.handle_message((rank / EACH).into(), Up::Crashed(rank, crash), &mut watch);
        }
        assert_eq!(sent(&mut job, &mut watch), [(Some(63), Down::QueryStacks(1, Some(8191)))]);
        let calls = Calls { is_of_main_thread: true, lines: vec!["main at a.c:3".to_owned()] };
        job.handle_message(63, Up::Stacks(1, [(calls, [id(8191)].into())].into()), &mut watch);
        assert_eq!(
            job.advance(&mut watch).unwrap(),
            "rank 8191 on node63 crashed with signal 11 (SIGSEGV) at address 0x8:\n  \
             main at a.c:3\n  8190 ranks (1-8190) crashed too\n"
        );
        assert_eq!(sent(&mut job, &mut watch), [(None, Down::ReleaseCrashed)]);
        job.handle_message(0, Up::Crashed(0, crash), &mut watch);
        assert_eq!(sent(&mut job, &mut watch), [(Some(0), Down::ReleaseCrashed)]);
    }

    #[test]
    fn the_report_comes_with_the_last_profile() {
        let (mut job, mut watch) = large_job();
        for rank in 0..HOSTS * EACH {
            assert_eq!(sent(&mut job, &mut watch), []);
            job.handle_message(
                (rank / EACH).into(),
                Up::Profile(rank, Profile::default()),
                &mut watch,
            );
        }
        let text = job.advance(&mut watch).unwrap();
        assert!(text.contains("8191  node63") && text.contains("and 8160 ranks"), "{text}");
        assert_eq!(job.messages, [(None, Down::Finish)]);
    }
}
