//! The parameters of Open MPI, UCX, MVAPICH, Hydra and Intel MPI, put in Weft's terms.
//!
//! They are translated by intent, and not by the other MPI's mechanism.

mod entry;
mod placement;
mod queues;
mod table;
mod transports;

use crate::environment::{Environment, MCA_PREFIX};
use crate::error::SettingError;
use crate::launch::Launch;
use crate::selection::split_list;
use crate::source::Given;
use crate::spelling::variable_name;
use crate::value::Value;
pub use entry::{Entry, Found, Treatment};
use entry::{PRTE_PREFIX, usual_name};
use table::GPU_SWITCHES;
pub use table::{
    COMPILER_VARIABLES, LAUNCH_VARIABLES, NETWORK_VARIABLES, OPTIONS, WRAPPER_OPTIONS,
};

/// For MPICH's Hydra and for Intel's: the variables that say which launcher it uses, those with the
/// launcher's command, and those with more options for it.
const HYDRA_LAUNCHERS: [[&[&str]; 3]; 2] = [
    [
        &["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP"],
        &["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC"],
        &["HYDRA_LAUNCH_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS"],
    ],
    [
        &["I_MPI_HYDRA_BOOTSTRAP"],
        &["I_MPI_HYDRA_BOOTSTRAP_EXEC"],
        &["I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"],
    ],
];

const VARIABLES: [&[Entry]; 3] = [LAUNCH_VARIABLES, NETWORK_VARIABLES, COMPILER_VARIABLES];

/// The texts of Weft's settings, by name, with the weakest first.
type Layers = Vec<(String, Given)>;

struct Translation<'a> {
    environment: &'a Environment,
    layers: Layers,
}

/// Also returns notes on the variables that are not followed.
pub(crate) fn translate(environment: &Environment) -> Result<(Layers, Vec<String>), SettingError> {
    let mut work = Translation { environment, layers: Vec::new() };
    let [launch, network, compiler] =
        VARIABLES.map(|table| Found::in_environment(table, environment));
    [&launch, &network, &compiler].into_iter().flatten().for_each(|found| work.rename(found));
    work.placement();
    work.mvapich_devices();
    work.only_tcp();
    work.ucx_devices();
    work.no_gpu(&network);
    work.transports()?;
    work.libfabric()?;
    work.selection("btl_openib_if", "rdma_device")?;
    work.selection("btl_tcp_if", "tcp_interface")?;
    work.connection_method()?;
    work.receive_queues()?;
    work.port_range()?;
    work.remote_shell();
    work.default_hostfile();
    // Open MPI's default, 0, stands for any partition.
    if let Some(given) = work.parameter("btl_openib_pkey").filter(|given| given.text != "0") {
        work.set("rdma_pkey", &given.text, &given);
    }
    for name in ["btl_vader_single_copy_mechanism", "btl_sm_single_copy_mechanism"] {
        if let Some(given) = work.parameter(name) {
            work.set("single_copy", if given.text == "none" { "off" } else { "on" }, &given);
        }
    }
    // Only `mpirun` and the wrappers would have followed the others, so they tell of those.
    let notes = network.iter().filter_map(Found::note).chain(work.note_on_the_rest()).collect();
    Ok((work.layers, notes))
}

fn invalid(given: &Given, why: &str) -> SettingError {
    SettingError(format!("`{}` is not valid for the {}: {why}", given.text, given.source))
}

