//! The output's symbols.

use std::ops::Range;

use firmld_isa::Arch;
use object::elf::{self, SymbolInfo, SymbolOther};
use object::write::elf::Sym;

use crate::base::ids::{IndexVec, ObjectId, OutputId, SectionId, SymbolId, index_vec};
use crate::layout::Layout;
use crate::model::input::{Object, SymbolSection, plain_symbol};
use crate::model::options::Locals;
use crate::model::reference::Target;
use crate::model::symbols::{Definition, Demand};

/// A symbol of the image.
#[derive(Clone, Copy)]
pub(crate) struct OutputSymbol<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its address, with the Thumb bit.
    pub address: u64,
    /// Its size.
    pub size: u64,
    /// Its binding and type.
    pub info: SymbolInfo,
    /// Its visibility.
    pub other: SymbolOther,
    /// What holds it.
    pub section: OutputSymbolSection,
    /// The input's symbol that it stands for.
    pub origin: Origin,
}

/// What holds a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputSymbolSection {
    /// No section: the symbol is absolute.
    Absolute,
    /// An input section.
    Input(SectionId),
    /// An output section, but none of its inputs.
    Output(OutputId),
}

/// The input's symbol that an output symbol stands for.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// An object's local symbol of this index.
    Local(ObjectId, u32),
    /// A global symbol.
    Global(SymbolId),
    /// No input's: the linker made the symbol.
    Synthetic,
}

impl Origin {
    /// The name of the input's symbol.
    pub(crate) fn name<'a>(self, program: &crate::model::program::Program<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Local(object, index) => Some(program.name_of(object, index)),
            Self::Global(symbol) => Some(program.symbols[symbol].name),
            Self::Synthetic => None,
        }
    }
}

impl<'a> OutputSymbol<'a> {
    /// A local symbol that the linker makes.
    fn synthetic(name: &'a [u8], kind: elf::SymbolType, (section, address, size): Location) -> Self {
        let (info, other) = (SymbolInfo::new(elf::STB_LOCAL, kind), SymbolOther::default());
        Self { name, address, size, info, other, section, origin: Origin::Synthetic }
    }
}

/// A symbol's section, address and size.
type Location = (OutputSymbolSection, u64, u64);

/// Calls `each` on every symbol of the image, the local ones first.
pub(crate) fn for_each_symbol(layout: &Layout, mut each: impl FnMut(OutputSymbol)) {
    let program = layout.program;
    if program.options.locals != Locals::None {
        for (id, object) in program.objects.iter_enumerated() {
            for_each_local(layout, id, object, &mut each);
        }
        for_each_synthetic_symbol(layout, &mut each);
    }
    let globals = || program.symbols.iter().filter(|(_, symbol)| symbol.is_defined());
    let is_local = |symbol: &crate::model::symbols::Symbol| {
        symbol.is_hidden() && (symbol.slot.is_some() || program.options.dialect.localises_hidden_symbols())
    };
    for local in [true, false] {
        let chosen = globals().filter(|(_, symbol)| is_local(symbol) == local);
        chosen.filter_map(|(id, _)| global(layout, id, local)).for_each(&mut each);
    }
}

/// The section, address and size of what an input symbol names, unless it was dropped.
#[inline]
fn locate(layout: &Layout, section: SectionId, offset: u64, size: u64) -> Option<Location> {
    let (now, at) =
        layout.contents.locate(section, offset).filter(|_| !layout.contents.is_dead_code(section, offset))?;
    let address = layout.address_in(now, at);
    if size == 0 || !(layout.relaxations.affects(now) || layout.contents.was_shrunk(now)) {
        return Some((OutputSymbolSection::Input(now), address, size));
    }
    // Only a Thumb function starts at an odd offset in code.
    let end = layout.address_of_input(Target::within(section, (offset & !1).wrapping_add(size)))?;
    Some((OutputSymbolSection::Input(now), address, end.wrapping_sub(address & !1)))
}

