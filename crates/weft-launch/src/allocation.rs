//! The hosts that a batch scheduler has granted, as its variables describe them.

use std::path::Path;

use weft_settings::text_file;

use crate::host_ranges::expand_names;
use crate::hosts::{HostError, HostList, excerpt};

/// The hosts of the batch job that this process is in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub hosts: HostList,
    /// Empty unless this is a Slurm job, whose hosts can be started with `srun`.
    pub(crate) components: Vec<Component>,
}

/// A Slurm job has one, unless it is heterogeneous.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Component {
    pub hosts: HostList,
    /// What makes `srun` start a step in it.
    pub srun_options: Vec<String>,
}

impl Allocation {
    /// `lookup` gives the value of a variable. `None` outside a batch job.
    pub fn find(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>, HostError> {
        let get = |name: &str| lookup(name).filter(|value| !value.trim().is_empty());
        let in_variable =
            |name: &'static str| move |why: String| HostError::new(format!("in {name}: {why}"));
        // Slurm comes first, because it can imitate PBS.
        let components = slurm_components(&get)?;
        let lists = components.iter().map(|component| component.hosts.clone());
        if let Some(hosts) = lists.reduce(|earlier, list| earlier.followed_by(&list)) {
            return Ok(Some(Self { hosts, components }));
        }
        let hosts = if let Some(path) = get("PBS_NODEFILE") {
            HostList::read(Path::new(&path))
                .map_err(|e| in_variable("PBS_NODEFILE")(e.to_string()))?
        } else if let Some(list) = get("LSB_MCPU_HOSTS") {
            let words: Vec<_> = list.split_whitespace().collect();
            from_rows(words.chunks(2).map(<[_]>::to_vec)).map_err(in_variable("LSB_MCPU_HOSTS"))?
        } else if let Some(path) = get("PE_HOSTFILE") {
            let text = text_file::read(Path::new(&path));
            text.and_then(|text| {
                from_rows(text.lines().map(|line| line.split_whitespace().collect()))
            })
            .map_err(|why| in_variable("PE_HOSTFILE")(format!("{path}: {why}")))?
        } else {
            return Ok(None);
        };
        Ok(Some(Self { hosts, components }))
    }
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

fn slurm_components(get: Lookup) -> Result<Vec<Component>, HostError> {
    let Some(job) = get("SLURM_JOB_ID").or_else(|| get("SLURM_JOBID")) else {
        return Ok(Vec::new());
    };
    let ids = (0..).map_while(|group| get(&format!("SLURM_JOB_ID_HET_GROUP_{group}")));
    let ids: Vec<_> = ids.collect();
    // A job that was submitted from a heterogeneous one has inherited its variables.
    if !ids.contains(&job) {
        return Ok(Vec::from_iter(slurm_component(get, "", Vec::new())?));
    }
    let component = |group| {
        let options = vec![format!("--jobid={}", ids[0]), format!("--het-group={group}")];
        slurm_component(get, &format!("_HET_GROUP_{group}"), options).transpose()
    };
    (0..ids.len()).filter_map(component).collect()
}

/// From the variables whose names end in `suffix`.
fn slurm_component(
    get: Lookup,
    suffix: &str,
    srun_options: Vec<String>,
) -> Result<Option<Component>, HostError> {
    let get = |name: &str| get(&format!("{name}{suffix}"));
    let failed = |why| HostError::new(format!("in SLURM_JOB_NODELIST{suffix}: {why}"));
    let Some(nodes) = get("SLURM_JOB_NODELIST").or_else(|| get("SLURM_NODELIST")) else {
        return Ok(None);
    };
    let names = expand_names(&nodes).map_err(failed)?;
    // Within a step, the tasks are those of the step, which may have fewer hosts.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]
        .into_iter()
        .find_map(|name| expand_counts(&get(name)?, names.len()))
        .unwrap_or_else(|| vec![1; names.len()]);
    let hosts =
        HostList::from_pairs(names.iter().map(String::as_str).zip(counts)).map_err(failed)?;
    Ok(Some(Component { hosts, srun_options }))
}

/// Each row is a host, its slots, and whatever else.
fn from_rows<'a>(rows: impl Iterator<Item = Vec<&'a str>>) -> Result<HostList, String> {
    let pair = |row: Vec<&'a str>| {
        let slots = row.get(1).and_then(|slots| slots.parse().ok());
        let why = || format!("no number of slots follows `{}`", excerpt(row[0]));
        Ok((row[0], slots.ok_or_else(why)?))
    };
    let pairs: Result<Vec<_>, String> = rows.filter(|row| !row.is_empty()).map(pair).collect();
    HostList::from_pairs(pairs?.into_iter())
}

