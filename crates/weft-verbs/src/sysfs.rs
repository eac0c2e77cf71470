//! Reads the inventory from sysfs.

use std::fs;
use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};

use crate::inventory::{
    Adapter, Address, Inventory, LinkLayer, Obstacle, Partition, Port, PortState, Protocol,
};

/// An IP address of a network interface, in the form of a GID.
pub struct Subnet {
    pub interface: String,
    pub gid: Ipv6Addr,
    pub prefix_bits: u8,
}

/// Reads P_Keys from a port's folder.
type ReadPartitions = fn(&Path) -> Vec<Partition>;

/// What the kernel says about a host's RDMA devices.
pub struct Sysfs {
    root: PathBuf,
    classes: PathBuf,
    subnets: Vec<Subnet>,
}

impl Sysfs {
    /// `None` on a host with no RDMA device.
    pub fn of_this_host() -> Option<Self> {
        fs::read_dir("/sys/class/infiniband").ok()?.next()?.ok()?;
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let subnets = interfaces.into_iter().map(|interface| {
            let (gid, prefix_bits) = match interface.addr {
                if_addrs::IfAddr::V4(v4) => (v4.ip.to_ipv6_mapped(), 96 + v4.prefixlen),
                if_addrs::IfAddr::V6(v6) => (v6.ip, v6.prefixlen),
            };
            // A second IPv4 address may be labelled `eth0:1`.
            let name = interface.name.split(':').next().unwrap_or_default();
            Subnet { interface: name.to_owned(), gid, prefix_bits }
        });
        Some(Self::at(Path::new("/"), subnets.collect()))
    }

    /// A host whose `sys`, `dev` and `etc` are under `root`.
    pub fn at(root: &Path, subnets: Vec<Subnet>) -> Self {
        Self { root: root.to_owned(), classes: root.join("sys/class"), subnets }
    }

    pub fn inventory(&self) -> Inventory {
        self.list(partitions)
    }

    /// See [`Verbs::brief_inventory`](crate::Verbs::brief_inventory).
    pub fn brief_inventory(&self) -> Inventory {
        self.list(|port| match partition(port, 0) {
            Some(Partition::DEFAULT) => vec![Partition::DEFAULT],
            _ => partitions(port),
        })
    }

    fn list(&self, partitions: ReadPartitions) -> Inventory {
        let folder = self.classes.join("infiniband");
        let devices = names_in(&folder).into_iter().map(|name| {
            let device = folder.join(&name);
            let is_iwarp = read(&device, "node_type").ends_with("RNIC");
            let ports = numbers_in(&device.join("ports")).map(|number| {
                self.port(&device.join(format!("ports/{number}")), number, is_iwarp, partitions)
            });
            Adapter { name, obstacle: None, ports: ports.collect() }
        });
        Inventory { devices: devices.collect() }
    }

    /// The sum of the NUMA distances from a device to the nodes that have any of our CPUs. One whose
    /// node is unknown counts as the farthest.
    pub fn distance(&self, device: &str, is_our_cpu: impl Fn(usize) -> bool) -> u32 {
        self.distance_to(&self.classes.join("infiniband").join(device), is_our_cpu)
    }

    /// Like [`Self::distance`], from this process's CPUs to a device of any class, by its folder.
    pub fn distance_from_here(&self, device: &Path) -> u32 {
        let Ok(cpus) = rustix::thread::sched_getaffinity(None) else { return 0 };
        self.distance_to(device, |cpu| cpu < rustix::thread::CpuSet::MAX_CPU && cpus.is_set(cpu))
    }

