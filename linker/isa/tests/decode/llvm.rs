//! Runs llvm-objdump.

use std::process::Command;

use firmld_isa::instruction::Instruction;
use firmld_isa::{Arch, Machine};
use object::write::{Object, StandardSection};
use object::{Architecture, BinaryFormat, Endianness};

/// What LLVM makes of an encoding.
pub struct Line<'a> {
    pub address: u64,
    pub length: u8,
    pub mnemonic: &'a str,
    pub operands: &'a str,
}

/// Visits each instruction with its line.
pub fn disassemble(arch: Arch, features: &str, all: &[Instruction], mut visit: impl FnMut(&Instruction, &Line)) {
    let (architecture, options, nop): (_, &[_], _) = match (arch.machine, arch.is_64) {
        (Machine::Arm, _) => (Architecture::Arm, &["--triple=thumbv8.1m.main"], [0x00, 0xbf]),
        (Machine::RiscV, false) => (Architecture::Riscv32, &["-Mno-aliases", "-Mnumeric"], [1, 0]),
        (Machine::RiscV, true) => (Architecture::Riscv64, &["-Mno-aliases", "-Mnumeric"], [1, 0]),
    };
    let (mut code, mut addresses) = (Vec::new(), Vec::new());
    for instruction in all {
        addresses.push(code.len() as u64);
        code.extend(&instruction.bits.to_le_bytes()[..instruction.length.into()]);
        // LLVM starts again in the middle of an invalid Thumb encoding, and remembers `IT` and `VPT` blocks.
        let predicates = |half: u32| matches!(half >> 8 & 0xff, 0xbf | 0xfe);
        let padding = match arch.machine {
            Machine::Arm if predicates(instruction.bits) || predicates(instruction.bits >> 16) => 5,
            Machine::Arm => usize::from(instruction.bits >> 16 >= 0xe800),
            Machine::RiscV => 0,
        };
        code.extend(nop.repeat(padding));
    }
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    let text = object.section_id(StandardSection::Text);
    object.append_section_data(text, &code, 4);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object.write().unwrap()).unwrap();

    let mut command = Command::new("llvm-objdump-19");
    command.args(["-dz", "--no-print-imm-hex", &format!("--mattr={features}")]).args(options).arg(file.path());
    let output = command.output().expect("llvm-objdump-19 should be installed: run scripts/setup");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listing = String::from_utf8(output.stdout).unwrap();
    let mut lines = listing.lines().filter_map(parse);
    for (instruction, address) in all.iter().zip(addresses) {
        let line = lines.find(|line| line.address >= address).filter(|line| line.address == address);
        visit(instruction, &line.unwrap_or_else(|| panic!("LLVM lost step before {:08x}", instruction.bits)));
    }
}

fn parse(line: &str) -> Option<Line<'_>> {
    let (address, rest) = line.split_once(": ")?;
    let (bytes, text) = rest.split_once('\t')?;
    let (mnemonic, operands) = text.split_once('\t').unwrap_or((text, ""));
    let length = bytes.split_whitespace().map(|digits| digits.len() as u8 / 2).sum();
    let operands = operands.split(['@', '<']).next()?.trim();
    Some(Line { address: u64::from_str_radix(address.trim(), 16).ok()?, length, mnemonic: mnemonic.trim(), operands })
}
