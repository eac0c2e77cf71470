//! What the CUDA driver says of its devices. None of these calls makes a context.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint};

use libloading::Library;
use serde::{Deserialize, Serialize};

const COMPUTE_MODE: c_int = 20;
const GPU_DIRECT_RDMA_SUPPORTED: c_int = 116;
const DMA_BUF_SUPPORTED: c_int = 124;
const MPS_ENABLED: c_int = 133;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cuda {
    pub name: String,
    /// In bytes.
    pub memory: u64,
    pub mode: Mode,
    pub has_gpudirect: bool,
    pub has_dma_buf: bool,
}

/// How many processes may compute on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Shared,
    Exclusive,
    Prohibited,
}

/// The devices that this process may use, by PCI slot.
pub fn list() -> Result<BTreeMap<String, Cuda>, String> {
    // SAFETY: the library's initialisers have no preconditions.
    let library = unsafe { Library::new("libcuda.so.1") };
    // It is never unloaded, since `cuInit` starts threads.
    let library = Box::leak(Box::new(library.map_err(|_| "libcuda.so.1 cannot be loaded")?));
    macro_rules! call {
        ($name:ident($($value:expr => $type:ty),*)) => {{
            let name = stringify!($name);
            // SAFETY: the types are those of cuda.h, and each pointer is to as much as it asks for.
            let code = unsafe {
                let function = library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name.as_bytes());
                function.map(|function| function($($value),*))
            };
            match code {
                Ok(0) => Ok(()),
                Ok(code) => Err(format!("{name} fails with CUDA error {code}")),
                Err(_) => Err(format!("libcuda.so.1 has no {name}")),
            }
        }};
    }
    let mut count = 0;
    call!(cuInit(0 => c_uint))?;
    call!(cuDeviceGetCount(&mut count => *mut c_int))?;
    let describe = |ordinal| {
        let (mut device, mut memory, mut name, mut slot) = (0, 0, [0_u8; 256], [0_u8; 32]);
        call!(cuDeviceGet(&mut device => *mut c_int, ordinal => c_int))?;
        call!(cuDeviceTotalMem_v2(&mut memory => *mut usize, device => c_int))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int))?;
        call!(cuDeviceGetPCIBusId(slot.as_mut_ptr().cast() => *mut c_char, 31 => c_int, device => c_int))?;
        // An attribute that is newer than the driver stays 0.
        let attribute = |which| {
            let mut value = 0;
            let _ = call!(cuDeviceGetAttribute(&mut value => *mut c_int, which => c_int, device => c_int));
            value
        };
        let mode = match attribute(COMPUTE_MODE) {
            2 => Mode::Prohibited,
            // With MPS, the one process is its server.
            3 if attribute(MPS_ENABLED) == 0 => Mode::Exclusive,
            _ => Mode::Shared,
        };
        let cuda = Cuda {
            name: text(&name),
            memory: memory as u64,
            mode,
            has_gpudirect: attribute(GPU_DIRECT_RDMA_SUPPORTED) != 0,
            has_dma_buf: attribute(DMA_BUF_SUPPORTED) != 0,
        };
        Ok((text(&slot).to_lowercase(), cuda))
    };
    (0..count).map(describe).collect()
}

fn text(bytes: &[u8]) -> String {
    weft_pmi::printable(&CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy())
}
