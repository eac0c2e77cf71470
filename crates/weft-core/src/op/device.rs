//! Built-in operations on a GPU.

use weft_cuda::kernel::{Arithmetic, Extreme, Logic, Number, Reduction};
use weft_cuda::{Address, Fence, Gpu};

use super::builtin::Builtin;
use super::kernel::Kernel;
use crate::datatype::{Class, Element, Format, Memory, Predefined};

/// Starts `out = left op right` on `len` packed bytes. `None` if no kernel can, and then nothing is
/// changed. Either way it is counted for the report.
///
/// # Safety
/// The GPU can reach the three ranges, which hold whole elements and are lent until the fence is
/// done. `out` is an operand or overlaps neither.
pub(super) unsafe fn enqueue(
    gpu: &'static Gpu,
    op: Builtin,
    element: Element,
    left: Address,
    right: Address,
    out: Address,
    len: usize,
) -> Option<Fence> {
    let host = Kernel::find(op, element)?;
    let Some(reduction) = reduction(op, element) else {
        Reduction::count_missing();
        return None;
    };
    let launch = reduction.prepare(gpu, [left, right, out], len, |left, right, out| {
        // SAFETY: the three slices are equally long, and hold whole elements.
        unsafe {
            host.on_host(
                Memory::from_slice(left),
                Memory::from_slice(right),
                Memory::from_mut_slice(out),
            )
        }
    })?;
    // SAFETY: the ranges are reachable and lent.
    Some(unsafe { launch.enqueue() })
}

/// For an operation that is defined on the element.
fn reduction(op: Builtin, element: Element) -> Option<Reduction> {
    use Builtin::*;
    let (class, size) = (element.class(), element.size());
    let arithmetic = if op == Sum { Arithmetic::Sum } else { Arithmetic::Product };
    let extreme = if matches!(op, Min | MinLoc) { Extreme::Min } else { Extreme::Max };
    let logic = match op {
        Band | Land => Logic::And,
        Bor | Lor => Logic::Or,
        _ => Logic::Xor,
    };
    let field = |named: Predefined| number(named.class(), named.size());
    // Only ordering depends on the sign, so the other operations share their kernels.
    let unsigned = || match class {
        Class::Integer(_) => number(Class::Byte, size),
        _ => number(class, size),
    };
    Some(match (op, class) {
        (_, Class::Pair(value, index)) => {
            Reduction::Location(extreme, field(value)?, field(index)?)
        }
        (_, Class::Complex(format)) => {
            Reduction::Complex(arithmetic, number(Class::Real(format), size / 2)?)
        }
        (_, Class::Logical) => Reduction::Logical(logic, unsigned()?),
        (Sum | Prod, _) => Reduction::Arithmetic(arithmetic, unsigned()?),
        (Min | Max, _) => Reduction::Extreme(extreme, number(class, size)?),
        (Band | Bor | Bxor, _) => Reduction::Bitwise(logic, unsigned()?),
        (Land | Lor | Lxor, _) => Reduction::Condition(logic, unsigned()?),
        (MinLoc | MaxLoc | Replace | NoOp, _) => return None,
    })
}

fn number(class: Class, size: usize) -> Option<Number> {
    let size = (size <= 8).then_some(size as u8)?;
    Some(match class {
        Class::Integer(Format::Signed) => Number::Signed(size),
        Class::Real(Format::Bfloat) => Number::Bfloat,
        Class::Real(_) => Number::Ieee(size),
        _ => Number::Unsigned(size),
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use foldhash::HashSet;
    use weft_cuda::kernel::{Kernel as Entry, module};

    use super::*;
    use crate::datatype::Datatype;

    fn reductions() -> HashSet<Reduction> {
        let named = || Predefined::ALL.iter().copied();
        let pairs = named().flat_map(|value| {
            named().filter_map(move |index| Datatype::value_index(value, index)?.element())
        });
        (named().map(Element::Named).chain(pairs))
            .flat_map(|element| Builtin::ALL.iter().map(move |&op| (op, element)))
            .filter(|&(op, element)| Kernel::find(op, element).is_some())
            .filter_map(|(op, element)| reduction(op, element))
            .collect()
    }

    /// `cargo xtask test` installs the assembler.
    #[test]
    fn ptxas_assembles_every_kernel() {
        let Some(ptxas) = std::env::var_os("TEST_PTXAS") else {
            assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "TEST_PTXAS is not set");
            return println!("skipped: TEST_PTXAS is not set");
        };
        let folder = tempfile::tempdir().unwrap();
        let kernels = reductions().into_iter().map(Entry::Reduce).chain(Entry::packers());
        let kernels: Vec<_> = kernels.collect();
        std::fs::write(folder.path().join("all.ptx"), module(kernels.clone())).unwrap();
        let output = Command::new(ptxas)
            .args(["--gpu-name=sm_90", "--warning-as-error", "--verbose", "all.ptx"])
            .current_dir(&folder)
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{log}");
        assert_eq!(log.matches(" 0 bytes spill stores").count(), kernels.len(), "{log}");
    }
}
