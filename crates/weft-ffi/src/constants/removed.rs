//! Constants that MPI 3.0 removed. The standard ABI has no value for them, so its column is -1.

super::table::constants! {
    /// Markers of a datatype's bounds
    MARKERS: Cast("MPI_Datatype") {
        MPI_LB = -1, 0x4c000010;
        MPI_UB = -1, 0x4c000011;
    }
}
