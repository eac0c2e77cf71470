//! Chooses between verbs and libfabric, and hands each call of [`Link`] to the one in use.

use std::os::fd::BorrowedFd;
use std::task::Poll;
use std::time::Instant;

use weft_diagnostic::Explanation;
use weft_settings::Settings;
use weft_verbs::System;

use crate::advice::Advice;
use crate::link::{
    Activity, Batch, Datagrams, Destination, Events, Introduction, Link, LinkFailure, LinkKind,
    PeerInfo, Proof,
};
use crate::memory::Memory;
use crate::net::Reach;
use crate::ofi::{Ofi, Wish};
use crate::peer::Peer;
use crate::post::{Access, Post, RemoteKey, Token};
use crate::rdma::{HostShare, Rdma};

/// What a link is opened for.
#[derive(Clone, Copy)]
pub struct Site {
    pub job: u64,
    pub share: HostShare,
    pub reach: Reach,
    /// Otherwise only processes of other jobs are beyond shared memory.
    pub is_for_own_job: bool,
}

#[allow(clippy::large_enum_variant, reason = "there is one, and verbs is spared a load")]
pub enum AnyLink {
    Verbs(Rdma),
    Ofi(Box<Ofi>),
}

impl AnyLink {
    pub(super) fn open_best(settings: &Settings, site: Site) -> Result<Self, LinkFailure> {
        let transports = settings.general.transports;
        let open_verbs = || {
            let is_wanted = transports.rdma && !(site.reach == Reach::Loopback && transports.tcp);
            is_wanted.then(|| Rdma::with_verbs(System, settings, site.share))
        };
        let Some(wish) = Wish::of_this_host(settings) else {
            let none = || Err(LinkFailure::new("WEFT_OFI_PROVIDER allows no provider", false));
            return open_verbs().unwrap_or_else(none).map(Self::Verbs);
        };
        let ofi = match site.is_for_own_job {
            true => Ofi::new(&wish, settings, (site.job, site.share.local_rank), site.reach),
            false => Err(Ofi::is_for_one_job()),
        };
        ofi.map(|ofi| Self::Ofi(ofi.into())).or_else(|failure| {
            let verbs = open_verbs().and_then(Result::ok);
            verbs.filter(|verbs| verbs.why_unusable().is_none()).map(Self::Verbs).ok_or(failure)
        })
    }
}

/// Writes the methods with these signatures.
macro_rules! forward {
    ($($(#[$attribute:meta])* $([$unsafe:tt])?
       fn $method:ident($self:ident: $receiver:ty $(, $name:ident: $type:ty)*) $(-> $result:ty)?;)*) => {$(
        $(#[$attribute])*
        $($unsafe)? fn $method($self: $receiver $(, $name: $type)*) $(-> $result)? {
            // SAFETY: the method has the contract of this one.
            $($unsafe)? {
                match $self {
                    Self::Verbs(link) => link.$method($($name),*),
                    Self::Ofi(link) => link.$method($($name),*),
                }
            }
        }
    )*};
}

impl Datagrams for AnyLink {
    forward! {
        fn address(self: &Self) -> Vec<u8>;
        fn destination(self: &mut Self, hosts: [&str; 2], address: &[u8]) -> Option<Destination>;
        #[inline]
        fn paths(self: &Self, to: Destination) -> u8;
        #[inline]
        fn datagram_bytes(self: &Self, to: Destination, path: u8) -> Option<usize>;
        #[inline]
        fn send_datagram(self: &mut Self, to: Destination, path: u8, parts: &[&[u8]]) -> Post;
        fn describe(self: &Self, to: Destination, path: u8) -> String;
    }
}

impl Link for AnyLink {
    forward! {
        fn kind(self: &Self) -> LinkKind;
        fn identify(self: &mut Self, me: Peer, proof: Proof);
        fn open(self: &mut Self, peer: Peer, introduction: Introduction) -> bool;
        fn detail(self: &Self) -> String;
        fn most_peers(self: &Self) -> usize;
        fn connect(self: &mut Self, peer: Peer, info: PeerInfo, now: Instant, events: &mut impl Events);
        fn handle_message(self: &mut Self, peer: Peer, message: &[u8], events: &mut impl Events);
        fn close(self: &mut Self, peer: Peer, events: &mut impl Events);
        fn give_up(self: &mut Self, peer: Peer, events: &mut impl Events);
        fn forget(self: &mut Self, peer: Peer);
        fn fail_path(self: &mut Self, peer: Peer, symptom: Option<String>, events: &mut impl Events);
        fn activity(self: &Self, peer: Peer) -> Activity;
        fn why_unusable(self: &Self) -> Option<Explanation>;
        #[inline(always)]
        [unsafe] fn send(self: &mut Self, peer: Peer, batch: Batch) -> bool;
        #[inline]
        fn send_copy(self: &mut Self, peer: Peer, bytes: &[u8]) -> bool;
        #[inline(always)]
        fn poll(self: &mut Self, events: &mut impl Events) -> bool;
        fn service(self: &mut Self, now: Instant, events: &mut impl Events);
        fn has_short_timers(self: &Self) -> bool;
        fn set_time(self: &mut Self, now: Instant);
        fn control_fd(self: &Self) -> BorrowedFd<'_>;
        fn data_fd(self: &Self) -> BorrowedFd<'_>;
        fn second_data_fd(self: &Self) -> Option<BorrowedFd<'_>>;
        fn prepare_sleep(self: &mut Self) -> bool;
        #[inline]
        fn eager_limit(self: &Self, peer: Peer) -> usize;
        fn advise(self: &mut Self, peer: Peer, memory: Memory) -> Advice;
        fn poll_key(self: &mut Self, rkey: &mut RemoteKey) -> Poll<bool>;
        [unsafe] fn register(self: &mut Self, peer: Peer, memory: Memory, access: Access) -> Option<RemoteKey>;
        fn deregister(self: &mut Self, peer: Peer, rkey: &RemoteKey);
        [unsafe] fn read(self: &mut Self, peer: Peer, rkey: &RemoteKey, offset: usize, into: Memory, token: Token) -> bool;
        [unsafe] fn write(self: &mut Self, peer: Peer, rkey: &RemoteKey, offset: usize, from: Memory, token: Token) -> bool;
    }
}
