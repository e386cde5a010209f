//! Compares the decoders with llvm-objdump, on every 16-bit encoding and a seeded sample of the 32-bit ones.
//!
//! Both must agree on whether an encoding is valid and on its length. A decoded operation is then spelled out as
//! assembly, and must have LLVM's mnemonic, registers, immediates and target. `FIRMLD_DECODE_SAMPLE` sets the size of
//! the sample.

mod llvm;
mod operands;
mod spelling;

use std::collections::BTreeMap;

use firmld_isa::instruction::{Decoder, Instruction, Operation, Unit};
use firmld_isa::{Arch, Machine};

use self::llvm::Line;

const THUMB: &str = "+8msecext,+dsp,+fp-armv8d16,+fullfp16,+fp64,+mve.fp,+lob,+pacbti,+ras";
const RISCV: &str = "+m,+a,+f,+d,+zfh,+zfa,+v,+zca,+zcb,+zba,+zbb,+zbc,+zbs,+zk,+zks,+zicond,+zicbom,+zicboz";

/// Thumb instructions in which LLVM ignores some bits, with a mask of those and the value that they must have.
const PRESCRIBED: [(&str, u32, u32); 9] = [
    ("bx bxns blxns", 3, 0),
    ("ldm ldmdb stm stmdb push pop mrs", 0x2000_0000, 0),
    ("mrs", 0x1f, 0x0f),
    ("msr", 0xfb00_0010, 0x8800_0000),
    ("bfi bfc sbfx ubfx", 0x0020_0400, 0),
    ("sxtb sxth sxtb16 sxtab sxtah sxtab16 uxtb uxth uxtb16 uxtab uxtah uxtab16", 0x0040_0000, 0),
    ("tt tta ttt ttat", 0x003f_0000, 0),
    ("pac pacbti aut bti", 0x2800_000f, 0x0f),
    ("dlstp lctp vctp", 0x07fe_0000, 0),
];

#[test]
fn thumb() {
    let arch = Arch { machine: Machine::Arm, is_64: false };
    let wide = sample(|random| (0xe800 + random % 0x1800) | random & !0xffff);
    // Few random encodings would be system instructions or table branches.
    let rare = [0xe8df, 0xf380, 0xf3af, 0xf3bf, 0xf3ef, 0xf00f, 0xf041]
        .into_iter()
        .flat_map(|first| [0x80, 0x88, 0x8f, 0xc0, 0xe0, 0xf0].map(|top| first | top << 24))
        .flat_map(|code| (0..0x70).map(move |byte| code | byte << 16));
    compare(arch.decoder(), THUMB, (0..0xe800).chain(wide).chain(rare).chain([0xe97f_e97f]).collect());
}

#[test]
fn rv32() {
    riscv(false, "+zcf");
}

#[test]
fn rv64() {
    riscv(true, "+64bit");
}

fn riscv(is_64: bool, features: &str) {
    let arch = Arch { machine: Machine::RiscV, is_64 };
    let narrow = (0..0x1_0000).filter(|code| code & 3 != 3);
    // No standard instruction is longer than 32 bits.
    let wide = sample(|random| random | 3).filter(|code| code & 31 != 31);
    // Few random encodings would be system instructions or have one input.
    let rare = [0x73, 0x1013, 0x5013].into_iter().flat_map(|code| (0..0x1000).map(move |upper| code | upper << 20));
    compare(arch.decoder(), &format!("{RISCV},{features},+zcd"), narrow.clone().chain(wide).chain(rare).collect());
    let pushes = narrow.filter(|code| code & 0xe003 == 0xa002).collect();
    compare(Decoder { arch, has_push: true }, &format!("{RISCV},{features},+zcmp,+zcmt"), pushes);
}

