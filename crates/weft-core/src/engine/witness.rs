//! What lets a checker follow a request. Without one, none of this runs.

use std::sync::Arc;

use super::request::Request;
use crate::Result;

/// Is told what the program does with a request, and is dropped when the handle is gone.
pub trait Witness: Send + Sync {
    /// Whether a request that is complete must still seem pending. The engine is locked.
    fn holds_back(&self) -> bool;

    /// `start` starts a persistent request.
    fn start(&self, start: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// The program is about to try to cancel it.
    fn cancel(&self);

    /// The program has learnt that it is complete, perhaps not for the first time.
    fn end(&self);
}

/// The work of a request that stands for another.
#[derive(Clone)]
pub struct Witnessed {
    pub inner: Request,
    pub witness: Arc<dyn Witness>,
}
