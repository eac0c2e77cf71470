//! The objects of one class of handle.
//!
//! Slots sit in chunks that never move and are never freed, so a look-up is three loads and a
//! comparison, with no lock, and any bit pattern is safe to look up.

use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering};

use weft_core::{Result, error};

use super::class::HandleClass;

const SLOTS: u32 = 1 << 22;
const GENERATIONS: u32 = 16;
const CHUNK_SLOTS: usize = 2048;

/// A freed slot waits behind this many others, so that a stale handle is recognised for a thousand
/// frees although a handle has room for few generations.
const QUARANTINE: usize = 64;

#[derive(Default)]
struct Slot {
    /// Zero while vacant.
    code: AtomicI32,
    /// While vacant: the generation and slot of the next vacancy.
    next_freed: AtomicU32,
    object: AtomicPtr<()>,
}

/// Maps codes to pointers. [`Id`](super::Id) gives the pointers their type.
pub(super) struct Table {
    chunks: [AtomicPtr<Slot>; SLOTS as usize / CHUNK_SLOTS],
    vacancies: Mutex<Vacancies>,
}

/// Freed slots form a queue, each known by the generation that it will have next.
struct Vacancies {
    first_unused: u32,
    freed: usize,
    oldest: u32,
    newest: u32,
}

static TABLES: [Table; HandleClass::ALL.len()] = [const { Table::new() }; _];

impl Table {
    #[inline]
    pub(super) fn of(class: HandleClass) -> &'static Self {
        &TABLES[class as usize]
    }

    const fn new() -> Self {
        Self {
            chunks: [const { AtomicPtr::new(ptr::null_mut()) }; _],
            vacancies: Mutex::new(Vacancies { first_unused: 0, freed: 0, oldest: 0, newest: 0 }),
        }
    }

    #[inline]
    fn slot(&self, code: i32) -> Option<&Slot> {
        let index = (code as u32 % SLOTS) as usize;
        let chunk = NonNull::new(self.chunks[index / CHUNK_SLOTS].load(Ordering::Acquire))?;
        // SAFETY: a published chunk has `CHUNK_SLOTS` slots and is never freed.
        Some(unsafe { chunk.add(index % CHUNK_SLOTS).as_ref() })
    }

    fn used_slot(&self, payload: u32) -> &Slot {
        self.slot(payload as i32).expect("a slot's chunk is made before it is handed out")
    }

    #[inline]
    fn taken_slot(&self, code: i32) -> Option<&Slot> {
        self.slot(code).filter(|slot| slot.code.load(Ordering::Acquire) == code)
    }

    /// The object of a handle made at run time, which means a negative `code`.
    #[inline]
    pub(super) fn get(&self, code: i32) -> Option<NonNull<()>> {
        NonNull::new(self.taken_slot(code)?.object.load(Ordering::Relaxed))
    }

    pub(super) fn insert(&self, class: HandleClass, object: *const ()) -> Result<i32> {
        let mut vacancies = self.vacancies.lock().unwrap();
        let payload = if vacancies.freed > QUARANTINE || vacancies.first_unused == SLOTS {
            let full = || error!(NoMem, "{SLOTS} {} handles are in use, the most", class.noun());
            vacancies.freed = vacancies.freed.checked_sub(1).ok_or_else(full)?;
            let oldest = vacancies.oldest;
            vacancies.oldest = self.used_slot(oldest).next_freed.load(Ordering::Relaxed);
            oldest
        } else {
            let index = vacancies.first_unused as usize;
            if index.is_multiple_of(CHUNK_SLOTS) {
                let chunk: Vec<Slot> = (0..CHUNK_SLOTS).map(|_| Slot::default()).collect();
                self.chunks[index / CHUNK_SLOTS]
                    .store(chunk.leak().as_mut_ptr(), Ordering::Release);
            }
            vacancies.first_unused += 1;
            index as u32
        };
        let code = class.code(payload);
        let slot = self.used_slot(payload);
        slot.object.store(object.cast_mut(), Ordering::Relaxed);
        slot.code.store(code, Ordering::Release);
        Ok(code)
    }

    pub(super) fn remove(&self, code: i32) -> Option<NonNull<()>> {
        let mut vacancies = self.vacancies.lock().unwrap();
        let slot = self.taken_slot(code)?;
        slot.code.store(0, Ordering::Relaxed);
        let payload = (code as u32).wrapping_add(SLOTS) % (SLOTS * GENERATIONS);
        match vacancies.freed {
            0 => vacancies.oldest = payload,
            _ => self.used_slot(vacancies.newest).next_freed.store(payload, Ordering::Relaxed),
        }
        vacancies.newest = payload;
        vacancies.freed += 1;
        NonNull::new(slot.object.swap(ptr::null_mut(), Ordering::Relaxed))
    }

    /// The code of the first object that passes `test`. Nothing is removed while it runs.
    pub(super) fn find(&self, test: &mut dyn FnMut(NonNull<()>) -> bool) -> Option<i32> {
        let vacancies = self.vacancies.lock().unwrap();
        (0..vacancies.first_unused as i32)
            .filter_map(|index| Some(self.slot(index)?.code.load(Ordering::Relaxed)))
            .find(|&code| code < 0 && self.get(code).is_some_and(&mut *test))
    }
}

/// Whether the handle with this code leads to an object.
pub fn is_live(class: HandleClass, code: i32) -> bool {
    match code {
        0.. => class.builtins()[1..].iter().any(|builtin| builtin.code() == code),
        _ => Table::of(class).get(code).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(number: usize) -> *const () {
        ptr::without_provenance(number + 1)
    }

    #[test]
    fn objects_stay_put_while_the_table_grows() {
        let table = Table::new();
        let insert = |number| table.insert(HandleClass::Group, object(number)).unwrap();
        let codes: Vec<i32> = (0..3 * CHUNK_SLOTS).map(insert).collect();
        for (number, &code) in codes.iter().enumerate() {
            assert_eq!(table.get(code).unwrap().as_ptr().cast_const(), object(number));
        }
        assert_eq!(table.find(&mut |found| found.addr().get() == 3000), Some(codes[2999]));
    }

    #[test]
    fn a_stale_handle_is_refused_while_its_slot_is_reused() {
        let table = Table::new();
        let stale = table.insert(HandleClass::Comm, object(0)).unwrap();
        table.remove(stale).unwrap();
        for number in 1..1000 {
            let code = table.insert(HandleClass::Comm, object(number)).unwrap();
            assert_eq!((table.get(stale), table.remove(stale)), (None, None));
            table.remove(code).unwrap();
        }
        assert!(table.vacancies.lock().unwrap().first_unused as usize <= QUARANTINE + 1);
    }

    #[test]
    fn garbage_and_other_classes_lead_nowhere() {
        let table = Table::new();
        let code = table.insert(HandleClass::Comm, object(0)).unwrap();
        for other in [-1, i32::MIN, code + 1, HandleClass::Group.code(0)] {
            assert_eq!(table.get(other), None);
        }
    }
}
