//! What every package says about itself.

use anyhow::Result;

use super::stage::Contents;
use crate::places;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENSE: &str = env!("CARGO_PKG_LICENSE");
const SUMMARY: &str = "MPI for shared memory, TCP and RDMA";

/// The text of a file in `packaging/`, with a value in place of each `@NAME@`.
pub fn template(name: &str, contents: &Contents, own: &[(&str, &str)]) -> Result<String> {
    let glibc = contents.glibc.to_string();
    let common =
        [("VERSION", VERSION), ("LICENSE", LICENSE), ("SUMMARY", SUMMARY), ("GLIBC", &*glibc)];
    let text = places::read(&places::root().join("packaging").join(name))?;
    let fill =
        |text: String, (name, value): &(&str, &str)| text.replace(&format!("@{name}@"), value);
    Ok(common.iter().chain(own).fold(text, fill))
}
