//! Where Weft keeps what it makes, when the install tree cannot be written.

use std::env;
use std::path::PathBuf;

/// Weft's folder in the user's cache.
pub fn user_cache() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(cache.join("weft"))
}
