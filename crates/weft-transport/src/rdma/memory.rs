//! Registered memory: the transport's own buffers, and the program's.
//!
//! | Module | Holds |
//! |---|---|
//! | `buffers` | The transport's own, which are registered as a rail or a connection is made |
//! | `region` | One registration, made and ended outside the engine's lock |
//! | `cache` | The program's buffers that stay registered between messages |
//! | `history` | Which buffers are worth caching |

pub mod buffers;
pub mod cache;
mod history;
pub mod region;
