//! The warnings that a rank can give, as data, and their wording.
//!
//! A [`Warning`] travels from the layer that raises it to the launcher, which merges those of all
//! ranks by their [`Scope`]. Only the process that prints one calls [`Warning::explain`].

mod explanation;
mod scope;
mod warning;
mod wording;

pub use explanation::{Explanation, Label};
pub use scope::{Cause, Scope};
pub use warning::{PathChange, Port, RankOnHost, RdmaPath, Warning};
pub use wording::{BLACK_HOLE, NO_NETWORK, outage_suffix};
