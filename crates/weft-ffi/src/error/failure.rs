//! An error on its way out of an entry point.

use std::sync::Arc;

use weft_core::{Error, Result};

use super::errhandler::Errhandler;
use super::owner::Owner;
use crate::constants::Constant;
use crate::handle::{HandleClass, Id, Kind};
use crate::param::Out;

/// What an entry point returns when the error alone does not say how to report it.
pub struct Failure(pub(super) Box<Cause>);

pub(super) enum Cause {
    /// Goes to the handler that the function's arguments name.
    Error(Error),
    /// Goes to the handler of this object: the communicator of a request, say.
    ErrorOn(Error, Owner),
    /// One of several requests has failed. The handler is told how, and the caller gets
    /// `MPI_ERR_IN_STATUS`.
    InStatus(Failure),
    /// Is returned as it is. The tool interface has no handlers and no messages.
    Code(Constant),
}

impl Failure {
    /// Takes the handler that `object` has now, so its handle may be freed afterwards.
    #[cold]
    pub fn on<K: Kind>(object: Id<K>, error: Error) -> Self {
        Self(Box::new(Cause::ErrorOn(error, Owner::new(K::CLASS, object.code()))))
    }

    /// The handler is given `MPI_COMM_NULL`.
    #[cold]
    pub fn on_freed_comm(handler: Arc<Errhandler>, error: Error) -> Self {
        Self(Box::new(Cause::ErrorOn(error, Owner::without_object(HandleClass::Comm, handler))))
    }

    #[cold]
    pub fn in_status(self) -> Self {
        Self(Box::new(Cause::InStatus(self)))
    }

    /// Leaves a null handle where a constructor has met a death or a revocation.
    #[cold]
    pub fn clear<K: Kind>(&self, handle: Result<Out<K>>) {
        if let Cause::Error(error) | Cause::ErrorOn(error, _) = &*self.0
            && error.class().is_process_fault()
        {
            let _ = handle.and_then(|handle| handle.set(Id::<K>::NULL));
        }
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
