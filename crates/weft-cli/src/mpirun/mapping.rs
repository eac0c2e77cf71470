//! The values of `--map-by`, `--rank-by` and `--bind-to`, as Open MPI and Hydra spell them.

use anyhow::{Context, Result, bail};
use weft_launch::{Binding, Extent, Level, MAX_RANKS, Numbering, Request, Spread};
use weft_settings::Settings;

const LEVELS: &str = "hwthread, core, l3cache, numa, package";

fn level(word: &str) -> Option<Level> {
    Some(match word {
        "hwthread" => Level::Thread,
        "core" | "l1cache" | "l2cache" => Level::Core,
        "l3cache" => Level::Cache,
        "numa" => Level::Numa,
        "package" | "socket" => Level::Package,
        _ => return None,
    })
}

fn count(word: &str) -> Option<u32> {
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
    let bound = read("WEFT_BIND_TO", &settings.launch.bind_to, bind_to)?.binding;
    let binding = &mut request.binding;
    if !request.has_mapping {
        (request.round_robin, request.ranks_per_host) = (mapped.round_robin, mapped.ranks_per_host);
        binding.spread = mapped.binding.spread;
        binding.counts_threads |= mapped.binding.counts_threads;
        binding.width = binding.width.or(mapped.binding.width);
    }
    if binding.extent == Extent::default() {
        // To ask for a number of cores is to ask for binding.
        let is_overruled = request.has_mapping && binding.width.is_some();
        let extent = if is_overruled { binding.extent } else { bound.extent };
        *binding = Binding { extent, width: binding.width.or(bound.width), ..*binding };
    }
    if let Some(spread) = &mut binding.spread {
        spread.is_in_order = request.numbering == Some(Numbering::CoreByCore);
    }
    Ok(())
}

/// Reads `WHAT[:MODIFIER]...` or `ppr:N:WHAT[:MODIFIER]...`.
pub fn map_by(value: &str, request: &mut Request) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    let mut words = lower.split([':', ',']);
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
        _ => bail!("--map-by takes slot, node, {LEVELS} or ppr:N:WHAT, not `{value}`"),
    }
    for modifier in words {
        match modifier.strip_prefix("pe=").and_then(count) {
            Some(width) => request.binding.width = Some(width),
            None if modifier == "hwtcpus" => request.binding.counts_threads = true,
            None if matches!(modifier, "oversubscribe" | "corecpus") => {}
            None => bail!(
                "--map-by takes PE=N, HWTCPUS or OVERSUBSCRIBE after a colon, not `{modifier}`"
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
        _ => bail!("--rank-by takes slot, core, fill or node, not `{value}`"),
    });
    Ok(())
}

/// Reads `WHAT[:MODIFIER]...`, or Hydra's `core:N`.
pub fn bind_to(value: &str, request: &mut Request) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    let mut words = lower.split([':', ',']);
    let extent = match words.next().map(|what| (what, level(what))) {
        Some(("none", _)) => Extent::All,
        Some((_, Some(level))) => Extent::Part(level),
        _ => bail!("--bind-to takes {LEVELS} or none, not `{value}`"),
    };
    request.binding.extent = extent;
    for modifier in words {
        match (count(modifier), extent) {
            (Some(width), Extent::Part(Level::Core | Level::Thread)) => {
                request.binding.width = Some(width)
            }
            _ if matches!(modifier, "overload-allowed" | "overload" | "if-supported") => {}
            _ => bail!("--bind-to does not take `{modifier}` in `{value}`"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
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
        for map in ["seq", "ppr:0:node", "ppr:2", "ppr:2:slot", "core:PE=0", "node:NOLOCAL"] {
            assert!(read(map, "core").is_err(), "{map}");
        }
        assert!(read("core", "numa:2").is_err());
    }
}
