//! `mpirun` and `mpicc` as a user meets them. The ranks are plain programs, and `bin/ssh` makes
//! this machine stand in for other hosts.

mod endings;
mod environment;
mod flags;
mod hosts;
mod job_scripts;
mod libraries;
mod starting;
mod streams;
mod support;
