//! Flags, variables, files and other MPIs' parameters, as job scripts give them.

use std::ffi::OsString;
use std::fs;

use weft_settings::{Flags, NOTES_SHOWN, SettingError, Settings, Source};

/// `line` holds `NAME=VALUE`, `--set NAME=VALUE` and `--mca NAME VALUE`.
fn read(line: &str) -> Result<Settings, SettingError> {
    let (mut flags, mut variables) = (Flags::default(), Vec::<(OsString, OsString)>::new());
    let mut words = line.split_whitespace();
    while let Some(word) = words.next() {
        match word {
            "--set" => flags.set(words.next().unwrap())?,
            "--mca" => flags.mca(words.next().unwrap(), words.next().unwrap()),
            _ => variables.extend(word.split_once('=').map(|(a, b)| (a.into(), b.into()))),
        }
    }
    Settings::from_variables(variables.into_iter().chain(flags.variables()))
}

/// The settings that `line` changes. It must cause no note.
fn changes(line: &str) -> String {
    let settings = read(line).unwrap();
    assert_eq!(settings.notes, [""; 0], "{line}");
    let changed = settings.describe().into_iter().filter(|one| one.value != one.default);
    let texts: Vec<_> = changed.map(|one| format!("{}={}", &one.name[5..], one.value)).collect();
    texts.join(" ")
}

#[test]
fn each_source_beats_the_one_before_it() {
    let home = tempfile::tempdir().unwrap();
    let (users, named) = (home.path().join(".config/weft/settings.conf"), home.path().join("job"));
    fs::create_dir_all(users.parent().unwrap()).unwrap();
    fs::write(&users, "# Ours.\r\n\r\nrdma-device = a  # the fast one\r\n").unwrap();
    fs::write(&named, "WEFT_RDMA_DEVICE=\"b\"").unwrap();
    let sites = home.path().join("etc/weft/settings.conf");
    fs::create_dir_all(sites.parent().unwrap()).unwrap();
    fs::write(&sites, "rdma_device = z").unwrap();
    let mut line = String::new();
    for (more, device, source) in [
        (String::new(), "all", "default".to_owned()),
        (
            format!("WEFT_HOME={}", home.path().display()),
            "z",
            format!("file {}:1", sites.display()),
        ),
        (format!("HOME={}", home.path().display()), "a", format!("file {}:3", users.display())),
        (
            format!("WEFT_SETTINGS_FILE={}", named.display()),
            "b",
            format!("file {}:1", named.display()),
        ),
        ("MV2_IBA_HCA=c:d".into(), "c,d", "variable MV2_IBA_HCA".into()),
        ("UCX_NET_DEVICES=e:1".into(), "e:1", "variable UCX_NET_DEVICES".into()),
        (
            "OMPI_MCA_btl_openib_if_include=f".into(),
            "f",
            "variable OMPI_MCA_btl_openib_if_include".into(),
        ),
        ("WEFT_RDMA_DEVICE=g".into(), "g", "variable WEFT_RDMA_DEVICE".into()),
        ("--mca btl_openib_if_exclude h".into(), "^h", "flag --mca btl_openib_if_exclude".into()),
        ("--set rdma-device=i".into(), "i", "flag --set".into()),
    ] {
        line = format!("{line} {more}");
        let all = read(&line).unwrap().describe();
        let found = all.iter().find(|one| one.name == "WEFT_RDMA_DEVICE").unwrap();
        assert_eq!((found.value.as_str(), found.source.to_string()), (device, source));
    }
}

/// The value of `WEFT_NAME_DIRECTORY` that a file with these contents gives, or the error.
fn directory_in(contents: &[u8]) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    let settings = read(&format!("WEFT_SETTINGS_FILE={}", file.path().display()));
    settings.map(|all| all.launch.name_directory.unwrap()).map_err(|error| error.to_string())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let plain = "# Ours.\nname_directory = /é\n";
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [
        format!("\u{feff}{plain}").into_bytes(),
        plain.replace('\n', "\r").into_bytes(),
        plain.replace("/é", "'/é'").into_bytes(),
        [b"# caf\xe9\n", plain.as_bytes()].concat(),
        utf16,
    ] {
        assert_eq!(directory_in(&contents).unwrap(), "/é");
    }
}

#[test]
fn a_value_that_would_be_misread_is_refused() {
    assert!(directory_in(b"name_directory = /\xe9").unwrap_err().contains(":1: this is not UTF-8"));
    assert!(directory_in(b"name_directory = \"/a#b\"").unwrap_err().contains("is not closed"));
}

