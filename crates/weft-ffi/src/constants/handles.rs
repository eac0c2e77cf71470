//! Built-in handles. The first of each kind is its null.
//!
//! Open MPI's column has their numbers in Fortran. `abi/openmpi` has the objects that C names.

super::table::constants! {
    /// Communicators
    COMMS: Cast("MPI_Comm") {
        MPI_COMM_NULL = 0x100, 0x04000000, 2;
        MPI_COMM_WORLD = 0x101, 0x44000000, 0;
        MPI_COMM_SELF = 0x102, 0x44000001, 1;
    }

    /// Groups
    GROUPS: Cast("MPI_Group") {
        MPI_GROUP_NULL = 0x108, 0x08000000, 0;
        MPI_GROUP_EMPTY = 0x109, 0x48000000, 1;
    }

    /// Windows
    WINDOWS: Cast("MPI_Win") {
        MPI_WIN_NULL = 0x110, 0x20000000, 0;
    }

    /// Files
    FILES: Cast("MPI_File") {
        MPI_FILE_NULL = 0x118, 0, 0;
    }

    /// Sessions
    SESSIONS: Cast("MPI_Session") {
        MPI_SESSION_NULL = 0x120, 0x38000000, 0;
    }

    /// Matched messages
    MESSAGES: Cast("MPI_Message") {
        MPI_MESSAGE_NULL = 0x128, 0x2c000000, 0;
        MPI_MESSAGE_NO_PROC = 0x129, 0x6c000000, 1;
    }

    /// Info objects
    INFOS: Cast("MPI_Info") {
        MPI_INFO_NULL = 0x130, 0x1c000000, 0;
        MPI_INFO_ENV = 0x131, 0x5c000001, 1;
    }

    /// Error handlers
    ERRHANDLERS: Cast("MPI_Errhandler") {
        MPI_ERRHANDLER_NULL = 0x140, 0x14000000, 0;
        MPI_ERRORS_ARE_FATAL = 0x141, 0x54000000, 1;
        MPI_ERRORS_ABORT = 0x142, 0x54000003, 3;
        MPI_ERRORS_RETURN = 0x143, 0x54000001, 2;
    }

    /// Requests
    REQUESTS: Cast("MPI_Request") {
        MPI_REQUEST_NULL = 0x180, 0x2c000000, 0;
    }

    /// Reduction operations
    OPS: Cast("MPI_Op") {
        MPI_OP_NULL = 0x020, 0x18000000, 0;
        MPI_SUM = 0x021, 0x58000003, 3;
        MPI_MIN = 0x022, 0x58000002, 2;
        MPI_MAX = 0x023, 0x58000001, 1;
        MPI_PROD = 0x024, 0x58000004, 4;
        MPI_BAND = 0x028, 0x58000006, 6;
        MPI_BOR = 0x029, 0x58000008, 8;
        MPI_BXOR = 0x02a, 0x5800000a, 10;
        MPI_LAND = 0x030, 0x58000005, 5;
        MPI_LOR = 0x031, 0x58000007, 7;
        MPI_LXOR = 0x032, 0x58000009, 9;
        MPI_MINLOC = 0x038, 0x5800000b, 12;
        MPI_MAXLOC = 0x039, 0x5800000c, 11;
        MPI_REPLACE = 0x03c, 0x5800000d, 13;
        MPI_NO_OP = 0x03d, 0x5800000e, 14;
    }

    /// Datatypes
    DATATYPES: Cast("MPI_Datatype") {
        MPI_DATATYPE_NULL = 0x200, 0x0c000000, 0;
        MPI_AINT = 0x201, 0x4c000843, 66;
        MPI_COUNT = 0x202, 0x4c000845, 72;
        MPI_OFFSET = 0x203, 0x4c000844, 67;
        MPI_PACKED = 0x207, 0x4c00010f, 2;
        MPI_SHORT = 0x208, 0x4c000203, 37;
        MPI_INT = 0x209, 0x4c000405, 39;
        MPI_LONG = 0x20a, 0x4c000807, 41;
        MPI_LONG_LONG = 0x20b, 0x4c000809, 43;
        MPI_LONG_LONG_INT = 0x20b, 0x4c000809, 43;
        MPI_UNSIGNED_SHORT = 0x20c, 0x4c000204, 38;
        MPI_UNSIGNED = 0x20d, 0x4c000406, 40;
        MPI_UNSIGNED_LONG = 0x20e, 0x4c000808, 42;
        MPI_UNSIGNED_LONG_LONG = 0x20f, 0x4c000819, 44;
        MPI_FLOAT = 0x210, 0x4c00040a, 45;
        MPI_C_FLOAT_COMPLEX = 0x212, 0x4c000840, 69;
        MPI_C_COMPLEX = 0x212, 0x4c000840, 69;
        MPI_CXX_FLOAT_COMPLEX = 0x213, 0x4c000834, 55;
        MPI_DOUBLE = 0x214, 0x4c00080b, 46;
        MPI_C_DOUBLE_COMPLEX = 0x216, 0x4c001041, 70;
        MPI_CXX_DOUBLE_COMPLEX = 0x217, 0x4c001035, 56;
        MPI_LOGICAL = 0x218, 0x4c00041d, 6;
        MPI_INTEGER = 0x219, 0x4c00041b, 7;
        MPI_REAL = 0x21a, 0x4c00041c, 13;
        MPI_COMPLEX = 0x21b, 0x4c00081e, 18;
        MPI_DOUBLE_PRECISION = 0x21c, 0x4c00081f, 17;
        MPI_DOUBLE_COMPLEX = 0x21d, 0x4c001022, 22;
        MPI_CHARACTER = 0x21e, 0x4c00011a, 5;
        MPI_LONG_DOUBLE = 0x220, 0x4c00100c, 47;
        MPI_C_LONG_DOUBLE_COMPLEX = 0x224, 0x4c002042, 71;
        MPI_CXX_LONG_DOUBLE_COMPLEX = 0x225, 0x4c002036, 57;
        MPI_FLOAT_INT = 0x228, 0x8c000000, 48;
        MPI_DOUBLE_INT = 0x229, 0x8c000001, 49;
        MPI_LONG_INT = 0x22a, 0x8c000002, 51;
        MPI_2INT = 0x22b, 0x4c000816, 52;
        MPI_SHORT_INT = 0x22c, 0x8c000003, 53;
        MPI_LONG_DOUBLE_INT = 0x22d, 0x8c000004, 50;
        MPI_2REAL = 0x230, 0x4c000821, 23;
        MPI_2DOUBLE_PRECISION = 0x231, 0x4c001023, 24;
        MPI_2INTEGER = 0x232, 0x4c000820, 25;
        MPI_C_BOOL = 0x238, 0x4c00013f, 68;
        MPI_CXX_BOOL = 0x239, 0x4c000133, 54;
        MPI_WCHAR = 0x23c, 0x4c00040e, 33;
        MPI_INT8_T = 0x240, 0x4c000137, 58;
        MPI_UINT8_T = 0x241, 0x4c00013b, 59;
        MPI_CHAR = 0x243, 0x4c000101, 34;
        MPI_SIGNED_CHAR = 0x244, 0x4c000118, 36;
        MPI_UNSIGNED_CHAR = 0x245, 0x4c000102, 35;
        MPI_BYTE = 0x247, 0x4c00010d, 1;
        MPI_INT16_T = 0x248, 0x4c000238, 60;
        MPI_UINT16_T = 0x249, 0x4c00023c, 61;
        MPI_INT32_T = 0x250, 0x4c000439, 62;
        MPI_UINT32_T = 0x251, 0x4c00043d, 63;
        MPI_INT64_T = 0x258, 0x4c00083a, 64;
        MPI_UINT64_T = 0x259, 0x4c00083e, 65;
        MPI_LOGICAL1 = 0x2c0, 0x4c000147, 29;
        MPI_INTEGER1 = 0x2c1, 0x4c00012d, 8;
        MPI_LOGICAL2 = 0x2c8, 0x4c000248, 30;
        MPI_INTEGER2 = 0x2c9, 0x4c00022f, 9;
        MPI_REAL2 = 0x2ca, 0x4c000226, 28;
        MPI_LOGICAL4 = 0x2d0, 0x4c000449, 31;
        MPI_INTEGER4 = 0x2d1, 0x4c000430, 10;
        MPI_REAL4 = 0x2d2, 0x4c000427, 14;
        MPI_COMPLEX4 = 0x2d3, 0x4c00042e, 73;
        MPI_LOGICAL8 = 0x2d8, 0x4c00084a, 32;
        MPI_INTEGER8 = 0x2d9, 0x4c000831, 11;
        MPI_REAL8 = 0x2da, 0x4c000829, 15;
        MPI_COMPLEX8 = 0x2db, 0x4c000828, 19;
        MPI_LOGICAL16 = 0x2e0, 0x4c00104b, 77;
        MPI_INTEGER16 = 0x2e1, 0x4c001032, 12;
        MPI_REAL16 = 0x2e2, 0x4c00102b, 16;
        MPI_COMPLEX16 = 0x2e3, 0x4c00102a, 20;
        MPI_COMPLEX32 = 0x2eb, 0x4c00202c, 21;
    }

    /// The attribute key that names nothing
    KEYVALS: Plain {
        MPI_KEYVAL_INVALID = 0, 0x24000000, -1;
    }
}
