//! Constants of the tool interface, `MPI_T`.

super::table::constants! {
    /// Enumerations
    ENUMS: Cast("MPI_T_enum") {
        MPI_T_ENUM_NULL = 0, 0, 0;
    }

    /// Control variable handles
    CVAR_HANDLES: Cast("MPI_T_cvar_handle") {
        MPI_T_CVAR_HANDLE_NULL = 0, 0, 0;
    }

    /// Performance experiment sessions
    PVAR_SESSIONS: Cast("MPI_T_pvar_session") {
        MPI_T_PVAR_SESSION_NULL = 0, 0, 0;
    }

    /// Performance variable handles
    PVAR_HANDLES: Cast("MPI_T_pvar_handle") {
        MPI_T_PVAR_HANDLE_NULL = 0, 0, 0;
        MPI_T_PVAR_ALL_HANDLES = 1, 1, -1;
    }

    /// What an event callback may be asked to tolerate
    CALLBACK_SAFETY: Enum("MPI_T_cb_safety") {
        MPI_T_CB_REQUIRE_NONE = 0, 0, 0;
        MPI_T_CB_REQUIRE_MPI_RESTRICTED = 3, 1, 1;
        MPI_T_CB_REQUIRE_THREAD_SAFE = 15, 2, 2;
        MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE = 63, 3, 3;
    }

    /// Order of events from one source
    SOURCE_ORDERS: Enum("MPI_T_source_order") {
        MPI_T_SOURCE_ORDERED = 1, 0, 0;
        MPI_T_SOURCE_UNORDERED = 2, 1, 1;
    }

    /// Audience and detail of a variable
    VERBOSITIES: Plain {
        MPI_T_VERBOSITY_USER_BASIC = 9, 221, 0;
        MPI_T_VERBOSITY_USER_DETAIL = 10, 222, 1;
        MPI_T_VERBOSITY_USER_ALL = 12, 223, 2;
        MPI_T_VERBOSITY_TUNER_BASIC = 17, 224, 3;
        MPI_T_VERBOSITY_TUNER_DETAIL = 18, 225, 4;
        MPI_T_VERBOSITY_TUNER_ALL = 20, 226, 5;
        MPI_T_VERBOSITY_MPIDEV_BASIC = 33, 227, 6;
        MPI_T_VERBOSITY_MPIDEV_DETAIL = 34, 228, 7;
        MPI_T_VERBOSITY_MPIDEV_ALL = 36, 229, 8;
    }

    /// Kind of object that a variable describes
    BINDINGS: Plain {
        MPI_T_BIND_NO_OBJECT = 1, 9700, 0;
        MPI_T_BIND_MPI_COMM = 2, 9701, 1;
        MPI_T_BIND_MPI_DATATYPE = 3, 9702, 2;
        MPI_T_BIND_MPI_ERRHANDLER = 4, 9703, 3;
        MPI_T_BIND_MPI_FILE = 5, 9704, 4;
        MPI_T_BIND_MPI_GROUP = 6, 9705, 5;
        MPI_T_BIND_MPI_OP = 7, 9706, 6;
        MPI_T_BIND_MPI_REQUEST = 8, 9707, 7;
        MPI_T_BIND_MPI_WIN = 9, 9708, 8;
        MPI_T_BIND_MPI_MESSAGE = 10, 9709, 9;
        MPI_T_BIND_MPI_INFO = 11, 9710, 10;
        MPI_T_BIND_MPI_SESSION = 12, 9711, 11;
    }

    /// Who may change a control variable
    SCOPES: Plain {
        MPI_T_SCOPE_CONSTANT = 1, 60438, 0;
        MPI_T_SCOPE_READONLY = 2, 60439, 1;
        MPI_T_SCOPE_LOCAL = 3, 60440, 2;
        MPI_T_SCOPE_GROUP = 4, 60441, 3;
        MPI_T_SCOPE_GROUP_EQ = 5, 60442, 4;
        MPI_T_SCOPE_ALL = 6, 60443, 5;
        MPI_T_SCOPE_ALL_EQ = 7, 60444, 6;
    }

    /// Classes of performance variable
    PVAR_CLASSES: Plain {
        MPI_T_PVAR_CLASS_STATE = 1, 240, 0;
        MPI_T_PVAR_CLASS_LEVEL = 2, 241, 1;
        MPI_T_PVAR_CLASS_SIZE = 3, 242, 2;
        MPI_T_PVAR_CLASS_PERCENTAGE = 4, 243, 3;
        MPI_T_PVAR_CLASS_HIGHWATERMARK = 5, 244, 4;
        MPI_T_PVAR_CLASS_LOWWATERMARK = 6, 245, 5;
        MPI_T_PVAR_CLASS_COUNTER = 7, 246, 6;
        MPI_T_PVAR_CLASS_AGGREGATE = 8, 247, 7;
        MPI_T_PVAR_CLASS_TIMER = 9, 248, 8;
        MPI_T_PVAR_CLASS_GENERIC = 10, 249, 9;
    }
}
