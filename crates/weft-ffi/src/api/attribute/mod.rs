//! Attribute caching.
