//! What the network keeps of a peer that it has given up: nothing.

use std::time::Duration;

use weft_core::Peer;
use weft_core::engine::SendMode;
use weft_settings::Settings;
use weft_sim::cluster::Cluster;
use weft_sim::rdma::profile::{INFINIBAND, IWARP, ROCE};
use weft_sim::scenario::Job;
use weft_sim::site::Cable;
use weft_sim::world::World;
use weft_transport::net::BUSY_FRAMES;
use weft_transport::{ControlPath, Transport};

#[derive(Clone, Copy, Debug)]
enum End {
    Killed,
    HostLost,
    /// It goes on sending.
    Undead,
}

#[test]
fn nothing_is_kept_for_it_or_taken_from_it() {
    let kinds = [(ROCE, "tcp"), (ROCE, "rdma,tcp"), (IWARP, "rdma,tcp"), (INFINIBAND, "rdma")];
    for (profile, transports) in kinds {
        for end in [End::Killed, End::HostLost, End::Undead] {
            for (frames, rounds) in [(0, 0), (1, 3), (BUSY_FRAMES * 4, 2), (BUSY_FRAMES * 4, 6)] {
                let mut settings = Settings::default();
                settings.general.transports = weft_settings::Value::parse(transports).unwrap();
                let mut job =
                    Job::new(Cluster::new(World::new(1, vec![profile; 2], 2), 2, &settings));
                (0..frames).for_each(|_| job.traffic.message((0, 1), 8, SendMode::Nonblocking));
                job.complete(Duration::from_secs(10));
                job.pass(Duration::from_secs(1));
                for pair in [(0, 1), (1, 0)] {
                    job.traffic.message(pair, 1_000_000, SendMode::Nonblocking);
                }
                (0..rounds).for_each(|_| job.round());
                give_up(&mut job, end, &format!("{transports} {end:?} {frames} {rounds}"));
            }
        }
    }
}

/// Rank 0's transport gives up rank 1.
fn give_up(job: &mut Job, end: End, case: &str) {
    match end {
        End::Killed => job.cluster.kill(1),
        End::HostLost => {
            job.set_cables(1, Cable::Silent);
            job.cluster.kill(1);
        }
        End::Undead => job.traffic.message((1, 0), 8, SendMode::Nonblocking),
    }
    job.pass(Duration::from_millis(if matches!(end, End::Undead) { 0 } else { 100 }));
    let (node, sink) = job.cluster.rank(0).engine.transport_and_sink();
    node.give_up(Peer(1), sink);
    let arrived = job.cluster.net(0).frames_from(Peer(1));
    job.run(Duration::from_secs(30), |_| false);
    assert!(job.cluster.faults.iter().all(|fault| fault.peer() == Some(Peer(0))), "{case}");
    assert!(job.cluster.outages.iter().all(|&(_, host, _)| host == 1), "{case}");
    assert!(matches!(end, End::Undead) || job.cluster.warnings.is_empty(), "{case}");
    let net = job.cluster.net(0);
    assert!(net.is_drained() && net.connected().is_empty() && !net.has_short_timers(), "{case}");
    assert_eq!(net.frames_from(Peer(1)), arrived, "{case}");
    let wire = &job.cluster.world().rdma;
    assert!(wire.pairs.values().all(|pair| wire.contexts[pair.context].rank == 1), "{case}");
}