fn for_each_local(layout: &Layout, id: ObjectId, object: &Object, each: &mut impl FnMut(OutputSymbol)) {
    let (options, arch) = (layout.program.options, layout.program.arch);
    // RISC-V's `%pcrel_lo` relocations name the `.L` label of their `auipc`, so emitted relocations need the labels.
    let keeps_labels = options.locals == Locals::All || (options.emit_relocs && arch.abi().relaxes);
    let is_kept = |section| layout.contents.is_live(section) || layout.contents.was_moved(section);
    // The symbols of an object that leaves nothing in the image are not even read. Rust's `core` has thousands, and may
    // leave only its line in `.comment`.
    if !object.section_ids().any(|section| is_kept(section) && layout.program.sections[section].name != b".comment") {
        return;
    }
    // A file's name is written only if one of its symbols is.
    let mut file = None;
    for (raw, index) in object.locals().zip(1..) {
        let found = match raw.section {
            _ if raw.kind() == elf::STT_SECTION => None,
            SymbolSection::Absolute => Some((OutputSymbolSection::Absolute, raw.value, raw.size)),
            _ => object.section_of(&raw).filter(|&section| is_kept(section)).and_then(|section| {
                (keeps_labels || !object.name_starts_with(&raw, b".L"))
                    .then(|| locate(layout, section, raw.value, raw.size))?
            }),
        };
        let Some((section, address, size)) = found else { continue };
        let Some(name) = object.symbol_name(&raw).filter(|name| !name.is_empty()) else { continue };
        let symbol = OutputSymbol {
            name,
            address,
            size,
            info: raw.info,
            other: raw.other,
            section,
            origin: Origin::Local(id, index),
        };
        if raw.kind() == elf::STT_FILE {
            file = Some(symbol);
        } else {
            file.take().into_iter().chain([symbol]).for_each(&mut *each);
        }
    }
}

fn for_each_synthetic_symbol(layout: &Layout, each: &mut impl FnMut(OutputSymbol)) {
    let program = layout.program;
    if let Some(gateways) = program.synthetic.gateways.filter(|gateways| layout.contents.is_live(gateways.section)) {
        let location = (OutputSymbolSection::Input(gateways.section), layout.addresses.sections[gateways.section], 0);
        each(OutputSymbol::synthetic(b"$t", elf::STT_NOTYPE, location));
    }
    for symbol in &layout.contents.synthetic_symbols {
        if let Some(section) = symbol.target.section()
            && let Some(location) = locate(layout, section, symbol.target.value, symbol.size)
        {
            each(OutputSymbol::synthetic(symbol.name.as_bytes(), symbol.kind, location));
        }
    }
    for veneer in &layout.veneers.all {
        let (caller, reference) = veneer.caller;
        let destination = program.name_of_target(caller, &layout.contents.references[reference]);
        let mut add = |name: &[u8], kind, offset: u32, size: u32| {
            let address = veneer.address(layout) + u64::from(offset);
            each(OutputSymbol::synthetic(name, kind, (OutputSymbolSection::Input(veneer.anchor), address, size.into())))
        };
        add(&[b"__", destination, b"_veneer"].concat(), elf::STT_FUNC, 1, veneer.style.size());
        add(b"$t", elf::STT_NOTYPE, 0, 0);
        if veneer.style.size() > veneer.style.code_size() {
            add(b"$d", elf::STT_NOTYPE, veneer.style.code_size(), 0);
        }
    }
}

fn global<'a>(layout: &Layout<'a>, id: SymbolId, is_local: bool) -> Option<OutputSymbol<'a>> {
    let symbol = &layout.program.symbols[id];
    let (mut kind, mut is_weak) = (symbol.kind, symbol.is_weak);
    let (section, address, size) = match (symbol.slot, symbol.definition) {
        (Some(slot), _) => {
            let assigned = layout.addresses.slots[slot]?;
            (kind, is_weak) = (assigned.kind, false);
            let section = assigned.value.section().map_or(OutputSymbolSection::Absolute, OutputSymbolSection::Output);
            (section, assigned.address(), 0)
        }
        (None, Definition::Section(section)) => locate(layout, section, symbol.value, symbol.size.into())?,
        (None, _) => (OutputSymbolSection::Absolute, symbol.value, symbol.size.into()),
    };
    let exported = if is_weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
    let binding = if is_local { elf::STB_LOCAL } else { exported };
    let (info, other) = (SymbolInfo::new(binding, kind), SymbolOther(symbol.visibility.0));
    Some(OutputSymbol { name: symbol.name, address, size, info, other, section, origin: Origin::Global(id) })
}

