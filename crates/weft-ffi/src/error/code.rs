//! Error codes and their strings.
//!
//! A code is a class in its low seven bits, as in MPICH, and above them the number of a message.
//! Each class keeps its latest 127 different messages, which bounds the memory and keeps every code
//! under the standard ABI's `MPI_ERR_LASTCODE`. The program's own classes and codes lie above that.
//!
//! Open MPI's `MPI_ERR_LASTCODE` leaves no such room, and its programs compare codes with classes.
//! There a code is its class, whose string includes the latest message. So it is in every ABI for a
//! death or a revocation, since the programs that handle those were written for Open MPI.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use weft_core::{Error, ErrorClass};

use crate::abi::{Abi, Family};
use crate::constants::Constant;
use crate::constants::errors::{ERROR_CLASSES, TOOL_ERRORS};
use crate::constants::names::{MPI_ERR_LASTCODE, MPI_MAX_ERROR_STRING};
use crate::constants::vendor::FAULT_CLASSES;

const CLASS_BITS: u32 = 7;
const CLASS_MASK: c_int = (1 << CLASS_BITS) - 1;
const MESSAGES_PER_CLASS: usize = 127;

#[derive(Default)]
struct Recent {
    messages: Vec<String>,
    oldest: usize,
    latest: usize,
}

static RECENT: Mutex<BTreeMap<c_int, Recent>> = Mutex::new(BTreeMap::new());

/// A class or code that the program added.
pub struct Added {
    pub class: c_int,
    pub string: Option<Vec<u8>>,
}

pub static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub fn last_used_code(abi: Abi) -> c_int {
    ADDED.lock().unwrap().last_key_value().map_or(MPI_ERR_LASTCODE.value(abi), |(&code, _)| code)
}

fn constant_of(class: ErrorClass) -> Constant {
    let mut all = ERROR_CLASSES.constants.iter().chain(FAULT_CLASSES.constants);
    *all.nth(class as usize).expect("every class has a constant")
}

pub fn class_value(class: ErrorClass, abi: Abi) -> c_int {
    constant_of(class).value(abi)
}

fn is_its_own_code(class: c_int, abi: Abi) -> bool {
    abi.family() == Family::OpenMpi
        || FAULT_CLASSES.constants.iter().any(|fault| fault.value(abi) == class)
}

/// The code by which the caller of `function` learns of `error`.
#[cold]
pub fn encode(error: &Error, function: &str, abi: Abi) -> c_int {
    if let Some(code) = error.user_code() {
        return code;
    }
    let class = class_value(error.class(), abi);
    // Programs compare a result with this class directly.
    if error.class() == ErrorClass::InStatus {
        return class;
    }
    let mut message = format!("{function}: {error}");
    message.truncate(message.floor_char_boundary(MPI_MAX_ERROR_STRING.value(abi) as usize - 1));
    let mut all = RECENT.lock().unwrap();
    let recent = all.entry(class).or_default();
    recent.latest = recent.remember(message);
    if is_its_own_code(class, abi) {
        class
    } else {
        (recent.latest as c_int + 1) << CLASS_BITS | class
    }
}

impl Recent {
    fn remember(&mut self, message: String) -> usize {
        if let Some(index) = self.messages.iter().position(|known| *known == message) {
            return index;
        }
        if self.messages.len() < MESSAGES_PER_CLASS {
            self.messages.push(message);
            return self.messages.len() - 1;
        }
        let index = self.oldest;
        self.messages[index] = message;
        self.oldest = (index + 1) % MESSAGES_PER_CLASS;
        index
    }
}

/// The class and string of `code`, if it is an error code at all.
pub fn explain(code: c_int, abi: Abi) -> Option<(c_int, Vec<u8>)> {
    if code > MPI_ERR_LASTCODE.value(abi) {
        let added = ADDED.lock().unwrap();
        return added
            .get(&code)
            .map(|found| (found.class, found.string.clone().unwrap_or_default()));
    }
    if let Some(mut text) = describe_class(code, abi) {
        if let Some(recent) =
            RECENT.lock().unwrap().get(&code).filter(|_| is_its_own_code(code, abi))
        {
            text += &format!("; last seen in {}", recent.messages[recent.latest]);
        }
        return Some((code, text.into()));
    }
    let class = code & CLASS_MASK;
    let index = usize::try_from((code >> CLASS_BITS) - 1).ok()?;
    if class == 0 || index >= MESSAGES_PER_CLASS {
        return None;
    }
    // A code that another process made has no message here, but it still has a class.
    let message =
        RECENT.lock().unwrap().get(&class).and_then(|all| all.messages.get(index).cloned());
    Some((class, message.or_else(|| describe_class(class, abi))?.into()))
}

fn describe_class(value: c_int, abi: Abi) -> Option<String> {
    if value == 0 {
        return Some("no error (MPI_SUCCESS)".to_owned());
    }
    if value == MPI_ERR_LASTCODE.value(abi) {
        return Some("the last of the standard's error codes (MPI_ERR_LASTCODE)".to_owned());
    }
    if let Some(class) = ErrorClass::ALL.iter().find(|&&class| class_value(class, abi) == value) {
        return Some(format!("{} ({})", class.meaning(), class.name()));
    }
    let code = TOOL_ERRORS.constants.iter().find(|code| code.value(abi) == value)?;
    Some(format!("a call to the tool interface failed ({})", code.name))
}

#[cfg(test)]
mod tests {
    use weft_core::error;

    use super::*;

    #[test]
    fn the_table_of_classes_is_in_the_order_of_the_core() {
        for &class in ErrorClass::ALL {
            assert_eq!(constant_of(class).name, class.name().replace("MPIX", "MPI"));
        }
    }

    #[test]
    fn codes_stay_in_range_and_keep_their_class_and_message() {
        for (abi, class) in [(Abi::Standard, 15), (Abi::Mpich, 14)] {
            for length in 0..1000 {
                let code = encode(&error!(Truncate, "{length} bytes"), "MPI_Recv", abi);
                assert!(code <= MPI_ERR_LASTCODE.code());
                let message = format!("MPI_Recv: {length} bytes (MPI_ERR_TRUNCATE)");
                assert_eq!(explain(code, abi), Some((class, message.into())));
            }
            assert_eq!(RECENT.lock().unwrap()[&class].messages.len(), MESSAGES_PER_CLASS);
        }
    }

    #[test]
    fn a_code_of_open_mpi_is_its_class() {
        for tag in [-7, -8, -7] {
            assert_eq!(encode(&error!(Tag, "tag is {tag}"), "MPI_Send", Abi::OpenMpi), 4);
            let text = String::from_utf8(explain(4, Abi::OpenMpi).unwrap().1).unwrap();
            assert!(text.contains(&format!("; last seen in MPI_Send: tag is {tag}")), "{text}");
        }
    }

    #[test]
    fn other_numbers_are_not_codes() {
        for code in [-1, i32::MIN, 100, 128, 20_000, i32::MAX] {
            assert_eq!(explain(code, Abi::Standard), None, "{code}");
        }
    }
}
