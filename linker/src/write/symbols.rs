//! The output's symbols.

use object::elf::{self, SymbolInfo, SymbolOther};
use object::write::elf::Sym;

use crate::ids::{IndexVec, ObjectId, OutputId, SectionId, SymbolId};
use crate::input::{Object, SymbolHome};
use crate::layout::{Base, Layout};
use crate::options::Locals;
use crate::resolve::Definition;

/// A symbol of the image.
#[derive(Clone, Copy)]
pub struct OutputSymbol<'a> {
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
    pub home: Home,
    /// The input's symbol that it stands for.
    pub origin: Origin,
}

/// What holds a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// Nothing.
    Absolute,
    /// An input section.
    Input(SectionId),
    /// An output section, but none of its inputs.
    Output(OutputId),
}

/// The input's symbol that an output symbol stands for.
#[derive(Clone, Copy)]
pub enum Origin {
    /// An object's local symbol of this index.
    Local(ObjectId, u32),
    /// A global symbol.
    Global(SymbolId),
    /// None.
    Made,
}

/// Calls `each` on every symbol of the image, the local ones first.
pub fn for_each_symbol(layout: &Layout, mut each: impl FnMut(OutputSymbol)) {
    let program = layout.program;
    if program.options.locals != Locals::None {
        for (id, object) in program.objects.iter_enumerated() {
            for_each_local(layout, id, object, &mut each);
        }
        for_each_veneer_symbol(layout, &mut each);
    }
    let globals = || program.symbols.iter().filter(|(_, symbol)| symbol.is_defined());
    let is_local = |symbol: &crate::resolve::Symbol| {
        symbol.is_hidden() && (symbol.slot.is_some() || program.options.dialect.localises_hidden_symbols())
    };
    for local in [true, false] {
        let chosen = globals().filter(|(_, symbol)| is_local(symbol) == local);
        chosen.filter_map(|(id, _)| global(layout, id, local)).for_each(&mut each);
    }
}

/// The section, address and size of what an input symbol names, unless it was dropped.
#[inline]
fn locate(layout: &Layout, section: SectionId, offset: u64, size: u64) -> Option<(Home, u64, u64)> {
    let (section, offset) = layout.contents.locate(section, offset)?;
    let address = layout.address_in(section, offset);
    let has_shrunk = size != 0 && layout.shrinkage.affects(section);
    let size =
        if has_shrunk { layout.address_in(section, offset.wrapping_add(size)).wrapping_sub(address) } else { size };
    Some((Home::Input(section), address, size))
}

fn for_each_local(layout: &Layout, id: ObjectId, object: &Object, each: &mut impl FnMut(OutputSymbol)) {
    let keeps_labels = layout.program.options.locals == Locals::All;
    // A file's name is written only if one of its symbols is.
    let mut file = None;
    for (raw, index) in object.locals().zip(1..) {
        let found = match raw.home {
            _ if raw.kind() == elf::STT_SECTION => None,
            SymbolHome::Absolute => Some((Home::Absolute, raw.value, raw.size)),
            _ => object
                .section_of(&raw)
                .filter(|&section| layout.contents.is_live(section) || layout.contents.was_moved(section))
                .and_then(|section| {
                    (keeps_labels || !object.name_starts_with(&raw, b".L"))
                        .then(|| locate(layout, section, raw.value, raw.size))?
                }),
        };
        let Some((home, address, size)) = found else { continue };
        let Some(name) = object.symbol_name(&raw).filter(|name| !name.is_empty()) else { continue };
        let symbol = OutputSymbol {
            name,
            address,
            size,
            info: raw.info,
            other: raw.other,
            home,
            origin: Origin::Local(id, index),
        };
        if raw.kind() == elf::STT_FILE {
            file = Some(symbol);
        } else {
            file.take().into_iter().chain([symbol]).for_each(&mut *each);
        }
    }
}

fn for_each_veneer_symbol(layout: &Layout, each: &mut impl FnMut(OutputSymbol)) {
    let program = layout.program;
    for veneer in &layout.veneers.all {
        let (caller, reference) = veneer.caller;
        let destination =
            program.name_of(program.sections[caller].object, layout.contents.references[reference].symbol);
        let mut add = |name: &[u8], kind, offset: u32, size: u32| {
            let (address, info) = (veneer.address(layout) + u64::from(offset), SymbolInfo::new(elf::STB_LOCAL, kind));
            let (home, other) = (Home::Input(veneer.anchor), SymbolOther::default());
            each(OutputSymbol { name, address, size: size.into(), info, other, home, origin: Origin::Made })
        };
        add(&[b"__", destination, b"_veneer"].concat(), elf::STT_FUNC, 1, veneer.size());
        add(b"$t", elf::STT_NOTYPE, 0, 0);
        if veneer.size() > veneer.code_size() {
            add(b"$d", elf::STT_NOTYPE, veneer.code_size(), 0);
        }
    }
}

