//! What each type of relocation means. Every method asks the machine's own module.

use object::elf::{self, RelocationType};

use crate::{Arch, Form, Machine, arm, riscv};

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

/// What a reference does with its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// It only keeps it alive.
    Nothing,
    /// It calls or jumps to it, from anywhere.
    Call,
    /// It works only if the target is near.
    Near,
    /// It starts to build the address, in an instruction that `gp` can make needless.
    UpperHalf,
    /// It takes the address in another way.
    Address,
}

/// How a relocation uses its target's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Not at all.
    Nothing,
    /// It stores all of it in a word.
    Word,
    /// It stores it in any other form.
    Absolute,
    /// It stores the distance from a place in the image.
    Distance,
    /// It jumps there. This addend means the target itself.
    Branch(i64),
    /// It stores the distance to a GOT entry.
    GotEntry,
    /// It stores the address of a GOT entry.
    AbsoluteGotEntry,
    /// It counts from the start of the image's thread-local block.
    ThreadBlock,
    /// It counts from the thread pointer.
    ThreadPointer,
    /// It counts from the global pointer or the static base.
    BaseRegister,
}

/// The meaning of `R_ARM_TARGET2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target2 {
    /// `abs`
    Absolute,
    /// `rel`
    Relative,
    /// `got-rel`
    GotRelative,
}

/// What Arm's `R_ARM_TARGET1` and `R_ARM_TARGET2` stand for, which the ABI leaves to the platform.
#[derive(Clone, Copy)]
pub struct Aliases {
    /// Whether the first stores a distance, rather than an address.
    pub target1_is_relative: bool,
    /// What the second stores.
    pub target2: Target2,
}

impl Arch {
    /// The type that a relocation stands for, where options decide that.
    #[inline]
    pub fn meaning_of(self, kind: RelocationType, aliases: Aliases) -> RelocationType {
        match self.machine {
            Machine::Arm => arm::meaning_of(kind, aliases),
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

    /// Whether addends lie in the relocations, rather than in the bytes that those change.
    #[inline]
    pub fn has_explicit_addends(self) -> bool {
        self.abi().has_explicit_addends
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
        match self.machine {
            Machine::Arm => false,
            Machine::RiscV => kind == elf::R_RISCV_RELAX,
        }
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
            (Machine::Arm | Machine::RiscV, _) => return None,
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
        match self.machine {
            Machine::Arm => matches!(kind, elf::R_ARM_GOTOFF | elf::R_ARM_GOTPC),
            Machine::RiscV => false,
        }
    }

    /// Adds to an addend that lies in the section's bytes, for a type that takes any. Fails if the field is cut short.
    #[inline]
    pub fn add_to_addend(self, kind: RelocationType, field: &mut [u8], more: u32) -> Option<()> {
        match self.machine {
            Machine::Arm => arm::add_to_addend(kind, field, more),
            Machine::RiscV => unreachable!("its addends are explicit"),
        }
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
    pub fn longer_reach(self, kind: RelocationType) -> Option<&'static str> {
        Some(match (self.machine, self.usage_of(kind)) {
            (Machine::Arm, Usage::Near) => {
                "no veneer can extend this instruction: put both ends in one section, or use `bl`, `b.w`, or `ldr` of \
                 the whole address"
            }
            (Machine::RiscV, Usage::Near) => "use `call` or `tail`, or put both ends in one section",
            (Machine::RiscV, Usage::UpperHalf | Usage::Call) => {
                "with -mcmodel=medlow everything must lie within 2 GiB of address 0, and with medany of the code"
            }
            (Machine::Arm | Machine::RiscV, _) => return None,
        })
    }

    /// The addend at the start of `field`, unless the type is unsupported or the field is cut short.
    #[inline]
    pub fn addend_in(self, field: &[u8], kind: RelocationType, aliases: Aliases) -> Option<i64> {
        let kind = self.meaning_of(kind, aliases);
        (self.width_of(kind)? <= field.len()).then(|| self.implicit_addend(kind, field))
    }

    /// Whether a relocation belongs to an A32 instruction, which no Cortex-M core runs.
    pub fn is_arm_state(self, kind: RelocationType) -> bool {
        self.machine == Machine::Arm && matches!(kind.0, 1 | 4 | 6 | 27..=29 | 43..=46 | 57..=86)
    }

    /// Whether a relocation's symbol only marks another instruction, whose own relocation has the real target.
    pub fn names_upper_half(self, kind: RelocationType) -> bool {
        match self.machine {
            Machine::Arm => false,
            Machine::RiscV => riscv::names_upper_half(kind),
        }
    }

    /// The type that describes an instruction in its relaxed form, unless nothing is left of it.
    pub fn as_written(self, kind: RelocationType, form: Form) -> Option<RelocationType> {
        match self.machine {
            Machine::Arm => Some(kind),
            Machine::RiscV => riscv::as_written(kind, form),
        }
    }

    /// What a reference does with its target.
    #[inline]
    pub fn usage_of(self, kind: RelocationType) -> Usage {
        match self.machine {
            Machine::Arm => arm::usage_of(kind),
            Machine::RiscV => riscv::usage_of(kind),
        }
    }

    /// How a supported relocation uses its target's address.
    pub fn use_of(self, kind: RelocationType) -> Use {
        match self.machine {
            _ if kind == self.address_relocation() => Use::Word,
            _ if self.width_of(kind) == Some(0) => Use::Nothing,
            Machine::Arm => arm::use_of(kind),
            Machine::RiscV => riscv::use_of(kind),
        }
    }

    /// The dynamic relocation that stores the id of a module's thread-local block.
    pub fn module_id_relocation(self) -> RelocationType {
        match self.machine {
            Machine::Arm => elf::R_ARM_TLS_DTPMOD32,
            Machine::RiscV if self.is_64 => elf::R_RISCV_TLS_DTPMOD64,
            Machine::RiscV => elf::R_RISCV_TLS_DTPMOD32,
        }
    }

    /// The code of a module's stub, which jumps to an address with this addend, or without one to the address that
    /// the GOT holds. It runs on every core, and keeps the arguments.
    pub fn stub(self, fixed: Option<i64>) -> Stub {
        match self.machine {
            Machine::Arm => arm::stub(fixed),
            Machine::RiscV => riscv::stub(self, fixed),
        }
    }
}

/// A stub's bytes, and the offset, type and addend of each of its relocations.
pub type Stub = (Vec<u8>, Vec<(u32, RelocationType, i64)>);
