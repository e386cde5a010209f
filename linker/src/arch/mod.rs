//! What differs between architectures. No other code names a relocation type.

pub mod arm;
mod attributes;
mod field;
pub mod instruction;
pub mod moving;
pub mod riscv;
mod target;
mod usage;

use object::elf::{self, RelocationType};

pub use self::attributes::{Attributes, Tags};
pub use self::field::Fault;
pub use self::target::{Machine, Target};
pub use self::usage::Usage;
use crate::diagnostic::Diagnostic;
use crate::graph::Reference;
use crate::ids::SectionId;
use crate::input::{Object, Relocation, Section};
use crate::layout::Layout;
use crate::names::{grouped, text};
use crate::options::Options;

/// What a GOT entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GotEntry {
    /// An address.
    Address,
    /// A variable's offset from the thread pointer.
    ThreadOffset,
    /// A module's number, and a variable's offset in its thread-local block.
    ModuleAndOffset,
    /// A module's number, and zero.
    Module,
}

/// How a relocation in a debug section uses its symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DebugUse {
    /// It stores the address.
    Address,
    /// It is one side of a difference.
    Difference,
    /// It stores the distance from the place.
    Distance,
    /// It stores the offset from the static base.
    StaticOffset,
    /// It stores the offset in the thread-local block.
    ThreadOffset,
}

impl Target {
    /// The type that a relocation stands for, where options decide that.
    #[inline]
    pub fn meaning_of(self, kind: RelocationType, options: &Options) -> RelocationType {
        match self.machine {
            Machine::Arm => arm::meaning_of(kind, options),
            Machine::RiscV => kind,
        }
    }

    /// How many bytes a relocation changes at least, if it is supported.
    #[inline]
    pub fn width_of(self, kind: RelocationType) -> Option<usize> {
        match self.machine {
            Machine::Arm => arm::width_of(kind),
            Machine::RiscV => riscv::width_of(kind),
        }
    }

    /// The addend that a supported relocation's field holds.
    #[inline]
    pub fn implicit_addend(self, kind: RelocationType, field: &[u8]) -> i64 {
        match self.machine {
            Machine::Arm => arm::implicit_addend(kind, field),
            Machine::RiscV => 0,
        }
    }

    /// The addend of a relocation of these bytes, unless it is unsupported or lies outside them.
    #[inline]
    pub fn addend_in(self, bytes: &[u8], raw: Relocation, options: &Options) -> Option<i64> {
        let field = bytes.get(raw.offset.try_into().ok()?..)?;
        raw.addend.or_else(|| match raw.kind {
            // Nearly all are, in debug sections.
            elf::R_ARM_ABS32 if self.machine == Machine::Arm => Some(i32::from_le_bytes(*field.first_chunk()?).into()),
            kind => {
                let kind = self.meaning_of(kind, options);
                (self.width_of(kind)? <= field.len()).then(|| self.implicit_addend(kind, field))
            }
        })
    }

    /// Whether addends lie in the relocations, rather than in the bytes that those change.
    #[inline]
    pub fn has_explicit_addends(self) -> bool {
        self.machine == Machine::RiscV
    }

    /// Whether any offset from a relocation's symbol can be put into its addend instead.
    #[inline]
    pub fn takes_any_addend(self, kind: RelocationType) -> bool {
        match self.machine {
            Machine::Arm => arm::takes_any_addend(kind),
            Machine::RiscV => self.got_entry(kind).is_none() && !riscv::names_upper_half(kind),
        }
    }

    /// The size of an entry in a section of relocations.
    pub fn relocation_size(self) -> u64 {
        self.encoder().rel_size(self.has_explicit_addends())
    }

    /// Appends such an entry.
    #[inline]
    pub fn encode_relocation(self, entries: &mut Vec<u8>, entry: &object::write::elf::Rel) {
        self.encoder().relocation(entries, self.has_explicit_addends(), entry);
    }

