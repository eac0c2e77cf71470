//! Loads libfabric and opens an endpoint, or says why that cannot be done.

use std::fmt::Display;

use foldhash::HashMap;
use weft_diagnostic::{Explanation, Label};
use weft_fabric::{Endpoint, Environment, Library, Offer};
use weft_settings::Settings;
use zerocopy::IntoBytes;

use super::Ofi;
use super::buffers::Buffers;
use super::choice::Wish;
use super::operations::Operations;
use super::regions::Regions;
use super::waking::Waking;
use crate::contact::fingerprint;
use crate::link::{ADDRESS_BYTES, LinkFailure};
use crate::net::Reach;
use crate::peer::Peer;

/// cxi, opx and ofi_rxm send up to this much with no handshake of their own.
const MESSAGE_BYTES: usize = 16 << 10;

/// A provider on sockets makes a system call for each message, so it gets fewer and longer ones.
const SOCKET_MESSAGE_BYTES: usize = 72 << 10;

/// After this many messages to a peer with no poll between them, the rank is taken to be streaming,
/// and its frames share messages. The first number is for adapters, and the second for sockets.
const BURSTS: [u32; 2] = [16, 3];

/// Room for the header and the longest greeting.
const LEAST_MESSAGE_BYTES: usize = 1024;

impl Ofi {
    /// `index` is the rank's on its host.
    pub fn new(
        wish: &Wish,
        settings: &Settings,
        (job, index): (u64, u32),
        reach: Reach,
    ) -> Result<Self, LinkFailure> {
        let memlock = weft_verbs::raise_memlock_limit();
        // SAFETY: this runs in `MPI_Init`, where libfabric and the libraries beneath it set variables too.
        let environment = unsafe { Environment::enter(job) };
        let library = Library::load(&environment).map_err(|error| {
            let fix = "install libfabric, or put its folder in LD_LIBRARY_PATH";
            let reason = Explanation::new(format!("{}, which cannot be loaded", need_of(wish)));
            LinkFailure::new(
                reason.with(Label::Cause, error.to_string()).with(Label::Fix, fix),
                true,
            )
        })?;
        let wants_gpu = settings.gpu.gpu_direct && weft_cuda::is_enabled(settings.gpu.gpu);
        let named = wish.providers.iter().map(|name| Some(name.as_str()));
        let mut tried = Vec::new();
        for provider in named.chain(wish.providers.is_empty().then_some(None)) {
            let name = provider.unwrap_or("any provider");
            let offers = library.offers(provider, wants_gpu);
            let Ok(mut offers) = offers.inspect_err(|error| tried.push(format!("{name}: {error}")))
            else {
                continue;
            };
            wish.arrange(&mut offers, settings, index, reach);
            if offers.is_empty() {
                tried.push(format!("{name}: the settings allow none of its devices"));
            }
            for offer in offers {
                match Self::on(library, &offer, settings, memlock) {
                    Ok(link) => return Ok(link),
                    Err(error) => {
                        tried.push(format!("{}, {}: {error}", offer.provider, offer.domain))
                    }
                }
            }
        }
        tried.dedup();
        let (major, minor) = library.version();
        let source = settings.sources.get("WEFT_OFI_PROVIDER");
        let reason =
            Explanation::new(format!("libfabric {major}.{minor} has no provider that works"))
                .with_each(Label::Tried, tried)
                .with_each(
                    Label::Note,
                    source.map(|it| format!("the providers come from the {it}")),
                )
                .with(Label::Fix, "`weft doctor` on that host names the cause");
        Err(LinkFailure::new(reason, true))
    }

    /// Slingshot's and Omni-Path's keys differ between jobs.
    pub fn is_for_one_job() -> LinkFailure {
        LinkFailure::new("libfabric joins only the ranks of one job", false)
    }

    fn on(
        library: Library,
        offer: &Offer,
        settings: &Settings,
        memlock: Option<u64>,
    ) -> Result<Self, String> {
        fn text(error: impl Display) -> String {
            error.to_string()
        }
        let is_on_sockets = matches!(offer.provider.split(';').next(), Some("tcp" | "net"));
        let message_bytes = if is_on_sockets { SOCKET_MESSAGE_BYTES } else { MESSAGE_BYTES };
        let message_bytes = message_bytes.min(offer.most_bytes);
        if message_bytes < LEAST_MESSAGE_BYTES {
            return Err(format!("its messages hold only {message_bytes} B"));
        }
        let endpoint = Endpoint::open(offer, message_bytes).map_err(text)?;
        let dialect = fingerprint(&[
            offer.provider.as_bytes(),
            offer.protocol.as_bytes(),
            message_bytes.as_bytes(),
        ]);
        let address = [dialect.as_bytes(), &endpoint.name().map_err(text)?].concat();
        if address.len() > ADDRESS_BYTES {
            return Err(format!("its addresses take more than {ADDRESS_BYTES} B"));
        }
        let (major, minor) = library.version();
        let mut link = Self {
            buffers: Buffers::new(endpoint.domain(), offer, message_bytes),
            regions: Regions::new(endpoint.domain(), offer, settings, memlock),
            waking: Waking::new().map_err(|error| format!("timerfd_create: {error}"))?,
            endpoint: Some(endpoint),
            operations: Operations::default(),
            pairs: Default::default(),
            unposted: Vec::new(),
            idle_receives: Vec::new(),
            early: HashMap::default(),
            transfers: Default::default(),
            endings: HashMap::default(),
            silent_hosts: HashMap::default(),
            stray_error: None,
            has_waited_until: None,
            me: Peer(0),
            proof: [0; 16],
            polls: 0,
            sends: 0,
            long_parts: 0,
            message_bytes,
            inject_bytes: offer.inject_bytes,
            transfer_bytes: offer.most_bytes,
            burst: BURSTS[usize::from(is_on_sockets)],
            has_multi_receive: offer.has_multi_receive,
            eager_limit: settings.ofi.ofi_eager_limit.0,
            address,
            detail: format!("{}, {}, libfabric {major}.{minor}", offer.provider, offer.domain),
        };
        link.start_receiving(offer.most_receives)?;
        Ok(link)
    }
}

fn need_of(wish: &Wish) -> String {
    match wish.devices.first() {
        Some(device) => format!("{} needs libfabric", device.kind),
        None => "WEFT_TRANSPORTS asks for libfabric".to_owned(),
    }
}