/// `.symtab` and `.strtab`.
pub(crate) struct SymbolTable {
    arch: Arch,
    count: u32,
    pub(super) entries: Vec<u8>,
    pub(super) names: Vec<u8>,
    /// Where the latest long name of a mapping symbol lies in `names`.
    latest_mapping: Range<usize>,
    /// The index of the first global symbol.
    pub(super) first_global: u32,
    /// The symbols whose sections' indices do not fit their entries, with those indices.
    extended: Vec<(u32, u32)>,
    /// For `--emit-relocs`: the index of each input's symbol, or 0.
    locals: IndexVec<ObjectId, Vec<u32>>,
    globals: IndexVec<SymbolId, u32>,
}

impl SymbolTable {
    /// A table with only the null symbol.
    pub(crate) fn new(arch: Arch) -> Self {
        let mut entries = Vec::new();
        arch.encoder().null_symbol(&mut entries);
        // Half of an image's symbols are Arm's and RISC-V's mapping symbols, which share these names.
        let names = b"\0$t\0$d\0$x\0".to_vec();
        let (latest_mapping, extended, locals, globals) = Default::default();
        Self { arch, count: 1, entries, names, latest_mapping, first_global: 1, extended, locals, globals }
    }

    /// Adds a symbol and returns its index. Local symbols come first.
    #[inline]
    pub(crate) fn push(&mut self, name: &[u8], symbol: Sym) -> u32 {
        let st_name = match name {
            b"" => 0,
            b"$t" | [b'$', b't', b'.', ..] => 1,
            b"$d" | [b'$', b'd', b'.', ..] => 4,
            b"$x" | [b'$', b'x', b'.', ..] => 7,
            // RISC-V's `$x` may spell out the instruction set, once for each function.
            [b'$', ..] if self.names[self.latest_mapping.clone()] == *name => self.latest_mapping.start as u32,
            name => {
                let start = self.names.len() as u32;
                if name.starts_with(b"$") {
                    self.latest_mapping = self.names.len()..self.names.len() + name.len();
                }
                self.names.extend_from_slice(name);
                self.names.push(0);
                start
            }
        };
        self.first_global += u32::from(symbol.st_info.st_bind() == elf::STB_LOCAL);
        if let Some(section) = symbol.section.filter(|&section| section >= elf::SHN_LORESERVE.into()) {
            self.extended.push((self.count, section));
        }
        let st_value = symbol.st_value & self.arch.last_address();
        self.arch.encoder().symbol(&mut self.entries, &Sym { st_name, st_value, ..symbol });
        self.count += 1;
        self.count - 1
    }

    /// Adds the symbol of the section of this index.
    pub(crate) fn push_section(&mut self, index: u32, address: u64) -> u32 {
        self.push(b"", plain_symbol(elf::STB_LOCAL, elf::STT_SECTION, Some(index), address))
    }

    /// `.symtab_shndx`, if any symbol needs it.
    pub(super) fn extended_indices(&self) -> Option<Vec<u8>> {
        if self.extended.is_empty() {
            return None;
        }
        let mut words = vec![[0; 4]; self.count as usize];
        self.extended.iter().for_each(|&(symbol, section)| words[symbol as usize] = section.to_le_bytes());
        Some(words.into_flattened())
    }

    /// Encodes the image's symbols.
    pub(crate) fn build(layout: &Layout) -> Self {
        if layout.program.options.strip_symbols { Self::new(layout.program.arch) } else { Self::unstripped(layout) }
    }

