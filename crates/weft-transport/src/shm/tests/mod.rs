//! Several processes' transports in one thread, on real shared memory and a clock of the test's own.

mod deaths;

use std::time::{Duration, Instant};

use proptest::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec};
use weft_diagnostic::Warning;
use weft_settings::{General, Settings};

use super::connection::{Connection, Inflow, Outbound};
use super::promotion::{BUSY, IDLE, TICK};
use super::receiving::REVIEW_PERIOD;
use super::segment::FRAME;
use super::{ConnectionId, Shm};
use crate::control::ControlPath;
use crate::fault::Fault;
use crate::peer::{Peer, Peers, ProcessName};
use crate::post::{Post, Sink, Token};

/// Checks that each sender's frames come whole and in order.
#[derive(Default)]
struct Received {
    counts: Vec<u32>,
    is_satisfied: bool,
    suspects: Vec<Peer>,
    transfers: Vec<(Token, bool)>,
}

fn content(serial: u32, len: usize) -> Vec<u8> {
    serial.to_le_bytes().repeat(len.div_ceil(4))[..len].to_vec()
}

impl Sink for Received {
    fn frame(&mut self, from: Peer, kind: u8, bytes: &[u8]) {
        let serial = self.counts[from.index()];
        assert!(kind == serial as u8 && bytes == content(serial, bytes.len()), "frame {serial}");
        self.counts[from.index()] += 1;
    }

    fn is_satisfied(&self) -> bool {
        self.is_satisfied
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        self.transfers.push((token, succeeded));
    }

    fn warning(&mut self, _: Warning) {}

    fn fault(&mut self, fault: Fault) {
        self.suspects.push(fault.peer().unwrap_or_else(|| panic!("{fault}")));
    }
}

struct Rank {
    shm: Shm,
    peers: Peers,
    sent: Vec<u32>,
    received: Received,
}

struct Host {
    ranks: Vec<Rank>,
    now: Instant,
}

impl Host {
    fn new(size: usize, rings: u32) -> Self {
        Self::with_budgets(&vec![rings; size])
    }

    fn with_budgets(budgets: &[u32]) -> Self {
        let size = budgets.len() as u32;
        let rank = |(rank, &shm_rings)| {
            let (name, general) = (ProcessName { job: 1, rank }, Settings::default().general);
            let shm = Shm::open(name, (size, size), false, &General { shm_rings, ..general });
            let counts = vec![0; budgets.len()];
            let received = Received { counts: counts.clone(), ..Received::default() };
            Rank { shm: shm.unwrap(), peers: Peers::new(name, size), sent: counts, received }
        };
        let mut host = Self { ranks: (0..).zip(budgets).map(rank).collect(), now: Instant::now() };
        host.pass(Duration::ZERO);
        host
    }

    fn connection(&mut self, from: usize, to: usize) -> ConnectionId {
        let address = self.ranks[to].shm.address();
        self.ranks[from].shm.introduce(Peer(to as u32), address)
    }

    fn try_send(&mut self, from: usize, to: usize, len: usize) -> bool {
        let id = self.connection(from, to);
        let Rank { shm, sent, .. } = &mut self.ranks[from];
        let bytes = content(sent[to], len.min(shm.capabilities(id).long_frame));
        let is_sent = shm.try_send(id, sent[to] as u8, &bytes[..]) == Post::Done;
        sent[to] += u32::from(is_sent);
        is_sent
    }

    fn poll(&mut self, rank: usize) -> bool {
        let Rank { shm, received, .. } = &mut self.ranks[rank];
        shm.poll(received)
    }

    fn service(&mut self, rank: usize) {
        let Rank { shm, peers, received, .. } = &mut self.ranks[rank];
        shm.service(self.now, peers, received);
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        (0..self.ranks.len()).for_each(|rank| self.service(rank));
    }

    /// Both ends take a turn after each frame.
    fn stream(&mut self, from: usize, to: usize, frames: u32, len: usize) {
        let end = self.ranks[from].sent[to] + frames;
        while self.ranks[from].sent[to] < end {
            self.try_send(from, to, len);
            for rank in [to, from] {
                self.service(rank);
                self.poll(rank);
            }
        }
    }

    fn has_ring(&mut self, from: usize, to: usize) -> bool {
        let id = self.connection(from, to);
        self.ranks[from].shm.connections[id.index()].open_ring().is_some()
    }

    fn is_woken(&mut self, rank: usize) -> bool {
        let shm = &mut self.ranks[rank].shm;
        let mut doorbell = [PollFd::from_borrowed_fd(shm.data_fd(), PollFlags::IN)];
        let ready = rustix::event::poll(&mut doorbell, Some(&Timespec::default())).unwrap();
        shm.clear_doorbell();
        ready == 1
    }

    /// Every frame has arrived, and after a pause nothing is left but inboxes and permanent rings.
    fn check_at_rest(&mut self) {
        let size = self.ranks.len();
        for _ in 0..6 {
            (0..size).for_each(|rank| while self.poll(rank) {});
            self.pass(IDLE);
        }
        for (me, Rank { shm, sent, received, .. }) in self.ranks.iter().enumerate() {
            let arrived = self.ranks.iter().map(|other| other.received.counts[me]);
            assert_eq!(sent[..size], arrived.collect::<Vec<_>>());
            assert!(received.suspects.iter().all(|peer| peer.index() >= size));
            assert!(shm.parked.is_empty() && shm.inbound.iter().all(|ring| ring.is_permanent));
            assert!(shm.connections.iter().all(|it| !holds_place(it)));
            if !shm.is_small_host {
                assert!(shm.connections.iter().all(|it| matches!(it.outbound, Outbound::None)));
                assert!(shm.pool.is_none());
            }
        }
    }
}

