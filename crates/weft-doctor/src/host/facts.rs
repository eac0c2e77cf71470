//! All that the checks look at.

use std::path::Path;

use rustix::process::{Resource, getrlimit};
use weft_settings::Settings;
use weft_transport::net::{self, Interface};
use weft_transport::rdma::choice;
use weft_verbs::inventory::{Inventory, Port};
use weft_verbs::{System, Verbs};

use super::fabric::{self, Fabric};
use super::tree::Tree;
use super::{Device, Report, gpu, libraries, trial};
use crate::finding::Level;
use crate::lossless::{self, Linux};

const FEWEST_CONTEXTS_TRIED: usize = 16;

pub struct Facts {
    /// With no findings yet.
    pub report: Report,
    pub root: Tree,
    /// The devices before the settings ruled any out.
    pub found: Inventory,
    /// Once for each address.
    pub interfaces: Vec<Interface>,
    pub settings: Settings,
    /// Why the defaults stand in for the settings.
    pub settings_error: Option<String>,
    pub cores: usize,
    pub is_fork_safe: bool,
    pub(super) gpu: gpu::Support,
    pub(super) trial: fabric::Trial,
}

/// A port, with all that is known around it.
pub struct Site<'a> {
    pub name: String,
    pub device: &'a str,
    pub port: &'a Port,
    pub files: Tree,
    pub device_files: Tree,
}

impl Facts {
    pub fn of_this_host() -> Self {
        let mut verbs = System;
        let settings = Settings::from_env().map_err(|error| error.to_string());
        let mut facts = Self::new(Path::new("/"), verbs.inventory(), settings);
        facts.trial = facts.report.fabric.try_out(&facts.settings);
        let system = rustix::system::uname();
        facts.cores = std::thread::available_parallelism().map_or(1, usize::from);
        facts.is_fork_safe =
            facts.found.devices.is_empty() || weft_verbs::fork_is_safe() == Some(true);
        facts.interfaces = net::interfaces().unwrap_or_default();
        facts.report.tcp_megabits = facts.tcp_interfaces().map(|it| it.speed).max().unwrap_or(0);
        let report = &mut facts.report;
        report.host = weft_pmi::printable(&system.nodename().to_string_lossy());
        report.kernel = system.release().to_string_lossy().into_owned();
        report.memlock = verbs.memlock_limit();
        report.open_files = getrlimit(Resource::Nofile).maximum;
        report.libraries = libraries::load();
        report.counters = weft_counters::Reading::of_this_host();
        report.flow_control =
            lossless::gather(Path::new("/"), &Linux, &report.inventory(), &facts.settings.rdma);
        let contexts = facts.cores.max(FEWEST_CONTEXTS_TRIED);
        for device in &mut report.devices {
            (device.opened, device.failure) = trial::run(&mut verbs, &device.adapter, contexts);
        }
        facts.gpu.verbs_have_dma_buf = libraries::verbs_have_dma_buf();
        facts.gpu.is_bound_per_task = std::env::var_os("SLURM_GPUS_PER_TASK").is_some();
        gpu::gather(&mut facts, gpu::cuda::list());
        facts
    }

    /// What files alone tell.
    pub fn new(root: &Path, found: Inventory, settings: Result<Settings, String>) -> Self {
        let settings_error = settings.as_ref().err().cloned();
        let settings = settings.unwrap_or_default();
        let (fabric, root) = (Fabric::new(root, &settings), Tree::new(root));
        let allowed = choice::restrict(found.clone(), &settings.rdma);
        let devices = allowed.devices.into_iter().map(|adapter| {
            let files = root.at("sys/class/infiniband").at(&adapter.name);
            let (driver, firmware) = (files.at("device").driver(), files.text("fw_ver"));
            let is_software = files.has("parent") || !files.has("device");
            Device { adapter, driver, firmware, is_software, opened: None, failure: None }
        });
        let providers = libraries::providers(&root);
        let report = Report { devices: devices.collect(), fabric, providers, ..Report::default() };
        Self {
            report,
            root,
            found,
            interfaces: Vec::new(),
            settings,
            settings_error,
            cores: 1,
            is_fork_safe: true,
            gpu: gpu::Support::default(),
            trial: fabric::Trial::default(),
        }
    }

    pub fn device_files(&self, name: &str) -> Tree {
        self.root.at("sys/class/infiniband").at(name)
    }

    pub fn site<'a>(&self, device: &'a str, port: &'a Port) -> Site<'a> {
        let device_files = self.device_files(device);
        let files = device_files.at(format!("ports/{}", port.number));
        Site { name: format!("{device} port {}", port.number), device, port, files, device_files }
    }

    /// The ports that the transport may use.
    pub fn usable_ports(&self) -> impl Iterator<Item = Site<'_>> {
        self.report.devices.iter().flat_map(|device| {
            device.usable_ports().map(|port| self.site(&device.adapter.name, port))
        })
    }

    /// Those that the settings allow.
    pub fn tcp_interfaces(&self) -> impl Iterator<Item = &Interface> {
        let allowed = &self.settings.tcp.tcp_interface;
        self.interfaces.iter().filter(|interface| allowed.allows(&interface.name, interface.ip))
    }

    pub fn has_devices(&self) -> bool {
        !(self.found.devices.is_empty() && self.report.fabric.adapters.is_empty())
    }

    pub fn uses_rdma(&self) -> bool {
        self.report.fabric.is_used() || self.uses_verbs()
    }

    pub fn uses_verbs(&self) -> bool {
        let is_allowed = self.settings.general.transports.rdma && !self.report.fabric.is_used();
        is_allowed && self.usable_ports().next().is_some()
    }

    /// How much it matters that a device or port cannot be used.
    pub fn level_of_loss(&self) -> Level {
        let transports = self.settings.general.transports;
        match transports.rdma || transports.ofi {
            false => Level::Note,
            true if self.uses_rdma() => Level::Warning,
            true => Level::Fault,
        }
    }
}

impl Site<'_> {
    /// The network interface that an entry of the GID table belongs to.
    pub fn interface(&self, index: u8) -> Option<String> {
        self.files.text(&format!("gid_attrs/ndevs/{index}"))
    }
}
