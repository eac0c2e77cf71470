//! Where Weft keeps what it makes, when the install tree cannot be written.

use std::path::PathBuf;

/// Weft's folder in the user's cache.
pub fn user_cache() -> Option<PathBuf> {
    xdg::BaseDirectories::with_prefix("weft").get_cache_home().filter(|path| path.is_absolute())
}
