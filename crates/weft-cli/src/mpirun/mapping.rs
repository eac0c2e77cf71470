//! The values of `--map-by`, `--rank-by` and `--bind-to`, as Open MPI and Hydra spell them.

use std::mem::discriminant;
use std::path::Path;

use anyhow::{Context, Error, Result, bail, ensure};
use weft_launch::{
    Counted, CpuList, Extent, HostChoices, Level, MAX_RANKS, Numbering, Pinning, Request, Spread,
    read_rankfile,
};
use weft_settings::Settings;

const LEVELS: &str = "hwthread, core, l3cache, numa, package";

fn level(word: &str) -> Option<Level> {
    Some(match word {
        "hwthread" => Level::Thread,
        "core" | "l1cache" | "l1dcache" | "l1icache" | "l1ucache" => Level::Core,
        "l2cache" | "l2dcache" | "l2icache" | "l2ucache" => Level::Core,
        "l3cache" | "l3dcache" | "l3icache" | "l3ucache" => Level::Cache,
        "numa" | "numanode" => Level::Numa,
        "package" | "socket" => Level::Package,
        _ => return None,
    })
}

pub fn count(word: &str) -> Option<u32> {
    word.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count))
}

/// Follows `WEFT_MAP_BY` and `WEFT_BIND_TO` where the command line has left the choice open.
pub fn apply_settings(settings: &Settings, request: &mut Request) -> Result<()> {
    type Reader = fn(&str, &mut Request) -> Result<()>;
    let read = |name: &str, value: &Option<String>, reader: Reader| -> Result<Request> {
        let mut read = Request::default();
        let invalid = || format!("{name} is not valid (from {})", settings.sources[name]);
        value.iter().try_for_each(|value| reader(value, &mut read)).with_context(invalid)?;
        Ok(read)
    };
    let mapped = read("WEFT_MAP_BY", &settings.launch.map_by, map_by)?;
    let bound = read("WEFT_BIND_TO", &settings.launch.bind_to, bind_to)?;
    let has_own_cpus = request.pinning != Pinning::None;
    let binding = &mut request.binding;
    if !request.has_mapping {
        request.numbering = request.numbering.or(mapped.numbering);
        request.avoids_this_host |= mapped.avoids_this_host;
        request.forbids_oversubscription |= mapped.forbids_oversubscription;
        if !has_own_cpus {
            (request.pinning, request.rank_hosts) = (mapped.pinning, mapped.rank_hosts);
        }
        (request.round_robin, request.ranks_per_host) = (mapped.round_robin, mapped.ranks_per_host);
        binding.spread = mapped.binding.spread;
        binding.counts_threads |= mapped.binding.counts_threads;
        binding.width = binding.width.or(mapped.binding.width);
    }
    if binding.extent == Extent::default() && !has_own_cpus {
        // To ask for a number of cores is to ask for binding.
        let is_overruled = request.has_mapping && binding.width.is_some();
        if !is_overruled {
            (binding.extent, binding.width) =
                (bound.binding.extent, binding.width.or(bound.binding.width));
            if request.pinning == Pinning::None {
                request.pinning = bound.pinning;
            }
        }
    }
    if let Some(spread) = &mut binding.spread {
        spread.is_in_order = request.numbering == Some(Numbering::CoreByCore);
    }
    Ok(())
}

/// Follows the `binding=` and `ifhn=` of hostfiles. As in Hydra, they override the job's options.
pub fn apply_host_options(request: &mut Request) -> Result<()> {
    let lists = request.programs.iter().flat_map(|program| &program.hosts);
    for (host, options) in lists.flat_map(|list| list.options()) {
        let read = |value: &str| {
            let mut own = Request::default();
            bind_to(value, &mut own)
                .with_context(|| format!("the hostfile's binding= for {host} is not valid"))?;
            anyhow::Ok((own.binding, own.pinning))
        };
        let binding = options.binding.as_deref().map(read).transpose()?;
        let interface_address = options.interface_address.clone();
        request.host_choices.push((host.clone(), HostChoices { binding, interface_address }));
    }
    Ok(())
}

