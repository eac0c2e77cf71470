//! Two links on one wire, with a clock that the test turns.

use std::collections::BTreeMap;
use std::sync::MutexGuard;
use std::task::Poll;
use std::time::{Duration, Instant};

use weft_settings::{Bytes, Settings};
use weft_sim::rdma::Profile;
use weft_sim::world::{Seat, World};
use weft_transport::link::{
    BATCH_BYTES, COPY_BYTES, Events, LINK_HEADER_BYTES, Link, LinkFailure, PeerInfo, Pool,
};
use weft_transport::rdma::{HostShare, Rdma};
use weft_transport::{Access, Memory, Peer, RemoteKey, Token};

/// By side: its host, and the other's.
pub const HOSTS: [[&str; 2]; 2] = [["a", "b"], ["b", "a"]];

/// What a link has reported.
#[derive(Default)]
pub struct Log {
    pub batches: BTreeMap<Peer, Vec<Vec<u8>>>,
    pub datagrams: Vec<Vec<u8>>,
    pub ready: Vec<String>,
    pub failures: Vec<LinkFailure>,
    pub broken: usize,
    pub transfers: Vec<(Token, bool)>,
    pub warnings: Vec<String>,
    /// How many wireup messages have held a whole inventory.
    pub inventories: usize,
    told: Vec<(Peer, Vec<u8>)>,
}

impl Events for Log {
    fn batch(&mut self, from: Peer, bytes: &[u8]) {
        self.batches.entry(from).or_default().push(bytes[LINK_HEADER_BYTES..].to_vec());
    }

    fn datagram(&mut self, bytes: &[u8]) {
        self.datagrams.push(bytes.to_vec());
    }

    fn send_message(&mut self, peer: Peer, message: &[u8]) {
        self.inventories += usize::from(message.windows(9).any(|word| word == b"\"devices\""));
        self.told.push((peer, message.to_vec()));
    }

    fn ready(&mut self, _: Peer, detail: String) {
        self.ready.push(detail);
    }

    fn failed(&mut self, _: Peer, failure: LinkFailure) {
        self.failures.push(failure);
    }

    fn broken(&mut self, _: Peer) {
        self.broken += 1;
    }

    fn transfer_ended(&mut self, token: Token, succeeded: bool) {
        self.transfers.push((token, succeeded));
    }

    fn warning(&mut self, warning: weft_transport::Warning) {
        self.warnings.push(warning.explain("some ranks").to_string());
    }
}

/// Each link knows the other under any number of peers' names.
pub struct Rig {
    pub links: [Rdma<Seat>; 2],
    pub logs: [Log; 2],
    pub now: Instant,
    pool: Pool,
    /// Declared after the links, which defer jobs as they are dropped.
    seats: Seats,
}

struct Seats(Vec<Seat>);

impl Drop for Seats {
    fn drop(&mut self) {
        self.0.iter().for_each(Seat::run_all_jobs);
    }
}

impl Rig {
    /// With an eager limit, under which every long buffer is registered.
    pub fn new(profiles: [Profile; 2]) -> Self {
        let mut settings = Settings::default();
        settings.rdma.rdma_eager_limit = Some(Bytes(128 << 10));
        Self::with_settings(profiles, &settings)
    }

    pub fn with_settings(profiles: [Profile; 2], settings: &Settings) -> Self {
        Self::on(World::new(0, profiles.into(), 1), settings, [HostShare::ALONE; 2])
    }

    pub fn on(world: World, settings: &Settings, shares: [HostShare; 2]) -> Self {
        let seats = world.seat([0, 1]);
        let open = |side: usize| Rdma::with_verbs(seats[side].clone(), settings, shares[side]);
        let (links, seats) = ([0, 1].map(|side| open(side).unwrap()), Seats(seats));
        Self { links, logs: Default::default(), now: Instant::now(), seats, pool: Pool::default() }
    }

    /// The ranks have these indices among the 128 of their hosts.
    pub fn with_rails(profile: Profile, rails: usize, ranks: [u32; 2]) -> Self {
        let share = |local_rank| HostShare { local_rank, local_ranks: 128, remote_ranks: 8064 };
        Self::on(World::new(0, vec![profile; 2], rails), &Settings::default(), ranks.map(share))
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.seats.0[0].world()
    }

