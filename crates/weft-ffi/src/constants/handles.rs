//! Built-in handles. The first of each kind is its null.

super::table::constants! {
    /// Communicators
    COMMS: Cast("MPI_Comm") {
        MPI_COMM_NULL = 0x100, 0x04000000;
        MPI_COMM_WORLD = 0x101, 0x44000000;
        MPI_COMM_SELF = 0x102, 0x44000001;
    }

    /// Groups
    GROUPS: Cast("MPI_Group") {
        MPI_GROUP_NULL = 0x108, 0x08000000;
        MPI_GROUP_EMPTY = 0x109, 0x48000000;
    }

    /// Windows
    WINDOWS: Cast("MPI_Win") {
        MPI_WIN_NULL = 0x110, 0x20000000;
    }

    /// Files
    FILES: Cast("MPI_File") {
        MPI_FILE_NULL = 0x118, 0;
    }

    /// Sessions
    SESSIONS: Cast("MPI_Session") {
        MPI_SESSION_NULL = 0x120, 0x38000000;
    }

    /// Matched messages
    MESSAGES: Cast("MPI_Message") {
        MPI_MESSAGE_NULL = 0x128, 0x2c000000;
        MPI_MESSAGE_NO_PROC = 0x129, 0x6c000000;
    }

    /// Info objects
    INFOS: Cast("MPI_Info") {
        MPI_INFO_NULL = 0x130, 0x1c000000;
        MPI_INFO_ENV = 0x131, 0x5c000001;
    }

    /// Error handlers
    ERRHANDLERS: Cast("MPI_Errhandler") {
        MPI_ERRHANDLER_NULL = 0x140, 0x14000000;
        MPI_ERRORS_ARE_FATAL = 0x141, 0x54000000;
        MPI_ERRORS_ABORT = 0x142, 0x54000003;
        MPI_ERRORS_RETURN = 0x143, 0x54000001;
    }

    /// Requests
    REQUESTS: Cast("MPI_Request") {
        MPI_REQUEST_NULL = 0x180, 0x2c000000;
    }

    /// Reduction operations
    OPS: Cast("MPI_Op") {
        MPI_OP_NULL = 0x020, 0x18000000;
        MPI_SUM = 0x021, 0x58000003;
        MPI_MIN = 0x022, 0x58000002;
        MPI_MAX = 0x023, 0x58000001;
        MPI_PROD = 0x024, 0x58000004;
        MPI_BAND = 0x028, 0x58000006;
        MPI_BOR = 0x029, 0x58000008;
        MPI_BXOR = 0x02a, 0x5800000a;
        MPI_LAND = 0x030, 0x58000005;
        MPI_LOR = 0x031, 0x58000007;
        MPI_LXOR = 0x032, 0x58000009;
        MPI_MINLOC = 0x038, 0x5800000b;
        MPI_MAXLOC = 0x039, 0x5800000c;
        MPI_REPLACE = 0x03c, 0x5800000d;
        MPI_NO_OP = 0x03d, 0x5800000e;
    }

    /// Datatypes
    DATATYPES: Cast("MPI_Datatype") {
        MPI_DATATYPE_NULL = 0x200, 0x0c000000;
        MPI_AINT = 0x201, 0x4c000843;
        MPI_COUNT = 0x202, 0x4c000845;
        MPI_OFFSET = 0x203, 0x4c000844;
        MPI_PACKED = 0x207, 0x4c00010f;
        MPI_SHORT = 0x208, 0x4c000203;
        MPI_INT = 0x209, 0x4c000405;
        MPI_LONG = 0x20a, 0x4c000807;
        MPI_LONG_LONG = 0x20b, 0x4c000809;
        MPI_LONG_LONG_INT = 0x20b, 0x4c000809;
        MPI_UNSIGNED_SHORT = 0x20c, 0x4c000204;
        MPI_UNSIGNED = 0x20d, 0x4c000406;
        MPI_UNSIGNED_LONG = 0x20e, 0x4c000808;
        MPI_UNSIGNED_LONG_LONG = 0x20f, 0x4c000819;
        MPI_FLOAT = 0x210, 0x4c00040a;
        MPI_C_FLOAT_COMPLEX = 0x212, 0x4c000840;
        MPI_C_COMPLEX = 0x212, 0x4c000840;
        MPI_CXX_FLOAT_COMPLEX = 0x213, 0x4c000834;
        MPI_DOUBLE = 0x214, 0x4c00080b;
        MPI_C_DOUBLE_COMPLEX = 0x216, 0x4c001041;
        MPI_CXX_DOUBLE_COMPLEX = 0x217, 0x4c001035;
        MPI_LOGICAL = 0x218, 0x4c00041d;
        MPI_INTEGER = 0x219, 0x4c00041b;
        MPI_REAL = 0x21a, 0x4c00041c;
        MPI_COMPLEX = 0x21b, 0x4c00081e;
        MPI_DOUBLE_PRECISION = 0x21c, 0x4c00081f;
        MPI_DOUBLE_COMPLEX = 0x21d, 0x4c001022;
        MPI_CHARACTER = 0x21e, 0x4c00011a;
        MPI_LONG_DOUBLE = 0x220, 0x4c00100c;
        MPI_C_LONG_DOUBLE_COMPLEX = 0x224, 0x4c002042;
        MPI_CXX_LONG_DOUBLE_COMPLEX = 0x225, 0x4c002036;
        MPI_FLOAT_INT = 0x228, 0x8c000000;
        MPI_DOUBLE_INT = 0x229, 0x8c000001;
        MPI_LONG_INT = 0x22a, 0x8c000002;
        MPI_2INT = 0x22b, 0x4c000816;
        MPI_SHORT_INT = 0x22c, 0x8c000003;
        MPI_LONG_DOUBLE_INT = 0x22d, 0x8c000004;
        MPI_2REAL = 0x230, 0x4c000821;
        MPI_2DOUBLE_PRECISION = 0x231, 0x4c001023;
        MPI_2INTEGER = 0x232, 0x4c000820;
        MPI_C_BOOL = 0x238, 0x4c00013f;
        MPI_CXX_BOOL = 0x239, 0x4c000133;
        MPI_WCHAR = 0x23c, 0x4c00040e;
        MPI_INT8_T = 0x240, 0x4c000137;
        MPI_UINT8_T = 0x241, 0x4c00013b;
        MPI_CHAR = 0x243, 0x4c000101;
        MPI_SIGNED_CHAR = 0x244, 0x4c000118;
        MPI_UNSIGNED_CHAR = 0x245, 0x4c000102;
        MPI_BYTE = 0x247, 0x4c00010d;
        MPI_INT16_T = 0x248, 0x4c000238;
        MPI_UINT16_T = 0x249, 0x4c00023c;
        MPI_INT32_T = 0x250, 0x4c000439;
        MPI_UINT32_T = 0x251, 0x4c00043d;
        MPI_INT64_T = 0x258, 0x4c00083a;
        MPI_UINT64_T = 0x259, 0x4c00083e;
        MPI_LOGICAL1 = 0x2c0, 0x4c000147;
        MPI_INTEGER1 = 0x2c1, 0x4c00012d;
        MPI_LOGICAL2 = 0x2c8, 0x4c000248;
        MPI_INTEGER2 = 0x2c9, 0x4c00022f;
        MPI_REAL2 = 0x2ca, 0x4c000226;
        MPI_LOGICAL4 = 0x2d0, 0x4c000449;
        MPI_INTEGER4 = 0x2d1, 0x4c000430;
        MPI_REAL4 = 0x2d2, 0x4c000427;
        MPI_COMPLEX4 = 0x2d3, 0x4c00042e;
        MPI_LOGICAL8 = 0x2d8, 0x4c00084a;
        MPI_INTEGER8 = 0x2d9, 0x4c000831;
        MPI_REAL8 = 0x2da, 0x4c000829;
        MPI_COMPLEX8 = 0x2db, 0x4c000828;
        MPI_LOGICAL16 = 0x2e0, 0x4c00104b;
        MPI_INTEGER16 = 0x2e1, 0x4c001032;
        MPI_REAL16 = 0x2e2, 0x4c00102b;
        MPI_COMPLEX16 = 0x2e3, 0x4c00102a;
        MPI_COMPLEX32 = 0x2eb, 0x4c00202c;
    }

    /// The attribute key that names nothing
    KEYVALS: Plain {
        MPI_KEYVAL_INVALID = 0, 0x24000000;
    }
}