    fn distance_to(&self, device: &Path, is_our_cpu: impl Fn(usize) -> bool) -> u32 {
        let folder = self.root.join("sys/devices/system/node");
        let home = read(device, "device/numa_node");
        let distances = read(&folder, &format!("node{home}/distance"));
        let has_our_cpu = |node: &String| {
            let is_ours = |range: &str| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                Some((first.parse().ok()?..=last.parse().ok()?).any(&is_our_cpu))
            };
            read(&folder.join(node), "cpulist").split(',').any(|range| is_ours(range) == Some(true))
        };
        // The file has a number for each node that is online, in order.
        let nodes = names_in(&folder).into_iter().filter(|name| name.starts_with("node"));
        let near = nodes.zip(distances.split(' ')).filter(|(node, _)| has_our_cpu(node));
        let sum = near.map(|(_, distance)| distance.parse::<u32>().ok()).sum::<Option<u32>>();
        sum.filter(|_| !distances.is_empty()).unwrap_or(u32::MAX)
    }

    /// Explains why libibverbs does not list a device that the kernel has.
    pub fn why_unlisted(&self, device: &str) -> Obstacle {
        let folder = self.classes.join("infiniband_verbs");
        let is_its_node = |node: &String| read(&folder.join(node), "ibdev") == device;
        let Some(node) = names_in(&folder).into_iter().find(is_its_node) else {
            return Obstacle::new("the kernel offers it to no program", "run `modprobe ib_uverbs`");
        };
        self.why_closed(&node, "ib_uverbs").unwrap_or_else(|| {
            self.why_no_provider(device, &read(&folder.join(node), "abi_version"))
        })
    }

    /// Why `/dev/infiniband/NODE`, which the kernel's `module` makes, cannot be opened.
    pub(crate) fn why_closed(&self, node: &str, module: &str) -> Option<Obstacle> {
        let path = format!("dev/infiniband/{node}");
        let error = fs::File::options().read(true).write(true).open(self.root.join(&path)).err()?;
        let fix = match error.raw_os_error() {
            Some(libc::EACCES) => format!("run `chmod 666 /{path}`, as rdma-core's udev rules do"),
            Some(libc::EPERM) => "start the container with `--device /dev/infiniband`".to_owned(),
            _ => format!(
                "run `modprobe {module}`, or start the container with `--device /dev/infiniband`"
            ),
        };
        Some(Obstacle::new(format!("cannot open /{path}: {error}"), fix))
    }

    /// A provider is usually named like its devices or their kernel driver. That is only a guess,
    /// so it chooses the words and nothing else.
    fn why_no_provider(&self, device: &str, abi: &str) -> Obstacle {
        let link = fs::read_link(self.classes.join(format!("infiniband/{device}/device/driver")));
        let driver = link.ok().and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let kernel = match &driver {
            Some(driver) => format!("kernel driver {driver}, ABI {abi}"),
            None => format!("kernel ABI {abi}"),
        };
        let files = names_in(&self.root.join("etc/libibverbs.d"));
        let is_its_own = |provider: &&str| {
            device.starts_with(provider) || driver.as_ref().is_some_and(|d| d.starts_with(provider))
        };
        match files.iter().filter_map(|file| file.strip_suffix(".driver")).find(is_its_own) {
            Some(provider) => Obstacle::new(
                format!("the {provider} provider of libibverbs does not accept it ({kernel})"),
                "install the provider that came with the kernel's driver, in a container too",
            ),
            None => Obstacle::new(
                format!("libibverbs has no provider for it ({kernel})"),
                "install ibverbs-providers (libibverbs on Red Hat), or the vendor's provider",
            ),
        }
    }

    /// The IP address of the IPoIB interface on the port with `gid`. Its hardware address ends in
    /// the port's GUID, as the GID does.
    pub(crate) fn ip_over_infiniband(&self, gid: Ipv6Addr) -> Option<IpAddr> {
        let guid = hardware_address(&gid.octets()[8..]);
        let is_on_port = |subnet: &&Subnet| {
            !subnet.gid.is_unicast_link_local()
                && self.of_interface(&subnet.interface, "address").ends_with(&guid)
        };
        self.subnets.iter().find(is_on_port).map(|subnet| subnet.gid.to_canonical())
    }

    fn of_interface(&self, interface: &str, file: &str) -> String {
        read(&self.classes.join("net").join(interface), file)
    }

    fn links(&self, port: &Path, addresses: &[Address]) -> u8 {
        let members = |address: &Address| {
            let interface = read(port, &format!("gid_attrs/ndevs/{}", address.index));
            let spreads = ["802.3ad", "balance-xor", "balance-rr"]
                .contains(&self.of_interface(&interface, "bonding/mode").split(' ').next()?);
            spreads.then(|| self.of_interface(&interface, "bonding/slaves").split(' ').count())
        };
        addresses.iter().filter_map(members).max().map_or(1, |count| count.min(255) as u8)
    }

    fn port(&self, port: &Path, number: u8, is_iwarp: bool, partitions: ReadPartitions) -> Port {
        let link = match read(port, "link_layer").as_str() {
            "InfiniBand" => LinkLayer::InfiniBand,
            "Ethernet" => LinkLayer::Ethernet,
            _ => LinkLayer::Other,
        };
        let state = if read(port, "state").contains("ACTIVE") {
            PortState::Active
        } else if read(port, "phys_state").ends_with("LinkUp") {
            PortState::Inactive
        } else {
            PortState::Down
        };
        let gigabits = read(port, "rate").split(' ').next().and_then(|n| n.parse::<f64>().ok());
        let (addresses, partitions) = match link {
            _ if state != PortState::Active => Default::default(),
            _ if is_iwarp => (self.iwarp_addresses(port), Vec::new()),
            LinkLayer::Ethernet => (self.roce_addresses(port), Vec::new()),
            LinkLayer::InfiniBand => (infiniband_address(port), partitions(port)),
            LinkLayer::Other => Default::default(),
        };
        let megabits = (gigabits.unwrap_or(0.0) * 1000.0) as u32;
        let links = self.links(port, &addresses);
        Port { number, link, state, megabits, addresses, partitions, links, obstacle: None }
    }

    /// The table has gaps. An address handle has eight bits for the index, so the rest is no use.
    fn roce_addresses(&self, port: &Path) -> Vec<Address> {
        let entry = |index: u8| {
            let gid = gid(port, index)?;
            // Kernels from before RoCE v2 have no such file.
            let is_v2 = read(port, &format!("gid_attrs/types/{index}")).ends_with("v2");
            let protocol = if is_v2 { Protocol::RoceV2 } else { Protocol::RoceV1 };
            let subnet = self.subnets.iter().find(|subnet| subnet.gid == gid);
            let usual_bits = if gid.to_canonical().is_ipv4() { 96 + 24 } else { 64 };
            let prefix_bits = subnet.map_or(usual_bits, |subnet| subnet.prefix_bits);
            Some(Address { protocol, gid, prefix_bits, index })
        };
        let mut addresses: Vec<_> = (0..=u8::MAX).filter_map(entry).collect();
        // Containers that share a device may see each other's entries. One that has no interface
        // on the device sees only the host's, which may still work.
        let is_ours =
            |address: &Address| self.subnets.iter().any(|subnet| subnet.gid == address.gid);
        if addresses.iter().any(is_ours) {
            addresses.retain(|address| is_ours(address) || address.gid.is_unicast_link_local());
        }
        addresses
    }

    /// An iWARP port's GID starts with its MAC address, which VLANs on top of it share.
    fn iwarp_addresses(&self, port: &Path) -> Vec<Address> {
        let gid = gid(port, 0).unwrap_or(Ipv6Addr::UNSPECIFIED).octets();
        let mac = hardware_address(&gid[..6]);
        let named = read(port, "gid_attrs/ndevs/0");
        let is_on_port = |subnet: &&Subnet| {
            subnet.interface == named || self.of_interface(&subnet.interface, "address") == mac
        };
        // rdma_cm needs a scope for a link-local address, which means nothing to the peer.
        let is_usable = |subnet: &&Subnet| {
            !subnet.gid.is_unicast_link_local() && !IpAddr::is_loopback(&subnet.gid.to_canonical())
        };
        let subnets = self.subnets.iter().filter(is_usable).filter(is_on_port);
        subnets
            .map(|&Subnet { gid, prefix_bits, .. }| Address {
                protocol: Protocol::Iwarp,
                gid,
                prefix_bits,
                index: 0,
            })
            .collect()
    }
}