    /// Registers memory, and waits for its key.
    ///
    /// # Safety
    /// The memory stays valid for `access` for as long as the other side may use the key.
    pub unsafe fn register(
        &mut self,
        (side, peer): (usize, Peer),
        memory: &mut [u8],
        access: Access,
    ) -> Option<RemoteKey> {
        let link = &mut self.links[side];
        // SAFETY: only the other side's requests touch the memory, and it is valid for those.
        let mut rkey = unsafe { link.register(peer, Memory::from_mut_slice(memory), access) }?;
        self.seats.0[side].run_all_jobs();
        let Poll::Ready(is_usable) = link.poll_key(&mut rkey) else { panic!("no job is left") };
        if !is_usable {
            link.deregister(peer, &rkey);
        }
        is_usable.then_some(rkey)
    }

    /// Once the deferred jobs have run.
    pub fn pinned_bytes(&self, side: usize) -> u64 {
        self.seats.0[side].run_all_jobs();
        self.world().rdma.pinned_bytes[&side]
    }

    /// The ends take turns to lead.
    pub fn start_connecting(&mut self, peer: Peer) {
        for side in [0, 1] {
            let [local_host, remote_host] = HOSTS[side];
            let (is_leader, has_fallback, follows_outage) = (peer.index() % 2 == side, true, false);
            let peer_info = PeerInfo {
                is_leader,
                local_host,
                remote_host,
                has_fallback,
                has_datagrams: false,
                follows_outage,
            };
            self.links[side].connect(peer, peer_info, self.now, &mut self.logs[side]);
        }
    }

    pub fn connect(&mut self, peer: Peer) {
        let before = self.logs[0].ready.len();
        self.start_connecting(peer);
        self.until(|logs| logs.iter().all(|log| log.ready.len() > before));
    }

    /// What a demotion does.
    pub fn disconnect(&mut self, peer: Peer) {
        for side in [0, 1] {
            self.links[side].close(peer, &mut self.logs[side]);
            self.links[side].forget(peer);
        }
    }

    pub fn turn(&mut self) {
        const TURN: Duration = Duration::from_millis(50);
        self.now += TURN;
        self.world().site.now += TURN;
        self.world().run();
        for side in [0, 1] {
            for (peer, message) in std::mem::take(&mut self.logs[1 - side].told) {
                self.links[side].handle_message(peer, &message, &mut self.logs[side]);
            }
            self.seats.0[side].run_all_jobs();
            self.links[side].service(self.now, &mut self.logs[side]);
        }
    }

    /// Returns how long it took, which must be under half a minute.
    pub fn until(&mut self, is_done: impl Fn(&[Log; 2]) -> bool) -> Duration {
        let start = self.now;
        while !is_done(&self.logs) {
            assert!(
                self.now - start < Duration::from_secs(30),
                "{:?}",
                self.logs.each_ref().map(|log| &log.failures)
            );
            self.turn();
        }
        self.now - start
    }

    /// Sends one batch of the numbered series, if there is room.
    pub fn send(&mut self, side: usize, peer: Peer, number: usize) -> bool {
        let bytes = [&[0; LINK_HEADER_BYTES][..], &payload(number)].concat();
        if bytes.len() <= COPY_BYTES {
            return self.links[side].send_copy(peer, &bytes);
        }
        let buffer = self.pool.take().unwrap();
        let batch = buffer.batch(0, bytes.len());
        // SAFETY: the buffer is ours, and is never given back once it has been sent.
        unsafe { batch.start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        // SAFETY: the rig drops its links before its pool, and never reuses a sent buffer.
        let is_sent = unsafe { self.links[side].send(peer, batch) };
        if !is_sent {
            self.pool.give_back(buffer);
        }
        is_sent
    }

    /// Sends as fast as the links allow from each of `sides` to each peer, and checks what arrives.
    pub fn flood(&mut self, sides: &[usize], peers: &[Peer], count: usize) {
        let streams = sides.iter().flat_map(|&side| peers.iter().map(move |&peer| (side, peer, 0)));
        let mut streams: Vec<_> = streams.collect();
        for _ in 0..2 * count * peers.len() {
            for (side, peer, sent) in &mut streams {
                while *sent < count && self.send(*side, *peer, *sent) {
                    *sent += 1;
                }
            }
            let has_arrived = |&(side, peer, _): &(usize, Peer, usize)| {
                self.logs[1 - side].batches.get(&peer).is_some_and(|all| all.len() >= count)
            };
            if streams.iter().all(has_arrived) {
                break;
            }
            self.turn();
        }
        let expected: Vec<_> = (0..count).map(payload).collect();
        for (side, peer, _) in streams {
            assert!(self.logs[1 - side].batches.remove(&peer).unwrap() == expected);
        }
    }
}

fn payload(number: usize) -> Vec<u8> {
    let lens = [1, 12, 40, 90, 216, 217, 3000, BATCH_BYTES - LINK_HEADER_BYTES];
    vec![number as u8; lens[number % lens.len()]]
}