#[test]
fn a_tool_beats_a_flag() {
    let mut flags = Flags::default();
    flags.mca("btl", "tcp,self");
    let written = [("WEFT_TRANSPORTS".to_owned(), "shm".to_owned())].into();
    let settings = Settings::with_overrides(flags.variables(), &written).unwrap();
    assert!(!settings.general.transports.tcp);
    assert_eq!(settings.sources["WEFT_TRANSPORTS"], Source::Tool);
}

#[test]
fn a_mistake_in_a_file_is_named_with_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let line = format!("WEFT_SETTINGS_FILE={}", file.path().display());
    for (contents, message) in [
        (
            "\nrdma_devise = a",
            ":2: there is no setting WEFT_RDMA_DEVISE; did you mean WEFT_RDMA_DEVICE?",
        ),
        ("colour = blue", ":1: there is no setting WEFT_COLOUR; `weft info` lists them"),
        ("transports tcp", ":1: expected NAME = VALUE"),
        ("settings_file = other", ":1: one settings file cannot name another"),
        ("rdma_service_level = 16", "expected a number from 0 to 15 (from file /"),
    ] {
        fs::write(&file, contents).unwrap();
        let error = read(&line).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    drop(file);
    assert!(read(&line).unwrap_err().to_string().starts_with("cannot read the settings file /"));
}

#[test]
fn a_btl_list_is_read_for_its_intent() {
    for (line, transports) in [
        ("--mca btl openib,self,vader", "shm,rdma"),
        ("OMPI_MCA_btl=openib,sm,self", "shm,rdma"),
        ("--mca btl openib,self", "rdma"),
        ("--mca btl tcp,self", "tcp"),
        ("--mca pml ob1 --mca btl self,vader,tcp", "shm,tcp"),
        ("--mca pml ^ucx --mca btl self,vader,tcp", "shm,tcp"),
        ("OMPI_MCA_pml=ucx --mca btl tcp,self", "tcp"),
        ("--mca btl ^tcp", "shm,rdma"),
        ("--mca btl ^vader", "rdma,tcp"),
        ("--mca btl ^openib", ""),
        ("--mca pml ob1 --mca btl ^openib,uct,smcuda", ""),
        ("--mca btl ^vader,tcp,openib", ""),
        ("--mca btl self,vader", ""),
        ("--mca pml ucx", ""),
        ("--mca pml ucx --mca btl tcp,self", ""),
        ("--mca pml ucx --mca btl ^vader,tcp,openib,uct", ""),
        ("WEFT_TRANSPORTS=shm,rdma --mca btl ^openib", "shm,rdma"),
        ("--mca pml cm --mca mtl ofi --mca btl ^tcp", "shm,ofi,tcp"),
        ("--mca pml ob1 --mca mtl ofi", ""),
        ("--mca mtl ^ofi", ""),
        ("FI_PROVIDER=efa", "OFI_PROVIDER=efa"),
        ("FI_PROVIDER=efa --mca mtl_ofi_provider_exclude psm3", "OFI_PROVIDER=^psm3"),
    ] {
        assert_eq!(changes(line).trim_start_matches("TRANSPORTS="), transports, "{line}");
    }
}

