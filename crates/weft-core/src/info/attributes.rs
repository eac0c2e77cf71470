//! Attribute caching for communicators, datatypes and windows (MPI 5.0, section 7.7).
//!
//! A callback may call MPI, even to change the attributes that are being copied or deleted, so no
//! lock is held while one runs. An attribute stays visible until its delete callback has succeeded.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::Result;
use crate::mutex::lock;

/// The binding's name for the object that holds an attribute. It is only passed on to callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub usize);

type CopyCallback = dyn Fn(Owner, usize) -> Result<Option<usize>> + Send + Sync;
type DeleteCallback = dyn Fn(Owner, usize) -> Result<()> + Send + Sync;

/// An attribute key. Attributes keep theirs alive.
pub struct Keyval {
    copy: Box<CopyCallback>,
    delete: Box<DeleteCallback>,
}

impl Keyval {
    /// `copy` gives the value for a duplicate of the owner, or `None` to leave the attribute out.
    pub fn new(
        copy: impl Fn(Owner, usize) -> Result<Option<usize>> + Send + Sync + 'static,
        delete: impl Fn(Owner, usize) -> Result<()> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { copy: Box::new(copy), delete: Box::new(delete) })
    }
}

impl fmt::Debug for Keyval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Keyval at {self:p}")
    }
}

#[derive(Debug)]
struct Attribute {
    keyval: Arc<Keyval>,
    value: usize,
    /// Its delete callback is running, and must not be entered a second time.
    leaving: bool,
}

/// One object's attributes, oldest first. Dropping them runs no callback: call [`Self::clear`].
#[derive(Debug, Default)]
pub struct Attributes(Mutex<Vec<Attribute>>);

impl Attributes {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, keyval: &Arc<Keyval>) -> Option<usize> {
        let list = self.list();
        list.iter().rfind(|found| Arc::ptr_eq(&found.keyval, keyval)).map(|found| found.value)
    }

    /// Deletes the key's present value first. If that fails, the present value stays.
    pub fn set(&self, owner: Owner, keyval: &Arc<Keyval>, value: usize) -> Result<()> {
        self.delete(owner, keyval)?;
        let mut list = self.list();
        // Another thread, or the callback, may have set the key meanwhile.
        list.retain(|found| found.leaving || !Arc::ptr_eq(&found.keyval, keyval));
        list.push(Attribute { keyval: keyval.clone(), value, leaving: false });
        Ok(())
    }

    /// Deleting an attribute that is not set does nothing. If the callback fails, the value stays.
    pub fn delete(&self, owner: Owner, keyval: &Arc<Keyval>) -> Result<()> {
        self.delete_newest(owner, |found| Arc::ptr_eq(found, keyval)).map(drop)
    }

    /// Deletes every attribute, newest first, as the standard demands for `MPI_COMM_SELF`. Stops at
    /// the first callback that fails; the owner must then stay alive.
    pub fn clear(&self, owner: Owner) -> Result<()> {
        while self.delete_newest(owner, |_| true)? {}
        Ok(())
    }

    /// Runs the copy callbacks, oldest first, for a new duplicate of `owner`. If one fails, the
    /// copies made so far are deleted again, and the caller must discard the duplicate.
    pub fn copy_to(&self, owner: Owner, duplicate: &Self, duplicate_owner: Owner) -> Result<()> {
        let keyvals: Vec<_> = self.list().iter().map(|found| found.keyval.clone()).collect();
        for keyval in keyvals {
            let Some(value) = self.get(&keyval) else { continue };
            match (keyval.copy)(owner, value) {
                Ok(Some(value)) => {
                    duplicate.list().push(Attribute { keyval, value, leaving: false });
                }
                Ok(None) => {}
                Err(error) => return duplicate.clear(duplicate_owner).and(Err(error)),
            }
        }
        Ok(())
    }

    /// Whether there was such an attribute.
    fn delete_newest(&self, owner: Owner, wanted: impl Fn(&Arc<Keyval>) -> bool) -> Result<bool> {
        let (keyval, value) =
            match self.list().iter_mut().rfind(|found| !found.leaving && wanted(&found.keyval)) {
                Some(found) => {
                    found.leaving = true;
                    (found.keyval.clone(), found.value)
                }
                None => return Ok(false),
            };
        let outcome = (keyval.delete)(owner, value);
        self.list().retain_mut(|found| {
            let ours = found.leaving && found.value == value && Arc::ptr_eq(&found.keyval, &keyval);
            found.leaving &= !ours;
            !(ours && outcome.is_ok())
        });
        outcome.map(|()| true)
    }

    fn list(&self) -> MutexGuard<'_, Vec<Attribute>> {
        lock(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    const OLD: Owner = Owner(1);
    const NEW: Owner = Owner(2);
    const NO_COPY: usize = 13;
    const NO_DELETE: usize = 66;

    type Log = Arc<Mutex<Vec<(Owner, usize)>>>;

    /// Copies add 100, and deletions are logged.
    fn keyval(log: &Log) -> Arc<Keyval> {
        let log = log.clone();
        Keyval::new(
            |_, value| match value {
                NO_COPY => Err(Error::from_callback(7, "copy")),
                _ => Ok(Some(value + 100)),
            },
            move |owner, value| {
                log.lock().unwrap().push((owner, value));
                if value == NO_DELETE { Err(Error::from_callback(8, "delete")) } else { Ok(()) }
            },
        )
    }

    #[test]
    fn clearing_goes_newest_first_and_replacing_renews() {
        let (log, attributes) = (Log::default(), Attributes::new());
        let (first, second) = (keyval(&log), keyval(&log));
        attributes.set(OLD, &first, 1).unwrap();
        attributes.set(OLD, &second, 2).unwrap();
        attributes.set(OLD, &first, 3).unwrap();
        attributes.clear(OLD).unwrap();
        assert_eq!(*log.lock().unwrap(), [(OLD, 1), (OLD, 3), (OLD, 2)]);
        assert_eq!(attributes.get(&first), None);
    }

    #[test]
    fn a_failed_delete_keeps_the_value() {
        let (key, attributes) = (keyval(&Log::default()), Attributes::new());
        attributes.set(OLD, &key, NO_DELETE).unwrap();
        assert_eq!(attributes.set(OLD, &key, 1).unwrap_err().user_code(), Some(8));
        assert_eq!(attributes.clear(OLD).unwrap_err().user_code(), Some(8));
        assert_eq!(attributes.get(&key), Some(NO_DELETE));
    }

    #[test]
    fn a_failed_copy_deletes_the_earlier_copies() {
        let (log, original, duplicate) = (Log::default(), Attributes::new(), Attributes::new());
        original.set(OLD, &keyval(&log), 1).unwrap();
        original.set(OLD, &keyval(&log), NO_COPY).unwrap();
        assert_eq!(original.copy_to(OLD, &duplicate, NEW).unwrap_err().user_code(), Some(7));
        assert_eq!(*log.lock().unwrap(), [(NEW, 101)]);
    }

    #[test]
    fn a_delete_callback_may_clear_its_owner() {
        let (log, attributes) = (Log::default(), Arc::new(Attributes::new()));
        let inner = attributes.clone();
        let clearing = Keyval::new(|_, _| Ok(None), move |owner, _| inner.clear(owner));
        attributes.set(OLD, &keyval(&log), 1).unwrap();
        attributes.set(OLD, &clearing, 2).unwrap();
        attributes.clear(OLD).unwrap();
        assert_eq!(*log.lock().unwrap(), [(OLD, 1)]);
        assert_eq!(attributes.get(&clearing), None);
    }
}
