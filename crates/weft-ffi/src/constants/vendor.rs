//! Constants that are not in MPI 5.0. The standard ABI has no value for them, so the first column
//! is a code of Weft's choosing. A vendor that lacks a datatype has its null handle here.

super::table::constants! {
    /// Datatypes. MPI-1's markers of bounds and Open MPI's complex pairs lead to no object
    DATATYPES: Cast("MPI_Datatype") {
        MPI_LB = 0x2f0, 0x4c000010, 4;
        MPI_UB = 0x2f1, 0x4c000011, 3;
        MPI_2COMPLEX = 0x2f2, 0x0c000000, 26;
        MPI_2DOUBLE_COMPLEX = 0x2f3, 0x0c000000, 27;
        MPIX_C_FLOAT16 = 0x2f4, 0x4c000246, 74;
        MPIX_BFLOAT16 = 0x2f5, 0x4c00024c, 0;
    }

    /// The error classes of fault tolerance
    FAULT_CLASSES: Plain {
        MPI_ERR_PROC_FAILED = 101, 101, 75;
        MPI_ERR_PROC_FAILED_PENDING = 102, 102, 76;
        MPI_ERR_REVOKED = 103, 103, 77;
    }

    /// The attribute that tells whether a job outlives its ranks
    FAULT_KEYS: Plain {
        MPI_FT = 599, 0x6440000f, 12;
    }
}

/// The constants of fault tolerance. Programs spell each with `MPI_` or with `MPIX_`.
pub fn fault_tolerance() -> impl Iterator<Item = (String, i32)> {
    FAULT_CLASSES.constants.iter().chain(FAULT_KEYS.constants).flat_map(|constant| {
        ["MPI", "MPIX"].map(|start| (constant.name.replacen("MPI", start, 1), constant.code()))
    })
}