fn global<'a>(layout: &Layout<'a>, id: SymbolId, is_local: bool) -> Option<OutputSymbol<'a>> {
    let symbol = &layout.program.symbols[id];
    let (mut kind, mut is_weak) = (symbol.kind, symbol.is_weak);
    let (home, address, size) = match (symbol.slot, symbol.definition) {
        (Some(slot), _) => {
            let assigned = layout.addresses.slots[slot]?;
            (kind, is_weak) = (assigned.kind, false);
            let home =
                if let Base::Section(output) = assigned.value.base { Home::Output(output) } else { Home::Absolute };
            (home, assigned.address(), 0)
        }
        (None, Definition::Section(section)) => locate(layout, section, symbol.value, symbol.size.into())?,
        (None, _) => (Home::Absolute, symbol.value, symbol.size.into()),
    };
    let binding = match () {
        _ if is_local => elf::STB_LOCAL,
        _ if is_weak => elf::STB_WEAK,
        _ => elf::STB_GLOBAL,
    };
    let (info, other) = (SymbolInfo::new(binding, kind), SymbolOther(symbol.visibility.0));
    Some(OutputSymbol { name: symbol.name, address, size, info, other, home, origin: Origin::Global(id) })
}

/// `.symtab` and `.strtab`.
#[derive(Default)]
pub struct SymbolTable {
    pub(super) entries: Vec<u8>,
    pub(super) names: Vec<u8>,
    /// The index of the first global symbol.
    pub(super) first_global: u32,
}

impl SymbolTable {
    /// Encodes the image's symbols.
    pub fn build(layout: &Layout) -> Self {
        let mut table = Self::default();
        if layout.program.options.strip_symbols {
            return table;
        }
        let (encoder, indices) = (layout.program.target.encoder(), section_indices(layout));
        let thread_start = layout.thread_block().map_or(0, |block| block.start);
        encoder.null_symbol(&mut table.entries);
        // Half of an image's symbols are Arm's and RISC-V's mapping symbols, which share these names.
        table.names.extend(b"\0$t\0$d\0$x\0");
        table.first_global = 1;
        for_each_symbol(layout, |symbol| {
            let st_name = match symbol.name {
                b"$t" | [b'$', b't', b'.', ..] => 1,
                b"$d" | [b'$', b'd', b'.', ..] => 4,
                b"$x" | [b'$', b'x', b'.', ..] => 7,
                name => {
                    let start = table.names.len() as u32;
                    table.names.extend_from_slice(name);
                    table.names.push(0);
                    start
                }
            };
            let section = match symbol.home {
                Home::Absolute => None,
                Home::Input(section) => layout.homes[section].and_then(|output| indices[output]),
                Home::Output(output) => indices[output],
            };
            let origin = if symbol.info.st_type() == elf::STT_TLS { thread_start } else { 0 };
            let st_value = symbol.address.wrapping_sub(origin) & layout.program.target.last_address();
            let (st_info, st_other, st_size) = (symbol.info, symbol.other, symbol.size);
            encoder.symbol(
                &mut table.entries,
                &Sym { section, st_name, st_info, st_other, st_shndx: elf::SHN_ABS, st_value, st_size },
            );
            table.first_global += u32::from(st_info.st_bind() == elf::STB_LOCAL);
        });
        table
    }
}

/// The index of each output section's header. One that is not written lends its symbols to the one before.
pub(super) fn section_indices(layout: &Layout) -> IndexVec<OutputId, Option<u32>> {
    let mut indices = crate::ids::index_vec![None; layout.plan.outputs.len()];
    layout.outputs().zip(1..).for_each(|(id, index)| indices[id] = Some(index));
    let mut previous = None;
    for id in layout.plan.outputs_in_order() {
        match indices[id] {
            Some(_) if layout.addresses.outputs[id].is_allocated => previous = indices[id],
            Some(_) => {}
            None => indices[id] = previous,
        }
    }
    indices
}
