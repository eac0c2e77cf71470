//! The requests of `linux/ethtool.h` that need no privileges. A driver's own statistics have no
//! netlink form.

use std::os::fd::AsRawFd;
use std::{io, ptr, slice};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

const ETHTOOL_GPAUSEPARAM: u32 = 0x12;
const ETHTOOL_GSTRINGS: u32 = 0x1b;
const ETHTOOL_GSTATS: u32 = 0x1d;
const ETHTOOL_GSSET_INFO: u32 = 0x37;
const ETH_SS_STATS: u32 = 1;
const ETH_GSTRING_LEN: usize = 32;

/// What `ethtool -S` lists.
pub fn statistics(interface: &str) -> io::Result<Vec<(String, u64)>> {
    let mask = (1u64 << ETH_SS_STATS).to_ne_bytes();
    let sets = ask(interface, &[&ETHTOOL_GSSET_INFO.to_ne_bytes(), &[0; 4], &mask], 4)?;
    let count = word(&sets, 4) as usize;
    let [strings, set, stats] =
        [ETHTOOL_GSTRINGS, ETH_SS_STATS, ETHTOOL_GSTATS].map(u32::to_ne_bytes);
    let names = ask(interface, &[&strings, &set, &[0; 4]], count * ETH_GSTRING_LEN)?;
    let values = ask(interface, &[&stats, &[0; 4]], count * 8)?;
    if [word(&names, 2), word(&values, 1)] != [count as u32; 2] {
        return Err(io::Error::other("the interface's queues have just changed"));
    }
    let name = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    };
    let values = values[8..].as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    Ok(names[12..].chunks(ETH_GSTRING_LEN).map(name).zip(values).collect())
}

/// Whether global pause is on in both directions, as `ethtool -a` shows it.
pub fn has_global_pause(interface: &str) -> io::Result<bool> {
    let answer = ask(interface, &[&ETHTOOL_GPAUSEPARAM.to_ne_bytes()], 12)?;
    Ok(word(&answer, 2) != 0 && word(&answer, 3) != 0)
}

fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_ne_bytes(bytes.as_chunks().0[index])
}

/// The answer takes the place of the request, and has `more` bytes than it.
fn ask(interface: &str, request: &[&[u8]], more: usize) -> io::Result<Vec<u8>> {
    let mut name = [0; libc::IFNAMSIZ];
    if interface.len() >= name.len() {
        return Err(io::Error::from_raw_os_error(libc::ENODEV));
    }
    name.iter_mut().zip(interface.bytes()).for_each(|(to, byte)| *to = byte as libc::c_char);
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let request = request.concat();
    let (len, page) = (request.len() + more, rustix::param::page_size());
    let room = len.next_multiple_of(page);
    // SAFETY: the mapping is new, and nothing refers to it once it is unmapped. The kernel writes as
    // many statistics as the driver has by then, so a guard page turns an overrun into EFAULT.
    unsafe {
        let start = mm::mmap_anonymous(
            ptr::null_mut(),
            room + page,
            ProtFlags::empty(),
            MapFlags::PRIVATE,
        )?;
        let exchange = || {
            mm::mprotect(start, room, MprotectFlags::READ | MprotectFlags::WRITE)?;
            start.cast::<u8>().copy_from(request.as_ptr(), request.len());
            let data = libc::__c_anonymous_ifr_ifru { ifru_data: start.cast() };
            let mut call = libc::ifreq { ifr_name: name, ifr_ifru: data };
            match libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut call) {
                0 => Ok(slice::from_raw_parts(start.cast::<u8>(), len).to_vec()),
                _ => Err(io::Error::last_os_error()),
            }
        };
        let answer = exchange();
        mm::munmap(start, room + page)?;
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn what_an_interface_lacks_is_an_error() {
        let errno = |error: io::Error| error.raw_os_error();
        assert_eq!(has_global_pause("lo").map_err(errno), Err(Some(libc::EOPNOTSUPP)));
        for missing in ["weft-none", "a-name-that-is-too-long"] {
            assert_eq!(statistics(missing).map_err(errno), Err(Some(libc::ENODEV)));
        }
    }

    /// veth's first statistic is its peer's index, which is known.
    #[test]
    fn statistics_have_their_names() {
        // SAFETY: only this test's thread moves to the new network namespace.
        if unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0 {
            return eprintln!("skipped: only root can make an interface");
        }
        let add = "link add far index 77 type veth peer name near".split(' ');
        assert!(Command::new("ip").args(add).status().unwrap().success());
        assert_eq!(statistics("near").unwrap()[0], ("peer_ifindex".to_owned(), 77));
    }
}
