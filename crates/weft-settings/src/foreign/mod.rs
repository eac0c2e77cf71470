//! The parameters of Open MPI, UCX, MVAPICH and Hydra, put in Weft's terms.
//!
//! They are translated by intent, and not by the other MPI's mechanism.

mod queues;
mod transports;

use crate::environment::{Environment, MCA_PREFIX};
use crate::error::SettingError;
use crate::launch::Launch;
use crate::selection::split_list;
use crate::source::Given;
use crate::spelling::variable_name;
use crate::value::Value;

/// Parameters whose value means the same to one of Weft's settings.
const RENAMED: &[(&str, &str)] = &[
    ("btl_openib_gid_index", "rdma_gid_index"),
    ("btl_openib_ib_service_level", "rdma_service_level"),
    ("btl_openib_ib_timeout", "rdma_ack_timeout"),
    ("orte_base_help_aggregate", "aggregate_warnings"),
    ("opal_base_help_aggregate", "aggregate_warnings"),
];

/// The same for variables of UCX, whose default is `auto`.
const UCX_RENAMED: [(&str, &str); 2] =
    [("UCX_IB_GID_INDEX", "rdma_gid_index"), ("UCX_IB_TRAFFIC_CLASS", "rdma_traffic_class")];

/// For MPICH's Hydra and for Intel's: the variable with more options for its launcher, and those
/// that say which launcher that is.
const HYDRA_OPTIONS: [(&str, &[&str]); 2] = [
    ("HYDRA_LAUNCH_EXTRA_ARGS", &["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP"]),
    ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", &["I_MPI_HYDRA_BOOTSTRAP"]),
];

/// The starts of parameters that get no note. Weft does what the first few ask without being asked,
/// and the rest are set by Slurm and not by the user.
const NEEDLESS: &[&str] = &[
    "btl_base_warn_component_unused",
    "btl_openib_allow_ib",
    "btl_openib_want_fork_support",
    "btl_openib_warn_",
    "mpi_warn_on_fork",
    "mpi_yield_when_idle",
    "orte_keep_fqdn_hostnames",
    "rmaps_base_oversubscribe",
    "orte_precondition_transports",
    "plm_slurm_args",
    "pmix",
];

/// The texts of Weft's settings, by name, with the weakest first.
type Layers = Vec<(String, Given)>;

struct Translation<'a> {
    environment: &'a Environment,
    /// The names of the Open MPI parameters that have been looked at.
    understood: Vec<String>,
    layers: Layers,
}

/// Also returns a note on the parameters that mean nothing here.
pub(crate) fn translate(
    environment: &Environment,
) -> Result<(Layers, Option<String>), SettingError> {
    let mut work = Translation { environment, understood: Vec::new(), layers: Vec::new() };
    work.mvapich_devices();
    work.ucx_devices();
    for (name, setting) in UCX_RENAMED {
        let given = environment.get(name);
        if let Some(given) = given.filter(|given| !given.text.eq_ignore_ascii_case("auto")) {
            work.set(setting, &given.text, &given);
        }
    }
    work.transports()?;
    work.selection("btl_openib_if", "rdma_device")?;
    work.selection("btl_tcp_if", "tcp_interface")?;
    work.connection_method()?;
    work.receive_queues()?;
    work.port_range()?;
    work.remote_shell();
    work.default_hostfile();
    for (name, setting) in RENAMED {
        if let Some(given) = work.parameter(name) {
            work.set(setting, &given.text, &given);
        }
    }
    // Open MPI's default, 0, stands for any partition.
    if let Some(given) = work.parameter("btl_openib_pkey").filter(|given| given.text != "0") {
        work.set("rdma_pkey", &given.text, &given);
    }
    for name in ["btl_vader_single_copy_mechanism", "btl_sm_single_copy_mechanism"] {
        if let Some(given) = work.parameter(name) {
            work.set("single_copy", if given.text == "none" { "off" } else { "on" }, &given);
        }
    }
    let note = work.note_on_the_rest();
    Ok((work.layers, note))
}

fn invalid(given: &Given, why: &str) -> SettingError {
    SettingError(format!("`{}` is not valid for the {}: {why}", given.text, given.source))
}

impl Translation<'_> {
    fn parameter(&mut self, name: &str) -> Option<Given> {
        self.understood.push(name.to_owned());
        self.environment.get(&format!("{MCA_PREFIX}{name}"))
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
        let options = options.or_else(|| self.hydra_options());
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

    /// Options that are meant for another launcher, such as `srun`, would break ssh.
    fn hydra_options(&self) -> Option<Given> {
        let is_ssh = |name: &&str| self.environment.text(name).is_none_or(|kind| kind == "ssh");
        let mut for_ssh =
            HYDRA_OPTIONS.iter().filter(|(_, launchers)| launchers.iter().all(is_ssh));
        for_ssh.find_map(|(options, _)| self.environment.get(options))
    }

    fn default_hostfile(&mut self) {
        if let Some(given) = self.parameter("orte_default_hostfile") {
            let path = if given.text == "none" { "auto" } else { &given.text };
            self.set("default_hostfile", path, &given);
            // Kubeflow sets this too, to the slots that its hostfile gives each host anyway.
            self.parameter("orte_set_default_slots");
        }
    }

    fn note_on_the_rest(&self) -> Option<String> {
        // Open MPI's own launcher sets dozens for itself.
        if self.environment.text("OMPI_COMM_WORLD_SIZE").is_some() {
            return None;
        }
        let names = self.environment.names().filter_map(|name| name.strip_prefix(MCA_PREFIX));
        let rest: Vec<_> = names
            .filter(|name| !self.understood.iter().any(|understood| understood == name))
            // Weft's launcher sets this one, to stop a real Open MPI that it could not replace.
            .filter(|&name| name != "op")
            .filter(|name| !NEEDLESS.iter().any(|start| name.starts_with(start)))
            .collect();
        (!rest.is_empty()).then(|| {
            format!(
                "Open MPI parameters that mean nothing to Weft are ignored: {}",
                rest.join(", ")
            )
        })
    }
}