fn pin(pinning: Pinning, request: &mut Request) -> Result<()> {
    ensure!(
        request.pinning == Pinning::None
            || discriminant(&request.pinning) == discriminant(&pinning),
        "CPUs are named in two ways; give only one of a rankfile, --cpu-list, pe-list= and -bind-to user:"
    );
    request.pinning = pinning;
    Ok(())
}

pub fn rankfile(path: &Path, request: &mut Request) -> Result<()> {
    let (hosts, cores) = read_rankfile(path)?;
    (request.rank_hosts, request.has_mapping) = (Some(hosts), true);
    pin(cores, request)
}

/// Open MPI's list of cores, which ranks share or else take in turn.
pub fn cpu_list(text: &str, is_ordered: bool, request: &mut Request) -> Result<()> {
    let list = CpuList::parse(text, Counted::Cores).map_err(Error::msg)?;
    pin(if is_ordered { Pinning::InTurn(list) } else { Pinning::Within(list) }, request)
}

/// Reads `WHAT[:MODIFIER]...` or `ppr:N:WHAT[:MODIFIER]...`.
pub fn map_by(value: &str, request: &mut Request) -> Result<()> {
    request.has_mapping = true;
    let lower = value.to_ascii_lowercase();
    // A file's name keeps its capitals, and it and a `pe-list` keep their commas.
    if let Some(at) = lower.find("file=").filter(|_| lower.starts_with("rankfile:")) {
        let (path, after) = value[at + "file=".len()..]
            .split_once(':')
            .unwrap_or((&value[at + "file=".len()..], ""));
        rankfile(path.as_ref(), request)?;
        return map_by(&format!("{}{after}", &lower["rankfile".len()..at]), request);
    }
    let mut parts: Vec<_> = lower.split(':').collect();
    if let Some(at) = parts.iter().position(|part| part.starts_with("pe-list=")) {
        let list = &std::mem::take(&mut parts[at])["pe-list=".len()..];
        cpu_list(list, parts.contains(&"ordered"), request)?;
        parts.retain(|&part| part != "ordered");
    }
    let mut words = parts.into_iter().flat_map(|part| part.split(','));
    let mut what = words.next().unwrap_or_default();
    let mut ranks_each = None;
    if what == "ppr" {
        let number = words.next().and_then(count);
        ranks_each =
            Some(number.with_context(|| format!("--map-by takes ppr:N:WHAT, not `{value}`"))?);
        what = words.next().unwrap_or_default();
    }
    match (what, level(what), ranks_each) {
        ("node", _, None) => request.round_robin = true,
        ("node", _, Some(_)) => request.ranks_per_host = ranks_each,
        ("" | "slot" | "core", _, None) => {}
        (_, Some(over), _) => {
            request.binding.spread = Some(Spread { over, ranks_each, is_in_order: false })
        }
        ("seq", ..) => bail!("Weft does not have --map-by seq; use --rankfile"),
        _ => bail!("--map-by takes slot, node, {LEVELS} or ppr:N:WHAT, not `{value}`"),
    }
    for modifier in words {
        match modifier.strip_prefix("pe=").and_then(count) {
            Some(width) => request.binding.width = Some(width),
            None if modifier == "hwtcpus" => request.binding.counts_threads = true,
            None if modifier == "nolocal" => request.avoids_this_host = true,
            None if modifier == "span" => {
                request.round_robin = true;
                request.numbering.get_or_insert(Numbering::HostByHost);
            }
            None if matches!(modifier, "oversubscribe" | "nooversubscribe") => {
                request.forbids_oversubscription = modifier == "nooversubscribe"
            }
            None if matches!(modifier, "" | "corecpus" | "noinherit") => {}
            None => bail!(
                "--map-by takes PE=N, PE-LIST=LIST, HWTCPUS, SPAN, NOLOCAL or [NO]OVERSUBSCRIBE after \
                 a colon, not `{modifier}`"
            ),
        }
    }
    Ok(())
}

