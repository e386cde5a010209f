//! Spells an operation as assembly, closely enough to compare it with LLVM's.
//!
//! Operands become a row of words without punctuation. Zeros and repeated registers are left out of both rows,
//! since the two syntaxes differ mostly in when they write those.

use firmld_isa::instruction::Operand::*;
use firmld_isa::instruction::Operation::*;
use firmld_isa::instruction::Operator::{self, *};
use firmld_isa::instruction::Sign::Signed;
use firmld_isa::instruction::{self as isa, Address, Condition, Data, Instruction, Mode, Operand, Sign, Unit};
use firmld_isa::{Arch, Machine};

use crate::llvm::Line;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Word<'a> {
    Register(u8),
    Number(u32),
    Name(&'a str),
}

const CONDITIONS: [&str; 15] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al"];

pub fn check(arch: Arch, instruction: &Instruction, line: &Line) -> Result<(), String> {
    let is_arm = arch.machine == Machine::Arm;
    let mut theirs = words(is_arm, line.operands);
    let mut speller =
        Speller { is_arm, word_size: if arch.is_64 { 8 } else { 4 }, instruction, line, words: Vec::new() };
    let names = speller.spell();
    let mut ours = speller.words;
    // Only the integer registers of these are known.
    let has_number = matches!(instruction.operation, System(isa::System::Breakpoint(_) | isa::System::Call(_)));
    if names.is_none() || matches!(instruction.operation, System(_) | Special { .. }) && !has_number {
        for row in [&mut ours, &mut theirs] {
            row.retain(|word| matches!(word, Word::Register(_)));
            row.sort_by_key(|word| if let Word::Register(number) = word { *number } else { 0 });
        }
    }
    let mnemonic = line.mnemonic.trim_start_matches("c.").split(' ').next().unwrap_or_default();
    let mnemonic = [".aqrl", ".aq", ".rl"].iter().fold(mnemonic, |name, order| name.trim_end_matches(order));
    let mnemonic = if is_arm { mnemonic.trim_end_matches(".w") } else { mnemonic };
    let is_named = names.as_ref().is_none_or(|names| names.split(' ').any(|name| name == mnemonic));
    let (ours, theirs) = (essentials(ours), essentials(theirs));
    if is_named && ours == theirs { Ok(()) } else { Err(format!("{names:?} {ours:?}")) }
}

fn words(is_arm: bool, operands: &str) -> Vec<Word<'_>> {
    let register = |word: &str| match word {
        "sp" => Some(13),
        "lr" => Some(14),
        "pc" => Some(15),
        _ => word.strip_prefix(if is_arm { 'r' } else { 'x' })?.parse().ok(),
    };
    let mut words = Vec::new();
    for word in operands.split([' ', ',', '[', ']', '{', '}', '(', ')', '#']).flat_map(|word| word.split_inclusive('!'))
    {
        let bare = word.trim_end_matches('!');
        let number =
            bare.parse::<i64>().ok().or_else(|| Some(u64::from_str_radix(bare.strip_prefix("0x")?, 16).ok()? as i64));
        let range = bare.split_once('-').and_then(|(first, last)| Some(register(first)?..=register(last)?));
        match (register(bare), number, range) {
            (Some(0), ..) if !is_arm => {}
            (Some(register), ..) => words.push(Word::Register(register)),
            (_, Some(number), _) => words.push(Word::Number(number as u32)),
            (.., Some(range)) => words.extend(range.map(Word::Register)),
            _ if bare.is_empty() || bare == "zr" => {}
            _ => words.push(Word::Name(bare)),
        }
        words.extend(word.ends_with('!').then_some(Word::Name("!")));
    }
    words
}

fn essentials(words: Vec<Word>) -> Vec<Word> {
    let is_repeated =
        |index: usize| matches!(words[index], Word::Register(_)) && words[..index].contains(&words[index]);
    (0..words.len())
        .filter(|&index| words[index] != Word::Number(0) && !is_repeated(index))
        .map(|index| words[index])
        .collect()
}

fn letter(sign: Sign, signed: &'static str, unsigned: &'static str) -> &'static str {
    if sign == Signed { signed } else { unsigned }
}

