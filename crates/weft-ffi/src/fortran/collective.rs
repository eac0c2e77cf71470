//! Nonblocking and persistent collectives on copies of array sections.

use std::sync::{Arc, Mutex};

use weft_core::process::{Process, Status};

use super::section::Copied;
use crate::prelude::*;

/// A collective and the copies that it works on.
struct Operation {
    process: &'static Process,
    request: Request,
    is_persistent: bool,
    copies: Mutex<Vec<Copied>>,
}

/// Replaces the request with one that also moves the data between the sections and their copies.
pub fn adopt(request: Out<Request>, copies: Vec<Copied>, is_persistent: bool) -> Result<()> {
    let (process, inner) = (&**process()?, request.get().get()?);
    let context = process.requests.context_of(inner)?;
    let operation =
        Arc::new(Operation { process, request: inner, is_persistent, copies: Mutex::new(copies) });
    request.set(if is_persistent {
        process.requests.persistent(context, move |requests| {
            operation.for_each_copy(Copied::refresh);
            operation.for_each_copy(Copied::watch);
            requests.start(inner)?;
            Ok(requests.spawn(context, operation.clone().finish()))
        })
    } else {
        process.requests.spawn(context, operation.finish())
    })
}

impl Operation {
    fn for_each_copy(&self, action: impl FnMut(&mut Copied)) {
        self.copies.lock().unwrap().iter_mut().for_each(action);
    }

    async fn finish(self: Arc<Self>) -> Result<Status> {
        let (completion, _) = self.process.requests.wait_async(self.request).await?;
        self.for_each_copy(|copy| copy.write_back());
        completion.error.map_or(Ok(completion.status), Err)
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if self.is_persistent {
            // Only a request that has been freed already can fail, and nobody else has this one.
            let _ = self.process.requests.free(self.request);
        }
    }
}