pub fn rank_by(value: &str, request: &mut Request) -> Result<()> {
    request.numbering = Some(match &*value.to_ascii_lowercase() {
        "slot" => Numbering::HostByHost,
        "core" | "hwthread" | "fill" => Numbering::CoreByCore,
        "node" => Numbering::RoundRobin,
        word if word.strip_suffix(":fill").and_then(level).is_some() => Numbering::CoreByCore,
        word => {
            let why = || format!("--rank-by takes slot, node, fill, {LEVELS}, not `{value}`");
            request.binding.numbered_over = Some(level(word).with_context(why)?);
            Numbering::HostByHost
        }
    });
    Ok(())
}

/// Reads `WHAT[:MODIFIER]...`, Hydra's `core:N` and `user:0+1,2`, or `cpus:0,4-7`.
pub fn bind_to(value: &str, request: &mut Request) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    let cpus =
        |list: &str| CpuList::parse(&list.replace('+', ","), Counted::Cpus).map_err(Error::msg);
    match lower.split_once(':').unwrap_or((&lower, "")) {
        ("user", lists) => {
            return pin(
                Pinning::ByLocalRank(lists.split(',').map(cpus).collect::<Result<_>>()?),
                request,
            );
        }
        ("cpus", list) => return pin(Pinning::InTurn(cpus(list)?), request),
        ("rr", "") => return pin(Pinning::InTurn(cpus("*")?), request),
        // Open MPI 4 then gives each rank one core of `--cpu-list`.
        ("cpu-list", "ordered") => return bind_to("core", request),
        ("cpu-list", "") => return Ok(()),
        _ => {}
    }
    if matches!(request.pinning, Pinning::ByLocalRank(_)) {
        request.pinning = Pinning::None;
    }
    let mut words = lower.split([':', ',']);
    let extent = match words.next().map(|what| (what, level(what))) {
        // The last three are those of Intel's `-binding`.
        Some(("none" | "machine" | "board" | "pin=0" | "pin=off" | "pin=disable", _)) => {
            Extent::All
        }
        Some((_, Some(level))) => Extent::Part(level),
        _ => bail!("--bind-to takes {LEVELS}, none, user:LISTS or cpus:LIST, not `{value}`"),
    };
    request.binding.extent = extent;
    for modifier in words {
        match (count(modifier), extent) {
            (Some(width), Extent::Part(Level::Core | Level::Thread)) => {
                request.binding.width = Some(width)
            }
            (Some(1), _) => {}
            _ if matches!(modifier, "overload-allowed" | "overload" | "if-supported") => {}
            _ => bail!("--bind-to does not take `{modifier}` in `{value}`"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use weft_launch::Binding;

    use super::*;

    fn read(map: &str, bind: &str) -> Result<(bool, Option<u32>, Binding)> {
        let mut request = Request::default();
        map_by(map, &mut request)?;
        bind_to(bind, &mut request)?;
        Ok((request.round_robin, request.ranks_per_host, request.binding))
    }

    #[test]
    fn the_usual_spellings_are_read() {
        let cores = |width, spread| Binding {
            extent: Extent::Part(Level::Core),
            width,
            spread,
            ..Binding::NONE
        };
        let sockets =
            |ranks_each| Some(Spread { over: Level::Package, ranks_each, is_in_order: false });
        assert_eq!(read("node", "none").unwrap(), (true, None, Binding::NONE));
        assert_eq!(read(":OVERSUBSCRIBE", "core:4").unwrap(), (false, None, cores(Some(4), None)));
        assert_eq!(
            read("ppr:2:node:PE=8", "core").unwrap(),
            (false, Some(2), cores(Some(8), None))
        );
        assert_eq!(read("socket", "core:overload-allowed").unwrap().2, cores(None, sockets(None)));
        assert_eq!(read("ppr:3:package", "CORE").unwrap().2, cores(None, sockets(Some(3))));
    }

    #[test]
    fn what_would_not_be_obeyed_is_refused() {
        for map in ["seq", "ppr:0:node", "ppr:2", "ppr:2:slot", "core:PE=0", "node:DEVICE=a"] {
            assert!(read(map, "core").is_err(), "{map}");
        }
        assert!(read("core", "numa:2").is_err());
    }
}