fn shift_name(shift: isa::Shift) -> (&'static str, &'static str) {
    match shift {
        isa::Shift::Left => ("lsl", "sll"),
        isa::Shift::Right(sign) => (letter(sign, "asr", "lsr"), letter(sign, "sra", "srl")),
        isa::Shift::RotateLeft => ("", "rol"),
        isa::Shift::RotateRight => ("ror", "ror"),
        isa::Shift::RotateThroughCarry => ("rrx", ""),
    }
}

struct Speller<'a> {
    is_arm: bool,
    word_size: i32,
    instruction: &'a Instruction,
    line: &'a Line<'a>,
    words: Vec<Word<'static>>,
}

impl Speller<'_> {
    fn registers(&mut self, registers: impl IntoIterator<Item = u8>) {
        self.words.extend(registers.into_iter().map(Word::Register));
    }

    fn mask(&mut self, mask: u32) {
        self.registers((0..32).filter(|register| mask >> register & 1 != 0));
    }

    fn number(&mut self, number: impl Into<i32>) {
        self.words.push(Word::Number(number.into() as u32));
    }

    fn target(&mut self) {
        self.words.extend(self.instruction.target(self.line.address).map(|target| Word::Number(target as u32)));
    }

    fn operand(&mut self, operand: Operand) {
        match operand {
            Reg(register) => self.registers([register]),
            Imm(value) | Rotated(value) => self.number(value),
            Shifted(register, shift, amount) => {
                self.words.extend([Word::Register(register), Word::Name(shift_name(shift).0)]);
                self.number(if shift == isa::Shift::RotateThroughCarry { 0 } else { amount });
            }
            Relative(distance) | Aligned(distance) => {
                self.registers((!self.line.mnemonic.starts_with("adr")).then_some(15));
                self.number(distance - 4);
            }
        }
    }

    fn address(&mut self, Address { base, offset, step }: Address) {
        let [first, second] = if self.is_arm { [base, offset] } else { [offset, base] };
        self.operand(first);
        self.operand(second);
        match (step, offset) {
            (0, _) if self.line.operands.ends_with("#0]!") || self.line.operands.ends_with("#-0]!") => {
                self.words.push(Word::Name("!"))
            }
            (_, Imm(0)) | (0, _) => self.number(step),
            _ => self.words.extend((offset == Imm(step.into())).then_some(Word::Name("!"))),
        }
    }

    /// Adds the operands, and returns the mnemonics that would be right, if the operation has any.
    fn spell(&mut self) -> Option<String> {
        let Instruction { operation, reads, writes, .. } = *self.instruction;
        let condition = |Condition(number)| CONDITIONS[usize::from(number)];
        let suffix = |size: u8| ["b", "h", if self.is_arm { "" } else { "w" }, "d"][size.ilog2() as usize];
        Some(match operation {
            Compute { operator, to, left, right, mode } => self.compute(operator, to, [left, right], mode),
            MultiplyAdd { to, factors: [left, right], addend, subtracts } => {
                self.registers([to, left, right, addend]);
                if subtracts { "mls" } else { "mla" }.into()
            }
            MultiplyLong { to, factors, is_signed, accumulates } => {
                self.registers(to.into_iter().chain(factors));
                format!("{}{}", if is_signed { "s" } else { "u" }, if accumulates { "mlal" } else { "mull" })
            }
            MovePair { to, from } => {
                self.registers(if to == [10, 11] { from } else { to });
                if to == [10, 11] { "cm.mva01s" } else { "cm.mvsa01" }.into()
            }
            Load(Data::List(list), address) | Store(Data::List(list), address) | PopAndReturn { list, address, .. } => {
                self.list(list, address)
            }
            Load(data, address) | Store(data, address) => {
                let is_load = matches!(operation, Load(..));
                let verb = [["s", "l"], ["str", "ldr"]][usize::from(self.is_arm)][usize::from(is_load)];
                let name = match data {
                    Data::One(register, size, sign) => {
                        let name = match self.is_arm {
                            true => format!("{verb}{}{}", letter(sign, "s", ""), suffix(size)),
                            false => {
                                format!("{verb}{}{}", suffix(size), if is_load { letter(sign, "", "u") } else { "" })
                            }
                        };
                        self.registers(register);
                        name
                    }
                    Data::Pair(first, second) => {
                        self.registers([first, second]);
                        format!("{verb}d")
                    }
                    Data::Foreign(size) => return self.foreign(is_load, size, address),
                    Data::List(_) => unreachable!(),
                };
                self.address(address);
                format!("{name} {name}t {name}sp")
            }
            Preload(address) => {
                self.address(address);
                "pld pli".into()
            }
            Atomic { kind, to, value, size, address } => {
                let size = suffix(size);
                self.registers(to);
                self.operand(value);
                self.address(address);
                match kind {
                    isa::Atomic::LoadExclusive => format!("ldrex{size} ldaex{size} lr.{size}"),
                    isa::Atomic::StoreExclusive => format!("strex{size} stlex{size} sc.{size}"),
                    isa::Atomic::LoadAcquire => format!("lda{size}"),
                    isa::Atomic::StoreRelease => format!("stl{size}"),
                    isa::Atomic::Modify(Move) => format!("amoswap.{size}"),
                    isa::Atomic::Modify(operator) => format!("amo{}.{size}", stems(operator).1),
                }
            }
            Jump { base, offset, link, is_non_secure } => {
                let is_direct = matches!(base, Relative(_));
                self.registers(link.filter(|_| !self.is_arm && self.instruction.length == 4));
                self.number(offset);
                if is_direct {
                    self.target()
                } else {
                    self.operand(base)
                }
                let names = [["bx jr jalr", "blx jalr"], ["b j jal", "bl jal"]];
                let names = if is_non_secure { ["bxns", "blxns"] } else { names[usize::from(is_direct)] };
                names[usize::from(link.is_some())].into()
            }
            Branch { condition: own, compared, .. } => {
                compared.into_iter().flatten().for_each(|operand| self.operand(operand));
                self.target();
                match (compared, own.0) {
                    (Some(_), 0) => "cbz beq beqz".into(),
                    (Some(_), 1) => "cbnz bne bnez".into(),
                    (Some(_), 2) => "bgeu".into(),
                    (Some(_), 3) => "bltu".into(),
                    _ => format!("b{}", condition(own)),
                }
            }
            TableBranch { table, index, size } => {
                let name = format!("tb{}", suffix(size));
                self.operand(table);
                self.operand(if size == 1 { Reg(index) } else { Shifted(index, isa::Shift::Left, 1) });
                name
            }
            TableJump { index, link } => {
                self.number(index);
                if link.is_some() { "cm.jalt" } else { "cm.jt" }.into()
            }
            IfThen { condition: own, count, inverted } => {
                self.words.push(Word::Name(condition(own)));
                (0..count).fold("i".into(), |name: String, slot| name + ["t", "e"][usize::from(inverted >> slot & 1)])
            }
            LoopStart { count, distance } => {
                self.registers([14, count]);
                self.target();
                if distance.is_some() { "wls" } else { "dls" }.into()
            }
            LoopEnd { .. } => {
                self.mask(writes);
                self.target();
                "le".into()
            }
            Special { change, .. } => {
                self.mask(reads | writes);
                match change {
                    None => "mrs csrrs csrrsi csrrc csrrci",
                    Some((Move, _)) => "msr csrrw csrrwi",
                    Some((Or, _)) => "csrrs csrrsi",
                    Some(_) => "csrrc csrrci",
                }
                .into()
            }
            System(kind) => {
                self.registers((self.is_arm && self.instruction.bits == 0x46c0).then_some(8));
                if let isa::System::Breakpoint(number) | isa::System::Call(number) = kind {
                    self.number(number);
                }
                match kind {
                    isa::System::Nop => "nop mov addi",
                    isa::System::WaitForInterrupt => "wfi",
                    isa::System::WaitForEvent => "wfe",
                    isa::System::SendEvent => "sev",
                    isa::System::ClearExclusive => "clrex",
                    isa::System::Hint => "hint yield sevl dbg esb csdb bti",
                    isa::System::Barrier => "dmb dsb isb ssbb pssbb fence fence.i fence.tso",
                    isa::System::Mask(Some(true), _) | isa::System::Mask(_, Some(true)) => "cpsid",
                    isa::System::Mask(..) => "cpsie",
                    isa::System::SecureGateway => "sg",
                    isa::System::Breakpoint(_) => "bkpt ebreak",
                    isa::System::Call(_) => "svc ecall",
                    isa::System::Trap => "udf trap __brkdiv0 unimp",
                    isa::System::ReturnFromTrap(3) => "mret",
                    isa::System::ReturnFromTrap(_) => "sret",
                }
                .into()
            }
            Opaque { .. } | Unknown => {
                // A result comes first, but for a coprocessor's.
                let first = words(self.is_arm, self.line.operands).first().copied();
                let is_result = matches!(first, Some(Word::Register(first)) if writes >> first & 1 != 0);
                self.mask(reads | writes);
                return (writes != 0 && !is_result && !self.line.mnemonic.starts_with("mr")).then(String::new);
            }
        })
    }

    /// A load or store of another unit. Its offset is compared if it transfers one register.
    fn foreign(&mut self, is_load: bool, size: Option<u16>, address: Address) -> Option<String> {
        let Line { mnemonic, operands, .. } = *self.line;
        let says_load =
            ["ld", "fl", "vl", "vpop", "c.fl"].iter().any(|prefix| mnemonic.starts_with(prefix)) && mnemonic != "vlstm";
        let (ours, theirs) = (self.words.len(), words(self.is_arm, operands));
        self.address(address);
        let numbers =
            |row: &[Word]| row.iter().find_map(|word| if let Word::Number(n @ 1..) = *word { Some(n) } else { None });
        let has_list = operands.contains('{') || size.is_none() && self.instruction.unit != Unit::Coprocessor;
        let is_right = says_load == is_load && (has_list || numbers(&self.words[ours..]) == numbers(&theirs));
        if matches!(mnemonic, "vpush" | "vpop") {
            self.words.retain(|word| *word != Word::Register(13));
        }
        (!is_right).then(String::new)
    }

    fn list(&mut self, list: u32, Address { base, offset, step }: Address) -> String {
        let word = self.word_size;
        let (size, step, is_load) =
            (list.count_ones() as i32 * word, i32::from(step), !matches!(self.instruction.operation, Store(..)));
        if !self.is_arm {
            self.mask(list);
            self.number(step);
            return match self.instruction.operation {
                _ if offset != Imm(step.max(0) - size) => "",
                PopAndReturn { returns_zero: true, .. } => "cm.popretz",
                PopAndReturn { .. } => "cm.popret",
                Load(..) => "cm.pop",
                _ => "cm.push",
            }
            .into();
        }
        if !self.line.mnemonic.starts_with('p') {
            self.operand(base);
            self.words.extend((step != 0).then_some(Word::Name("!")));
        }
        self.mask(list);
        match (is_load, offset) {
            (true, Imm(0)) if step == size && base == Reg(13) => "ldm pop",
            (false, _) if step == -size && offset == Imm(-size) && base == Reg(13) => "stmdb push",
            (_, Imm(0)) if step == 0 || step == size => ["stm", "ldm"][usize::from(is_load)],
            _ if offset == Imm(-size) && (step == 0 || step == -size) => ["stmdb", "ldmdb"][usize::from(is_load)],
            _ => "",
        }
        .into()
    }

    fn compute(&mut self, operator: Operator, to: Option<u8>, [left, right]: [Operand; 2], mode: Mode) -> String {
        self.registers(to);
        match (operator, right) {
            (Move, Imm(value) | Relative(value)) if matches!(self.line.mnemonic, "lui" | "c.lui" | "auipc") => {
                // LLVM prints the hint `c.lui x0` with a sign.
                self.number(if to.is_none() && self.instruction.length == 2 {
                    value >> 12
                } else {
                    value >> 12 & 0xf_ffff
                });
                return if right == Imm(value) { "lui" } else { "auipc" }.into();
            }
            (Saturate(_, bits), _) => self.number(bits),
            (Add, Relative(_)) if to == Some(15) => self.operand(left),
            _ => self.operand(left),
        }
        let is_implied =
            matches!(self.line.mnemonic, "c.not" | "c.zext.b") || operator == Shift(isa::Shift::RotateThroughCarry);
        if !is_implied {
            self.operand(right);
        }
        match operator {
            Extract(_, low, width) | Insert(low, width) if self.line.mnemonic.contains("bf") => {
                self.number(low);
                self.number(width);
            }
            // Where both inputs are the same, LLVM prints an alias with the opposite condition.
            Select(Condition(number), ..) => {
                let is_alias = !matches!(self.line.mnemonic, "csel" | "csinc" | "csinv" | "csneg");
                self.words.push(Word::Name(CONDITIONS[usize::from(number ^ u8::from(is_alias))]));
            }
            _ => {}
        }
        let (arm, riscv) = stems(operator);
        if self.is_arm {
            return match (operator, to, mode) {
                (And, None, Mode::Flags) => "tst".into(),
                (Xor, None, Mode::Flags) => "teq".into(),
                (Add, None, Mode::Flags) => "cmn".into(),
                (Subtract, None, Mode::Flags) => "cmp".into(),
                (.., Mode::Plain) => arm.into(),
                _ => arm.replace(' ', "s ") + "s",
            };
        }
        let suffix = match mode {
            Mode::Word => "w",
            Mode::UnsignedWord => ".uw",
            _ => "",
        };
        match (operator, right, mode) {
            (Add, Imm(_), Mode::Plain) => "add addi addi4spn addi16sp nop".into(),
            (And, Imm(0xff), _) => "andi zext.b".into(),
            (Xor, Imm(-1), _) => "xori not".into(),
            (ShiftAdd(0), ..) => "add.uw zext.w".into(),
            (Less(sign), Imm(_), _) => format!("slti{0} slt{0}", letter(sign, "", "u")),
            (Move, ..) => "li mv".into(),
            (_, Imm(_), _) => format!("{riscv}i{suffix} {riscv}{suffix} {riscv}i64"),
            _ => format!("{riscv}{suffix}"),
        }
    }
}

