//! Relocations, decoded once and tied to what they refer to.

use firmld_isa::arm::gateway::SECURE_PREFIX;
use firmld_isa::relaxation::Part;
use firmld_isa::rewriting::Transfer;
use firmld_isa::{Arch, Use};
use object::elf::{self, RelocationType};

use super::input::{InputSection, Object, Relocation, SymbolSection, unsupported_relocation, unsupported_type};
use super::program::Program;
use super::symbols::Definition;
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{SectionId, SlotId, SymbolId};
use crate::base::names::text;

/// A relocation whose addend has been read and whose symbol has been resolved.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    /// What it refers to.
    pub target: Target,
    /// What is added to that address.
    pub addend: i64,
    /// Where it lies in its section, before relaxation.
    pub offset: u32,
    /// The index of its symbol in the object, or 0.
    pub symbol: u32,
    /// The relocation type.
    pub kind: RelocationType,
    /// Whether the instruction may be shortened.
    pub is_relaxable: bool,
}

/// What a relocation refers to, in a form that holds before there are any addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// What it is measured from.
    pub referent: Referent,
    /// The offset from that. A Thumb function's is odd.
    pub value: u64,
}

/// What an address is measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    /// A section's start.
    Section(SectionId),
    /// A symbol that the plan assigns.
    Assigned(SlotId),
    /// Address 0.
    Absolute,
    /// Nothing: a symbol that is not defined.
    Undefined(SymbolId),
    /// Nothing, without that being an error: an undefined weak symbol, or something that was discarded.
    Missing,
}

impl Target {
    /// No address.
    pub const MISSING: Self = Self { referent: Referent::Missing, value: 0 };

    /// An offset in a section.
    pub fn within(section: SectionId, value: u64) -> Self {
        Self { referent: Referent::Section(section), value }
    }

    /// The section that it lies in.
    pub fn section(self) -> Option<SectionId> {
        match self.referent {
            Referent::Section(section) => Some(section),
            _ => None,
        }
    }

    /// Whether there is nothing at it.
    pub fn is_missing(self) -> bool {
        matches!(self.referent, Referent::Missing | Referent::Undefined(_))
    }
}

impl Reference {
    /// A reference that the linker makes.
    pub fn synthetic(offset: u32, kind: RelocationType, target: Target) -> Self {
        Self { target, addend: 0, offset, symbol: 0, kind, is_relaxable: false }
    }

    /// The instruction that transfers control to a target, and the reference that completes it, at offset 0.
    pub fn of_transfer(arch: Arch, transfer: Transfer, target: Target, addend: i64) -> (&'static [u8], Self) {
        let (bytes, kind, is_relaxable) = arch.transfer(transfer);
        (bytes, Self { addend: addend - arch.abi().pc_bias, is_relaxable, ..Self::synthetic(0, kind, target) })
    }

    /// Whether relaxation may delete bytes here.
    pub fn may_shrink(&self, arch: Arch) -> bool {
        self.is_relaxable || arch.part_of(self.kind) == Some(Part::Padding)
    }
}

