//! Times the shipped data path by the clocks of [`costs`](crate::rdma::costs).

use std::time::Duration;

use weft_core::Peer;
use weft_core::datatype::Buffer;
use weft_core::engine::{Context, Envelope, Pattern, Request, SendMode};
use weft_settings::Settings;

use crate::cluster::Cluster;
use crate::rdma::Profile;
use crate::rdma::costs::Resource;
use crate::world::World;

/// A peer's eager credit in a small job.
const ALLOWANCE: usize = 16 << 20;

/// The round trips before those that are timed, and those.
const WARM_UP: usize = 4;
const TIMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffers {
    Reused,
    /// Each message has buffers that no other has had.
    New,
    /// Reused, where the kernel offers no memory monitor.
    Unmonitored,
    /// Reused, with settings under which every byte is copied through registered buffers.
    Copied,
}

impl Buffers {
    pub const ALL: [Self; 4] = [Self::Reused, Self::New, Self::Unmonitored, Self::Copied];
}

/// One end of a ping-pong.
struct Player {
    rank: usize,
    /// The messages that it has sent or received.
    messages: usize,
    request: Option<Request>,
    memory: Vec<u8>,
}

/// Half the time of a round trip of `bytes`, when `pairs` pairs of ranks on two hosts play at once.
pub fn latency(profile: Profile, buffers: Buffers, bytes: usize, pairs: usize) -> Duration {
    let mut settings = Settings::default();
    if buffers == Buffers::Copied {
        settings.rdma.rdma_eager_limit.0 = 1 << 30;
    }
    let profile = Profile { has_monitor: buffers != Buffers::Unmonitored, ..profile };
    let messages = 2 * (WARM_UP + TIMED);
    let room = if buffers == Buffers::New { bytes * messages } else { bytes };
    let player = |rank| Player { rank, messages: 0, request: None, memory: vec![0; room] };
    // Declared first, since the engines use their memory.
    let mut players: Vec<_> = (0..2 * pairs).map(player).collect();
    let world = World::new(0, vec![profile; 2], 1);
    let mut cluster = Cluster::with_allowance(world, 2 * pairs, &settings, ALLOWANCE);

    for rank in (0..2 * pairs).step_by(2) {
        cluster.rank(rank).engine.send_heartbeat(Peer(rank as u32 + 1));
    }
    while cluster.now < Duration::from_secs(2) {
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
        if players.iter().all(|player| player.messages == messages) {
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
        let (engine, other) = (&mut cluster.rank(self.rank).engine, self.rank ^ 1);
        let (events, starts) =
            (engine.events(), self.request.is_none() && self.messages < messages);
        if starts {
            let start = self.messages * bytes % self.memory.len();
            let buffer = Buffer::from_bytes_mut(&mut self.memory[start..][..bytes]);
            let envelope = Envelope { context: Context::WORLD, source: self.rank as i32, tag: 0 };
            let pattern = Pattern { context: Context::WORLD, source: None, tag: None };
            // SAFETY: the memory outlives the engine, and nothing else touches it.
            self.request = Some(unsafe {
                if (self.messages + self.rank).is_multiple_of(2) {
                    engine.isend(buffer, Peer(other as u32), envelope, SendMode::Blocking)
                } else {
                    engine.irecv(buffer, pattern)
                }
            });
        } else {
            engine.progress();
        }
        let Some(ended) = self.request.and_then(|request| engine.test(request)) else {
            return starts || engine.events() != events;
        };
        ended.expect("nothing fails here");
        (self.messages, self.request) = (self.messages + 1, None);
        true
    }
}
