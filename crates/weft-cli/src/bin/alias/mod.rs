//! `cargo install` makes no links, so each usual name is a program that becomes the `weft` beside it.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub fn run() -> ExitCode {
    let weft = env::current_exe().unwrap_or_default().with_file_name("weft");
    let error =
        Command::new(&weft).arg0(env!("CARGO_BIN_NAME")).args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", weft.display());
    ExitCode::FAILURE
}