/// An operator's mnemonics on Arm, and the stem of its mnemonic on RISC-V.
fn stems(operator: Operator) -> (&'static str, &'static str) {
    match operator {
        Move => ("mov movw adr addw subw", ""),
        Add => ("add addw", "add"),
        AddWithCarry => ("adc", ""),
        ShiftAdd(amount) => ("", ["add", "sh1add", "sh2add", "sh3add"][usize::from(amount)]),
        Subtract => ("sub subw", "sub"),
        SubtractWithCarry => ("sbc", ""),
        ReverseSubtract => ("rsb", ""),
        And => ("and", "and"),
        AndNot => ("bic", "andn"),
        Or => ("orr", "or"),
        OrNot => ("orn mvn", "orn"),
        Xor => ("eor", "xor"),
        XorNot => ("", "xnor"),
        Shift(shift) => shift_name(shift),
        Multiply => ("mul", "mul"),
        MultiplyHigh(left, right) => ("", ["mulhu", "mulhsu", "mulh"][usize::from(left) + usize::from(right)]),
        Divide(sign) => (letter(sign, "sdiv", "udiv"), letter(sign, "div", "divu")),
        Remainder(sign) => ("", letter(sign, "rem", "remu")),
        Less(sign) => ("", letter(sign, "slt", "sltu")),
        Minimum(sign) => ("", letter(sign, "min", "minu")),
        Maximum(sign) => ("", letter(sign, "max", "maxu")),
        Extract(sign, 0, 8) => (letter(sign, "sxtb sxtab sbfx", "uxtb uxtab ubfx"), letter(sign, "sext.b", "")),
        Extract(sign, 0, 16) => (letter(sign, "sxth sxtah sbfx", "uxth uxtah ubfx"), letter(sign, "sext.h", "zext.h")),
        Extract(sign, ..) => (letter(sign, "sbfx", "ubfx"), ""),
        Insert(16, 16) => ("movt bfi bfc", ""),
        Insert(..) => ("bfi bfc", ""),
        Saturate(sign, _) => (letter(sign, "ssat", "usat"), ""),
        LeadingZeros => ("clz", "clz"),
        TrailingZeros => ("", "ctz"),
        CountOnes => ("", "cpop"),
        ReverseBits => ("rbit", ""),
        ReverseBytes => ("rev", "rev8"),
        ReverseHalves(sign) => (letter(sign, "revsh", "rev16"), ""),
        Select(_, inverts, adds) => (
            [["csel", "csinc cinc cset"], ["csinv cinv csetm", "csneg cneg"]][usize::from(inverts)][usize::from(adds)],
            "",
        ),
    }
}
