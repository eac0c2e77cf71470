//! What a rank is doing, as the launcher's deadlock detection and `weft status` need it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use weft_pmi::watch::{Activity, Operation, RankState};
use weft_transport::Peer;

use crate::engine::{Context, Engine, Pattern, Unfinished};
use crate::group::Group;
use crate::mutex::lock;
use crate::process::deaths::proc_id;
use crate::process::observer::{Listings, latest_call};
use crate::process::shared::{Locked, Shared};

const MAX_OPERATIONS: usize = 4;
const MAX_THREADS: usize = 8;
/// With more, the list would not fit a packet, and the rank is never reported as quiescent.
const MAX_JOBS: usize = 4096;

/// Runs on the service thread, with the engine locked.
pub(super) fn examine(shared: &Shared, locked: &mut Locked) -> RankState {
    let (observer, is_finalizing) = (&shared.observer, shared.has_entered_fence.load(Relaxed));
    if is_finalizing || !locked.sleepers.is_empty() {
        // Whatever was sent here before the query must count in the answer.
        locked.service(Instant::now());
        locked.progress();
    }
    let Locked { engine, sleepers, probes, .. } = locked;
    let mut sleeping: Vec<_> = sleepers.calls().take(MAX_THREADS).map(str::to_owned).collect();
    sleeping.sort_unstable();
    let activity = match () {
        () if is_finalizing => Activity::Finalizing,
        () if sleeping.is_empty() => Activity::Running(latest_call().to_owned()),
        () => Activity::Waiting(sleeping),
    };

    let (pending, listings) = (engine.pending(), lock(&observer.listings));
    let mut foreign_peers = engine.transport().foreign_peers();
    foreign_peers.retain(|&peer| !engine.has_failed(peer));
    let connected_jobs: BTreeSet<_> =
        foreign_peers.into_iter().map(|peer| engine.transport().name_of(peer).job).collect();
    let no_thread_can_send = || {
        (observer.has_one_caller() && !pending.has_foreign)
            || program_threads() == Some(sleepers.len())
    };
    let is_quiescent = !matches!(activity, Activity::Running(_))
        && sleepers.have_all_seen(engine.events())
        && !pending.is_moving
        && !weft_cuda::is_busy()
        && engine.transport().is_drained()
        && probes.iter().all(|pattern| engine.probe(pattern).is_none())
        && observer.external_waits.load(Relaxed) == 0
        && connected_jobs.len() <= MAX_JOBS
        && !(engine.has_forgotten() && receives_on_freed(&pending.operations, &listings))
        && (is_finalizing || no_thread_can_send());

    let probes = probes.iter().copied().map(Unfinished::Receive);
    let unfinished: Vec<_> = probes.chain(pending.operations).filter(is_awaited).collect();
    let shown = unfinished.iter().take(MAX_OPERATIONS);
    RankState {
        me: proc_id(observer.me),
        activity,
        operations: shown.map(|operation| describe(operation, engine, &listings)).collect(),
        more_operations: unfinished.len().saturating_sub(MAX_OPERATIONS) as u32,
        quiescence: is_quiescent.then(|| sleepers.quiescence(engine.events())),
        held_polls: observer.held_sends.polls(),
        connected_jobs: connected_jobs.iter().copied().take(MAX_JOBS).collect(),
    }
}

/// Whether a receive's communicator is gone. Its message may then come from a forgotten job.
fn receives_on_freed(operations: &[Unfinished], listings: &Listings) -> bool {
    let live: BTreeSet<_> = listings.contexts().collect();
    operations.iter().any(|operation| {
        matches!(operation, Unfinished::Receive(pattern) if !live.contains(&pattern.context.base()))
    })
}

/// The threads of this process other than Weft's own. Whether one of those is at work is known.
fn program_threads() -> Option<usize> {
    let is_own = |task: &std::fs::DirEntry| {
        let name = std::fs::read(task.path().join("comm")).unwrap_or_default();
        name == b"weft-service\n" || name == b"weft-worker\n"
    };
    let tasks: Result<Vec<_>, _> = std::fs::read_dir("/proc/self/task").ok()?.collect();
    Some(tasks.ok()?.iter().filter(|task| !is_own(task)).count())
}

/// A window always has a receive posted for anyone's commands, and nobody waits for that.
fn is_awaited(operation: &Unfinished) -> bool {
    !matches!(operation, Unfinished::Receive(Pattern { context, source: None, .. }) if *context != context.base())
}

fn describe(operation: &Unfinished, engine: &mut Engine, listings: &Listings) -> Operation {
    let (context, tag) = match *operation {
        Unfinished::Send(_, envelope) => (envelope.context, Some(envelope.tag)),
        Unfinished::Receive(pattern) => (pattern.context, pattern.tag),
    };
    let listing = listings.find(context);
    let mut detail = match &listing {
        Some(listing) if listing.name.is_empty() => unnamed(context, listing.sources.size()),
        Some(listing) => listing.name.clone(),
        None => "a freed communicator".to_owned(),
    };
    // The tags of the other lanes are Weft's own.
    if context == context.base() {
        let tag = tag.map_or("any tag".to_owned(), |tag| format!("tag {tag}"));
        detail = format!("{tag}, {detail}");
    }
    let peer = match *operation {
        Unfinished::Send(to, _) => Some(to),
        Unfinished::Receive(pattern) => {
            let other = engine.probe(&Pattern { tag: None, ..pattern });
            if let Some(other) = other.filter(|_| context == context.base()) {
                detail += &format!("; a message with tag {} is here", other.tag);
            }
            let rank_in = |group: &Group| -> Option<Peer> {
                let source = usize::try_from(pattern.source?).ok()?;
                (source < group.size()).then(|| group.peer(source))
            };
            listing.and_then(|listing| rank_in(&listing.sources))
        }
    };
    let peer = peer.map(|peer| proc_id(engine.transport().name_of(peer)));
    Operation { is_send: matches!(operation, Unfinished::Send(..)), peer, detail }
}

/// The number is the same at every rank, and tells communicators of one size apart.
fn unnamed(context: Context, size: usize) -> String {
    format!("communicator {:04x} of size {size}", (context.0 / Context::LANES) as u16)
}
