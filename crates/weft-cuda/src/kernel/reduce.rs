//! `out = left op right`, element by element.

use super::combine::Reduction;
use super::modules::{Refusal, counted, try_on};
use super::number::Number;
use super::ptx::{Bank, Ptx, Register, define};
use super::{Kernel, Launch, VECTOR};
use crate::driver::Function;
use crate::{Address, Gpu};

const REDUCTION: &str = "reduction";

/// Elements in the check. A prime, so that some are left over after the vectors.
const CHECKED: usize = 509;

impl Reduction {
    /// Prepares `out = left op right` over `len` bytes of whole elements. `out` may be an operand.
    /// `None` if an address is misaligned or the kernel cannot be used.
    ///
    /// `on_host(left, right, out)` is the host's version, with which the kernel is first compared.
    pub fn prepare(
        self,
        gpu: &'static Gpu,
        addresses: [Address; 3],
        len: usize,
        on_host: impl FnOnce(&[u8], &[u8], &mut [u8]),
    ) -> Option<Launch> {
        let function = match addresses.iter().all(|it| it.is_multiple_of(self.unit() as u64)) {
            true => Kernel::Reduce(self).trusted(gpu, |it| self.check(gpu, it, on_host)),
            false => Err(Refusal::ForNow("an operand is misaligned")),
        };
        counted(REDUCTION, function.map(|function| self.launch(gpu, function, addresses, len)))
    }

    /// Counts a reduction of elements that have no kernel.
    pub fn count_missing() {
        counted(REDUCTION, Err(Refusal::ForGood("a GPU has no numbers of 16 bytes")));
    }

    fn has_vectors(self) -> bool {
        VECTOR.is_multiple_of(self.size())
    }

    fn launch(
        self,
        gpu: &'static Gpu,
        function: Function,
        [left, right, out]: [Address; 3],
        len: usize,
    ) -> Launch {
        let is_aligned = self.has_vectors() && (left | right | out).is_multiple_of(VECTOR as u64);
        let wide = if is_aligned { len - len % VECTOR } else { 0 };
        let threads = (wide / VECTOR).max((len - wide) / self.size());
        Launch::new(gpu, function, threads, &[left, right, out, wide as u64, len as u64])
    }

    /// The first `wide` bytes go in vectors, and the rest one element at a time.
    pub(super) fn entry(self) -> String {
        Ptx::entry(&self.to_string(), |ptx, [left, right, out, wide, len]| {
            let at = |ptx: &mut Ptx, offset: Register| {
                [left, right, out]
                    .map(|base| define!(ptx, Bank::B64, "add.u64", "{base}, {offset}"))
            };
            if self.has_vectors() {
                ptx.grid_stride_loop(0, wide, VECTOR, |ptx, offset| {
                    let addresses = at(ptx, offset);
                    self.vector(ptx, addresses);
                });
            }
            ptx.grid_stride_loop(wide, len, self.size(), |ptx, offset| {
                let addresses = at(ptx, offset);
                self.element(ptx, addresses);
            });
        })
    }

    fn element(self, ptx: &mut Ptx, [left, right, out]: [Register; 3]) {
        let (unit, offsets) = (self.unit(), (0..self.size()).step_by(self.unit()));
        let [left, right] = [left, right].map(|base| -> Vec<_> {
            offsets.clone().flat_map(|offset| ptx.load(unit, 1, base, offset)).collect()
        });
        for (value, offset) in self.combine(ptx, &left, &right).into_iter().zip(offsets) {
            ptx.store(unit, &[value], out, offset);
        }
    }

    fn vector(self, ptx: &mut Ptx, [left, right, out]: [Register; 3]) {
        let (unit, word) = (self.unit(), self.unit().max(4));
        let [left, right] = [left, right].map(|base| -> Vec<_> {
            let words = ptx.load(word, VECTOR / word, base, 0);
            if unit == word {
                return words;
            }
            let bits = 8 * unit;
            (words.into_iter().flat_map(|word| (0..32).step_by(bits).map(move |at| (word, at))))
                .map(|(word, at)| define!(ptx, Bank::B32, "bfe.u32", "{word}, {at}, {bits}"))
                .collect()
        });
        let elements = left.chunks(self.size() / unit).zip(right.chunks(self.size() / unit));
        let units: Vec<_> = elements.flat_map(|(a, b)| self.combine(ptx, a, b)).collect();
        let words: Vec<_> = units.chunks(word / unit).map(|parts| ptx.join(unit, parts)).collect();
        ptx.store(word, &words, out, 0);
    }

    fn check(
        self,
        gpu: &'static Gpu,
        function: Function,
        on_host: impl FnOnce(&[u8], &[u8], &mut [u8]),
    ) -> Result<bool, Refusal> {
        let len = CHECKED * self.size();
        let room = len.next_multiple_of(VECTOR);
        let mut random = fastrand::Rng::with_seed(1);
        let mut memory = vec![0; 3 * room];
        let (operands, out) = memory.split_at_mut(2 * room);
        for operand in operands.chunks_mut(room) {
            let numbers = self.fields().cycle().flat_map(|number| {
                awkward(number, random.u64(..)).to_le_bytes().into_iter().take(number.size())
            });
            operand.iter_mut().zip(numbers).for_each(|(byte, value)| *byte = value);
        }
        let mut expected = out.to_vec();
        on_host(&operands[..len], &operands[room..][..len], &mut expected[..len]);
        let prepare = |start| {
            self.launch(gpu, function, [0, 1, 2].map(|index| start + index * room as u64), len)
        };
        // SAFETY: the three ranges lie within the memory.
        unsafe { try_on(gpu, &mut memory, prepare) }?;
        Ok(self.are_alike(&memory[2 * room..], &expected))
    }

    /// Equal bit for bit, except that processors differ in which NaN their arithmetic makes.
    fn are_alike(self, a: &[u8], b: &[u8]) -> bool {
        let (Self::Arithmetic(_, number) | Self::Complex(_, number)) = self else { return a == b };
        let is_nan = |bytes: &[u8]| {
            number.is_nan(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        };
        let mut pairs = a.chunks(number.size()).zip(b.chunks(number.size()));
        pairs.all(|(a, b)| a == b || (is_nan(a) && is_nan(b)))
    }
}

/// The bits of a zero, a one, the smallest or the largest number, an infinity or a NaN, with either
/// sign. Or those of any number, or of one near 1, whose sums and products need rounding.
fn awkward(number: Number, random: u64) -> u64 {
    let (top, one, noise) = (number.top(), number.one(), random.rotate_right(8) ^ random << 32);
    let near_one = one ^ (noise & (one - 1) & !one);
    let choices = [0, 0, 1, one, top - 1, top, top + 1, noise, noise, near_one, near_one, near_one];
    let sign = if random & 1 == 0 { 0 } else { number.sign() };
    choices[(random >> 1) as usize % choices.len()] ^ sign
}
