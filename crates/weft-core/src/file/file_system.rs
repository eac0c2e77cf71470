//! What Weft knows of each kind of file system.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::storage::Storage;
use crate::Result;

/// A kind of file system, by the number that `statfs` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FileSystem(pub u32);

/// How a file system behaves between hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Only one kernel has it mounted.
    Local,
    /// A finished write is visible on every host, and disturbs no other byte.
    Coherent,
    /// The client writes its cache back and revalidates it at each lock. Under a lock, it writes
    /// only the bytes that it was given.
    Nfs,
    /// The client may keep stale pages, and write whole ones back.
    Unknown,
}

impl FileSystem {
    pub const LUSTRE: Self = Self(0x0bd0_0bd0);
    const NFS: Self = Self(0x6969);

    /// ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, tmpfs, ramfs, overlayfs, SquashFS, EROFS, FAT, exFAT,
    /// NILFS and ReiserFS.
    const LOCAL: [u32; 15] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        0xf2f5_2010,
        0x2fc1_2fc1,
        0xca45_1a4e,
        0x0102_1994,
        0x8584_58f6,
        0x794c_7630,
        0x7371_7368,
        0xe0f5_e1e2,
        0x4d44,
        0x2011_bab0,
        0x3434,
        0x5265_4973,
    ];

    /// Lustre, GPFS, CephFS, PanFS, GFS2 and OCFS2.
    const COHERENT: [u32; 6] =
        [Self::LUSTRE.0, 0x4750_4653, 0x00c3_6400, 0xaad7_aaea, 0x0116_1970, 0x7461_636f];

    pub fn of(storage: &Storage) -> Result<Self> {
        storage
            .with_descriptor("examine", |file| Ok(Self(rustix::fs::fstatfs(file)?.f_type as u32)))
    }

    /// The file system on which a new file at `path` would be.
    pub fn around(path: &Path) -> Option<Self> {
        Some(Self(rustix::fs::statfs(path.parent()?).ok()?.f_type as u32))
    }

    pub fn class(self) -> Class {
        match self {
            Self::NFS => Class::Nfs,
            Self(number) if Self::LOCAL.contains(&number) => Class::Local,
            Self(number) if Self::COHERENT.contains(&number) => Class::Coherent,
            _ => Class::Unknown,
        }
    }

    /// Its name, and what makes its locks reach other hosts.
    pub fn lock_advice(self) -> (String, &'static str) {
        let (name, fix) = match self.0 {
            0x6969 => ("NFS", "mount it without nolock and local_lock"),
            0xff53_4d42 | 0xfe53_4d42 => ("SMB", "mount it without nobrl"),
            0x1983_0326 => ("BeeGFS", "set tuneUseGlobalFileLocks = true in beegfs-client.conf"),
            0x6573_5546 => ("FUSE", "turn on POSIX locks in its daemon"),
            0x0102_1997 => ("9p", "use a server that passes locks on"),
            number => {
                let fix = "turn on fcntl locks between its clients";
                return (format!("a file system of type {number:#x}"), fix);
            }
        };
        (name.to_owned(), fix)
    }
}

impl Class {
    /// Whether the hosts' caches of a file agree without Weft's help.
    pub fn is_strong(self) -> bool {
        matches!(self, Self::Local | Self::Coherent)
    }
}

/// The top directory of the file system that holds `path`, which need not exist.
pub(super) fn mount_point(path: &Path) -> PathBuf {
    let real = path.ancestors().find_map(|known| known.canonicalize().ok()).unwrap_or_default();
    let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
    // A file on overlayfs may not have the device of its directory.
    let directory = real.ancestors().find(|above| above.is_dir()).unwrap_or(&real);
    let own = device(directory);
    directory
        .ancestors()
        .take_while(|above| device(above) == own)
        .last()
        .unwrap_or(directory)
        .into()
}
