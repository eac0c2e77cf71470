//! One value kept beside a handle and dropped with it: what is C's business and so has no place
//! in the object itself, such as its error handler.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

type Attachment = Arc<dyn Any + Send + Sync>;

static ATTACHMENTS: Mutex<BTreeMap<i32, Attachment>> = Mutex::new(BTreeMap::new());

pub fn attach(code: i32, value: Attachment) {
    // Bound, so that it is dropped after the lock: its destructor may free a handle in turn.
    let _replaced = ATTACHMENTS.lock().unwrap().insert(code, value);
}

pub fn attachment(code: i32) -> Option<Attachment> {
    ATTACHMENTS.lock().unwrap().get(&code).cloned()
}

pub fn detach(code: i32) {
    let _removed = ATTACHMENTS.lock().unwrap().remove(&code);
}