impl Program<'_> {
    /// Where a global symbol lies in the inputs.
    #[inline]
    pub fn target_of(&self, id: SymbolId) -> Target {
        let symbol = &self.symbols[id];
        let (referent, value) = match (symbol.slot, symbol.definition) {
            (Some(slot), _) => (Referent::Assigned(slot), 0),
            (None, Definition::Section(section)) => (Referent::Section(section), symbol.value),
            (None, Definition::Absolute) => (Referent::Absolute, symbol.value),
            (None, Definition::None | Definition::Common) => (Referent::Undefined(id), 0),
        };
        Target { referent, value }
    }

    /// Where an object's symbol lies in the inputs, and its type.
    #[inline]
    pub fn target_in(&self, object: &Object, index: u32) -> Option<(Target, elf::SymbolType)> {
        if let Some(global) = object.global(index) {
            let mut target = self.target_of(global);
            if self.synthetic.gateways.is_some_and(|gateways| target.section() == Some(gateways.section)) {
                // Only the other image needs the gateway. This one reaches the function's body.
                target = self.target_of(self.symbols.find([SECURE_PREFIX, self.symbols[global].name].concat())?);
            }
            let is_undefined_weak =
                target.is_missing() && !self.imports(global) && object.symbol(index)?.binding() == elf::STB_WEAK;
            return Some((if is_undefined_weak { Target::MISSING } else { target }, self.symbols[global].kind));
        }
        let Some(symbol) = object.symbol(index) else {
            return (index == 0).then_some((Target { referent: Referent::Absolute, value: 0 }, elf::STT_NOTYPE));
        };
        let target = match symbol.section {
            SymbolSection::Section(index) => {
                object.section(index).map_or(Target::MISSING, |id| Target::within(id, symbol.value))
            }
            SymbolSection::Absolute => Target { referent: Referent::Absolute, value: symbol.value },
            SymbolSection::Undefined if index == 0 => Target { referent: Referent::Absolute, value: 0 },
            SymbolSection::Undefined | SymbolSection::Common => Target::MISSING,
        };
        Some((target, symbol.kind()))
    }

    /// Appends a section's references, sorted by offset.
    pub fn decode(&self, section: &InputSection, references: &mut Vec<Reference>) -> Result<(), Diagnostic> {
        let object = &self.objects[section.object];
        let start = references.len();
        object.relocations(section)?.try_for_each(|raw| {
            if self.arch.is_relax_marker(raw.kind) {
                let marked = references[start..].iter_mut().rev().take(2).find(|r| u64::from(r.offset) == raw.offset);
                if let Some(marked) = marked {
                    marked.is_relaxable = true;
                }
            } else {
                references.push(self.decode_one(object, section, raw)?);
            }
            Ok(())
        })?;
        if !references[start..].is_sorted_by_key(|reference| reference.offset) {
            references[start..].sort_by_cached_key(|reference| reference.offset);
        }
        Ok(())
    }

    #[inline]
    fn decode_one(&self, object: &Object, section: &InputSection, raw: Relocation) -> Result<Reference, Diagnostic> {
        let kind = self.arch.meaning_of(raw.kind, self.options.aliases());
        let Some(width) = self.arch.width_of(kind) else {
            return Err(unsupported_relocation(self.arch, raw.kind, section, object));
        };
        let field = section.bytes.get(raw.offset.try_into().unwrap_or(usize::MAX)..).filter(|rest| rest.len() >= width);
        let field = field.ok_or_else(|| bad_relocation(object, section, "lies outside it"))?;
        let (mut target, symbol_kind) =
            self.target_in(object, raw.symbol).ok_or_else(|| bad_relocation(object, section, "names no symbol"))?;
        if raw.symbol < object.first_global && width != 0 {
            check_local(object, section, raw.symbol, (target, symbol_kind))?;
        }
        if symbol_kind == elf::STT_TLS && section.shape.is_allocated() {
            self.check_thread_local(object, section, raw.symbol, kind)?;
        }
        let mut addend = raw.addend.unwrap_or_else(|| self.arch.implicit_addend(kind, field));
        if let (elf::STT_SECTION, Some(id)) = (symbol_kind, target.section()) {
            // Merging and relaxation move bytes within a section, and the addend of a section symbol says which byte
            // is meant. So it becomes part of the target, which follows that byte.
            let referent = &self.sections[id];
            let bytes_move = referent.shape.is_mergeable() || self.arch.abi().relaxes;
            if bytes_move && (0..=referent.size.into()).contains(&addend) {
                target.value = target.value.wrapping_add(std::mem::take(&mut addend) as u64);
            } else if referent.shape.is_mergeable() && referent.relocation_index == 0 && addend > 0 {
                return Err(bad_relocation(
                    object,
                    section,
                    &format!("points past the end of {}", text(referent.name)),
                ));
            }
        } else if addend & 1 != 0
            && self.is_thumb(symbol_kind, target.value)
            && self.options.dialect.thumb_bit_is_a_property()
        {
            // AAELF32 computes `(S + A) | T`, so an odd addend must not carry into the address.
            addend -= 1;
        }
        Ok(Reference { target, addend, offset: raw.offset as u32, symbol: raw.symbol, kind, is_relaxable: false })
    }

    /// Refuses code that uses a variable as an ordinary one where another object defines it as thread-local. It would
    /// access the initialisation image, and not the thread's copy.
    fn check_thread_local(
        &self,
        object: &Object,
        section: &InputSection,
        index: u32,
        kind: RelocationType,
    ) -> Result<(), Diagnostic> {
        let is_declared_so = object.symbol(index).is_some_and(|own| own.kind() == elf::STT_TLS);
        if is_declared_so || matches!(self.arch.use_of(kind), Use::ThreadBlock | Use::ThreadPointer | Use::Nothing) {
            return Ok(());
        }
        let name = self.spell(self.name_of(section.object, index));
        let message = format!(
            "`{name}` is thread-local, and {} in {} uses it as a plain variable",
            text(section.name),
            object.name
        );
        Err(Diagnostic::error("bad-relocation", message).help("declare it as thread-local there too"))
    }

    /// Whether a symbol of this type and value is a Thumb function.
    pub fn is_thumb(&self, kind: elf::SymbolType, value: u64) -> bool {
        self.arch.abi().has_thumb_bit && kind == elf::STT_FUNC && value & 1 != 0
    }
}

/// Refuses a local symbol whose address would be wrong. Global ones are checked as they are resolved.
#[inline]
fn check_local(
    object: &Object,
    section: &InputSection,
    index: u32,
    (target, kind): (Target, elf::SymbolType),
) -> Result<(), Diagnostic> {
    let is_nowhere = target == Target::MISSING && section.shape.is_allocated() && !section.is_eh_frame();
    let nowhere = || is_nowhere.then(|| "is local, and lies in no section that is linked".to_owned());
    let Some(problem) = unsupported_type(kind).or_else(nowhere) else { return Ok(()) };
    let name = text(object.symbol(index).and_then(|symbol| object.symbol_name(&symbol)).unwrap_or_default());
    let symbol = if name.is_empty() { format!("number {index}") } else { format!("`{name}`") };
    Err(object.name.unsupported(format!("{} refers to the symbol {symbol}, which {problem}", text(section.name))))
}

/// The error for a relocation that makes no sense.
#[cold]
pub(crate) fn bad_relocation(object: &Object, section: &InputSection, fault: &str) -> Diagnostic {
    object.name.damaged(format!("a relocation of {} {fault}", text(section.name)))
}