#[test]
fn other_mpis_parameters_become_settings() {
    for (line, expected) in [
        ("--mca btl_openib_if_include mlx4_0:2,mlx4_1", "RDMA_DEVICE=mlx4_0:2,mlx4_1"),
        ("--mca btl_tcp_if_include 10.1.0.0/16,eth0", "TCP_INTERFACE=10.1.0.0/16,eth0"),
        ("--mca btl_tcp_if_exclude lo,docker0", "TCP_INTERFACE=^lo,docker0"),
        ("OMPI_MCA_btl_tcp_if_exclude=lo --mca btl_tcp_if_include a", "TCP_INTERFACE=a"),
        ("--mca btl_openib_gid_index 3", "RDMA_GID_INDEX=3"),
        ("--mca btl_openib_pkey 0x8005", "RDMA_PKEY=0x0005"),
        ("--mca btl_openib_pkey 0", ""),
        ("--mca btl_openib_cpc_include rdmacm", "RDMA_CONNECT=rdmacm"),
        ("--mca btl_openib_cpc_exclude udcm", "RDMA_CONNECT=rdmacm"),
        ("WEFT_RDMA_CONNECT=rdmacm --mca btl_openib_cpc_include udcm", ""),
        ("WEFT_RDMA_CONNECT=rdmacm --mca btl_openib_cpc_include oob", ""),
        ("--mca btl_openib_cpc_include rdmacm,udcm", ""),
        (
            "--mca btl_openib_receive_queues \
             P,128,64,32,32,32:S,2048,1024,128,32:S,12288,1024,128,32:S,65536,1024,128,32",
            "RDMA_PEER_BUFFERS=64 RDMA_SHARED_BUFFERS=1024",
        ),
        (
            "--mca btl_openib_receive_queues P,65536,256,,128",
            "RDMA_SHARED_RECEIVES=off RDMA_PEER_BUFFERS=256",
        ),
        ("--mca orte_base_help_aggregate 0", "AGGREGATE_WARNINGS=off"),
        ("--mca btl_vader_single_copy_mechanism none", "SINGLE_COPY=off"),
        ("--mca btl_tcp_port_min_v4 5000 --mca btl_tcp_port_range_v4 100", "TCP_PORTS=5000-5099"),
        ("--mca plm_rsh_agent oarsh:ssh --mca plm_rsh_args -q", "REMOTE_SHELL=oarsh -q"),
        ("--mca plm_rsh_agent ssh --mca plm_rsh_no_tree_spawn 1", "LAUNCH_FANOUT=0"),
        ("SLURM_JOB_ID=7 OMPI_MCA_plm_rsh_agent=false", ""),
        ("UCX_NET_DEVICES=all", ""),
        ("UCX_IB_GID_INDEX=3 UCX_IB_TRAFFIC_CLASS=160", "RDMA_GID_INDEX=3 RDMA_TRAFFIC_CLASS=160"),
        ("UCX_IB_GID_INDEX=auto UCX_IB_TRAFFIC_CLASS=auto", ""),
        ("UCX_NET_DEVICES=mlx5_0:1,eth0", "RDMA_DEVICE=mlx5_0:1 TCP_INTERFACE=eth0"),
        ("UCX_NET_DEVICES=^mlx5_1:1", "RDMA_DEVICE=^mlx5_1:1"),
        ("UCX_NET_DEVICES=eth0", "TRANSPORTS=shm,tcp TCP_INTERFACE=eth0"),
        ("--mca btl_openib_allow_ib 1 OMPI_MCA_plm_slurm_args=--external-launcher", ""),
    ] {
        assert_eq!(changes(line), expected, "{line}");
    }
}

#[test]
fn a_bad_parameter_is_named_as_it_was_given() {
    for (line, message) in [
        ("--mca btl opneib,self", "flag --mca btl: `opneib` is none of"),
        ("OMPI_MCA_btl_openib_gid_index=x", "(from variable OMPI_MCA_btl_openib_gid_index)"),
        ("--mca btl_openib_cpc_include magic", "expected a list of rdmacm, udcm and oob"),
        ("--mca btl_tcp_if_include a --mca btl_tcp_if_exclude b", "contradict each other"),
        ("--mca btl_openib_receive_queues Q,128,64", "in `Q,128,64`, the kind must be"),
        ("--mca btl_openib_receive_queues P,128,64:S,2048", "in `S,2048`, a buffer size and"),
        ("--mca btl_openib_receive_queues P,128,0", "a buffer count must follow"),
        ("--mca btl_openib_receive_queues P,128,many", "only whole numbers"),
        ("--mca btl_openib_receive_queues P,128,9,8,7,6,5", "at most 5 numbers"),
        ("--mca btl_openib_receive_queues S,128,64,64", "the low mark must be less"),
        ("--mca btl_tcp_port_range_v4 0", "expected a number from 1 to 65535"),
        ("--set rdma_pkey=0x8000", "expected a partition key"),
        ("--set tcp-ports=9-1", "expected a range of ports"),
        ("--set rdma_ack_timeout=0", "expected a number from 1 to 31 (from flag --set)"),
        ("--set transport=tcp", "did you mean WEFT_TRANSPORTS?"),
        ("--set transports", "--set takes NAME=VALUE"),
    ] {
        let error = read(line).unwrap_err().to_string();
        assert!(error.contains(message), "{line}: {error}");
    }
}

