//! Attribute caching for communicators, datatypes and windows (MPI 5.0, section 7.7).
//!
//! A callback may call MPI, even to change the attributes that are being copied or deleted, so no
//! lock is held while one runs. An attribute stays visible until its delete callback has succeeded.

use std::collections::BTreeMap;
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

#[derive(Debug, Default)]
struct List {
    by_age: BTreeMap<u64, Attribute>,
    /// The age of each key's newest attribute, by the key's address. Any older one is being deleted.
    ages: BTreeMap<usize, u64>,
    ever_added: u64,
}

impl List {
    fn newest(&self, keyval: &Arc<Keyval>) -> Option<(u64, &Attribute)> {
        self.ages.get(&Arc::as_ptr(keyval).addr()).map(|age| (*age, &self.by_age[age]))
    }

    fn add(&mut self, keyval: Arc<Keyval>, value: usize) {
        // Another thread, or a callback, may have set the key since its value was deleted.
        if let Some((age, Attribute { leaving: false, .. })) = self.newest(&keyval) {
            self.by_age.remove(&age);
        }
        self.ever_added += 1;
        self.ages.insert(Arc::as_ptr(&keyval).addr(), self.ever_added);
        self.by_age.insert(self.ever_added, Attribute { keyval, value, leaving: false });
    }

    /// Ends the deletion of an attribute. One that could not be deleted stays, unless it is replaced.
    fn end_deletion(&mut self, age: u64, keyval: &Arc<Keyval>, succeeded: bool) {
        let is_newest = self.newest(keyval).is_some_and(|(newest, _)| newest == age);
        if is_newest && !succeeded {
            self.by_age.entry(age).and_modify(|attribute| attribute.leaving = false);
            return;
        }
        self.by_age.remove(&age);
        if is_newest {
            self.ages.remove(&Arc::as_ptr(keyval).addr());
        }
    }
}

/// One object's attributes. Dropping them runs no callback: call [`Self::clear`].
#[derive(Debug, Default)]
pub struct Attributes(Mutex<List>);

impl Attributes {
    pub const fn new() -> Self {
        Self(Mutex::new(List { by_age: BTreeMap::new(), ages: BTreeMap::new(), ever_added: 0 }))
    }

    pub fn get(&self, keyval: &Arc<Keyval>) -> Option<usize> {
        self.list().newest(keyval).map(|(_, found)| found.value)
    }

    /// Deletes the key's present value first. If that fails, the present value stays.
    pub fn set(&self, owner: Owner, keyval: &Arc<Keyval>, value: usize) -> Result<()> {
        self.delete(owner, keyval)?;
        self.list().add(keyval.clone(), value);
        Ok(())
    }

    /// Deleting an attribute that is not set does nothing. If the callback fails, the value stays.
    pub fn delete(&self, owner: Owner, keyval: &Arc<Keyval>) -> Result<()> {
        self.delete_one(owner, |list| list.newest(keyval).map(|(age, _)| age)).map(drop)
    }

    /// Deletes every attribute, newest first, as the standard demands for `MPI_COMM_SELF`. Stops at
    /// the first callback that fails; the owner must then stay alive.
    pub fn clear(&self, owner: Owner) -> Result<()> {
        let newest = |list: &List| Some(*list.by_age.iter().rfind(|(_, it)| !it.leaving)?.0);
        while self.delete_one(owner, newest)? {}
        Ok(())
    }

    /// Runs the copy callbacks, oldest first, for a new duplicate of `owner`. If one fails, the
    /// copies made so far are deleted again, and the caller must discard the duplicate.
    pub fn copy_to(&self, owner: Owner, duplicate: &Self, duplicate_owner: Owner) -> Result<()> {
        let keyvals: Vec<_> =
            self.list().by_age.values().map(|found| found.keyval.clone()).collect();
        for keyval in keyvals {
            let Some(value) = self.get(&keyval) else { continue };
            match (keyval.copy)(owner, value) {
                Ok(Some(value)) => duplicate.list().add(keyval, value),
                Ok(None) => {}
                Err(error) => return duplicate.clear(duplicate_owner).and(Err(error)),
            }
        }
        Ok(())
    }

    /// Deletes the attribute whose age `choose` gives. False if there is none, or it is being deleted.
    fn delete_one(&self, owner: Owner, choose: impl Fn(&List) -> Option<u64>) -> Result<bool> {
        let mut list = self.list();
        let Some(age) = choose(&list) else { return Ok(false) };
        let Some(found) = list.by_age.get_mut(&age).filter(|it| !it.leaving) else {
            return Ok(false);
        };
        found.leaving = true;
        let (keyval, value) = (found.keyval.clone(), found.value);
        drop(list);
        let outcome = (keyval.delete)(owner, value);
        self.list().end_deletion(age, &keyval, outcome.is_ok());
        outcome.map(|()| true)
    }

    fn list(&self) -> MutexGuard<'_, List> {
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
