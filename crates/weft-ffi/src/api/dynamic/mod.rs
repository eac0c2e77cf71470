//! Process creation and connection.

pub mod connect;
pub mod names;
pub mod spawn;
pub mod state;