#[test]
fn what_has_no_effect_gets_one_note() {
    let line = "WEFT_TRANSPORT=tcp WEFT_GID_INDEX=3 WEFT_ROOT=/opt/weft \
                --mca coll ^hcoll OMPI_MCA_osc=ucx --mca btl ^openib";
    assert_eq!(
        read(line).unwrap().notes,
        [
            "WEFT_GID_INDEX is not a setting, and is ignored; did you mean WEFT_RDMA_GID_INDEX?",
            "WEFT_TRANSPORT is not a setting, and is ignored; did you mean WEFT_TRANSPORTS?",
            "Open MPI parameters that mean nothing to Weft are ignored: coll, osc",
        ]
    );
    assert_eq!(changes(&format!("{line} {NOTES_SHOWN}=1")), "");
}

#[test]
fn hydras_options_go_to_ssh_and_to_no_other_launcher() {
    for variable in ["HYDRA_LAUNCH_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"] {
        let shell = changes(&format!("{variable}=-4"));
        assert!(shell.starts_with("REMOTE_SHELL=ssh ") && shell.ends_with(" -4"), "{shell}");
        for other in ["SLURM_JOB_ID=1", "HYDRA_LAUNCHER=lsf I_MPI_HYDRA_BOOTSTRAP=lsf"] {
            assert_eq!(changes(&format!("{variable}=--external-launcher {other}")), "");
        }
    }
}

#[test]
fn open_mpis_default_hostfile_is_wefts() {
    assert_eq!(changes("OMPI_MCA_orte_default_hostfile=/a"), "DEFAULT_HOSTFILE=/a");
    assert_eq!(changes("WEFT_DEFAULT_HOSTFILE=/a --mca orte_default_hostfile none"), "");
}

#[test]
fn other_mpis_variables_for_placement_the_network_and_the_compiler_are_followed() {
    for (line, expected) in [
        ("OMPI_MCA_hwloc_base_binding_policy=none", "BIND_TO=none"),
        ("PRTE_MCA_hwloc_default_binding_policy=numa", "BIND_TO=numa"),
        ("I_MPI_PIN=off I_MPI_PIN_DOMAIN=core", "BIND_TO=none"),
        ("I_MPI_PIN=1 MV2_ENABLE_AFFINITY=1", ""),
        ("I_MPI_PIN=0 WEFT_BIND_TO=core", "BIND_TO=core"),
        ("I_MPI_PIN_PROCESSOR_LIST=3,0-1", "BIND_TO=cpus:3,0-1"),
        (
            "I_MPI_PIN_PROCESSOR_LIST=3 I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=4,2",
            "BIND_TO=hwthread:4",
        ),
        ("I_MPI_PIN_DOMAIN=[0x5,f0]", "BIND_TO=user:0+2,4+5+6+7"),
        ("MV2_CPU_MAPPING=0,2:4-5", "BIND_TO=user:0+2,4-5"),
        ("I_MPI_PERHOST=3", "MAP_BY=ppr:3:node"),
        ("UCX_IB_SL=3 MV2_DEFAULT_GID_INDEX=1", "RDMA_GID_INDEX=1 RDMA_SERVICE_LEVEL=3"),
        ("UCX_IB_SL=auto", ""),
        ("UCX_TLS=tcp,sm,self", "TRANSPORTS=shm,tcp"),
        ("FI_PROVIDER=tcp;ofi_rxm", "TRANSPORTS=shm,tcp OFI_PROVIDER=tcp;ofi_rxm"),
        ("UCX_TLS=tcp,cuda_copy,cuda_ipc", "TRANSPORTS=shm,tcp"),
        ("MPIR_CVAR_ENABLE_GPU=0", "GPU=off"),
        ("OMPI_MCA_opal_cuda_support=false", "GPU=off"),
        ("MPICH_GPU_SUPPORT_ENABLED=1 MV2_USE_CUDA=1 I_MPI_OFFLOAD=2 UCX_MEMTYPE_CACHE=n", ""),
        ("UCX_TLS=rc,tcp,self I_MPI_FABRICS=shm:ofi", ""),
        ("OMPI_CC=a MPICH_CXX=b I_MPI_F90=c", "CC=a CXX=b FC=c"),
        ("I_MPI_CC=a WEFT_CC=b", "CC=b"),
        ("HYDRA_LAUNCHER_EXEC=rsh HYDRA_LAUNCHER_EXTRA_ARGS=-n", "REMOTE_SHELL=rsh -n"),
    ] {
        assert_eq!(changes(line), expected, "{line}");
    }
    assert_eq!(
        read("FI_VERBS_IFACE=ib0").unwrap().notes,
        ["FI_VERBS_IFACE is not followed; set `WEFT_RDMA_DEVICE`"]
    );
}
