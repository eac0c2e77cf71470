//! `weft doctor`: what is wrong with [this host](host), with the [paths between hosts](cluster), or
//! in a [pasted report](paste). Each of the three gives a report with a list of [`Finding`]s.

pub mod about;
pub mod cluster;
pub mod host;
pub mod lossless;
pub mod paste;

mod counters;
mod fabrics;
mod finding;
mod words;

pub use finding::{Advice, Confidence, Finding, Level};
