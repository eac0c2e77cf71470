//! Sequenced delivery between hosts.
