//! Weft's MPI library, as the doctor's ranks call it. An error ends the job, as MPI's default handler
//! has it.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

pub type Handle = usize;

// The standard ABI fixes these.
pub const WORLD: Handle = 0x101;
pub const BYTE: Handle = 0x247;
pub const BXOR: Handle = 0x02a;
pub const INFO_NULL: Handle = 0x130;
pub const IGNORE_STATUS: *mut c_void = null_mut();

macro_rules! functions {
    ($($field:ident = $symbol:literal ($($parameter:ty),*);)*) => {
        /// It exists only between `MPI_Init` and `MPI_Finalize`.
        pub struct Mpi {
            pub rank: c_int,
            pub size: c_int,
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Mpi {
            /// # Safety
            /// The library has the standard ABI.
            unsafe fn bind(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the types of that ABI, and the library is never unloaded.
                Ok(Self { rank: 0, size: 0, $($field: *unsafe { library.get($symbol) }?,)* })
            }
        }
    };
}

functions! {
    init = b"MPI_Init"(*mut c_void, *mut c_void);
    finalize = b"MPI_Finalize"();
    comm_rank = b"MPI_Comm_rank"(Handle, *mut c_int);
    comm_size = b"MPI_Comm_size"(Handle, *mut c_int);
    send = b"MPI_Send"(*const u8, c_int, Handle, c_int, c_int, Handle);
    ssend = b"MPI_Ssend"(*const u8, c_int, Handle, c_int, c_int, Handle);
    isend = b"MPI_Isend"(*const u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    recv = b"MPI_Recv"(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut c_void);
    irecv = b"MPI_Irecv"(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    probe = b"MPI_Probe"(c_int, c_int, Handle, *mut c_void);
    waitall = b"MPI_Waitall"(c_int, *mut Handle, *mut c_void);
    barrier = b"MPI_Barrier"(Handle);
    bcast = b"MPI_Bcast"(*mut u8, c_int, Handle, c_int, Handle);
    allreduce = b"MPI_Allreduce"(*const u8, *mut u8, c_int, Handle, Handle, Handle);
    alloc_mem = b"MPI_Alloc_mem"(isize, Handle, *mut *mut u8);
    free_mem = b"MPI_Free_mem"(*mut u8);
    type_contiguous = b"MPI_Type_contiguous"(c_int, Handle, *mut Handle);
    type_create_resized = b"MPI_Type_create_resized"(Handle, isize, isize, *mut Handle);
    type_commit = b"MPI_Type_commit"(*mut Handle);
    win_create = b"MPI_Win_create"(*mut u8, isize, c_int, Handle, Handle, *mut Handle);
    win_allocate = b"MPI_Win_allocate"(isize, c_int, Handle, Handle, *mut *mut u8, *mut Handle);
    win_create_dynamic = b"MPI_Win_create_dynamic"(Handle, Handle, *mut Handle);
    win_attach = b"MPI_Win_attach"(Handle, *mut u8, isize);
    win_free = b"MPI_Win_free"(*mut Handle);
    win_fence = b"MPI_Win_fence"(c_int, Handle);
    put = b"MPI_Put"(*const u8, c_int, Handle, c_int, isize, c_int, Handle, Handle);
    get = b"MPI_Get"(*mut u8, c_int, Handle, c_int, isize, c_int, Handle, Handle);
    get_accumulate = b"MPI_Get_accumulate"(
        *const u8, c_int, Handle, *mut u8, c_int, Handle, c_int, isize, c_int, Handle, Handle, Handle
    );
}

/// Runs `program` between `MPI_Init` and `MPI_Finalize`. Returns this rank, and what it has found.
pub fn as_rank<T>(
    library: &Path,
    program: impl FnOnce(&Mpi) -> Result<T, String>,
) -> Result<(i32, T), String> {
    let failed = |error: libloading::Error| format!("cannot load Weft's MPI library: {error}");
    // SAFETY: the library is Weft's own, with the standard ABI. MPI is initialised before any other
    // call, and `program` cannot keep its reference until MPI is finalized.
    unsafe {
        let library = Box::leak(Box::new(Library::new(library).map_err(failed)?));
        let mut mpi = Mpi::bind(library).map_err(failed)?;
        (mpi.init)(null_mut(), null_mut());
        (mpi.comm_rank)(WORLD, &mut mpi.rank);
        (mpi.comm_size)(WORLD, &mut mpi.size);
        let found = program(&mpi)?;
        (mpi.finalize)();
        Ok((mpi.rank, found))
    }
}

impl Mpi {
    pub fn send(&self, bytes: &[u8], to: c_int) {
        // SAFETY: the blocking call reads only `bytes`.
        unsafe { (self.send)(bytes.as_ptr(), bytes.len() as c_int, BYTE, to, 0, WORLD) };
    }

    pub fn receive(&self, room: &mut [u8], from: c_int) {
        let (start, len) = (room.as_mut_ptr(), room.len() as c_int);
        // SAFETY: the blocking call writes only `room`.
        unsafe { (self.recv)(start, len, BYTE, from, 0, WORLD, IGNORE_STATUS) };
    }

    pub fn barrier(&self) {
        // SAFETY: it touches none of our memory.
        unsafe { (self.barrier)(WORLD) };
    }

    pub fn broadcast(&self, bytes: &mut [u8], root: c_int) {
        // SAFETY: the blocking call touches only `bytes`.
        unsafe { (self.bcast)(bytes.as_mut_ptr(), bytes.len() as c_int, BYTE, root, WORLD) };
    }

    /// Returns the root's value.
    pub fn share(&self, value: usize, root: c_int) -> usize {
        let mut bytes = value.to_ne_bytes();
        self.broadcast(&mut bytes, root);
        usize::from_ne_bytes(bytes)
    }
}
