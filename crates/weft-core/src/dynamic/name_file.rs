//! A published name in `WEFT_NAME_DIRECTORY`, where other users may read and write.
//!
//! A port's name holds a secret, and whoever chooses it chooses whom a job connects to. So each user
//! has names of their own, in files that only they can read, and no other file is believed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use weft_transport::fingerprint;

use crate::{Error, Result, error};

/// More than any ABI's `MPI_MAX_PORT_NAME`.
const LONGEST_PORT: usize = 4096;

pub struct NameFile<'a> {
    directory: &'a Path,
    pub path: PathBuf,
    /// Comes before the port, since another user could move one name's file to another's place.
    header: Vec<u8>,
}

impl<'a> NameFile<'a> {
    pub fn new(directory: &'a Path, service: &[u8]) -> Self {
        let path = directory.join(format!("weft-{}-{:016x}", user(), fingerprint(&[service])));
        Self { directory, path, header: [b"weft port of ", service, b"\0"].concat() }
    }

    /// False if the name is taken. The file comes into being whole, even on NFS.
    pub fn create(&self, port: &[u8]) -> Result<bool> {
        let failed = |cause| self.failure(cause);
        let mut draft = tempfile::NamedTempFile::new_in(self.directory).map_err(failed)?;
        if !is_private(&draft.as_file().metadata().map_err(failed)?) {
            return Err(self.failure(
                "its file system does not keep this user's files private; choose another directory",
            ));
        }
        draft.write_all(&[&self.header, port].concat()).map_err(failed)?;
        draft.as_file().sync_data().map_err(failed)?;
        match draft.persist_noclobber(&self.path) {
            Ok(_) => Ok(true),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                self.read().map(|_| false)
            }
            Err(other) => Err(failed(other.error)),
        }
    }

    /// The port, if the name is published.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let planted = || {
            self.failure(
                "it is not a private file that this user has published under this name; remove it, \
                 or choose a directory that other users cannot write",
            )
        };
        // Opening a FIFO would wait for a writer.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = match File::options().read(true).custom_flags(flags).open(&self.path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(_) if self.path.symlink_metadata().is_ok_and(|it| !is_private(&it)) => {
                return Err(planted());
            }
            Err(cause) => return Err(self.failure(cause)),
        };
        if !is_private(&file.metadata().map_err(|cause| self.failure(cause))?) {
            return Err(planted());
        }
        let (mut text, longest) = (Vec::new(), self.header.len() + LONGEST_PORT);
        match file.take(longest as u64).read_to_end(&mut text) {
            // Another host has removed it since it was opened.
            Err(cause) if cause.kind() == io::ErrorKind::StaleNetworkFileHandle => Ok(None),
            Err(cause) => Err(self.failure(cause)),
            Ok(_) => Ok(Some(text.strip_prefix(&self.header[..]).ok_or_else(planted)?.to_vec())),
        }
    }

    pub fn remove(&self) -> Result<()> {
        std::fs::remove_file(&self.path).map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        error!(Other, "cannot use {} in WEFT_NAME_DIRECTORY: {cause}", self.path.display())
    }
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn is_private(file: &Metadata) -> bool {
    file.is_file() && file.uid() == user() && file.mode() & 0o077 == 0
}