/// Whether it counts against the budget of rings.
fn holds_place(connection: &Connection) -> bool {
    !matches!(connection.inflow, Inflow::Inbox | Inflow::GivenUp)
}

#[test]
fn a_busy_peer_gets_a_ring_and_loses_it_when_idle() {
    let mut host = Host::new(3, 2);
    for _ in 0..2 {
        host.stream(1, 0, BUSY - 1, 8);
        assert!(!host.has_ring(1, 0));
        host.stream(1, 0, 200, 5000);
        assert!(host.has_ring(1, 0) && !host.has_ring(0, 1));
        host.check_at_rest();
    }
}

#[test]
fn a_much_busier_peer_takes_the_room_and_an_equal_one_does_not() {
    let mut host = Host::new(3, 1);
    let mut holder_after = |frames: [u32; 2]| {
        for _ in 0..12 {
            host.stream(1, 0, frames[0], 100);
            host.stream(2, 0, frames[1], 100);
            host.pass(TICK);
        }
        [host.has_ring(1, 0), host.has_ring(2, 0)]
    };
    assert_eq!(holder_after([200, 200]), [true, false]);
    assert_eq!(holder_after([10, 200]), [false, true]);
    assert_eq!(holder_after([400, 40]), [true, false]);
    host.check_at_rest();
}

#[test]
fn an_empty_poll_visits_no_ring_however_many_peers_have_been_busy() {
    let mut host = Host::new(40, 32);
    (1..40).for_each(|from| host.stream(from, 0, 2 * BUSY, 8));
    assert_eq!(host.ranks[0].shm.inbound.len(), 32);
    (0..2 * REVIEW_PERIOD).for_each(|_| assert!(!host.poll(0)));
    assert_eq!((host.ranks[0].shm.inbound.len(), host.ranks[0].shm.parked.len()), (0, 32));

    assert!(host.try_send(7, 0, 8) && !host.ranks[0].shm.is_idle() && !host.is_woken(0));
    while host.poll(0) {}
    assert_eq!(host.ranks[0].received.counts[7], host.ranks[7].sent[0]);
    assert_eq!(host.ranks[0].shm.inbound.len(), 1);
}

#[test]
fn peers_that_all_talk_alike_get_no_rings() {
    let mut host = Host::new(100, 32);
    for _ in 0..BUSY / 4 {
        (1..100).for_each(|from| host.stream(from, 0, 8, 8));
    }
    assert!(host.ranks[0].shm.inbound.is_empty());
}

#[test]
fn a_sleeper_is_woken_by_a_frame_and_by_room() {
    for rings in [0, 1, 32] {
        let mut host = Host::new(2, rings);
        host.stream(1, 0, 2 * BUSY, 8);
        assert_eq!(host.has_ring(1, 0), rings > 0);
        assert!(host.ranks[0].shm.prepare_sleep() && !host.is_woken(0));
        assert!(host.try_send(1, 0, 8) && host.is_woken(0) && !host.ranks[0].shm.prepare_sleep());

        while host.try_send(1, 0, FRAME) {}
        assert!(host.ranks[1].shm.prepare_sleep() && !host.is_woken(1));
        assert!(host.poll(0) && host.is_woken(1) && !host.ranks[1].shm.prepare_sleep());
        host.check_at_rest();
    }
}

#[derive(Clone, Debug)]
enum Step {
    Send { from: usize, to: usize, frames: u32, len: usize },
    Stream { from: usize, to: usize, len: usize },
    Poll { rank: usize, is_satisfied: bool },
    Service(usize),
    Sleep(usize),
    Wait(Duration),
}

impl Host {
    fn take(&mut self, step: Step) {
        match step {
            Step::Send { from, to, frames, len } => {
                (0..frames).for_each(|_| _ = self.try_send(from, to, len));
            }
            Step::Stream { from, to, len } => self.stream(from, to, BUSY / 2, len),
            Step::Poll { rank, is_satisfied } => {
                self.ranks[rank].received.is_satisfied = is_satisfied;
                self.poll(rank);
            }
            Step::Service(rank) => self.service(rank),
            Step::Sleep(rank) => _ = self.ranks[rank].shm.prepare_sleep(),
            Step::Wait(time) => self.now += time,
        }
    }
}

fn step(size: usize) -> impl Strategy<Value = Step> {
    let pair = || (0..size, 1..size).prop_map(move |(from, ahead)| (from, (from + ahead) % size));
    let len = || prop::sample::select(&[0, 8, 56, 57, 120, 121, 1088, 3000, FRAME, 32 << 10]);
    prop_oneof![
        4 => (pair(), 1..100u32, len())
            .prop_map(|((from, to), frames, len)| Step::Send { from, to, frames, len }),
        2 => (pair(), len()).prop_map(|((from, to), len)| Step::Stream { from, to, len }),
        4 => (0..size, any::<bool>()).prop_map(|(rank, is_satisfied)| Step::Poll { rank, is_satisfied }),
        6 => (0..size).prop_map(Step::Service),
        1 => (0..size).prop_map(Step::Sleep),
        2 => prop::sample::select(&[TICK, TICK, IDLE]).prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn frames_keep_their_order_through_promotion_and_demotion(
        budgets in prop::array::uniform3(prop::sample::select(&[0, 1, 1, 1, 2, 32])),
        steps in prop::collection::vec(step(3), 200),
    ) {
        let mut host = Host::with_budgets(&budgets);
        for step in steps {
            host.take(step);
            for (Rank { shm, .. }, budget) in host.ranks.iter().zip(budgets) {
                let granted = shm.connections.iter().filter(|it| holds_place(it));
                prop_assert!(granted.count() <= budget as usize);
            }
        }
        host.check_at_rest();
    }
}
