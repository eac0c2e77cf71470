//! Hostfiles, `-host` lists and the host lists of batch systems.
#![no_main]

use weft_launch::{Allocation, HostList};

/// A name that is accepted becomes an argument of ssh.
fn check(hosts: &HostList) {
    for (name, slots) in hosts.entries() {
        assert!(*slots > 0 && !name.is_empty() && !name.starts_with('-'));
        assert!(name.bytes().all(|byte| byte.is_ascii_graphic() && !b"$`'\";&|".contains(&byte)));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    HostList::parse_file(bytes).iter().for_each(check);
    HostList::parse(&text).iter().for_each(check);
    let (first, second) = text.split_once('\n').unwrap_or((&text, ""));
    let slurm =
        [("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", first), ("SLURM_TASKS_PER_NODE", second)];
    for variables in [&slurm[..], &[("LSB_MCPU_HOSTS", first)]] {
        let lookup = |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.to_owned());
        if let Ok(Some(allocation)) = Allocation::find(&lookup) {
            check(&allocation.hosts);
        }
    }
});