/// Random encodings. Nibbles are often all zeros or all ones, as many instructions require.
fn sample(shape: impl Fn(u32) -> u32) -> impl Iterator<Item = u32> {
    let size = std::env::var("FIRMLD_DECODE_SAMPLE").map_or(40_000, |size| size.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    (0..size).map(move |_| {
        let code = random.u32(..);
        shape((0..8).fold(code, |code, nibble| match random.u8(..8) {
            0 => code & !(15 << (4 * nibble)),
            1 => code | 15 << (4 * nibble),
            _ => code,
        }))
    })
}

fn compare(decoder: Decoder, features: &str, codes: Vec<u32>) {
    let decoded: Vec<_> = codes.iter().map(|code| decoder.decode(&code.to_le_bytes()).unwrap()).collect();
    // One example for each mnemonic.
    let mut differences = BTreeMap::new();
    llvm::disassemble(decoder.arch, features, &decoded, |instruction, line| {
        if let Err(ours) = check(decoder.arch, instruction, line) {
            let Line { mnemonic, operands, .. } = line;
            let kind = (mnemonic.to_string(), ours.chars().take(8).collect::<String>());
            differences.insert(kind, format!("{:08x} is `{mnemonic} {operands}`, not {ours}\n", instruction.bits));
        }
    });
    assert!(differences.is_empty(), "\n{}", differences.into_values().collect::<String>());
}

fn check(arch: Arch, instruction: &Instruction, line: &Line) -> Result<(), String> {
    let is_core = instruction.unit == Unit::Core;
    let require = |holds: bool| if holds { Ok(()) } else { Err(format!("{:?}", instruction.operation)) };
    match (instruction.operation, line.mnemonic) {
        (Operation::Unknown, "<unknown>") => return Ok(()),
        (Operation::Unknown, _) => return require(may_be_unknown(arch, instruction, line)),
        // Whether the vector unit accepts a shift is not checked, and LLVM then finds an unpredictable `ORRS` or `MOVS`.
        _ if instruction.unit == Unit::Vector && (line.operands.contains("sp") || line.operands.contains("pc")) => {
            return Ok(());
        }
        (_, "<unknown>") => return require(!is_core || llvm_is_stricter(arch, instruction)),
        _ => require(line.length == instruction.length)?,
    }
    spelling::check(arch, instruction, line)
}

/// What LLVM accepts and the decoders do not. It overlooks many bits that the manuals prescribe.
fn may_be_unknown(arch: Arch, instruction: &Instruction, line: &Line) -> bool {
    let (first, second) = (instruction.bits & 0xffff, instruction.bits >> 16);
    let is = |names: &str| names.split(' ').any(|name| line.mnemonic.split(['.', ' ']).next() == Some(name));
    let amount = line.operands.rsplit(' ').next().and_then(|last| last.parse::<u32>().ok());
    instruction.unit == Unit::Vector
        || match arch.machine {
            Machine::Arm => {
                line.operands.contains("pc")
                    || is("bf bfl bfx bflx bfcsel bxaut wlstp letp")
                    || PRESCRIBED.iter().any(|&(names, mask, value)| is(names) && instruction.bits & mask != value)
                    || is("cpsid cpsie") && !matches!(first & 15, 1..4)
                    || first & 0xfff0 == 0xbff0
                    || is("clz rbit rev rev16 revsh") && (first ^ second) & 15 != 0
                    || is("bfi bfc") && (second >> 10 & 28 | second >> 6 & 3) > second & 31
                    || is("sbfx ubfx") && (second >> 10 & 28 | second >> 6 & 3) + (second & 31) > 31
                    || ["p9", "p10", "p11", "p15"].iter().any(|unit| line.operands.starts_with(unit))
                    || matches!(first, 0xea00..0xec00) && second & 0x8000 != 0 && !is("csel csinc csinv csneg")
            }
            Machine::RiscV => {
                is("dret")
                    || line.mnemonic == "cm.mvsa01" && (first >> 7 ^ first >> 2) & 7 == 0
                    || is("aes64ks1i") && amount > Some(10)
                    || line.mnemonic == "c.lui" && amount == Some(0)
                    || !arch.is_64 && line.mnemonic.ends_with('i') && matches!(amount, Some(32..64))
            }
        }
}

/// What the decoders accept and LLVM does not.
fn llvm_is_stricter(arch: Arch, instruction: &Instruction) -> bool {
    match arch.machine {
        // `CSEL` and its relatives with `sp`
        Machine::Arm => instruction.bits & 0x8000_ffff == 0x8000_ea5d,
        // Fences with reserved fields
        Machine::RiscV => instruction.bits & 0x7f == 0x0f,
    }
}
