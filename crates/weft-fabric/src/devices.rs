//! Finds the adapters that verbs cannot serve, or serves badly.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has no reliable connections.
    Efa,
    /// It has no verbs.
    Slingshot,
    /// Its verbs run in the kernel, on the host's processors.
    OmniPath,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub name: String,
    pub kind: Kind,
    /// Its folder in sysfs.
    pub folder: PathBuf,
    /// Whether a port is active. Slingshot's provider finds that out itself.
    pub is_up: bool,
}

impl Kind {
    /// Best first.
    pub fn providers(self) -> &'static [&'static str] {
        match self {
            Self::Efa => &["efa"],
            Self::Slingshot => &["cxi"],
            Self::OmniPath => &["opx", "psm2"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Efa => "EFA",
            Self::Slingshot => "Slingshot",
            Self::OmniPath => "Omni-Path",
        })
    }
}

/// Those of the host whose `sys` is under `root`, by name.
pub fn devices(root: &Path) -> Vec<Device> {
    let device = |folder: PathBuf, kind, is_up| {
        Some(Device { name: folder.file_name()?.to_str()?.to_owned(), kind, folder, is_up })
    };
    let slingshot = entries(&root.join("sys/class/cxi"));
    let slingshot = slingshot.filter_map(|folder| device(folder, Kind::Slingshot, true));
    let others = entries(&root.join("sys/class/infiniband")).filter_map(|folder| {
        // udev renames these devices, as in `rdmap0s6`, so the driver tells what they are.
        let kind = match fs::read_link(folder.join("device/driver")).ok()?.file_name()?.to_str()? {
            "efa" => Kind::Efa,
            "hfi1" => Kind::OmniPath,
            _ => return None,
        };
        let is_up = entries(&folder.join("ports")).any(|port| {
            fs::read_to_string(port.join("state")).is_ok_and(|state| state.contains("ACTIVE"))
        });
        device(folder, kind, is_up)
    });
    let mut all: Vec<_> = slingshot.chain(others).collect();
    all.sort_by(|one, other| one.name.cmp(&other.name));
    all
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_known_by_their_drivers() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(devices(root.path()), []);
        for (name, driver, state) in [
            ("mlx5_0", "mlx5_core", "4: ACTIVE"),
            ("rdmap0s6", "efa", "4: ACTIVE"),
            ("opap1s0", "hfi1", "1: DOWN"),
        ] {
            let folder = root.path().join("sys/class/infiniband").join(name);
            fs::create_dir_all(folder.join("ports/1")).unwrap();
            fs::create_dir_all(folder.join("device")).unwrap();
            fs::write(folder.join("ports/1/state"), state).unwrap();
            let target = format!("../../bus/pci/drivers/{driver}");
            std::os::unix::fs::symlink(target, folder.join("device/driver")).unwrap();
        }
        fs::create_dir_all(root.path().join("sys/class/cxi/cxi0")).unwrap();
        let found = devices(root.path());
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| (&*it.name, it.kind, it.is_up))),
            [
                ("cxi0", Kind::Slingshot, true),
                ("opap1s0", Kind::OmniPath, false),
                ("rdmap0s6", Kind::Efa, true)
            ]
        );
    }
}
