//! The C interface of libibverbs and librdmacm. The test in `layout` compares it with the installed
//! headers.
#![allow(non_camel_case_types)]

pub mod cm;
pub mod ibv;
#[cfg(test)]
mod layout;
