//! How ranks find each other: both ends of the PMI wire protocol.
