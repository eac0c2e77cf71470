//! The ways in which a Fortran argument becomes a C one.

/// How one argument is converted. `weft-entrygen` chooses it from the parameter's Rust type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Only C has the parameter.
    Absent,
    /// The value of a default integer, a logical or a handle.
    Int,
    /// The value of an 8-byte integer.
    Long,
    /// `Int`, or `Long` in the large-count form.
    Count,
    /// `Int`, or `Long` in the vendors' bindings, which follow MPI 4.0.
    PartitionLength,
    /// An attribute key. MPICH numbers the predefined ones one higher than in C.
    Key,
    /// The address, as it is.
    Reference,

    // Addresses that may be a sentinel's.
    Status,
    Weights,
    ErrorCodes,

    // Buffers, by what becomes of an array section.
    /// A count and a datatype follow, and are replaced by a datatype that describes the section.
    Message,
    /// The call gets a contiguous copy.
    Read,
    /// The call gets a contiguous copy, which is copied back.
    Written,
    /// MPI uses the memory itself, so it must be contiguous.
    Memory,
    /// Only the address of the first element matters.
    Location,

    /// The request of a nonblocking collective, which must look after any copies of sections.
    StartedCollective,
    /// The same for a persistent one.
    PersistentCollective,
    /// A file handle that the call writes. In C it is as wide as a pointer.
    File,
    /// A position in an array, which Fortran counts from one.
    Index,
    /// Several of those, after their number.
    Indices,
    /// The address of a detached buffer, which only `mpi_f08` has room for.
    Detached,
    /// An address that a removed function returns in a default integer.
    NarrowAddress,
    /// Displacements in default integers. The first argument is their number.
    NarrowAddresses,

    /// A string, without the blanks at both ends.
    Text,
    /// A string, without the blanks at its end.
    Name,
    OutText,
    /// The length of the `OutText` that follows. In C it counts a final zero.
    Room,
    /// A spawned program's arguments.
    Argv,
    /// Several programs, after their number.
    Commands,
    /// The arguments of each of those.
    Argvs,

    Attribute,
    NarrowAttribute,
    /// An attribute's value, between its key and the flag.
    OutAttribute,
    OutNarrowAttribute,

    /// The extra state that follows the three callbacks of a generalized request.
    RequestCallbacks,
    /// The extra state that follows the three callbacks of a data representation.
    ConversionCallbacks,
}
