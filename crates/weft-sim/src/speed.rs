//! Times the shipped data path by the clocks of [`costs`](crate::rdma::costs).

use std::time::Duration;

use weft_core::Peer;
use weft_core::datatype::Buffer;
use weft_core::engine::{Context, Envelope, Pattern, Request, SendMode};
use weft_settings::{Bytes, Settings};
use weft_transport::net::BUSY_FRAMES;

use crate::cluster::Cluster;
use crate::rdma::Profile;
use crate::rdma::costs::Resource;
use crate::world::{Seat, World};

/// A peer's eager credit in a small job.
const ALLOWANCE: usize = 16 << 20;

/// The round trips before those that are timed, and those.
const WARM_UP: usize = 4;
const TIMED: usize = 4;

/// Each message has its number in bytes this far apart.
const STAMP_STRIDE: usize = 4093;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffers {
    Reused,
    /// Each message has buffers that no other has had.
    New,
    /// New, where each rank has a second core that is otherwise idle.
    NewOnTwoCores,
    /// Reused, where the kernel offers no memory monitor.
    Unmonitored,
    /// Reused, with settings under which every byte is copied through registered buffers.
    Copied,
}

impl Buffers {
    pub const ALL: [Self; 5] =
        [Self::Reused, Self::New, Self::NewOnTwoCores, Self::Unmonitored, Self::Copied];
}

/// One end of a ping-pong.
struct Player {
    rank: usize,
    /// The messages that it has sent or received.
    messages: usize,
    request: Option<Request>,
    memory: Vec<u8>,
    /// Its last turn ran a deferred job, so the next is a poll.
    has_run_job: bool,
}

/// Half the time of a round trip of `bytes`, when `pairs` pairs of ranks on two hosts play at once.
pub fn latency(profile: Profile, buffers: Buffers, bytes: usize, pairs: usize) -> Duration {
    let mut settings = Settings::default();
    if buffers == Buffers::Copied {
        settings.rdma.rdma_eager_limit = Some(Bytes(1 << 30));
    }
    let (has_monitor, has_spare_core) =
        (buffers != Buffers::Unmonitored, buffers == Buffers::NewOnTwoCores);
    let profile = Profile { has_monitor, has_spare_core, ..profile };
    let messages = 2 * (WARM_UP + TIMED);
    let is_new = matches!(buffers, Buffers::New | Buffers::NewOnTwoCores);
    let room = if is_new { bytes * messages } else { bytes };
    let player = |rank| Player {
        rank,
        messages: 0,
        request: None,
        memory: vec![0; room],
        has_run_job: false,
    };
    // Declared first, since the engines use their memory.
    let mut players: Vec<_> = (0..2 * pairs).map(player).collect();
    let world = World::new(0, vec![profile; 2], 1);
    let mut cluster = Cluster::with_allowance(world, 2 * pairs, &settings, ALLOWANCE);

    // The times are those of pairs that have proved busy.
    for _ in 0..BUSY_FRAMES {
        for rank in (0..2 * pairs).step_by(2) {
            cluster.rank(rank).engine.send_heartbeat(Peer(rank as u32 + 1));
        }
        cluster.round();
    }
    let end = cluster.now + Duration::from_secs(2);
    while cluster.now < end {
        cluster.round();
    }
    assert!(cluster.path(0, 1).starts_with("rdma"), "{:?}", cluster.warnings);

    let start = play(&mut cluster, &mut players, bytes, 2 * WARM_UP);
    (play(&mut cluster, &mut players, bytes, messages) - start) / (2 * TIMED as u32)
}

/// What share of the link's nominal rate it is to move `bytes` in `time`.
pub fn share_of_link(profile: Profile, bytes: usize, time: Duration) -> f64 {
    let gigabits = profile.costs.expect("the profile has costs").gigabits;
    bytes as f64 * 8.0 / f64::from(gigabits) / time.as_nanos() as f64
}

/// Runs until each player has had `messages`, and returns when the last was free again. A rank that
/// has found nothing to do takes its next turn when anything arrives.
fn play(cluster: &mut Cluster, players: &mut [Player], bytes: usize, messages: usize) -> Duration {
    let free_at =
        |cluster: &Cluster, rank| cluster.world().rdma.clocks.free_at(Resource::Core(rank));
    let mut is_waiting = vec![false; players.len()];
    loop {
        let mut next = cluster.world().run();
        if std::mem::take(&mut cluster.world().site.has_news) {
            is_waiting.fill(false);
        }
        for player in players.iter_mut() {
            let rank = player.rank;
            if !is_waiting[rank] && free_at(cluster, rank) <= cluster.now {
                is_waiting[rank] = !player.take_turn(cluster, bytes, messages);
                next = Some(cluster.now);
            } else if !is_waiting[rank] {
                next = next.into_iter().chain([free_at(cluster, rank)]).min();
            }
        }
        let has_jobs = cluster.seats.iter().any(Seat::has_jobs);
        if !has_jobs && players.iter().all(|player| player.messages == messages) {
            let ends = players.iter().map(|player| free_at(cluster, player.rank));
            return ends.fold(cluster.now, Duration::max);
        }
        cluster.now = next.expect("the ranks wait for each other");
        cluster.world().site.now = cluster.now;
    }
}

impl Player {
    /// True if anything happened.
    fn take_turn(&mut self, cluster: &mut Cluster, bytes: usize, messages: usize) -> bool {
        // As in a process, no call returns while jobs are left, and a poll follows each.
        let seat = cluster.seats[self.rank].clone();
        let follows_job = std::mem::take(&mut self.has_run_job);
        if !follows_job && seat.run_job() {
            self.has_run_job = true;
            return true;
        }
        let (engine, other) = (&mut cluster.rank(self.rank).engine, self.rank ^ 1);
        let (events, starts) =
            (engine.events(), !follows_job && self.request.is_none() && self.messages < messages);
        let (start, stamp) = (self.messages * bytes % self.memory.len(), self.messages as u8 + 1);
        let sends = (self.messages + self.rank).is_multiple_of(2);
        if starts {
            let buffer = &mut self.memory[start..][..bytes];
            if sends {
                buffer.iter_mut().step_by(STAMP_STRIDE).for_each(|byte| *byte = stamp);
            }
            let buffer = Buffer::from_bytes_mut(buffer);
            let envelope = Envelope { context: Context::WORLD, source: self.rank as i32, tag: 0 };
            let pattern = Pattern { context: Context::WORLD, source: None, tag: None };
            // SAFETY: the memory outlives the engine, and nothing else touches it.
            self.request = Some(unsafe {
                if sends {
                    engine.isend(buffer, Peer(other as u32), envelope, SendMode::Blocking)
                } else {
                    engine.irecv(buffer, pattern)
                }
            });
        } else {
            engine.progress();
        }
        let Some(ended) = self.request.and_then(|request| engine.test(request)) else {
            return starts || follows_job || seat.has_jobs() || engine.events() != events;
        };
        ended.expect("nothing fails here");
        let mut stamps = self.memory[start..][..bytes].iter().step_by(STAMP_STRIDE);
        assert!(stamps.all(|&byte| byte == stamp), "data: message {}", self.messages);
        (self.messages, self.request) = (self.messages + 1, None);
        true
    }
}
