//! Intel MPI's and MVAPICH's variables for placement, as values of `--map-by` and `--bind-to`.
//!
//! A value that has no counterpart is left as it is, so that `mpirun` refuses it and lists its own.

use super::Translation;
use super::entry::is_off;

impl Translation<'_> {
    pub(super) fn placement(&mut self) {
        let environment = self.environment;
        if let Some(given) = environment.get("I_MPI_PERHOST") {
            let map_by = match &*given.text {
                "all" => "ppr:1:hwthread".to_owned(),
                "allcores" => "ppr:1:core".to_owned(),
                count => format!("ppr:{count}:node"),
            };
            self.set("map_by", map_by, &given);
        }
        if let Some(given) = environment.get("MV2_CPU_MAPPING") {
            let lists = given.text.replace(',', "+").replace(':', ",");
            self.set("bind_to", format!("user:{lists}"), &given);
        }
        for given in ["I_MPI_PIN_PROCS", "I_MPI_PIN_PROCESSOR_LIST"]
            .map(|name| environment.get(name))
            .iter()
            .flatten()
        {
            self.set("bind_to", of_processor_list(&given.text), given);
        }
        if let Some(given) = environment.get("I_MPI_PIN_DOMAIN") {
            let threads = environment.text("OMP_NUM_THREADS");
            self.set("bind_to", of_domain(&given.text, threads), &given);
        }
        let switches = ["I_MPI_PIN", "MV2_ENABLE_AFFINITY", "OMPI_MCA_mpi_paffinity_alone"];
        for given in switches.map(|name| environment.get(name)).iter().flatten() {
            if is_off(&given.text) {
                self.set("bind_to", "none", given);
            }
        }
    }
}

fn of_processor_list(text: &str) -> String {
    match text {
        "all" => "hwthread".to_owned(),
        "allcores" => "core".to_owned(),
        "allsocks" | "allsockets" => "package".to_owned(),
        list if list.starts_with(|first: char| first.is_ascii_digit()) => format!("cpus:{list}"),
        other => other.to_owned(),
    }
}

/// The size of a domain counts hardware threads.
fn of_domain(text: &str, threads: Option<&str>) -> String {
    if let Some(masks) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let lists: Option<Vec<_>> = masks.split(',').map(cpus_of_mask).collect();
        return lists.map_or(text.to_owned(), |lists| format!("user:{}", lists.join(",")));
    }
    match text.strip_suffix(":compact").unwrap_or(text) {
        "sock" => "package".to_owned(),
        "cache" | "cache3" => "l3cache".to_owned(),
        "cache1" | "cache2" => "core".to_owned(),
        "node" => "none".to_owned(),
        // Nested teams have a count for each level.
        "omp" => threads
            .and_then(|counts| counts.split(',').next())
            .map_or("auto".to_owned(), |count| format!("hwthread:{count}")),
        size if size.parse::<u32>().is_ok() => format!("hwthread:{size}"),
        other => other.to_owned(),
    }
}

/// `0x5` is `0+2`.
fn cpus_of_mask(mask: &str) -> Option<String> {
    let mut cpus = Vec::new();
    for (place, digit) in mask.trim().trim_start_matches("0x").chars().rev().enumerate() {
        let bits = digit.to_digit(16)?;
        cpus.extend(
            (0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| (4 * place + bit).to_string()),
        );
    }
    Some(cpus.join("+"))
}
