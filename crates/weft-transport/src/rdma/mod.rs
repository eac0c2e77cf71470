//! Reliable connections over verbs devices.
