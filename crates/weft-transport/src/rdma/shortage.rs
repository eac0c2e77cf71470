//! Explains a device that has run out of contexts, queue pairs or pinned memory.

use libc::{EACCES, EAGAIN, EDQUOT, EIO, EMFILE, ENODEV, ENOENT, ENOMEM, EOPNOTSUPP, EPERM};
use weft_diagnostic::{Explanation, Label, Warning};
use weft_verbs::inventory::Obstacle;
use weft_verbs::{Error, Verbs};

use super::messages::{Recovery, SetupError};
use super::rails::Rails;
use super::share::SHARE_USED;
use crate::link::Events;
use crate::peer::Peer;

const RAISE_MEMLOCK: &str =
    "raise memlock in /etc/security/limits.conf, with LimitMEMLOCK= or with --ulimit memlock";

/// Decides what follows when `device` fails to create a connection to `peer`.
///
/// If no device is left, the rank warns that it uses TCP, or that it stays on datagrams.
pub fn classify<V: Verbs>(
    error: Error,
    (device, peer, has_datagrams): (&str, Peer, bool),
    rails: &mut Rails<V>,
    events: &mut impl Events,
) -> SetupError {
    // Some ranks reach their share while the device refuses others. The launcher shows equal
    // warnings once, so both get the same words.
    let summary = match (error.verb, error.errno) {
        ("ibv_create_qp", ENOMEM | EAGAIN | EDQUOT) => "no queue pair is left".to_owned(),
        _ => error.to_string(),
    };
    let memlock = rails.memlock().filter(|_| error != SHARE_USED);
    let Some(Obstacle { cause, fix }) =
        explain(error, memlock, rails.most_queue_pairs(device), rails.share.remote_pairs())
    else {
        return SetupError::new(summary, Recovery::AvoidDevice);
    };
    let reason = Explanation::new(summary).with(Label::Cause, cause).with(Label::Fix, fix);
    if !rails.has_no_room_for(peer) {
        return SetupError::new(reason, Recovery::AvoidDevice);
    }
    let (device, error) = (device.to_owned(), reason.clone());
    if has_datagrams {
        rails.warn_once(Warning::OnlyDatagrams { device, error }, events);
    } else if rails.allows_tcp() {
        rails.warn_once(Warning::DeviceExhausted { device, error }, events);
    }
    SetupError::new(reason, Recovery::Shortage)
}

fn explain(
    error: Error,
    memlock: Option<u64>,
    queue_pairs: Option<u32>,
    remote_pairs: u64,
) -> Option<Obstacle> {
    let low_memlock = memlock.map(|limit| {
        Obstacle::new(format!("a rank may lock only {} KiB of memory", limit >> 10), RAISE_MEMLOCK)
    });
    match (error.verb, error.errno) {
        (_, EMFILE) => Some(Obstacle::new("the rank has too many open files", "raise `ulimit -n`")),
        ("ibv_open_device", EACCES | EPERM | ENOENT | ENODEV | EIO) => None,
        // Drivers differ in the errno that they give for this.
        ("ibv_open_device", _) => Some(Obstacle::new(
            "the device has no context left, and each rank needs one",
            "run fewer ranks on each host, or give the card more contexts; `dmesg` may say how",
        )),
        ("ibv_create_qp", EOPNOTSUPP) => Some(Obstacle::new(
            "the device has no reliable connections",
            "Weft cannot use such a device; WEFT_TRANSPORTS=shm,tcp ends this warning",
        )),
        ("ibv_create_qp", ENOMEM | EAGAIN | EDQUOT) => {
            let most = queue_pairs.map_or("too few".to_owned(), |most| most.to_string());
            let need = match remote_pairs {
                0 => String::new(),
                pairs => format!(", which is up to {pairs} in this job"),
            };
            let mut found = Obstacle::new(
                format!(
                    "the device has {most} queue pairs for the whole host, and each rank needs one \
                     for every rank on another host that it talks to{need}"
                ),
                "run fewer ranks, with more threads each",
            );
            // Most adapters count their queues as locked memory.
            if let Some(Obstacle { cause, fix }) = low_memlock {
                found.cause = format!("{cause}; or {}", found.cause);
                found.fix = format!("{fix}; or {}", found.fix);
            }
            Some(found)
        }
        (_, ENOMEM | EPERM | EAGAIN) => low_memlock.or_else(|| {
            Some(Obstacle::new(
                "the device or the kernel can pin no more memory, though memlock is unlimited",
                "run fewer ranks on each host, or raise vm.max_map_count or the driver's limit on \
                 registrations (log_num_mtt on mlx4)",
            ))
        }),
        _ => None,
    }
}
