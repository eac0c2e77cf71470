//! Info objects that describe how and where the program runs.

use std::ffi::{CStr, c_char};

use weft_core::comm::hardware_resources;
use weft_core::info::MEMORY_KINDS;
use weft_core::process::Process;
use weft_settings::Value;

use crate::prelude::*;

pointer_param!(Arguments, "char *{}[]");

/// Programs size their buffers by `MPI_MAX_INFO_VAL`, often forgetting the terminator.
const fn longest_value(abi: Abi) -> usize {
    MPI_MAX_INFO_VAL.value(abi) as usize - 1
}

fn initial_errhandler() -> Option<(&'static str, String)> {
    Some(("mpi_initial_errhandler", errhandler::initial()?.show()))
}

/// Fills `MPI_INFO_ENV` when MPI starts. `thread_level` is the name of the level's constant.
pub fn describe_job(process: &Process, thread_level: &str, abi: Abi) {
    let mut info = weft_core::info::Info::about_program(Vec::new(), longest_value(abi));
    info.set("maxprocs", process.size().to_string());
    info.extend(
        process.settings().general.memory_alloc_kinds.as_ref().map(|it| (MEMORY_KINDS, it)),
    );
    info.extend(initial_errhandler());
    info.set("thread_level", thread_level);
    *Info::environment().lock() = info;
}

pub fn MPI_Info_create_env(argc: Int, argv: Arguments, info: Out<Info>) -> Result<()> {
    let count = argc.non_negative(ErrorClass::Arg)?;
    let mut words: &[*const c_char] = &[];
    if !argv.address.is_null() {
        // SAFETY: MPI defines `argv` as `argc` pointers, and `count` is `argc`, checked not to be
        // negative.
        words = unsafe { std::slice::from_raw_parts(argv.address.cast(), count) };
    }
    let words = words.iter().take_while(|word| !word.is_null());
    // SAFETY: the entries of `argv` before the first null are C strings.
    let words = words.map(|&word| unsafe { CStr::from_ptr(word) }.to_bytes().to_vec());
    let longest = longest_value(info.arg.abi);
    let mut about = weft_core::info::Info::about_program(words.collect(), longest);
    let requested = crate::runtime::settings().ok().and_then(|it| it.general.memory_alloc_kinds);
    about.extend(requested.map(|kinds| (MEMORY_KINDS, kinds)));
    about.extend(initial_errhandler());
    info.set(Info::from(about))
}

pub fn MPI_Get_hw_resource_info(hw_info: Out<Info>) -> Result<()> {
    hw_info.set(Info::from(hardware_resources()))
}
