//! Environmental management.
