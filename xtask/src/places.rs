//! The folders that the tasks read and write.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

/// The install tree, within a bundle.
pub const BUNDLED_TREE: &str = "weft";

/// The folder that `cargo xtask bundle` wrote, if this program is the copy in it.
static BUNDLE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = env::current_exe().ok()?.parent()?.to_owned();
    (folder.join(BUNDLED_TREE).is_dir() && folder.join("tests").is_dir()).then_some(folder)
});

pub fn is_bundle() -> bool {
    BUNDLE.is_some()
}

/// The top of the repository, or of the bundle.
pub fn root() -> &'static Path {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    BUNDLE.as_deref().or(repository).expect("xtask lies inside the workspace")
}

/// A folder for build products, under cargo's target folder.
pub fn target(name: &str) -> Result<PathBuf> {
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    made(root().join(target).join("xtask").join(name))
}

/// A folder for other people's software, outside the repository.
pub fn cache(name: &str) -> Result<PathBuf> {
    let cache = xdg::BaseDirectories::with_prefix("weft").get_cache_file(name);
    made(cache.context("HOME is not set")?)
}

/// A folder in the cache. If it is not there yet, `make` prepares one inside a scratch folder and
/// names it. It appears only when it is whole, so a broken download is never taken for done.
pub fn cached(
    category: &str,
    name: &str,
    make: impl FnOnce(&Path) -> Result<PathBuf>,
) -> Result<PathBuf> {
    let category = cache(category)?;
    let folder = category.join(name);
    if !folder.exists() {
        ensure!(!is_bundle(), "needs {name}, and a bundle installs nothing");
        let scratch = tempfile::tempdir_in(&category)?;
        // Another run may have got there first, which is as good.
        if let Err(error) = fs::rename(make(scratch.path())?, &folder)
            && !folder.exists()
        {
            return Err(error).with_context(|| format!("cannot create {}", folder.display()));
        }
    }
    Ok(folder)
}

pub fn made(folder: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// The paths in a folder, in the order of their names.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = list.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn read(file: &Path) -> Result<String> {
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}
