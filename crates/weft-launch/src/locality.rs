//! Tells the names of this host from those of others, without asking DNS: a laptop with no
//! network, or a cluster with a slow resolver, must still start a one-host job at once.

use std::cell::OnceCell;
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::net::{IpAddr, ToSocketAddrs};

/// The names and addresses of this host. Each source is read only if a name needs it.
#[derive(Debug)]
pub(crate) struct ThisHost {
    name: String,
    addresses: OnceCell<Vec<IpAddr>>,
    aliases: OnceCell<Vec<String>>,
}

impl ThisHost {
    pub fn new() -> Self {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { name, addresses: OnceCell::new(), aliases: OnceCell::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_called(&self, host: &str) -> bool {
        if let Some((user, host)) = host.split_once('@') {
            return self.is_called(host) && is_this_user(user);
        }
        if let Ok(address) = host.split('%').next().unwrap_or(host).parse() {
            return self.has_address(address);
        }
        let is = |name: &str| name.eq_ignore_ascii_case(host.trim_end_matches('.'));
        // The resolver's search list may supply the end, as in Kubernetes.
        let abbreviates = |name: &str| name.match_indices('.').any(|(end, _)| is(&name[..end]));
        let read_aliases =
            || self.aliases_in(&std::fs::read_to_string("/etc/hosts").unwrap_or_default());
        is("localhost")
            || is(&self.name)
            || abbreviates(&self.name)
            || self.aliases.get_or_init(read_aliases).iter().any(|it| is(it) || abbreviates(it))
    }

    fn has_address(&self, address: IpAddr) -> bool {
        let read = || if_addrs::get_if_addrs().unwrap_or_default().iter().map(|i| i.ip()).collect();
        let address = address.to_canonical();
        address.is_loopback() || self.addresses.get_or_init(read).contains(&address)
    }

    fn aliases_in(&self, hosts_file: &str) -> Vec<String> {
        let mut aliases = Vec::new();
        for line in hosts_file.lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            if words.next().and_then(|word| word.parse().ok()).is_some_and(|a| self.has_address(a))
            {
                aliases.extend(words.map(str::to_owned));
            }
        }
        aliases
    }
}

fn is_this_user(name: &str) -> bool {
    let Ok(name) = CString::new(name) else { return false };
    let (mut entry, mut found) = (MaybeUninit::uninit(), std::ptr::null_mut());
    let mut texts = vec![0; 1 << 16];
    // SAFETY: the buffer has the length that is given with it, and `found` is either null or
    // points to `entry`, which the call has then filled.
    unsafe {
        libc::getpwnam_r(
            name.as_ptr(),
            entry.as_mut_ptr(),
            texts.as_mut_ptr(),
            texts.len(),
            &mut found,
        );
        found.as_ref().is_some_and(|entry| entry.pw_uid == libc::geteuid())
    }
}

/// The interface of this host that has the address, or the one that the name resolves to.
pub(crate) fn interface_with(address: &str) -> Result<String, String> {
    let addresses = (address, 0).to_socket_addrs();
    let addresses = addresses.map_err(|error| format!("cannot resolve ifhn={address}: {error}"))?;
    let addresses: Vec<_> = addresses.map(|address| address.ip()).collect();
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let found = interfaces.find(|interface| addresses.contains(&interface.ip()));
    found.map(|it| it.name).ok_or_else(|| format!("no interface has the address of ifhn={address}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_knows_its_own_names_and_no_others() {
        let host = ThisHost {
            name: "node1.cluster".to_owned(),
            addresses: vec!["192.0.2.1".parse().unwrap(), "2001:db8::1".parse().unwrap()].into(),
            aliases: OnceCell::new(),
        };
        let aliases = host
            .aliases_in("192.0.2.1 node1-ib pod.job.svc.cluster.local # node3\n192.0.2.2 node2\n");
        host.aliases.set(aliases).unwrap();
        for name in [
            "localhost",
            "NODE1",
            "node1.cluster.",
            "node1-ib",
            "pod.job.svc",
            "127.0.1.1",
            "::1",
            "2001:db8:0::1",
        ] {
            assert!(host.is_called(name), "{name}");
        }
        for name in ["node2", "node3", "node1.other", "pod.jo", "192.0.2.2", "other@node1"] {
            assert!(!host.is_called(name), "{name}");
        }
    }
}
