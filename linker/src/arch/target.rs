//! The architecture of a link, and the names that options and scripts give it.

use std::fmt;

use object::elf;

use crate::diagnostic::Diagnostic;
use crate::options::Options;
use crate::plan::Plan;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// Arm's M profile.
    Arm,
    /// RISC-V.
    RiscV,
}

/// An instruction set and an ELF class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The instruction set.
    pub machine: Machine,
    /// Whether addresses have 64 bits.
    pub is_64: bool,
}

const ARM: Target = Target { machine: Machine::Arm, is_64: false };
const RV32: Target = Target { machine: Machine::RiscV, is_64: false };
const RV64: Target = Target { machine: Machine::RiscV, is_64: true };

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match *self {
            RV32 => "RV32",
            RV64 => "RV64",
            _ => "Arm",
        })
    }
}

impl Target {
    /// The target of an ELF file, or the end of a sentence that says why it has none.
    pub fn of_elf(bytes: &[u8]) -> Result<Self, String> {
        let Some(header) = bytes.first_chunk::<20>().filter(|header| header.starts_with(b"\x7fELF")) else {
            return Err("is not an ELF file".into());
        };
        let machine = elf::Machine(u16::from_le_bytes([header[18], header[19]]));
        match (header[5], header[4], machine) {
            (2, ..) => Err("is big-endian, and firmld links little-endian code only".into()),
            (_, 1, elf::EM_ARM) => Ok(ARM),
            (_, 1, elf::EM_RISCV) => Ok(RV32),
            (_, 2, elf::EM_RISCV) => Ok(RV64),
            _ => Err(format!("is for {machine:?}, and firmld links for Cortex-M and RISC-V only")),
        }
    }

    /// Whether an ELF file is an object, rather than a linked image.
    pub fn is_relocatable(bytes: &[u8]) -> bool {
        bytes.get(16..18) == Some(&elf::ET_REL.0.to_le_bytes())
    }

    /// The target of a `-m` value.
    pub fn of_emulation(name: &str) -> Option<Self> {
        let names = [("armelf", ARM), ("elf32lriscv", RV32), ("elf64lriscv", RV64)];
        names
            .into_iter()
            .find(|(prefix, _)| name.starts_with(prefix) && !name.starts_with("armelfb"))
            .map(|found| found.1)
    }

    /// The target of an ELF format's name.
    pub fn of_format(name: &str) -> Option<Self> {
        let names = [("elf32-littlearm", ARM), ("elf32-littleriscv", RV32), ("elf64-littleriscv", RV64)];
        names.into_iter().find(|known| known.0 == name).map(|found| found.1)
    }

    /// The target that `-m` asks for, with the option.
    pub fn requested(options: &Options) -> Result<Option<(Self, String)>, Diagnostic> {
        let Some(name) = &options.emulation else { return Ok(None) };
        let unknown = || {
            Diagnostic::error("unsupported", format!("-m {name} is not supported"))
                .note("the emulations are armelf, elf32lriscv and elf64lriscv")
        };
        Ok(Some((Self::of_emulation(name).ok_or_else(unknown)?, format!("-m {name}"))))
    }

    /// The target that a script names.
    pub fn named_by(plan: &Plan) -> Option<Self> {
        Self::of_format(&plan.output_format?.text)
    }

    /// Refuses a script that was written for something else.
    pub fn check_script(self, plan: &Plan) -> Result<(), Diagnostic> {
        let family = if self.machine == Machine::Arm { "arm" } else { "riscv" };
        let wrong_arch = plan.output_arch.filter(|name| !name.text.to_lowercase().starts_with(family));
        let wrong_format =
            plan.output_format.filter(|name| name.text.starts_with("elf") && Self::of_format(&name.text) != Some(self));
        wrong_arch.or(wrong_format).map_or(Ok(()), |name| {
            let message = format!("the script is for {}, and the objects are for little-endian {self}", name.text);
            Err(Diagnostic::error("script", message).at(name.span))
        })
    }

    /// Its `e_machine`.
    pub fn elf_machine(self) -> elf::Machine {
        if self.machine == Machine::Arm { elf::EM_ARM } else { elf::EM_RISCV }
    }

    /// The bytes in an address.
    pub fn word_size(self) -> u64 {
        if self.is_64 { 8 } else { 4 }
    }

    /// The highest address.
    pub fn last_address(self) -> u64 {
        if self.is_64 { u64::MAX } else { u32::MAX.into() }
    }

    /// A sum or difference of addresses, which wraps round the address space, as a signed number.
    #[inline]
    pub fn signed(self, value: u64) -> i64 {
        if self.is_64 { value as i64 } else { (value as i32).into() }
    }

    /// The name of the section of build attributes.
    pub fn attributes_section(self) -> &'static str {
        if self.machine == Machine::Arm { ".ARM.attributes" } else { ".riscv.attributes" }
    }

    /// An encoder for its ELF structures.
    #[inline]
    pub fn encoder(self) -> object::write::elf::Encoder<object::LittleEndian> {
        object::write::elf::Encoder::new(object::LittleEndian, self.is_64, self.elf_machine())
    }
}