/// Only NVIDIA's own driver has this file.
pub fn global_traffic_class(device: &Path, port: u8) -> Option<u8> {
    let rules = read(device, &format!("tc/{port}/traffic_class"));
    rules.lines().find_map(|line| line.strip_prefix("Global tclass=")?.parse().ok())
}

fn hardware_address(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

fn infiniband_address(port: &Path) -> Vec<Address> {
    let address = |gid| Address { protocol: Protocol::InfiniBand, gid, prefix_bits: 64, index: 0 };
    gid(port, 0).map(address).into_iter().collect()
}

fn partitions(port: &Path) -> Vec<Partition> {
    numbers_in(&port.join("pkeys")).filter_map(|index| partition(port, index)).collect()
}

fn partition(port: &Path, index: u16) -> Option<Partition> {
    let text = read(port, &format!("pkeys/{index}"));
    let key = u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()?;
    Some(Partition { key, index }).filter(|partition| partition.number() != 0)
}

/// `None` for an empty entry, which some drivers show as a bare link-local prefix.
fn gid(port: &Path, index: u8) -> Option<Ipv6Addr> {
    let gid: Ipv6Addr = read(port, &format!("gids/{index}")).parse().ok()?;
    let bare_prefix = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0);
    (!gid.is_unspecified() && gid != bare_prefix).then_some(gid)
}

