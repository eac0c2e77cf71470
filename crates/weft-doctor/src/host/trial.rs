//! Opens a device, and creates the minimum of resources that the transport needs.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use weft_transport::rdma::choice::port_obstacle;
use weft_verbs::inventory::{Adapter, Address, Port};
use weft_verbs::{Access, Device, Error, QueuePairSizes, Service, Verbs};

/// Counting contexts takes them from other processes, so it is kept short.
const TIME_TO_COUNT: Duration = Duration::from_millis(500);

const SMALL_QUEUE: u32 = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Opened {
    pub queue_depth: u32,
    pub completion_entries: u32,
    pub queue_pairs: Option<u32>,
    pub regions: Option<u32>,
    pub has_shared_receives: bool,
    /// How many contexts could be open at once, if they ran out.
    pub free_contexts: Option<usize>,
    pub ports: Vec<OpenPort>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenPort {
    pub number: u8,
    pub lid: u16,
    pub mtu: u32,
    pub message_bytes: u32,
    pub needs_route_header: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub call: String,
    pub errno: i32,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { call: error.verb.to_owned(), errno: error.errno }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", self.call, std::io::Error::from_raw_os_error(self.errno))
    }
}

pub fn usable_ports(adapter: &Adapter) -> impl Iterator<Item = &Port> {
    adapter.ports.iter().filter(|port| adapter.obstacle.is_none() && port_obstacle(port).is_none())
}

/// Tries nothing on a device that the transport would not open. Sees whether it has that many
/// `contexts`.
pub fn run(
    verbs: &mut impl Verbs,
    adapter: &Adapter,
    contexts: usize,
) -> (Option<Opened>, Option<Failure>) {
    let Some(address) = usable_ports(adapter).find_map(|port| port.addresses.first()) else {
        return (None, None);
    };
    let device = match verbs.open(&adapter.name, address) {
        Ok(device) => device,
        Err(error) => return (None, Some(error.into())),
    };
    let port = |port: &Port| {
        let limits = device.port_limits(port.number).ok()?;
        Some(OpenPort {
            number: port.number,
            lid: limits.lid,
            mtu: limits.mtu,
            message_bytes: limits.message_bytes,
            needs_route_header: limits.needs_grh,
        })
    };
    let limits = device.limits();
    let opened = Opened {
        queue_depth: limits.queue_depth,
        completion_entries: limits.completion_entries,
        queue_pairs: device.most_queue_pairs(),
        regions: device.most_regions(),
        has_shared_receives: limits.shared_receives > 0
            && device.create_shared_queue(SMALL_QUEUE).is_ok(),
        free_contexts: count_contexts(verbs, &adapter.name, address, contexts),
        ports: usable_ports(adapter).filter_map(port).collect(),
    };
    (Some(opened), make_connection(&device).err().map(Failure::from))
}

fn make_connection(device: &impl Device) -> Result<(), Error> {
    let mut buffer = vec![0u8; 4096];
    let completions = device.create_completion_queue(2 * SMALL_QUEUE)?;
    let sizes = QueuePairSizes { sends: SMALL_QUEUE, receives: SMALL_QUEUE, inline_bytes: 0 };
    let _pair = device.create_queue_pair(Service::Connection, sizes, &completions, None)?;
    let access = Access { local_write: true, ..Access::LOCAL_READ };
    // SAFETY: the registration is dropped at once, and so before the buffer.
    unsafe { device.domain().register(buffer.as_mut_ptr(), buffer.len(), access) }.map(drop)
}

/// One context is open already. `None` if there are enough, as far as could be seen.
fn count_contexts(
    verbs: &mut impl Verbs,
    name: &str,
    address: &Address,
    wanted: usize,
) -> Option<usize> {
    let (start, mut held) = (Instant::now(), Vec::new());
    while held.len() + 1 < wanted && start.elapsed() < TIME_TO_COUNT {
        match verbs.open(name, address) {
            Ok(context) => held.push(context),
            // That is this process's limit, which ranks do not share.
            Err(error) if error.errno == libc::EMFILE => return None,
            Err(_) => return Some(held.len() + 1),
        }
    }
    None
}
