//! An error on its way out of an entry point.

use weft_core::Error;

use super::owner::Owner;
use crate::constants::Constant;
use crate::handle::{Id, Kind};

/// What an entry point returns when the error alone does not say how to report it.
pub struct Failure(pub(super) Box<Cause>);

pub(super) enum Cause {
    /// Goes to the handler that the function's arguments name.
    Error(Error),
    /// Goes to the handler of this object: the communicator of a request, say.
    ErrorOn(Error, Owner),
    /// Is returned as it is. The tool interface has no handlers and no messages.
    Code(Constant),
}

impl Failure {
    /// Takes the handler that `object` has now, so its handle may be freed afterwards.
    #[cold]
    pub fn on<K: Kind>(object: Id<K>, error: Error) -> Self {
        Self(Box::new(Cause::ErrorOn(error, Owner::new(K::CLASS, object.code()))))
    }
}

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        Self(Box::new(Cause::Error(error)))
    }
}

impl From<Constant> for Failure {
    #[cold]
    fn from(code: Constant) -> Self {
        Self(Box::new(Cause::Code(code)))
    }
}
