//! Datatypes as the arguments of the program's callbacks.

use crate::prelude::*;

/// Runs `work` with a handle of `datatype` to give a callback: `known` if the program has not
/// freed it meanwhile, and otherwise one that lasts only that long.
pub fn with_handle<T>(
    datatype: &Datatype,
    known: Id<Datatype>,
    work: impl FnOnce(Id<Datatype>) -> T,
) -> Result<T> {
    if known.get().is_some_and(|found| found.is(datatype)) {
        return Ok(work(known));
    }
    let lent = Id::register(datatype.clone())?;
    let result = work(lent);
    lent.release();
    Ok(result)
}
