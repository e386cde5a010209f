//! Random objects, shaped like a compiler's.

use super::{chance, pick};
use fastrand::Rng;

/// An object file.
#[derive(Clone)]
pub struct Unit {
    pub name: String,
    pub is_archived: bool,
    pub sections: Vec<Section>,
    pub commons: Vec<Common>,
}

/// A section with a symbol at its start.
#[derive(Clone)]
pub struct Section {
    pub name: String,
    pub kind: Kind,
    pub alignment: u64,
    pub symbol: String,
    pub binding: Binding,
    pub items: Vec<Item>,
}

#[derive(Clone)]
pub struct Common {
    pub name: String,
    pub size: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Code,
    Constant,
    Data,
    Zeroed,
    WritableCode,
    Note,
    ThreadData,
    ThreadZeroed,
}

impl Kind {
    pub fn is_zeroed(self) -> bool {
        matches!(self, Self::Zeroed | Self::ThreadZeroed)
    }

    pub fn is_thread_local(self) -> bool {
        matches!(self, Self::ThreadData | Self::ThreadZeroed)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

/// Some of a section's contents.
#[derive(Clone)]
pub enum Item {
    /// A byte, repeated.
    Bytes(u8, u64),
    /// A word that holds a symbol's value plus a number.
    Address(String, i64),
    /// A call that is in range and is not to be relaxed: linkers may differ on veneers and relaxation.
    Call(String),
}

/// A symbol that nothing defines and every reference to which is weak.
pub const UNDEFINED_WEAK: &str = "optional";
/// Symbols that every script defines, always or on demand.
pub const SCRIPT_SYMBOLS: [&str; 2] = ["_stack_top", "_provided"];

/// Prefixes of section names, with their odds. Scripts name all but the last `ORPHAN_FAMILIES`.
const FAMILIES: [(&str, Kind, u32); 20] = [
    (".text", Kind::Code, 8),
    (".rodata", Kind::Constant, 5),
    (".data", Kind::Data, 5),
    (".bss", Kind::Zeroed, 5),
    (".table", Kind::Constant, 4),
    (".ramfunc", Kind::Code, 1),
    (".noinit", Kind::Zeroed, 1),
    (".fast", Kind::Data, 1),
    (".unwanted", Kind::Constant, 1),
    (".tdata", Kind::ThreadData, 1),
    (".tbss", Kind::ThreadZeroed, 1),
    (".bank1", Kind::Data, 1),
    (".bank2", Kind::Constant, 1),
    (".log", Kind::Constant, 1),
    (".patch", Kind::WritableCode, 1),
    (".note.id", Kind::Note, 1),
    (".boot", Kind::Code, 1),
    (".version", Kind::Constant, 1),
    (".state", Kind::Data, 1),
    (".scratch", Kind::Zeroed, 1),
];

const ORPHAN_FAMILIES: usize = 6;

impl Unit {
    pub fn object_name(&self) -> String {
        format!("{}.o", self.name)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.sections.iter().any(|section| section.symbol == name)
            || self.commons.iter().any(|common| common.name == name)
    }
}

/// Objects named `a`, `b` and so on. The first defines `_start`, and the last ones may be archived.
pub fn generate(rng: &mut Rng) -> Vec<Unit> {
    let count = rng.usize(1..=4);
    let loose = rng.usize(1..=count);
    let families = &FAMILIES[..if chance(rng, 35) { FAMILIES.len() } else { FAMILIES.len() - ORPHAN_FAMILIES }];
    let names = ["a", "b", "c", "d"].into_iter().take(count).enumerate();
    let mut units: Vec<_> = names.map(|(place, name)| unit(rng, name, place >= loose, families)).collect();

    let first = [(".vectors", Kind::Constant, "vectors"), (".text.start", Kind::Code, "_start")];
    let first = first.map(|(name, kind, symbol)| Section {
        binding: Binding::Global,
        ..section(rng, name.to_owned(), kind, symbol.to_owned())
    });
    units[0].sections.splice(..0, first);
    add_references(rng, &mut units);
    units
}

fn unit(rng: &mut Rng, name: &str, is_archived: bool, families: &[(&str, Kind, u32)]) -> Unit {
    let weighted: Vec<_> = families.iter().flat_map(|family| (0..family.2).map(move |_| family)).collect();
    let mut unit = Unit { name: name.to_owned(), is_archived, sections: Vec::new(), commons: Vec::new() };
    for number in 0..rng.usize(2..=8) {
        let &(prefix, kind, _) = pick(rng, &weighted);
        let suffix = pick(rng, &["", "", ".init", ".main", ".usb", ".usb_irq", ".10", ".9", ".200"]);
        let mut section = section(rng, format!("{prefix}{suffix}"), kind, format!("{name}{number}"));
        // Only the first object's definition is ever strong, so that none collide.
        if prefix == ".text" && chance(rng, 25) && !unit.defines("handler") {
            section.symbol = "handler".to_owned();
            section.binding = if name == "a" && rng.bool() { Binding::Global } else { Binding::Weak };
        }
        if unit.sections.iter().all(|other| other.name != section.name) {
            unit.sections.push(section);
        }
    }
    // One to an object: GNU ld orders an object's common symbols by its hash table.
    if chance(rng, 25) {
        let name = if rng.bool() { "pool".to_owned() } else { format!("{name}_pool") };
        unit.commons.push(Common { name, size: rng.u64(1..40), alignment: 1 << rng.u32(0..4) });
    }
    unit
}

fn section(rng: &mut Rng, name: String, kind: Kind, symbol: String) -> Section {
    let (alignment, item) = match kind {
        // Assemblers pad code to its alignment, so whole words keep the two forms of an object alike.
        Kind::Code | Kind::WritableCode => (pick(rng, &[2, 4, 4]), Item::Bytes(rng.u8(1..), 4 * rng.u64(1..8))),
        Kind::Note => (4, Item::Bytes(0, 12)),
        _ => {
            let byte = if kind.is_zeroed() { 0 } else { rng.u8(1..) };
            (pick(rng, &[1, 1, 2, 4, 4, 4, 8, 16, 64]), Item::Bytes(byte, rng.u64(1..40)))
        }
    };
    let binding = pick(rng, &[Binding::Global, Binding::Global, Binding::Global, Binding::Weak, Binding::Local]);
    // A thread-local symbol has no meaningful value in an image without thread-local bytes.
    let items = if chance(rng, 4) && symbol != "_start" && !kind.is_thread_local() { Vec::new() } else { vec![item] };
    Section { name, kind, alignment, symbol, binding, items }
}

fn add_references(rng: &mut Rng, units: &mut [Unit]) {
    let is_text = |section: &Section| section.name.starts_with(".text");
    let visible = || {
        let sections = units.iter().flat_map(|unit| &unit.sections);
        let has_address = |section: &Section| !section.kind.is_thread_local() && !section.name.starts_with(".unwanted");
        sections.filter(move |section| section.binding != Binding::Local && has_address(section))
    };
    let functions: Vec<_> =
        visible().filter(|section| is_text(section)).map(|section| section.symbol.clone()).collect();
    let mut symbols: Vec<_> = visible().map(|section| section.symbol.clone()).collect();
    symbols.extend(units.iter().flat_map(|unit| &unit.commons).map(|common| common.name.clone()));
    symbols.extend(SCRIPT_SYMBOLS.into_iter().chain([UNDEFINED_WEAK]).map(String::from));

    for section in units.iter_mut().flat_map(|unit| &mut unit.sections) {
        let is_root = section.symbol == "_start" || section.symbol == "vectors";
        let is_plain = section.kind.is_zeroed() || section.kind == Kind::Note || section.name.starts_with(".log");
        let count = if is_plain { 0 } else { rng.usize(..if is_root { 8 } else { 3 }) };
        for _ in 0..count {
            let item = if is_text(section) && chance(rng, 40) {
                Item::Call(pick(rng, &functions))
            } else {
                Item::Address(pick(rng, &symbols), pick(rng, &[0, 0, 0, 4, 16]))
            };
            section.items.insert(0, item);
        }
    }
}
