//! The architectures, and the names that options and scripts give it.

use std::fmt;

use object::elf;

use crate::Abi;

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
pub struct Arch {
    /// The instruction set.
    pub machine: Machine,
    /// Whether addresses have 64 bits.
    pub is_64: bool,
}

const ARM: Arch = Arch { machine: Machine::Arm, is_64: false };
const RV32: Arch = Arch { machine: Machine::RiscV, is_64: false };
const RV64: Arch = Arch { machine: Machine::RiscV, is_64: true };

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.machine {
            Machine::Arm => out.write_str("Arm"),
            Machine::RiscV => write!(out, "RV{}", 8 * self.word_size()),
        }
    }
}

impl Arch {
    /// The architecture of an ELF file, or the end of a sentence that says why it has none.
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

    /// The architecture of a `-m` value.
    pub fn of_emulation(name: &str) -> Option<Self> {
        let names = [("armelf", ARM), ("elf32lriscv", RV32), ("elf64lriscv", RV64)];
        names
            .into_iter()
            .find(|(prefix, _)| name.starts_with(prefix) && !name.starts_with("armelfb"))
            .map(|found| found.1)
    }

    /// The architecture of a Rust target, by the start of its name.
    pub fn of_triple(triple: &str) -> Option<Self> {
        let names = [("thumb", ARM), ("riscv64", RV64), ("riscv", RV32)];
        names.into_iter().find(|(prefix, _)| triple.starts_with(prefix)).map(|found| found.1)
    }

    /// The architecture of an ELF format's name.
    pub fn of_format(name: &str) -> Option<Self> {
        [ARM, RV32, RV64].into_iter().find(|known| known.format_name() == name)
    }

    /// The name that GNU's tools give its ELF format.
    pub fn format_name(self) -> String {
        format!("elf{}-little{}", 8 * self.word_size(), self.abi().family)
    }

    /// The plain facts of its ABI.
    #[inline]
    pub fn abi(self) -> &'static Abi {
        self.machine.abi()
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

    /// An encoder for its ELF structures.
    #[inline]
    pub fn encoder(self) -> object::write::elf::Encoder<object::LittleEndian> {
        object::write::elf::Encoder::new(object::LittleEndian, self.is_64, self.abi().elf_machine)
    }
}
