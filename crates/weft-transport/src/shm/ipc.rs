//! Reads and writes of a peer's device memory, each as one copy by the GPU.

use std::sync::Arc;

use weft_cuda::ipc::{Export, Mapping};
use weft_cuda::{Address, Fence, Gpu, usage};

use crate::memory::Memory;
use crate::peer::Peer;
use crate::post::RemoteKey;

const WHAT: &str = "within a host";

pub fn remote_key(memory: Memory) -> Option<RemoteKey> {
    let address = memory.addr() as Address;
    let export =
        Export::of(address, memory.len()).inspect_err(|why| usage::count(WHAT, "staging", why));
    Some(RemoteKey { address, len: memory.len() as u64, key: zerocopy::transmute!(export.ok()?) })
}

/// `None` for a key to host memory.
pub fn export_in(rkey: &RemoteKey) -> Option<Export> {
    (rkey.key != [0; _]).then(|| zerocopy::transmute!(rkey.key))
}

pub struct Copy {
    pub fence: Fence,
    _mapping: Arc<Mapping>,
}

impl Copy {
    /// # Safety
    /// The local memory stays valid until the fence is done.
    pub unsafe fn start(
        peer: Peer,
        export: &Export,
        (local, remote): (Memory, Address),
        is_read: bool,
    ) -> Option<Self> {
        let address = local.addr() as Address;
        // It may be an enqueued call's, which must end without the driver: see `ProgramStream`.
        if local.is_host() && weft_cuda::is_any_held() {
            usage::count(WHAT, "staging", "a call is enqueued on a stream");
            return None;
        }
        let gpu = Gpu::of(address).or_else(Gpu::any).ok_or("the other rank has no CUDA context");
        let imported = gpu.and_then(|gpu| Ok((gpu, gpu.import(peer.0.into(), export)?)));
        let (gpu, mapping) = imported.inspect_err(|why| usage::count(WHAT, "staging", why)).ok()?;
        usage::count(WHAT, "IPC", "");
        let (to, from) = match is_read {
            true => (address, mapping.translate(remote)),
            false => (mapping.translate(remote), address),
        };
        // SAFETY: the key covers the remote range, and the result keeps it mapped.
        Some(Self { fence: unsafe { gpu.copy(to, from, local.len()) }, _mapping: mapping })
    }
}
