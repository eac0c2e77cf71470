//! The `MPIX_` names under which Open MPI 4 has the persistent collectives of MPI 4.0.

use std::ffi::c_int;

/// Each argument is an `int` or a pointer, and either takes one register or stack slot. The casts
/// drop the undefined upper half of an `int`.
macro_rules! forward {
    ($($target:ident as $name:ident($($word:ident)*);)*) => {$(
        forward!(@one "MPIX_", $target, $name, $($word)*);
        forward!(@one "PMPIX_", $target, $name, $($word)*);
    )*};
    (@one $prefix:literal, $target:ident, $name:ident, $($word:ident)*) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            unsafe extern "C" fn draft($($word: usize),*) -> c_int {
                // SAFETY: the two functions have the same parameters.
                unsafe { crate::$target($($word as _),*) }
            }
        };
    };
}

forward! {
    PMPI_Allgather_init as Allgather_init(a b c d e f g h i);
    PMPI_Allgatherv_init as Allgatherv_init(a b c d e f g h i j);
    PMPI_Allreduce_init as Allreduce_init(a b c d e f g h);
    PMPI_Alltoall_init as Alltoall_init(a b c d e f g h i);
    PMPI_Alltoallv_init as Alltoallv_init(a b c d e f g h i j k);
    PMPI_Alltoallw_init as Alltoallw_init(a b c d e f g h i j k);
    PMPI_Barrier_init as Barrier_init(a b c);
    PMPI_Bcast_init as Bcast_init(a b c d e f g);
    PMPI_Exscan_init as Exscan_init(a b c d e f g h);
    PMPI_Gather_init as Gather_init(a b c d e f g h i j);
    PMPI_Gatherv_init as Gatherv_init(a b c d e f g h i j k);
    PMPI_Reduce_init as Reduce_init(a b c d e f g h i);
    PMPI_Reduce_scatter_init as Reduce_scatter_init(a b c d e f g h);
    PMPI_Reduce_scatter_block_init as Reduce_scatter_block_init(a b c d e f g h);
    PMPI_Scan_init as Scan_init(a b c d e f g h);
    PMPI_Scatter_init as Scatter_init(a b c d e f g h i j);
    PMPI_Scatterv_init as Scatterv_init(a b c d e f g h i j k);
    PMPI_Neighbor_allgather_init as Neighbor_allgather_init(a b c d e f g h i);
    PMPI_Neighbor_allgatherv_init as Neighbor_allgatherv_init(a b c d e f g h i j);
    PMPI_Neighbor_alltoall_init as Neighbor_alltoall_init(a b c d e f g h i);
    PMPI_Neighbor_alltoallv_init as Neighbor_alltoallv_init(a b c d e f g h i j k);
    PMPI_Neighbor_alltoallw_init as Neighbor_alltoallw_init(a b c d e f g h i j k);
}