impl Translation<'_> {
    fn parameter(&self, name: &str) -> Option<Given> {
        let with = |prefix| self.environment.get(&format!("{prefix}{name}"));
        with(MCA_PREFIX).or_else(|| with(PRTE_PREFIX))
    }

    /// UCX's `auto` leaves the choice to a settings file too.
    fn rename(&mut self, found: &Found) {
        if let (Treatment::Sets(setting), Some(given)) =
            (found.treatment, self.environment.get(&found.name))
            && !(found.name.starts_with("UCX_") && given.text.eq_ignore_ascii_case("auto"))
        {
            self.set(setting, &given.text, &given);
        }
    }

    fn only_tcp(&mut self) {
        for name in ["UCX_TLS", "FI_PROVIDER", "I_MPI_OFI_PROVIDER", "I_MPI_FABRICS"] {
            if let Some(given) =
                self.environment.get(name).filter(|given| transports::allows_only_tcp(&given.text))
            {
                self.set("transports", "shm,tcp", &given);
            }
        }
    }

    fn no_gpu(&mut self, network: &[Found]) {
        let is_switch = |found: &&Found| GPU_SWITCHES.split(' ').any(|name| name == found.name);
        for found in network.iter().filter(is_switch).filter(|found| !found.is_on()) {
            if let Some(given) = self.environment.get(&found.name) {
                self.set("gpu", "off", &given);
            }
        }
    }

    fn set(&mut self, setting: &str, text: impl ToString, from: &Given) {
        let given = Given { text: text.to_string(), source: from.source.clone() };
        self.layers.push((variable_name(setting), given));
    }

    fn mvapich_devices(&mut self) {
        if let Some(given) = self.environment.get("MV2_IBA_HCA") {
            self.set("rdma_device", given.text.replace(':', ","), &given);
        }
    }

    /// UCX names an RDMA device with its port, and a network interface without one.
    fn ucx_devices(&mut self) {
        let given = self.environment.get("UCX_NET_DEVICES");
        let Some(given) = given.filter(|given| given.text != "all") else { return };
        let (excludes, names) = split_list(&given.text);
        let (ports, interfaces): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| name.contains(':'));
        if ports.is_empty() && !excludes {
            self.set("transports", "shm,tcp", &given);
        }
        for (setting, names) in [("rdma_device", ports), ("tcp_interface", interfaces)] {
            if !names.is_empty() {
                let mark = if excludes { "^" } else { "" };
                self.set(setting, format!("{mark}{}", names.join(",")), &given);
            }
        }
    }

    fn transports(&mut self) -> Result<(), SettingError> {
        let (pml, btl) = (self.parameter("pml"), self.parameter("btl"));
        let Some(btl) = btl else { return Ok(()) };
        let pml = pml.filter(|pml| transports::bypasses_btl(&pml.text));
        let wanted = transports::of_btl(&btl.text).map_err(|why| invalid(&btl, &why))?;
        // A site's variable does not undo what the user has asked for with a flag.
        if let Some(wanted) = wanted
            && pml.is_none_or(|pml| btl.is_from_flag() && !pml.is_from_flag())
        {
            self.set("transports", wanted.show(), &btl);
        }
        Ok(())
    }

    /// A provider's name says only which to use where libfabric is used at all.
    fn libfabric(&mut self) -> Result<(), SettingError> {
        for name in ["FI_PROVIDER", "I_MPI_OFI_PROVIDER"] {
            if let Some(given) = self.environment.get(name) {
                self.set("ofi_provider", &given.text, &given);
            }
        }
        self.selection("mtl_ofi_provider", "ofi_provider")?;
        // Only the layer `cm` uses an MTL.
        let allows_cm = self.parameter("pml").is_none_or(|pml| {
            let (excludes, names) = split_list(&pml.text);
            excludes != names.contains(&"cm")
        });
        if let Some(mtl) = self.parameter("mtl").filter(|mtl| allows_cm && mtl.text == "ofi") {
            self.set("transports", "shm,ofi,tcp", &mtl);
        }
        Ok(())
    }

    /// The one of `STEM_include` and `STEM_exclude` that counts, and whether it is the latter.
    fn include_or_exclude(&mut self, stem: &str) -> Result<Option<(Given, bool)>, SettingError> {
        let [include, exclude] =
            ["include", "exclude"].map(|end| self.parameter(&format!("{stem}_{end}")));
        Ok(match (include, exclude) {
            (Some(a), Some(b)) if a.is_from_flag() == b.is_from_flag() => {
                return Err(SettingError(format!(
                    "the {} and the {} contradict each other; give only one",
                    a.source, b.source
                )));
            }
            (Some(include), Some(_)) if include.is_from_flag() => Some((include, false)),
            (_, Some(exclude)) => Some((exclude, true)),
            (include, None) => include.map(|include| (include, false)),
        })
    }

    fn selection(&mut self, stem: &str, setting: &str) -> Result<(), SettingError> {
        if let Some((given, excludes)) = self.include_or_exclude(stem)? {
            self.set(setting, format!("{}{}", if excludes { "^" } else { "" }, given.text), &given);
        }
        Ok(())
    }

    fn connection_method(&mut self) -> Result<(), SettingError> {
        const METHODS: [&str; 5] = ["rdmacm", "udcm", "oob", "xoob", "ibcm"];
        let Some((given, excludes)) = self.include_or_exclude("btl_openib_cpc")? else {
            return Ok(());
        };
        let (_, names) = split_list(&given.text);
        if !names.iter().all(|name| METHODS.contains(name)) {
            return Err(invalid(&given, "expected a list of rdmacm, udcm and oob"));
        }
        let allows = |method| names.contains(&method) != excludes;
        let wants_rdmacm = allows("rdmacm") && !(allows("udcm") || !excludes && allows("oob"));
        self.set("rdma_connect", if wants_rdmacm { "rdmacm" } else { "exchange" }, &given);
        Ok(())
    }

    fn receive_queues(&mut self) -> Result<(), SettingError> {
        let Some(given) = self.parameter("btl_openib_receive_queues") else { return Ok(()) };
        let buffers = queues::parse(&given.text).map_err(|why| invalid(&given, &why))?;
        if let Some(count) = buffers.for_each_peer {
            self.set("rdma_peer_buffers", count.clamp(2, 1024), &given);
        }
        match buffers.shared {
            Some(count) => self.set("rdma_shared_buffers", count.clamp(2, 16384), &given),
            None => self.set("rdma_shared_receives", "off", &given),
        }
        Ok(())
    }

    fn port_range(&mut self) -> Result<(), SettingError> {
        let (first, count) =
            (self.parameter("btl_tcp_port_min_v4"), self.parameter("btl_tcp_port_range_v4"));
        let number = |given: &Given| {
            let number = given.text.parse().ok().filter(|&number: &u16| number > 0);
            number.ok_or_else(|| invalid(given, "expected a number from 1 to 65535"))
        };
        let Some(given) = count.as_ref().or(first.as_ref()) else { return Ok(()) };
        let first = first.as_ref().map_or(Ok(1024), number)?;
        let count = count.as_ref().map_or(Ok(u16::MAX), number)?;
        self.set("tcp_ports", format!("{first}-{}", first.saturating_add(count - 1)), given);
        Ok(())
    }

    fn remote_shell(&mut self) {
        let [agent, options, no_tree] = ["agent", "args", "no_tree_spawn"].map(|end| {
            let [old, new] =
                ["rsh", "ssh"].map(|kind| self.parameter(&format!("plm_{kind}_{end}")));
            new.or(old)
        });
        // Open MPI would use `srun` there, whatever these say.
        if self.environment.text("SLURM_JOB_ID").is_some() {
            return;
        }
        if let Some(given) = no_tree.filter(|given| matches!(&*given.text, "1" | "true")) {
            self.set("launch_fanout", 0, &given);
        }
        let [hydras_agent, hydras_options] = self.hydra_remote_shell();
        let (agent, options) = (agent.or(hydras_agent), options.or(hydras_options));
        let Some(given) = agent.as_ref().or(options.as_ref()) else { return };
        // Of a list such as `ssh : rsh`, the first is the one that is wanted.
        let first = agent.as_ref().and_then(|agent| agent.text.split(':').next()).map(str::trim);
        let shell = match first {
            None | Some("" | "ssh") => Launch::default().remote_shell,
            Some(other) => other.to_owned(),
        };
        let options = options.as_ref().map_or("", |options| &options.text);
        self.set("remote_shell", format!("{shell} {options}").trim_end(), given);
    }

    /// The command and its options. Those of another launcher, such as `srun`, would break ssh.
    fn hydra_remote_shell(&self) -> [Option<Given>; 2] {
        let is_ssh = |name: &&str| self.environment.text(name).is_none_or(|kind| kind == "ssh");
        let for_ssh = HYDRA_LAUNCHERS.iter().filter(|names| names[0].iter().all(is_ssh));
        [1, 2].map(|part| {
            for_ssh
                .clone()
                .flat_map(|names| names[part])
                .find_map(|name| self.environment.get(name))
        })
    }

    fn default_hostfile(&mut self) {
        if let Some(given) = self
            .parameter("orte_default_hostfile")
            .or_else(|| self.parameter("prte_default_hostfile"))
        {
            let path = if given.text == "none" { "auto" } else { &given.text };
            self.set("default_hostfile", path, &given);
        }
    }

    fn note_on_the_rest(&self) -> Option<String> {
        // Open MPI's own launcher sets dozens for itself.
        if self.environment.text("OMPI_COMM_WORLD_SIZE").is_some() {
            return None;
        }
        let is_listed = |name: &str| {
            VARIABLES.iter().any(|table| Entry::find(table, &usual_name(name)).is_some())
        };
        let has_hostfile = || self.parameter("orte_default_hostfile").is_some();
        let rest: Vec<_> = (self.environment.names())
            .filter_map(|name| {
                name.strip_prefix(MCA_PREFIX)
                    .or(name.strip_prefix(PRTE_PREFIX))
                    .filter(|_| !is_listed(name))
            })
            // Weft's launcher sets this one, to stop a real Open MPI that it could not replace.
            .filter(|&name| name != "op")
            // Kubeflow sets this one, to the slots that its hostfile gives each host anyway.
            .filter(|&name| !(name == "orte_set_default_slots" && has_hostfile()))
            .collect();
        (!rest.is_empty()).then(|| {
            format!(
                "Open MPI parameters that mean nothing to Weft are ignored: {}",
                rest.join(", ")
            )
        })
    }
}