    /// Encodes them in spite of `-s`.
    pub(super) fn unstripped(layout: &Layout) -> Self {
        let (program, mut table) = (layout.program, Self::new(layout.program.arch));
        let (indices, is_indexed) = (section_indices(layout), program.options.emit_relocs);
        let thread_start = layout.thread_block().map_or(0, |block| block.start);
        if is_indexed {
            table.locals = program.objects.iter().map(|object| vec![0; object.first_global as usize]).collect();
            table.globals = index_vec![0; program.symbols.iter().len()];
            for (id, index) in layout.outputs().zip(1..) {
                table.push_section(index, layout.addresses.outputs[id].address);
            }
        }
        for_each_symbol(layout, |symbol| {
            let section = match symbol.section {
                OutputSymbolSection::Absolute => None,
                OutputSymbolSection::Input(section) => layout.output_of[section].and_then(|output| indices[output]),
                OutputSymbolSection::Output(output) => indices[output],
            };
            let origin = if symbol.info.st_type() == elf::STT_TLS { thread_start } else { 0 };
            let st_value = symbol.address.wrapping_sub(origin);
            let entry = plain_symbol(symbol.info.st_bind(), symbol.info.st_type(), section, st_value);
            let index = table.push(symbol.name, Sym { st_other: symbol.other, st_size: symbol.size, ..entry });
            match symbol.origin {
                Origin::Local(object, own) if is_indexed => table.locals[object][own as usize] = index,
                Origin::Global(id) if is_indexed => table.globals[id] = index,
                _ => {}
            }
        });
        let is_missing = |symbol: &crate::model::symbols::Symbol| !symbol.is_defined() && symbol.object.is_some();
        for (id, symbol) in program.symbols.iter().take_while(|_| is_indexed).filter(|(_, symbol)| is_missing(symbol)) {
            let binding = if symbol.demand == Demand::Weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
            let entry = Sym { st_shndx: elf::SHN_UNDEF, ..plain_symbol(binding, elf::STT_NOTYPE, None, 0) };
            table.globals[id] = table.push(symbol.name, entry);
        }
        table
    }

    /// The index that an object's symbol has in the image, under `--emit-relocs`.
    pub(super) fn index_of(&self, layout: &Layout, object: ObjectId, index: u32) -> Option<u32> {
        let found = match layout.program.objects[object].global(index) {
            Some(global) => self.globals[global],
            None => *self.locals[object].get(index as usize)?,
        };
        (found != 0).then_some(found)
    }
}

/// The index of each output section's header. A section that is not written gets the index of the allocated one before
/// it, or else of the first, so that its symbols have a section.
pub(super) fn section_indices(layout: &Layout) -> IndexVec<OutputId, Option<u32>> {
    let mut indices = index_vec![None; layout.plan.outputs.len()];
    layout.outputs().zip(1..).for_each(|(id, index)| indices[id] = Some(index));
    let mut previous =
        layout.outputs().find(|&id| layout.addresses.outputs[id].is_allocated).and_then(|id| indices[id]);
    for id in layout.plan.outputs_in_order() {
        match indices[id] {
            Some(_) if layout.addresses.outputs[id].is_allocated => previous = indices[id],
            Some(_) => {}
            None => indices[id] = previous,
        }
    }
    indices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mapping_symbols_share_a_name_only_if_it_is_equal() {
        let names = ["$xrv32i2p1", "f", "$xrv32i2p1", "$d", "$xrv32i2p1", "$xrv32i", "$xrv32i2p1_c2p0", "$", "$"];
        let mut table = SymbolTable::new(Arch { machine: firmld_isa::Machine::RiscV, is_64: false });
        let before = table.names.len();
        for name in names {
            table.push(name.as_bytes(), plain_symbol(elf::STB_LOCAL, elf::STT_NOTYPE, None, 0));
        }
        let offsets = table.entries.as_chunks::<16>().0[1..].iter().map(|entry| usize::from(entry[0]));
        let found: Vec<_> = offsets.filter_map(|offset| crate::model::input::string_at(&table.names, offset)).collect();
        assert_eq!(found, names.map(str::as_bytes));
        assert_eq!(&table.names[before..], b"$xrv32i2p1\0f\0$xrv32i\0$xrv32i2p1_c2p0\0$\0");
    }
}
