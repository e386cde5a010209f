//! Random script expressions.

use super::{chance, pick};
use fastrand::Rng;

/// What an expression may name at some point in a script.
#[derive(Clone, Default)]
pub struct Scope {
    /// Symbols that hold small plain numbers.
    pub constants: Vec<String>,
    /// Symbols that hold addresses.
    pub labels: Vec<String>,
    /// Output sections that are complete.
    pub sections: Vec<&'static str>,
    pub regions: Vec<&'static str>,
    /// Whether `ALIGN` may take another's result as it is. lld then forgets the inner alignment.
    pub nests_align: bool,
}

pub fn alignment(rng: &mut Rng) -> u32 {
    pick(rng, &[2, 4, 4, 4, 8, 8, 16, 32, 256])
}

impl Scope {
    /// A plain number, from nested operators.
    pub fn number(&self, rng: &mut Rng, depth: u32) -> String {
        if depth == 0 || chance(rng, 25) {
            return self.leaf(rng);
        }
        let [a, b, c] = [(); 3].map(|()| self.number(rng, depth - 1));
        match rng.u32(..12) {
            0..=2 => format!("{a} {} {b}", pick(rng, &["+", "+", "*", "&", "|"])),
            3 => format!("({a} {} {b})", pick(rng, &["+", "*", "&", "|"])),
            4 => format!("({a} {} {b})", pick(rng, &["<", "<=", "==", "!=", ">", ">=", "&&", "||"])),
            5 => format!("({a}) {} {}", pick(rng, &["/", "%"]), rng.u32(1..9)),
            6 => format!("(({a}) {} {})", pick(rng, &["<<", ">>"]), rng.u32(..5)),
            7 => format!("({a} ? {b} : {c})"),
            8 => format!("{}({a}, {b})", pick(rng, &["MIN", "MAX"])),
            9 if !self.nests_align && a.contains("ALIGN(") => format!("ALIGN(({a}) + 0, {})", alignment(rng)),
            9 => format!("ALIGN({a}, {})", alignment(rng)),
            10 => format!("({}({a}) & 0xff)", pick(rng, &["~", "-", "!"])),
            _ => {
                format!("(DEFINED({}) ? {a} : {b})", pick(rng, &["_start", "handler", "pool", "absent", "_stack_top"]))
            }
        }
    }

    fn leaf(&self, rng: &mut Rng) -> String {
        match rng.u32(..8) {
            0 | 1 if !self.constants.is_empty() => pick(rng, &self.constants),
            2 | 3 if !self.sections.is_empty() => {
                format!("{}({})", pick(rng, &["SIZEOF", "SIZEOF", "ALIGNOF"]), pick(rng, &self.sections))
            }
            4 => format!("{:#x}", rng.u32(..0x200)),
            5 => format!("{}K", rng.u32(1..4)),
            _ => rng.u32(..40).to_string(),
        }
    }

    /// An address, or a distance between two.
    pub fn address(&self, rng: &mut Rng) -> String {
        let region = pick(rng, &self.regions);
        let base = match rng.u32(..6) {
            0 | 1 if !self.labels.is_empty() => pick(rng, &self.labels),
            2 | 3 if !self.sections.is_empty() => {
                format!("{}({})", pick(rng, &["ADDR", "LOADADDR"]), pick(rng, &self.sections))
            }
            4 => format!("ORIGIN({region}) + LENGTH({region})"),
            _ => format!("ORIGIN({region})"),
        };
        match rng.u32(..8) {
            0 => format!("{base} + ({})", self.number(rng, 1)),
            1 => format!("ABSOLUTE({base})"),
            2 => format!("ALIGN({base}, {})", alignment(rng)),
            3 if !self.labels.is_empty() => format!("{base} - {}", pick(rng, &self.labels)),
            _ => base,
        }
    }
}