/// Reads `2(x3),1`. `None` unless that gives a count for each of `hosts`.
fn expand_counts(text: &str, hosts: usize) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for item in text.trim().split(',') {
        let (count, times) = match item.split_once("(x") {
            Some((count, times)) => (count, times.strip_suffix(')')?.parse().ok()?),
            None => (item, 1),
        };
        if times > hosts - counts.len() {
            return None;
        }
        counts.extend(std::iter::repeat_n(count.parse::<u32>().ok()?, times));
    }
    (counts.len() == hosts).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(variables: &[(&str, &str)]) -> Result<HostList, HostError> {
        let lookup = |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.to_owned());
        Allocation::find(&lookup).map(|found| found.unwrap().hosts)
    }

    fn slurm(nodes: &str, tasks: &str, cpus: &str) -> Result<HostList, HostError> {
        hosts(&[
            ("SLURM_JOB_ID", "7"),
            ("SLURM_JOB_NODELIST", nodes),
            ("SLURM_TASKS_PER_NODE", tasks),
            ("SLURM_JOB_CPUS_PER_NODE", cpus),
            ("PBS_NODEFILE", "/not/read"),
        ])
    }

    #[test]
    fn slurm_lists_are_expanded() {
        for (found, expected) in [
            (slurm("n[08-10,3],gpu", "2(x3),1,4", "9(x5)"), "n08:2,n09:2,n10:2,n3,gpu:4"),
            (slurm("r[1-2]n[9-10]-ib", "", ""), "r1n9-ib,r1n10-ib,r2n9-ib,r2n10-ib"),
            (slurm("n[1-2]", "1", "8,4"), "n1:8,n2:4"),
        ] {
            assert_eq!(found.unwrap(), HostList::parse(expected).unwrap());
        }
    }

    #[test]
    fn the_components_of_a_heterogeneous_job_follow_each_other() {
        let in_job = |id| {
            let list = hosts(&[
                ("SLURM_JOB_ID", id),
                ("SLURM_JOB_NODELIST", "own"),
                ("SLURM_JOB_ID_HET_GROUP_0", "7"),
                ("SLURM_JOB_NODELIST_HET_GROUP_0", "n[1-2]"),
                ("SLURM_JOB_ID_HET_GROUP_1", "8"),
                ("SLURM_JOB_NODELIST_HET_GROUP_1", "gpu[1-2]"),
                ("SLURM_TASKS_PER_NODE_HET_GROUP_1", "3,4"),
            ]);
            format!("{:?}", list.unwrap().entries())
        };
        assert_eq!(in_job("7"), r#"[("n1", 1), ("n2", 1), ("gpu1", 3), ("gpu2", 4)]"#);
        assert_eq!(in_job("9"), r#"[("own", 1)]"#);
    }

    #[test]
    fn bad_and_endless_slurm_lists_are_refused() {
        for nodes in
            ["n[1", "n[2-1]", "n[]", "n[a]", "n]", "-n", "n[0-4294967295]", "n[1-2000][1-2000]"]
        {
            let error = slurm(nodes, "", "").unwrap_err().to_string();
            assert!(error.starts_with("in SLURM_JOB_NODELIST"), "{nodes}: {error}");
        }
    }

    #[test]
    fn pbs_lsf_and_grid_engine_lists_are_read() {
        let expected = HostList::parse("a:2,b").unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        std::fs::write(path, "a\nb\na\n").unwrap();
        assert_eq!(hosts(&[("PBS_NODEFILE", path)]).unwrap(), HostList::parse("a,b,a").unwrap());
        std::fs::write(path, "a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,1:0,2\n\n").unwrap();
        assert_eq!(hosts(&[("PE_HOSTFILE", path)]).unwrap(), expected);
        assert_eq!(hosts(&[("LSB_MCPU_HOSTS", "a 2 b 1 ")]).unwrap(), expected);
        assert!(hosts(&[("LSB_MCPU_HOSTS", "a 2 b")]).unwrap_err().to_string().contains("`b`"));
        assert_eq!(Allocation::find(&|_| None).unwrap(), None);
    }
}
