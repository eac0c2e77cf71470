//! What one process must know to reach another.

use sha2::{Digest, Sha256};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::fault::ContactError;
use crate::peer::ProcessName;
use crate::shm;

/// Changes with every change to a wire format, so that unlike builds refuse each other.
const PROTOCOL: u32 = 6;

/// The fixed part of a contact. The network address follows it, if the process has one.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ContactHeader {
    protocol: u32,
    has_shm: u16,
    is_oversubscribed: u16,
    pub name: ProcessName,
    pub host: u64,
    pub secret: [u8; 32],
    shm: shm::Address,
}

impl ContactHeader {
    pub fn new(name: ProcessName, host: u64, secret: [u8; 32], shm: Option<shm::Address>) -> Self {
        let has_shm = shm.is_some().into();
        let shm = shm.unwrap_or_else(zerocopy::FromZeros::new_zeroed);
        Self { protocol: PROTOCOL, has_shm, is_oversubscribed: 0, name, host, secret, shm }
    }

    pub fn with_oversubscription(self, is_oversubscribed: bool) -> Self {
        Self { is_oversubscribed: is_oversubscribed.into(), ..self }
    }

    /// Splits a contact into its header and its network address.
    pub fn parse(contact: &[u8]) -> Result<(Self, &[u8]), ContactError> {
        Self::read_from_prefix(contact)
            .ok()
            .filter(|(header, _)| header.protocol == PROTOCOL)
            .ok_or(ContactError::Version)
    }

    pub fn shm(&self) -> Option<shm::Address> {
        (self.has_shm != 0).then_some(self.shm)
    }
}

/// Whether the process that made `contact` found more ranks than cores on its host.
pub fn is_oversubscribed(contact: &[u8]) -> bool {
    ContactHeader::parse(contact).is_ok_and(|(header, _)| header.is_oversubscribed != 0)
}

/// 64 bits that stand for `parts`, alike in every process.
pub fn fingerprint(parts: &[&[u8]]) -> u64 {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    u64::from_le_bytes(hash.finalize()[..8].try_into().expect("a digest has 32 bytes"))
}

/// Equal for processes that can reach each other's local sockets: one running kernel and one
/// network namespace. Host names will not do, since cloned guests share them and containers
/// change them, so the name counts only where `/proc` says nothing.
pub fn host_id(pretend_host: u32) -> u64 {
    let kernel = std::fs::read("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().to_vec());
    let namespace = rustix::fs::stat("/proc/self/ns/net").map_or(0, |file| file.st_ino);
    fingerprint(&[&kernel, namespace.as_bytes(), pretend_host.as_bytes()])
}
