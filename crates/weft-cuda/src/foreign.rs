//! The memory of other makers' GPUs, which is refused before the processor can fault on it.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libloading::os::unix::Library;

use crate::{Address, fail};

/// Those of AMD's kernel driver, and of the first GPU of any maker.
pub(crate) const DEVICE_NODES: [&str; 2] = ["/dev/kfd", "/dev/dri/renderD128"];

/// The runtime under HIP and OpenMP. HIP's own query would start the GPUs, and leave an error for
/// the program's next `hipGetLastError`.
pub(crate) const ROCM: &str = "libhsa-runtime64.so.1";
pub(crate) const LEVEL_ZERO: &str = "libze_loader.so.1";

const POINTER_TYPE_UNKNOWN: c_int = 0;
const POINTER_TYPE_LOCKED: c_int = 2;
const AGENT_INFO_DEVICE: c_int = 17;
const DEVICE_TYPE_GPU: c_int = 1;

/// Level Zero answers queries only in a context. But Intel's driver puts device memory in the
/// kernel's half of the address space. The last page is left out for `MPI_IN_PLACE` and its kin.
const LEVEL_ZERO_ADDRESSES: std::ops::Range<Address> = 0xff << 56..!0xfff;

static HSA: OnceLock<Option<Hsa>> = OnceLock::new();
static HAS_LEVEL_ZERO: AtomicBool = AtomicBool::new(false);

/// The start of `hsa_amd_pointer_info_t`.
#[derive(Default)]
#[repr(C)]
struct PointerInfo {
    size: u32,
    kind: c_int,
    addresses_length_and_user_data: [usize; 4],
    owner: u64,
}

type Unused = *const c_void;

struct Hsa {
    pointer_info: unsafe extern "C" fn(Address, *mut PointerInfo, Unused, Unused, Unused) -> c_int,
    agent_info: unsafe extern "C" fn(u64, c_int, *mut c_int) -> c_int,
    _library: Library,
}

impl Hsa {
    fn bind(library: Library) -> Option<Self> {
        // SAFETY: the types are those of ROCm's headers, and the library is kept with them.
        unsafe {
            Some(Self {
                pointer_info: *library.get(b"hsa_amd_pointer_info").ok()?,
                agent_info: *library.get(b"hsa_agent_get_info").ok()?,
                _library: library,
            })
        }
    }

    /// Pinned memory belongs to a processor's agent. Before `hsa_init`, the query fails.
    fn is_on_gpu(&self, address: Address) -> bool {
        let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..Default::default() };
        let (mut device, null) = (0, ptr::null());
        // SAFETY: the first call writes at most `info.size` bytes, and the second one enum.
        unsafe {
            (self.pointer_info)(address, &mut info, null, null, null) == 0
                && !matches!(info.kind, POINTER_TYPE_UNKNOWN | POINTER_TYPE_LOCKED)
                && (self.agent_info)(info.owner, AGENT_INFO_DEVICE, &mut device) == 0
                && device == DEVICE_TYPE_GPU
        }
    }
}

/// Takes the runtimes that the program has loaded.
pub(crate) fn notice(rocm: Option<Library>, has_level_zero: bool) {
    if let Some(library) = rocm {
        HSA.get_or_init(|| Hsa::bind(library));
    }
    HAS_LEVEL_ZERO.fetch_or(has_level_zero, Relaxed);
}

pub(crate) fn is_loaded() -> bool {
    HSA.get().is_some() || HAS_LEVEL_ZERO.load(Relaxed)
}

/// Ends the job if a buffer of the program's, which is not CUDA's, is on a GPU.
pub fn refuse(address: Address) {
    let runtime = match HSA.get() {
        _ if HAS_LEVEL_ZERO.load(Relaxed) && LEVEL_ZERO_ADDRESSES.contains(&address) => {
            "Level Zero"
        }
        Some(Some(hsa)) if hsa.is_on_gpu(address) => "ROCm",
        _ => return,
    };
    fail(&format!(
        "the buffer at {address:#x} is {runtime} device memory, and Weft supports only CUDA's. Pass a \
         copy in host memory, or set WEFT_GPU=off if the processor can reach this memory"
    ))
}