/// Empty if the file is missing or refuses to be read, as those of empty table entries do.
fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default().trim().to_owned()
}

/// Sorted so that `mlx5_2` comes before `mlx5_10`.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

fn numbers_in<T: std::str::FromStr>(folder: &Path) -> impl Iterator<Item = T> + use<T> {
    names_in(folder).into_iter().filter_map(|name| name.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `files` has a path and its contents on each line. Relative paths are in `/sys/class`.
    fn host(files: &str, subnets: &[(&str, &str, u8)]) -> (tempfile::TempDir, Sysfs) {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in files.lines().filter_map(|line| line.trim().split_once(' ')) {
            let path = path.strip_prefix('/').map_or(format!("sys/class/{path}"), str::to_owned);
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let subnets = subnets.iter().map(|&(interface, gid, prefix_bits)| Subnet {
            interface: interface.to_owned(),
            gid: gid.parse().unwrap(),
            prefix_bits,
        });
        let sysfs = Sysfs::at(folder.path(), subnets.collect());
        (folder, sysfs)
    }

    fn summary(port: &Port) -> Vec<String> {
        let line =
            |a: &Address| format!("{} {} {} /{}", a.index, a.protocol, a.ip(), a.prefix_bits);
        port.addresses.iter().map(line).collect()
    }

    #[test]
    fn one_card_may_have_an_infiniband_port_and_a_roce_port_with_gaps_and_foreign_entries() {
        let (_folder, sysfs) = host(
            "infiniband/mlx4_0/node_type 1: CA
             infiniband/mlx4_0/ports/1/link_layer InfiniBand
             infiniband/mlx4_0/ports/1/state 4: ACTIVE
             infiniband/mlx4_0/ports/1/rate 56 Gb/sec (4X FDR)
             infiniband/mlx4_0/ports/1/gids/0 fe80:0000:0000:0000:0002:c903:0000:0001
             infiniband/mlx4_0/ports/1/pkeys/0 0x7fff
             infiniband/mlx4_0/ports/1/pkeys/1 0x0000
             infiniband/mlx4_0/ports/1/pkeys/10 0x8005
             infiniband/mlx4_0/ports/2/link_layer Ethernet
             infiniband/mlx4_0/ports/2/state 4: ACTIVE
             infiniband/mlx4_0/ports/2/gids/0 0000:0000:0000:0000:0000:0000:0000:0000
             infiniband/mlx4_0/ports/2/gids/1 fe80:0000:0000:0000:0000:0000:0000:0000
             infiniband/mlx4_0/ports/2/gids/4 0000:0000:0000:0000:0000:ffff:0a01:0063
             infiniband/mlx4_0/ports/2/gids/6 0000:0000:0000:0000:0000:ffff:0a01:0001
             infiniband/mlx4_0/ports/2/gid_attrs/types/6 IB/RoCE v1
             infiniband/mlx4_0/ports/2/gids/7 0000:0000:0000:0000:0000:ffff:0a01:0001
             infiniband/mlx4_0/ports/2/gid_attrs/types/7 RoCE v2",
            &[("eth1", "::ffff:10.1.0.1", 112)],
        );
        let ports = &sysfs.inventory().devices[0].ports;
        assert_eq!(summary(&ports[0]), ["0 InfiniBand fe80::2:c903:0:1 /64"]);
        assert_eq!(ports[0].megabits, 56_000);
        assert_eq!(
            ports[0].partitions,
            [Partition { key: 0x7fff, index: 0 }, Partition { key: 0x8005, index: 10 }]
        );
        assert_eq!(summary(&ports[1]), ["6 RoCE v1 10.1.0.1 /112", "7 RoCE v2 10.1.0.1 /112"]);
    }

    #[test]
    fn a_brief_inventory_stops_at_a_first_key_that_reaches_everyone() {
        for (first, expected) in [("0xffff", "0xffff"), ("0x7fff", "0x7fff 0x8005")] {
            let files = format!(
                "infiniband/mlx5_0/ports/1/link_layer InfiniBand
                 infiniband/mlx5_0/ports/1/state 4: ACTIVE
                 infiniband/mlx5_0/ports/1/pkeys/0 {first}
                 infiniband/mlx5_0/ports/1/pkeys/9 0x8005"
            );
            let (_folder, sysfs) = host(&files, &[]);
            assert_eq!(sysfs.brief_inventory().devices[0].ports[0].partition_keys(), expected);
            assert_eq!(sysfs.inventory().devices[0].ports[0].partitions.len(), 2);
        }
    }

    #[test]
    fn an_iwarp_port_has_the_addresses_of_the_interfaces_with_its_mac() {
        let (_folder, sysfs) = host(
            "infiniband/siw0/node_type 4: RNIC
             infiniband/siw0/ports/1/link_layer Ethernet
             infiniband/siw0/ports/1/state 4: ACTIVE
             infiniband/siw0/ports/1/gids/0 5254:0000:0101:0000:0000:0000:0000:0000
             net/eth0/address 52:54:00:00:00:01
             net/eth1/address 52:54:00:00:01:01",
            &[
                ("eth0", "::ffff:10.0.0.1", 120),
                ("eth1", "::ffff:10.1.0.1", 120),
                ("eth1", "fe80::1", 64),
            ],
        );
        assert_eq!(summary(&sysfs.inventory().devices[0].ports[0]), ["0 iWARP 10.1.0.1 /120"]);
    }

    #[test]
    fn a_link_without_a_subnet_manager_is_told_from_a_dead_one() {
        let (_folder, sysfs) = host(
            "infiniband/mlx5_10/ports/1/state 1: DOWN
             infiniband/mlx5_10/ports/1/phys_state 2: Polling
             infiniband/mlx5_2/ports/1/state 2: INIT
             infiniband/mlx5_2/ports/1/phys_state 5: LinkUp",
            &[],
        );
        let states: Vec<_> = sysfs.inventory().devices.iter().map(|d| d.ports[0].state).collect();
        assert_eq!(states, [PortState::Inactive, PortState::Down]);
    }

    #[test]
    fn an_unlisted_device_is_explained() {
        let (_folder, sysfs) = host(
            "infiniband_verbs/uverbs0/ibdev mlx5_0
             infiniband_verbs/uverbs1/ibdev qedr0
             infiniband_verbs/uverbs1/abi_version 8
             infiniband_verbs/uverbs2/ibdev bnxt_re0
             infiniband_verbs/uverbs2/abi_version 6
             /dev/infiniband/uverbs1 -
             /dev/infiniband/uverbs2 -
             /etc/libibverbs.d/bnxt_re.driver driver bnxt_re",
            &[],
        );
        for (device, start) in [
            ("mlx5_0", "cannot open /dev/infiniband/uverbs0: No such file"),
            ("mlx5_1", "the kernel offers it to no program; run `modprobe ib_uverbs`"),
            (
                "qedr0",
                "libibverbs has no provider for it (kernel ABI 8); install ibverbs-providers",
            ),
            ("bnxt_re0", "the bnxt_re provider of libibverbs does not accept it (kernel ABI 6)"),
        ] {
            let obstacle = sysfs.why_unlisted(device).to_string();
            assert!(obstacle.starts_with(start), "{obstacle}");
        }
    }

    #[test]
    fn only_a_bond_that_spreads_its_traffic_has_several_links() {
        for (mode, links) in [("802.3ad 4", 2), ("active-backup 1", 1)] {
            let files = format!(
                "infiniband/mlx5_bond_0/ports/1/link_layer Ethernet
                 infiniband/mlx5_bond_0/ports/1/state 4: ACTIVE
                 infiniband/mlx5_bond_0/ports/1/gids/3 0000:0000:0000:0000:0000:ffff:0a01:0001
                 infiniband/mlx5_bond_0/ports/1/gid_attrs/ndevs/3 bond0
                 net/bond0/bonding/slaves eth0 eth1
                 net/bond0/bonding/mode {mode}"
            );
            assert_eq!(host(&files, &[]).1.inventory().devices[0].ports[0].links, links);
        }
    }

    #[test]
    fn a_device_is_as_far_as_its_numa_node_from_those_of_our_cpus() {
        let (_folder, sysfs) = host(
            "infiniband/near/device/numa_node 0
             infiniband/far/device/numa_node 8
             infiniband/virtual/device/numa_node -1
             /sys/devices/system/node/online 0-1,8
             /sys/devices/system/node/node0/cpulist 0-3,12
             /sys/devices/system/node/node0/distance 10 12 32
             /sys/devices/system/node/node1/cpulist 4-7
             /sys/devices/system/node/node8/cpulist 8-11
             /sys/devices/system/node/node8/distance 32 32 10",
            &[],
        );
        let from = |cpus: &[usize]| {
            ["near", "far", "virtual"].map(|name| sysfs.distance(name, |cpu| cpus.contains(&cpu)))
        };
        assert_eq!(from(&[12]), [10, 32, u32::MAX]);
        assert_eq!(from(&[5]), [12, 32, u32::MAX]);
        assert_eq!(from(&[9, 10]), [32, 10, u32::MAX]);
        assert_eq!(from(&[0, 8]), [42, 42, u32::MAX]);
    }

    #[test]
    fn a_global_traffic_class_is_told_from_rules_for_single_addresses() {
        let files = "x/tc/1/traffic_class Global tclass=160
            x/tc/2/traffic_class dst_ip=10.0.0.2,tclass=16";
        let (folder, _) = host(files, &[]);
        let class = |port| global_traffic_class(&folder.path().join("sys/class/x"), port);
        assert_eq!([1, 2, 3].map(class), [Some(160), None, None]);
    }
}
