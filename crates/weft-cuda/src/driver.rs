//! The functions and constants of `cuda.h` that Weft uses.

#![allow(non_snake_case, reason = "the driver's own names")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::{fmt, ptr};

use libloading::os::unix::Library;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Address, detect, fail};

pub const SONAME: &str = "libcuda.so.1";

pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
pub const HOST_ALLOC_PORTABLE_MAPPED: c_uint = 1 | 2;
pub const IPC_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
pub const MEMORY_TYPE_DEVICE: u64 = 2;

/// `CUpointer_attribute`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Attribute {
    Context = 1,
    MemoryType = 2,
    SyncMemops = 6,
    BufferId = 7,
    IsManaged = 8,
    DeviceOrdinal = 9,
    IsLegacyIpcCapable = 10,
    RangeStart = 11,
    RangeSize = 12,
    Pool = 17,
}

macro_rules! handles {
    ($($name:ident)*) => {$(
        /// An opaque pointer of the driver's, which any thread may use.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub usize);
    )*};
}

handles!(Context Stream Event Module Function);

impl Stream {
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);

/// `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub c_int);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_READY: Self = Self(600);
    pub const NOT_SUPPORTED: Self = Self(801);

    pub fn result(self) -> Result<(), Self> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self) }
    }

    /// Ends the job unless the call has succeeded. `what` completes "cannot".
    #[inline]
    pub fn or_fail(self, what: impl fmt::Display) {
        if self != Self::SUCCESS {
            self.fail(&what)
        }
    }

    #[cold]
    fn fail(self, what: &dyn fmt::Display) -> ! {
        let hint = match self.0 {
            1 => "\n  cause    a buffer is shorter than its count and datatype say, or was freed",
            700..=719 if self.0 != 709 => {
                "\n  cause    a kernel has crashed, which may be an earlier one of the program's\
                 \n  fix      run the ranks under compute-sanitizer to find it"
            }
            _ => "",
        };
        fail(&format!("cannot {what}: the CUDA driver says {}{hint}", self.name()))
    }

    pub fn name(self) -> &'static str {
        let mut name = ptr::null();
        // SAFETY: the driver stores a pointer to a static string, or null, and is never unloaded.
        let name = unsafe {
            _ = detect::driver().map(|driver| (driver.cuGetErrorName)(self, &mut name));
            name.as_ref().and_then(|_| CStr::from_ptr(name).to_str().ok())
        };
        name.unwrap_or("an unknown error")
    }
}

/// The optional functions are those that CUDA 11.0 lacks, or that Weft can do without.
macro_rules! functions {
    (required { $(fn $name:ident($($type:ty),*);)* }
     optional { $(fn $optional:ident($($optional_type:ty),*);)* }) => {
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($type),*) -> Status,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_type),*) -> Status>,)*
            _library: Library,
        }

        impl Driver {
            pub fn bind(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the signatures in `cuda.h`, and the table keeps the library.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        $($optional: library.get(stringify!($optional).as_bytes()).ok().map(|it| *it),)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    required {
        fn cuGetErrorName(Status, *mut *const c_char);
        fn cuPointerGetAttributes(c_uint, *const Attribute, *const *mut u64, Address);
        fn cuPointerSetAttribute(*const c_uint, Attribute, Address);
        fn cuMemGetAddressRange_v2(*mut Address, *mut usize, Address);
        fn cuDeviceGet(*mut c_int, c_int);
        fn cuDeviceGetAttribute(*mut c_int, c_int, c_int);
        fn cuCtxGetCurrent(*mut Context);
        fn cuCtxGetDevice(*mut c_int);
        fn cuCtxPushCurrent_v2(Context);
        fn cuCtxPopCurrent_v2(*mut Context);
        fn cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int);
        fn cuDevicePrimaryCtxRetain(*mut Context, c_int);
        fn cuDevicePrimaryCtxRelease_v2(c_int);
        fn cuStreamCreateWithPriority(*mut Stream, c_uint, c_int);
        fn cuStreamDestroy_v2(Stream);
        fn cuStreamQuery(Stream);
        fn cuStreamSynchronize(Stream);
        fn cuStreamWaitEvent(Stream, Event, c_uint);
        fn cuEventCreate(*mut Event, c_uint);
        fn cuEventDestroy_v2(Event);
        fn cuEventRecord(Event, Stream);
        fn cuEventQuery(Event);
        fn cuMemcpyAsync(Address, Address, usize, Stream);
        fn cuMemAlloc_v2(*mut Address, usize);
        fn cuMemFree_v2(Address);
        fn cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
        fn cuMemFreeHost(*mut c_void);
        fn cuIpcGetMemHandle(*mut IpcHandle, Address);
        fn cuIpcOpenMemHandle_v2(*mut Address, IpcHandle, c_uint);
        fn cuIpcCloseMemHandle(Address);
        fn cuModuleLoadData(*mut Module, *const c_void);
        fn cuModuleUnload(Module);
        fn cuModuleGetFunction(*mut Function, Module, *const c_char);
        fn cuLaunchKernel(
            Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream,
            *mut *mut c_void, *mut *mut c_void
        );
        fn cuLaunchHostFunc(Stream, unsafe extern "C" fn(*mut c_void), *mut c_void);
        fn cuStreamGetCtx(Stream, *mut Context);
        fn cuEventSynchronize(Event);
    }
    optional {
        fn cuMemGetHandleForAddressRange(*mut c_int, Address, usize, c_int, u64);
        fn cuFlushGPUDirectRDMAWrites(c_int, c_int);
        fn cuStreamIsCapturing(Stream, *mut c_int);
        fn cuStreamWaitValue32_v2(Stream, Address, u32, c_uint);
        fn cuCtxGetId(Context, *mut u64);
    }
}

/// The driver, if the program has loaded it.
pub fn get() -> Option<&'static Driver> {
    detect::driver()
}
