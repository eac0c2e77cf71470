//! The template of every kernel, and a writer for its PTX.

use std::fmt::{self, Write};

/// Drivers compile old PTX for any later GPU. This needs CUDA 9 and Maxwell.
pub(super) const HEADER: &str = ".version 6.0\n.target sm_50\n.address_size 64\n";

/// Registers are untyped: each instruction says how it reads them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bank {
    Predicate,
    B16,
    B32,
    B64,
}

impl Bank {
    const ALL: [Self; 4] = [Self::Predicate, Self::B16, Self::B32, Self::B64];

    /// Where a number of so many bytes is kept. A short one is extended with zeros.
    pub fn holding(bytes: usize) -> Self {
        if bytes == 8 { Self::B64 } else { Self::B32 }
    }

    pub fn bits(self) -> usize {
        [1, 16, 32, 64][self as usize]
    }

    fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%rd"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Register {
    pub bank: Bank,
    number: usize,
}

impl fmt::Display for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.bank.prefix(), self.number)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Label(usize);

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "L{}", self.0)
    }
}

/// Writes an instruction.
macro_rules! emit {
    ($ptx:expr, $($text:tt)*) => { $ptx.instruction(format_args!($($text)*)) };
}

/// Writes an instruction whose result goes to a new register, and gives that register.
macro_rules! define {
    ($ptx:expr, $bank:expr, $opcode:literal, $operands:literal) => {
        $ptx.define($bank, format_args!($opcode), format_args!($operands))
    };
}
pub(super) use {define, emit};

/// The body of a kernel.
#[derive(Default)]
pub(super) struct Ptx {
    text: String,
    registers: [usize; Bank::ALL.len()],
    labels: usize,
}

impl Ptx {
    /// A kernel with `N` parameters of 64 bits, which `body` gets in registers.
    pub fn entry<const N: usize>(
        name: &str,
        body: impl FnOnce(&mut Self, [Register; N]),
    ) -> String {
        let mut ptx = Self::default();
        let loaded = std::array::from_fn(|at| define!(ptx, Bank::B64, "ld.param.u64", "[p{at}]"));
        body(&mut ptx, loaded);
        let parameters: [_; N] = std::array::from_fn(|at| format!(".param .u64 p{at}"));
        let banks = Bank::ALL.map(|bank| {
            let count = ptx.registers[bank as usize] + 1;
            match bank {
                Bank::Predicate => format!(".reg .pred %p<{count}>;\n"),
                _ => format!(".reg .b{} {}<{count}>;\n", bank.bits(), bank.prefix()),
            }
        });
        let (parameters, banks, text) = (parameters.join(", "), banks.concat(), ptx.text);
        format!(".visible .entry {name}({parameters})\n{{\n{banks}{text}ret;\n}}\n")
    }

    pub fn instruction(&mut self, text: fmt::Arguments) {
        writeln!(self.text, "{text};").expect("a string takes any text");
    }

    pub fn define(&mut self, bank: Bank, opcode: fmt::Arguments, rest: fmt::Arguments) -> Register {
        let result = self.register(bank);
        emit!(self, "{opcode} {result}, {rest}");
        result
    }

    fn register(&mut self, bank: Bank) -> Register {
        self.registers[bank as usize] += 1;
        Register { bank, number: self.registers[bank as usize] }
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub fn place(&mut self, label: Label) {
        self.text += &format!("{label}:\n");
    }

    /// Branches if two unsigned numbers of 64 bits compare so.
    pub fn branch_if(&mut self, a: Register, relation: &str, b: impl fmt::Display, to: Label) {
        let holds = define!(self, Bank::Predicate, "setp.{relation}.u64", "{a}, {b}");
        emit!(self, "@{holds} bra {to}");
    }

    /// Shares the offsets `start`, `start + step` and so on, below `end`, among the grid's threads.
    /// Neighbours get neighbouring offsets, so that their accesses coalesce.
    pub fn grid_stride_loop(
        &mut self,
        start: impl fmt::Display,
        end: Register,
        step: usize,
        body: impl FnOnce(&mut Self, Register),
    ) {
        let [thread, threads, block, blocks] = ["tid", "ntid", "ctaid", "nctaid"].map(|special| {
            let narrow = define!(self, Bank::B32, "mov.u32", "%{special}.x");
            define!(self, Bank::B64, "cvt.u64.u32", "{narrow}")
        });
        let index = define!(self, Bank::B64, "mad.lo.u64", "{block}, {threads}, {thread}");
        let offset = define!(self, Bank::B64, "mad.lo.u64", "{index}, {step}, {start}");
        let all = define!(self, Bank::B64, "mul.lo.u64", "{blocks}, {threads}");
        let (again, done) = (self.label(), self.label());
        self.place(again);
        self.branch_if(offset, "ge", end, done);
        body(self, offset);
        emit!(self, "mad.lo.u64 {offset}, {all}, {step}, {offset}");
        emit!(self, "bra {again}");
        self.place(done);
    }

    /// Loads `count` numbers of `bytes` bytes in one access, which must be aligned to its length.
    pub fn load(&mut self, bytes: usize, count: usize, base: Register, at: usize) -> Vec<Register> {
        let values: Vec<_> = (0..count).map(|_| self.register(Bank::holding(bytes))).collect();
        let (shape, operand) = access(bytes, &values);
        emit!(self, "ld.global.{shape} {operand}, [{base}+{at}]");
        values
    }

    pub fn store(&mut self, bytes: usize, values: &[Register], base: Register, at: usize) {
        let (shape, operand) = access(bytes, values);
        emit!(self, "st.global.{shape} [{base}+{at}], {operand}");
    }

    /// The number whose parts, of `bytes` bytes each, are given from the lowest.
    pub fn join(&mut self, bytes: usize, parts: &[Register]) -> Register {
        if let [whole] = parts {
            return *whole;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let bits = 8 * bytes * low.len();
        let (low, high) = (self.join(bytes, low), self.join(bytes, high));
        match bits {
            32 => define!(self, Bank::B64, "mov.b64", "{{{low}, {high}}}"),
            _ => define!(self, Bank::B32, "bfi.b32", "{high}, {low}, {bits}, {bits}"),
        }
    }

    pub fn select(&mut self, test: Register, yes: Register, no: Register) -> Register {
        let bits = yes.bank.bits();
        define!(self, yes.bank, "selp.b{bits}", "{yes}, {no}, {test}")
    }
}

/// The type and the register operand of a load or a store.
fn access(bytes: usize, values: &[Register]) -> (String, String) {
    let bits = 8 * bytes;
    let names: Vec<_> = values.iter().map(Register::to_string).collect();
    match values.len() {
        1 => (format!("u{bits}"), names.concat()),
        count => (format!("v{count}.u{bits}"), format!("{{{}}}", names.join(", "))),
    }
}