    /// Whether a relocation only says that the one before it may be relaxed.
    #[inline]
    pub fn is_relax_marker(self, kind: RelocationType) -> bool {
        self.machine == Machine::RiscV && kind == elf::R_RISCV_RELAX
    }

    /// The GOT entry that a relocation refers to.
    #[inline]
    pub fn got_entry(self, kind: RelocationType) -> Option<GotEntry> {
        Some(match (self.machine, kind) {
            (Machine::Arm, elf::R_ARM_GOT32 | elf::R_ARM_GOT_PREL | elf::R_ARM_GOT_ABS) => GotEntry::Address,
            (Machine::Arm, elf::R_ARM_TLS_IE32) => GotEntry::ThreadOffset,
            (Machine::Arm, elf::R_ARM_TLS_GD32) => GotEntry::ModuleAndOffset,
            (Machine::Arm, elf::R_ARM_TLS_LDM32) => GotEntry::Module,
            (Machine::RiscV, elf::R_RISCV_GOT_HI20 | elf::R_RISCV_GOT32_PCREL) => GotEntry::Address,
            (Machine::RiscV, elf::R_RISCV_TLS_GOT_HI20) => GotEntry::ThreadOffset,
            (Machine::RiscV, elf::R_RISCV_TLS_GD_HI20) => GotEntry::ModuleAndOffset,
            _ => return None,
        })
    }

    /// The relocation that fills the last word of a GOT entry.
    pub fn got_relocation(self, entry: GotEntry) -> Option<RelocationType> {
        let [arm, narrow, wide] = match entry {
            GotEntry::Address => [elf::R_ARM_ABS32, elf::R_RISCV_32, elf::R_RISCV_64],
            GotEntry::ThreadOffset => [elf::R_ARM_TLS_LE32, elf::R_RISCV_TLS_TPREL32, elf::R_RISCV_TLS_TPREL64],
            GotEntry::ModuleAndOffset => [elf::R_ARM_TLS_LDO32, elf::R_RISCV_TLS_DTPREL32, elf::R_RISCV_TLS_DTPREL64],
            GotEntry::Module => return None,
        };
        Some(match self.machine {
            Machine::Arm => arm,
            Machine::RiscV if self.is_64 => wide,
            Machine::RiscV => narrow,
        })
    }

    /// The relocation that stores a whole address.
    pub fn address_relocation(self) -> RelocationType {
        self.got_relocation(GotEntry::Address).expect("an address entry has a relocation")
    }

    /// Whether a relocation is measured from the GOT's origin.
    #[inline]
    pub fn uses_got_origin(self, kind: RelocationType) -> bool {
        self.machine == Machine::Arm && matches!(kind, elf::R_ARM_GOTOFF | elf::R_ARM_GOTPC)
    }

    /// How a debug section's relocation uses its symbol, if a debug section may have it.
    #[inline]
    pub fn debug_use(self, kind: RelocationType) -> Option<DebugUse> {
        match self.machine {
            Machine::Arm => arm::debug_use(kind),
            Machine::RiscV => riscv::debug_use(kind),
        }
    }

    /// Whether a relocation is the first side of a difference that [`riscv::add_side`] applies.
    #[inline]
    pub fn starts_difference(self, kind: RelocationType) -> bool {
        self.machine == Machine::RiscV && (elf::R_RISCV_ADD8.0..=elf::R_RISCV_ADD64.0).contains(&kind.0)
    }

    /// Stores a value through a relocation for which `debug_use` has an answer.
    #[inline]
    pub fn write_debug(self, kind: RelocationType, field: &mut [u8], value: u64) {
        match self.machine {
            Machine::Arm => arm::write_debug(kind, field, value),
            Machine::RiscV => riscv::write_data(kind, field, value),
        }
    }

