//! What the catalogue knows of a chip beyond its memory map. docs/catalogue.md describes the rows.

use super::chips::row;

const TRAITS: &str = include_str!("../../catalogue/traits.txt");
const INTERRUPTS: &str = include_str!("../../catalogue/interrupts.txt");

/// A row of `traits.txt`, still as text.
pub(super) struct Traits {
    /// The second source that confirms the memory.
    pub confirmed_by: Option<&'static str>,
    architecture: Option<&'static str>,
    fpu: Option<&'static str>,
    lacks: Option<&'static str>,
    secure_offsets: Option<&'static str>,
    interrupt_set_up: Option<&'static str>,
    /// The numbers of rows of `interrupts.txt`, one for each way in which the vendor names the handlers.
    interrupts: std::str::Split<'static, char>,
}

/// A vendor's name for an interrupt's handler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handler {
    /// The interrupt's number, as the vendor counts: after the exceptions on Arm, and with them on RISC-V.
    pub number: u32,
    /// The symbol.
    pub name: String,
}

fn given(field: &'static str) -> Option<&'static str> {
    (field != "-").then_some(field)
}

impl Traits {
    pub fn numbered(number: &str) -> Self {
        let mut fields = row(TRAITS, number);
        let [confirmed_by, architecture, fpu, lacks, secure_offsets, interrupt_set_up] =
            [(); 6].map(|()| fields.next().and_then(given));
        Self { confirmed_by, architecture, fpu, lacks, secure_offsets, interrupt_set_up, interrupts: fields }
    }

    /// The board's `[core]` table.
    pub fn core_toml(&self) -> String {
        let lines = [
            self.architecture.map(|name| format!("architecture = \"{name}\"\n")),
            self.fpu.map(|fpu| format!("fpu = \"{fpu}\"\n")),
            self.lacks.map(|names| format!("lacks = [\"{}\"]\n", names.replace(',', "\", \""))),
        ];
        format!("\n[core]\n{}", String::from_iter(lines.into_iter().flatten()))
    }

    /// How far above flash, and above RAM, their secure aliases lie.
    pub fn secure_offsets(&self) -> Option<[u64; 2]> {
        let (flash, ram) = self.secure_offsets?.split_once(',')?;
        Some([flash, ram].map(|offset| u64::from_str_radix(offset, 16).expect("the table's offsets are hexadecimal")))
    }

    pub fn interrupt_set_up(&self) -> Vec<(u32, u32)> {
        let number = |digits| u32::from_str_radix(digits, 16).expect("the table's CSRs and values are hexadecimal");
        let writes = self.interrupt_set_up.iter().flat_map(|writes| writes.split(','));
        writes.filter_map(|write| write.split_once('=')).map(|(csr, value)| (number(csr), number(value))).collect()
    }

    pub fn handlers(self) -> Vec<Handler> {
        let mut handlers = Vec::new();
        for mut fields in self.interrupts.map(|number| row(INTERRUPTS, number)) {
            let ending = fields.next().and_then(given).unwrap_or("");
            let named = (0..).zip(fields).filter_map(|(number, stem)| Some((number, given(stem)?)));
            handlers.extend(named.map(|(number, stem)| Handler { number, name: format!("{stem}{ending}") }));
        }
        handlers
    }
}