    /// A relocation type's name.
    pub fn relocation_name(self, kind: RelocationType) -> String {
        let name = match self.machine {
            Machine::Arm => arm::current_name(kind).or(elf::NAMES_R_ARM.name(kind)),
            Machine::RiscV => elf::NAMES_R_RISCV.name(kind),
        };
        name.map_or_else(|| format!("relocation type {}", kind.0), str::to_owned)
    }

    /// What a programmer can do about a reference that does not reach.
    fn longer_reach(self, reference: &Reference) -> Option<&'static str> {
        Some(match (self.machine, self.usage_of(reference)) {
            (Machine::Arm, Usage::Near) => {
                "no veneer can extend this instruction: put both ends in one section, or use `bl`, `b.w`, or `ldr` of \
                 the whole address"
            }
            (Machine::RiscV, Usage::Near) => "use `call` or `tail`, or put both ends in one section",
            (Machine::RiscV, Usage::UpperHalf | Usage::Call) => {
                "with -mcmodel=medlow everything must lie within 2 GiB of address 0, and with medany of the code"
            }
            _ => return None,
        })
    }

    /// The error for a relocation that firmld does not apply.
    #[cold]
    pub fn unsupported(self, kind: RelocationType, section: &Section, object: &Object) -> Diagnostic {
        let (name, place) = (self.relocation_name(kind), format!("{} in {}", text(section.name), object.name));
        if self.machine == Machine::Arm && arm::is_arm_state(kind) {
            return arm::arm_state_error(&place).note(format!("it has the relocation {name}"));
        }
        Diagnostic::error("unsupported", format!("{place} has {name}, which has no meaning in firmware"))
    }
}

/// Writes a live section's final bytes.
pub fn write_section(layout: &Layout, section: SectionId, out: &mut [u8]) -> Result<(), Diagnostic> {
    if let Some(gateways) = layout.program.made.gateways.filter(|gateways| gateways.section == section) {
        return gateways.write(layout, out);
    }
    let result = match layout.program.target.machine {
        Machine::Arm => arm::write_section(layout, section, out),
        Machine::RiscV => riscv::write_section(layout, section, out),
    };
    result.map_err(|(reference, fault)| explain(layout, section, reference, fault))
}

/// The type that describes the reference of this index in the image, unless its instruction is gone,
/// and the reference that has its target.
pub fn as_written<'l>(layout: &'l Layout, index: usize) -> Option<(RelocationType, &'l Reference)> {
    let reference = &layout.contents.references[index];
    match layout.program.target.machine {
        Machine::Arm => Some((reference.kind, reference)),
        Machine::RiscV => riscv::as_written(layout, index),
    }
}

#[cold]
fn explain(layout: &Layout, section: SectionId, reference: &Reference, fault: Fault) -> Diagnostic {
    let program = layout.program;
    let name = program.spell(program.name_of(program.sections[section].object, reference.symbol));
    let kind = program.target.relocation_name(reference.kind);
    let signed = |number: i64| format!("{}{}", if number < 0 { "-" } else { "" }, grouped(number.unsigned_abs()));
    let error = match fault {
        Fault::Range { value, min, max } => {
            let [value, min, max] = [value, min, max].map(signed);
            let error = Diagnostic::error("out-of-range", format!("`{name}` is out of range of {kind}"))
                .note(format!("the value is {value}, and the field holds {min} to {max}"));
            program.target.longer_reach(reference).into_iter().fold(error, Diagnostic::help)
        }
        Fault::Alignment(align) => {
            Diagnostic::error("out-of-range", format!("{kind} needs `{name}` aligned to {align} bytes"))
        }
        Fault::Other(why) => Diagnostic::error("bad-relocation", format!("cannot apply {kind} to `{name}`: {why}")),
    };
    let (from, to) = (layout.address_in(section, reference.offset.into()), layout.address_of(reference.spot));
    error.note(format!(
        "{} at offset {:#x} refers from {from:#x} to {to:#x}",
        program.describe(section),
        reference.offset
    ))
}
