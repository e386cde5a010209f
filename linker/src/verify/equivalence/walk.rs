//! Follows an original section and the image in lock step.

use std::collections::hash_map::Entry as Slot;

use firmld_isa::Machine;
use firmld_isa::instruction::Operand::{Aligned, Imm, Reg};
use firmld_isa::instruction::Operation::{Branch, Compute, Jump, Load};
use firmld_isa::instruction::{Address, Flow, Instruction, Mode, Operation, Operator, Register, System, mask};
use firmld_isa::relaxation::Part;
use foldhash::HashMap;

use super::Doubt;
use super::machine_code::{MachineCode, decode, temporaries};
use super::operands::{Halves, Line, Sides, size_of};
use super::originals::{Originals, offset_meant};
use super::source::{Entry, EntryKind, Source};
use crate::model::reference::Reference;

/// The most silent steps in a row. More would be a loop that the original does not have.
const MOST_SILENT_STEPS: usize = 256;

type Checked<T = ()> = Result<T, &'static str>;

/// A place in the original and one in the image, from which both should behave alike.
#[derive(Clone, Copy, Default)]
struct Pair {
    offset: u32,
    address: u64,
    /// The register and the return address of a call that the image has made, and the original has not.
    pending: Option<(Register, u64)>,
    /// A mask of the registers that may differ between the two.
    stale: u32,
    /// A mask of those that may be computed from an address inside the section.
    derived: u32,
}

/// Where a direct transfer of the original leads.
#[derive(Clone, Copy)]
enum Destination {
    /// To an offset in its own section.
    Own(u32),
    /// To an address of the image.
    Away(u64),
    /// To a weak symbol that nothing defines.
    Missing,
}

/// What a thread keeps from one section to the next, to spare allocations.
#[derive(Default)]
pub(super) struct Scratch {
    open: Vec<Pair>,
    /// The `stale` and `derived` masks with which each pair has been opened.
    seen: HashMap<(u32, u64, Option<(Register, u64)>), (u32, u32)>,
    halves: Halves,
    /// The constants that only the original has loaded so far, and those that only the image has.
    constants: [Vec<(Register, i32)>; 2],
}

struct Walk<'a> {
    sides: Sides<'a>,
    scratch: &'a mut Scratch,
    at: Pair,
    /// A mask of the link register.
    link: u32,
    temporaries: u32,
    /// The bytes that the section loads as literals, in order, once a table has needed them.
    literals: Option<Vec<(u32, u32)>>,
}

/// Compares a section from all of its entries.
pub(super) fn compare<'a>(
    source: &'a Source<'a>,
    originals: &'a Originals<'a>,
    code: &'a MachineCode<'a>,
    scratch: &'a mut Scratch,
) -> Result<(), Doubt> {
    let (sides, arch) = (Sides { source, originals, code, home: code.span_of(source.id) }, code.decoder.arch);
    // Clearing takes as long as the table is large, and most sections are small.
    scratch.seen.clear();
    scratch.seen.shrink_to(source.bytes.len().max(256));
    scratch.open.clear();
    let (link, temporaries) = (mask(Some(arch.registers().link)), temporaries(arch));
    let mut walk = Walk { sides, scratch, at: Pair::default(), link, temporaries, literals: None };
    walk.run().map_err(|reason| Doubt { offset: walk.at.offset, address: walk.at.address, reason })
}

fn require(holds: bool, reason: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(reason) }
}

impl<'a> Walk<'a> {
    fn run(&mut self) -> Checked {
        self.sides.source.entries.iter().try_for_each(|entry| self.enter(entry))?;
        while let Some(pair) = self.scratch.open.pop() {
            self.at = pair;
            self.follow()?;
        }
        let Some(offset) = self.sides.unmatched_half(&mut self.scratch.halves) else { return Ok(()) };
        (self.at.offset, self.at.address) = (offset, self.sides.claim(offset));
        Err("the halves of an address do not add up")
    }

    fn enter(&mut self, &Entry { offset, address, kind }: &Entry) -> Checked {
        let Sides { source, code, .. } = self.sides;
        let (program, thumb_bit) = (code.layout.program, u32::from(code.decoder.arch.abi().has_thumb_bit));
        self.at = Pair { offset, address, ..Pair::default() };
        if let EntryKind::Word { holder, offset, value } = kind {
            let found = code.bytes(code.span_of(holder), code.layout.address_in(holder, offset.into()));
            let word = &value.to_le_bytes()[..program.arch.word_size() as usize];
            return require(found.starts_with(word), "a word that should hold this address does not");
        }
        if source.data_at(offset).is_some() {
            return require(self.sides.has_run(offset, address), "data that has a label differs");
        }
        require(offset & !thumb_bit <= source.size(), "a reference leads outside the section")?;
        let keeps_low_bit = kind == EntryKind::Branch || address & 1 == u64::from(offset & 1);
        require(keeps_low_bit, "an address has lost or gained its lowest bit")?;
        (self.at.offset, self.at.address) = (offset & !thumb_bit, address & !u64::from(thumb_bit));
        if !source.is_code(self.at.offset) {
            return Ok(());
        }
        if kind == EntryKind::Symbol {
            require(self.keeps_alignment(), "a symbol is less aligned than it was")?;
        }
        if kind == EntryKind::Instruction && !source.starts_function(self.at.offset) {
            let (old, new) = (self.line(self.at.offset)?.instruction, self.fetch()?);
            let is_hop = |instruction: &Instruction| matches!(instruction.flow, Flow::Jump | Flow::Call);
            let has_moved = is_hop(&new) && !is_hop(&old) && old.target(0).is_none();
            require(!has_moved, "an instruction has moved away from its label")?;
        }
        self.open(self.at);
        Ok(())
    }

    /// RISC-V's trap vectors need more alignment than its instructions. An object without relaxation marks does not say
    /// where it asked for that, so each symbol must keep what it had.
    fn keeps_alignment(&self) -> bool {
        let Sides { source, code, .. } = self.sides;
        let (arch, align) = (code.decoder.arch, code.layout.program.sections[source.id].align());
        let align = align.min(1 << self.at.offset.trailing_zeros());
        match arch.machine {
            Machine::Arm => true,
            Machine::RiscV => {
                self.at.address.is_multiple_of(align)
                    || source.references.iter().any(|reference| reference.may_shrink(arch))
            }
        }
    }

    /// Notes a pair to follow, unless that has been done under conditions that are no better.
    fn open(&mut self, mut pair: Pair) {
        match self.scratch.seen.entry((pair.offset, pair.address, pair.pending)) {
            Slot::Vacant(slot) => _ = slot.insert((pair.stale, pair.derived)),
            Slot::Occupied(mut slot) => {
                let (stale, derived) = *slot.get();
                (pair.stale, pair.derived) = (pair.stale | stale, pair.derived | derived);
                if slot.insert((pair.stale, pair.derived)) == (pair.stale, pair.derived) {
                    return;
                }
            }
        }
        self.scratch.open.push(pair);
    }

    fn fetch(&self) -> Checked<Instruction> {
        self.sides.code.instruction(self.sides.home, self.at.address).ok_or("control leaves the image")
    }

    fn line(&self, offset: u32) -> Checked<Line<'a>> {
        self.line_with(offset, &mut self.sides.source.references_from(offset))
    }

    /// Decodes the original at an offset, and takes its relocation from the start of `references`.
    #[inline]
    fn line_with(&self, offset: u32, references: &mut &'a [Reference]) -> Checked<Line<'a>> {
        let Sides { source, code, .. } = self.sides;
        let instruction =
            decode(code.decoder, &source.bytes[offset as usize..]).ok_or("an instruction is cut short")?;
        let mut reference = None;
        while let Some((first, rest)) = references.split_first()
            && first.offset < offset + u32::from(instruction.length)
        {
            *references = rest;
            let part = code.decoder.arch.part_of(first.kind);
            let is_marker =
                part.map_or(code.decoder.arch.width_of(first.kind) == Some(0), |part| part == Part::Padding);
            if !is_marker {
                require(first.offset == offset && reference.is_none(), "a relocation fits no instruction")?;
                reference = Some(first);
            }
        }
        Ok(Line { offset, instruction, reference })
    }

    /// The offset of the first thing from `offset` on that is no no-op, or else `limit`.
    fn skip_no_ops(&self, mut offset: u32, limit: u32) -> u32 {
        let Sides { source, code, .. } = self.sides;
        while offset < limit
            && let Some(Instruction { flow: Flow::Nop, length, .. }) =
                decode(code.decoder, &source.bytes[offset as usize..])
        {
            offset += u32::from(length);
        }
        offset
    }

    /// The end of the padding at an offset: the no-ops before a boundary, or those that `R_RISCV_ALIGN` marks.
    /// Any other no-op may be there for its time.
    fn padding_end(&self, offset: u32, boundary: u32) -> Option<u32> {
        let (source, arch, end) = (self.sides.source, self.sides.code.decoder.arch, self.skip_no_ops(offset, boundary));
        let mut markers = source.references_from(offset).iter().take_while(|marker| marker.offset == offset);
        let marker = markers.find(|marker| arch.part_of(marker.kind) == Some(Part::Padding) && marker.addend > 0);
        let marked_end = marker.map(|marker| end.min(offset.saturating_add(marker.addend as u32)));
        if end >= boundary { Some(end) } else { marked_end }
    }

    /// Compares straight-line code, and opens the pairs that it leads to.
    fn follow(&mut self) -> Checked {
        let Sides { source, code, home, .. } = self.sides;
        self.scratch.constants.iter_mut().for_each(Vec::clear);
        let (mut boundary, mut references) = (self.at.offset, source.references_from(self.at.offset));
        // The instructions left in an `IT` block, the registers just popped, and whether a call came last.
        let (mut governed, mut popped, mut has_called) = (0u8, 0, false);
        loop {
            if self.at.offset >= boundary {
                if has_called || !source.is_code(self.at.offset) {
                    return Ok(());
                }
                boundary = source.boundary_after(self.at.offset);
            }
            let line = self.line_with(self.at.offset, &mut references)?;
            let old = &line.instruction;
            let is_conditional = governed != 0;
            governed = if let Flow::Predicate(count) = old.flow { count } else { governed.saturating_sub(1) };
            if old.flow == Flow::Nop
                && !is_conditional
                && line.reference.is_none()
                && let Some(end) = self.padding_end(line.offset, boundary)
            {
                (self.at.offset, references) = (end, source.references_from(end));
                continue;
            }
            let goes_on = matches!(old.flow, Flow::Next | Flow::Nop | Flow::Predicate(_));
            let is_far_call =
                line.reference.is_some_and(|call| code.decoder.arch.part_of(call.kind) == Some(Part::Call));
            if goes_on && !is_far_call {
                // Nearly all instructions are copied as they are, and need no second decoding.
                let bytes = &source.bytes[line.offset as usize..][..old.length.into()];
                let is_copy = line.is_plain() && code.bytes(home, self.at.address).starts_with(bytes);
                if is_copy {
                    self.at.address += u64::from(old.length);
                }
                if is_copy || self.find(&line, is_conditional)? {
                    require(old.reads & self.at.stale == 0, "it reads a register that added code has changed")?;
                    self.execute(&line, is_conditional)?;
                }
                popped = match old.operation {
                    Load(data, address) if address.moves(code.decoder.arch.registers().stack) => data.mask(),
                    _ => popped & !old.writes,
                };
                self.at.offset += u32::from(old.length);
                has_called = false;
                continue;
            }
            require(governed == 0, "control leaves the middle of an IT block")?;
            has_called = self.transfer(&line, is_far_call, is_conditional, popped)?;
            if !has_called {
                return Ok(());
            }
            popped = 0;
            self.scratch.constants.iter_mut().for_each(Vec::clear);
        }
    }

    /// Notes that both sides have executed a line.
    #[inline]
    fn execute(&mut self, line: &Line, is_conditional: bool) -> Checked {
        let old = &line.instruction;
        if matches!(old.operation, Operation::System(System::Call(_) | System::Breakpoint(_))) {
            self.require_arguments()?;
        }
        let is_derived = (old.reads & self.at.derived != 0 && !matches!(old.operation, Load(..)))
            || (!line.is_plain() && self.sides.yields_inner_address(line));
        self.overwrite(old.writes);
        if !is_conditional {
            self.at.stale &= !old.writes;
            self.at.derived &= !old.writes;
        }
        if is_derived {
            self.at.derived |= old.writes;
        }
        Ok(())
    }

    /// Forgets what is known of the values of these registers.
    #[inline]
    fn overwrite(&mut self, registers: u32) {
        self.at.pending = self.at.pending.filter(|&(holder, _)| registers >> holder & 1 == 0);
        for constants in self.scratch.constants.iter_mut().filter(|constants| !constants.is_empty()) {
            constants.retain(|&(register, _)| registers >> register & 1 == 0);
        }
    }

    /// Code that the walk does not follow may read any register that the calling convention lets it.
    fn require_arguments(&self) -> Checked {
        require(self.at.stale & !(self.link | self.temporaries) == 0, "it passes on a register that has changed")
    }

    /// Takes silent steps up to the instruction that does what a line did, and passes that. Returns false if there is
    /// none, and the line is accounted for in another way.
    fn find(&mut self, line: &Line, is_conditional: bool) -> Checked<bool> {
        for _ in 0..MOST_SILENT_STEPS {
            let new = self.fetch()?;
            if self.sides.agree(line, &new, self.at.address, &mut self.scratch.halves) {
                self.at.address += u64::from(new.length);
                return Ok(true);
            }
            if is_conditional {
                break;
            }
            if self.sides.may_drop(line, &mut self.scratch.halves) {
                return Ok(true);
            }
            let loaded = self.sides.original_computation(line).and_then(|old| self.constant_of(0, old));
            let catches_up = loaded.is_some_and(|loaded| self.scratch.constants[1].contains(&loaded));
            if !catches_up && self.pass_control(&new) {
                continue;
            }
            if let Some(loaded) = loaded {
                self.load_constant(0, loaded);
                self.at.derived |= if self.sides.yields_inner_address(line) { 1 << loaded.0 } else { 0 };
                return Ok(false);
            }
            if !self.pass_constant(&new) {
                break;
            }
        }
        Err("the instructions differ")
    }

    /// The register and the constant that a computation on one side puts in it.
    fn constant_of(&self, side: usize, computation: Operation) -> Option<(Register, i32)> {
        let Compute { operator, to: Some(to), right: Imm(value), mode: Mode::Plain, .. } = computation else {
            return None;
        };
        let registers = self.sides.code.decoder.arch.registers();
        let known = self.scratch.constants[side].iter().find(|known| known.0 == to);
        match operator {
            // An interrupt relies on these at any time.
            _ if [Some(registers.stack), registers.global, registers.thread].contains(&Some(to)) => None,
            Operator::Move => Some((to, value)),
            Operator::Insert(16, 16) => Some((to, known?.1 & 0xffff | value << 16)),
            _ => None,
        }
    }

    /// Notes that one side has loaded a constant. The register is stale until the other loads the same.
    fn load_constant(&mut self, side: usize, loaded @ (register, _): (Register, i32)) {
        self.at.pending = self.at.pending.filter(|pending| pending.0 != register);
        self.scratch.constants[side].retain(|known| known.0 != register);
        self.scratch.constants[side].push(loaded);
        let differs = !self.scratch.constants[1 - side].contains(&loaded);
        self.at.stale = self.at.stale & !(1 << register) | u32::from(differs) << register;
    }

    /// Passes an instruction of the image if it only loads a constant.
    fn pass_constant(&mut self, new: &Instruction) -> bool {
        let computation = self.sides.final_computation(new, self.at.address);
        let Some(loaded) = computation.and_then(|computation| self.constant_of(1, computation)) else { return false };
        self.load_constant(1, loaded);
        self.at.address += u64::from(new.length);
        true
    }

    /// Passes an instruction of the image if it is a no-op, a direct jump or call, or the return from the pending call.
    fn pass_control(&mut self, new: &Instruction) -> bool {
        if new.flow == Flow::Nop {
            self.at.address += u64::from(new.length);
        } else if let Some((holder, address)) = self.at.pending
            && new.operation == (Jump { base: Reg(holder), offset: 0, link: None, is_non_secure: false })
        {
            (self.at.address, self.at.pending) = (address, None);
        } else if let Some(hop) = self.sides.code.hop(self.sides.home, new, self.at.address) {
            self.overwrite(hop.writes);
            self.at.stale |= hop.writes;
            self.at.pending = hop.link.map(|link| (link, hop.next)).or(self.at.pending);
            self.at.address = hop.to;
        } else {
            return false;
        }
        true
    }

    /// Takes silent steps up to an instruction that passes a test.
    fn seek(&mut self, is_wanted: impl Fn(&Instruction) -> bool) -> Checked<Instruction> {
        for _ in 0..MOST_SILENT_STEPS {
            let new = self.fetch()?;
            if is_wanted(&new) {
                return Ok(new);
            }
            if !self.pass_control(&new) && !self.pass_constant(&new) {
                break;
            }
        }
        Err("the instructions differ")
    }

    /// Takes silent steps, and goes through veneers, up to an address.
    fn reach(&mut self, destination: u64) -> Checked {
        for _ in 0..MOST_SILENT_STEPS {
            if self.at.address == destination {
                return Ok(());
            }
            if self.sides.code.veneer_at(self.at.address) == Some(destination) {
                self.at.address = destination;
            } else if !self.fetch().is_ok_and(|new| self.pass_control(&new) || self.pass_constant(&new)) {
                break;
            }
        }
        Err("a jump or call leads elsewhere")
    }

    fn destination(&self, line: &Line) -> Checked<Destination> {
        let Sides { source, code, .. } = self.sides;
        let offset = match line.reference {
            None => line.instruction.target(line.offset.into()).unwrap_or(u64::MAX),
            Some(reference) if reference.target.is_missing() => return Ok(Destination::Missing),
            Some(reference) if reference.target.section() == Some(source.id) => {
                offset_meant(code.decoder.arch, reference)
            }
            Some(reference) => return Ok(Destination::Away(self.sides.address_meant(reference) & !1)),
        };
        require(offset <= source.size().into(), "a branch without a relocation leaves the section")?;
        Ok(Destination::Own(offset as u32 & !1))
    }

    /// Compares a line that passes control elsewhere. Returns true if it is a call, which both sides are now back from.
    fn transfer(&mut self, line: &Line, is_far: bool, is_conditional: bool, popped: u32) -> Checked<bool> {
        let Sides { source, code, .. } = self.sides;
        let (mut old, mut next) = (line.instruction, line.offset + u32::from(line.instruction.length));
        if is_far {
            old = decode(code.decoder, &source.bytes[next as usize..]).ok_or("a call is cut short")?;
            next += u32::from(old.length);
        }
        let is_direct = is_far || matches!(old.flow, Flow::Jump | Flow::Call | Flow::Branch);
        let destination = is_direct.then(|| self.destination(line)).transpose()?;
        if let Some(Destination::Missing) = destination {
            return self.pass_missing(line, &old, next, is_conditional).map(|()| false);
        }
        if is_conditional {
            let new = self.fetch()?;
            require(!matches!(new.flow, Flow::Next | Flow::Nop | Flow::Predicate(_)), "an IT block differs")?;
            self.open(Pair { offset: next, address: self.at.address + u64::from(new.length), ..self.at });
        }
        match (old.operation, destination) {
            (Jump { link: Some(link), .. }, Some(destination)) => {
                return self.call(link, destination, next).map(|()| true);
            }
            (Jump { .. }, Some(Destination::Own(offset))) => self.jump(offset)?,
            (Jump { .. }, Some(destination)) => self.go_to(destination)?,
            (Branch { .. }, Some(destination)) => self.branch(&old, destination, next)?,
            (Operation::TableBranch { size, .. }, _) if old.flow == Flow::Table(size) => {
                self.table(&old, size, next)?
            }
            (Operation::Unknown, _) | (_, Some(_)) => return Err("an instruction is not understood"),
            (_, None) => return self.indirect(line, is_conditional, popped),
        }
        Ok(false)
    }

    /// A transfer to nothing stays in its place. It becomes a no-op, or leads to the next instruction, itself or 0.
    fn pass_missing(&mut self, line: &Line, old: &Instruction, next: u32, is_conditional: bool) -> Checked {
        let Sides { code, home, .. } = self.sides;
        let length = u64::from(next - line.offset);
        let leads_nowhere = |new: &Instruction, address: u64| {
            let to = code.hop(home, new, address).map(|hop| hop.to).or(code.target(new, address));
            let is_no_op = new.flow == Flow::Nop && u64::from(new.length) == length;
            is_no_op || to.is_some_and(|to| [0, address, address + length].contains(&to))
        };
        for _ in 0..MOST_SILENT_STEPS {
            let new = self.fetch()?;
            if leads_nowhere(&new, self.at.address) {
                // Arm's jump falls through too, but only into what happens to follow.
                if is_conditional || !matches!(old.operation, Jump { link: None, .. }) {
                    let written = if is_conditional { 0 } else { old.writes };
                    self.open(Pair { offset: next, address: self.at.address + length, ..self.at.after_call(written) });
                }
                return Ok(());
            }
            if !self.pass_control(&new) && !self.pass_constant(&new) {
                break;
            }
        }
        Err("a transfer to a missing symbol leads elsewhere")
    }

    /// Goes on at the destination of a jump or a taken branch.
    fn go_to(&mut self, destination: Destination) -> Checked {
        match destination {
            Destination::Own(offset) => self.open(Pair { offset, ..self.at }),
            Destination::Away(address) => {
                self.reach(address)?;
                self.require_ignored(self.at.stale & !self.scratch_of_jumps())?;
            }
            Destination::Missing => return Err("a transfer leads to a missing symbol"),
        }
        Ok(())
    }

    /// A mask of the register that a far jump of RISC-V's builds its address in, in either code.
    fn scratch_of_jumps(&self) -> u32 {
        self.temporaries & 1 << 6
    }

    /// The code at the image's present address is the same on both sides, and must not read these registers.
    fn require_ignored(&self, registers: u32) -> Checked {
        let Sides { code, home, .. } = self.sides;
        let is_ignored = registers == 0 || code.ignores(home, self.at.address, registers);
        require(is_ignored, "the code that it leads to may read a register that added code has changed")
    }

    /// A jump within the section. The image may lack one that leads forwards, since those alone make no loop.
    fn jump(&mut self, offset: u32) -> Checked {
        let (Sides { code, home, .. }, before) = (self.sides, self.at);
        for _ in 0..MOST_SILENT_STEPS {
            let new = self.fetch()?;
            let is_jump = code.hop(home, &new, self.at.address).is_some_and(|hop| hop.link.is_none());
            if !self.pass_control(&new) && !self.pass_constant(&new) {
                break;
            }
            if is_jump {
                return self.go_to(Destination::Own(offset));
            }
        }
        self.at = before;
        require(offset > self.at.offset, "a jump is missing")?;
        self.go_to(Destination::Own(offset))
    }

    fn branch(&mut self, old: &Instruction, destination: Destination, next: u32) -> Checked {
        let new = self.seek(|new| new.flow == Flow::Branch)?;
        require(old.reads & self.at.stale == 0, "it reads a register that added code has changed")?;
        let (Branch { condition, compared, .. }, Branch { condition: new_condition, compared: new_compared, .. }) =
            (old.operation, new.operation)
        else {
            return Err("the instructions differ");
        };
        require(compared == new_compared && condition.0 | 1 == new_condition.0 | 1, "the conditions differ")?;
        let target = self.sides.code.target(&new, self.at.address).ok_or("the instructions differ")?;
        let mut ways = [target, self.at.address + u64::from(new.length)];
        if condition != new_condition {
            ways.reverse();
        }
        self.open(Pair { offset: next, address: ways[1], ..self.at });
        self.at.address = ways[0];
        self.scratch.constants.iter_mut().for_each(Vec::clear);
        self.go_to(destination)
    }

    fn call(&mut self, link: Register, destination: Destination, next: u32) -> Checked {
        let Sides { source, code, home, .. } = self.sides;
        let address = match destination {
            Destination::Away(address) => address,
            Destination::Own(offset) if source.starts_function(offset) => self.sides.claim(offset),
            _ => return Err("it calls a label inside the section"),
        };
        // A recursive call may be the function's first instruction, so one step comes before the first test.
        let first = self.fetch()?;
        require(self.pass_control(&first) || self.pass_constant(&first), "a call is missing")?;
        self.reach(address)?;
        let is_ordinary = mask(Some(link)) == self.link;
        let unused = if is_ordinary { self.temporaries } else { self.scratch_of_jumps() };
        self.require_ignored(self.at.stale & !(unused | 1 << link))?;
        let has_table = source.data_at(next).is_some() && code.reads_after_call(home, address);
        require(!has_table || self.is_literal(next), "a call is followed by data that its callee may read")?;
        self.come_back(link, next)
    }

    /// Goes on after a call of the original, which the image's pending call stands for.
    fn come_back(&mut self, link: Register, next: u32) -> Checked {
        let (_, address) = self.at.pending.filter(|pending| pending.0 == link).ok_or("a call would not come back")?;
        self.at = Pair { offset: next, address, ..self.at.after_call(1 << link | self.scratch_of_jumps()) };
        if mask(Some(link)) == self.link {
            self.at.derived &= !self.sides.code.decoder.arch.registers().caller_saved;
        }
        Ok(())
    }

    /// Compares a return, a trap, or a jump or call through a register. Returns true for a call.
    fn indirect(&mut self, line: &Line, is_conditional: bool, popped: u32) -> Checked<bool> {
        let (source, old) = (self.sides.source, &line.instruction);
        let next = line.offset + u32::from(old.length);
        if let Jump { base, offset, link: Some(link), is_non_secure } = old.operation
            && line.reference.is_none()
        {
            let as_jump = Jump { base, offset, link: None, is_non_secure };
            let new = self.seek(|new| new.operation == old.operation || new.operation == as_jump)?;
            require(old.reads & (self.at.stale | self.at.derived) == 0, "the address that it calls may differ")?;
            self.require_arguments()?;
            require(self.at.stale & self.link & !(1 << link) == 0, "it passes on a register that has changed")?;
            if new.operation == old.operation {
                self.at.pending = Some((link, self.at.address + u64::from(new.length)));
            }
            return self.come_back(link, next).map(|()| true);
        }
        require(self.find(line, is_conditional)?, "the instructions differ")?;
        require(old.reads & self.at.stale == 0, "it reads a register that added code has changed")?;
        let is_computed = old.reads & self.at.derived != 0 && !matches!(old.operation, Load(..));
        require(!is_computed, "it jumps by a distance that no relocation describes")?;
        self.execute(line, false)?;
        self.require_arguments()?;
        match (old.flow, old.operation) {
            // These are Zcmt's calls, and those with a relocation, such as that of a TLS descriptor.
            (Flow::IndirectCall, _) => {
                self.at = Pair { offset: next, ..self.at.after_call(old.writes) };
                return Ok(true);
            }
            (_, Operation::System(System::ReturnFromTrap(_))) => {
                require(self.at.stale == 0, "a trap handler returns with a register that has changed")?;
            }
            (Flow::IndirectJump, _) if self.at.stale | self.at.derived != 0 && old.reads & popped == 0 => {
                let function = source.function_around(line.offset);
                let thumb_bit = u32::from(self.sides.code.decoder.arch.abi().has_thumb_bit);
                let first = source.entries.partition_point(|entry| entry.offset & !thumb_bit <= function.start);
                let labels = source.entries[first..].iter().take_while(|entry| entry.offset < function.end);
                let mut has_labels = false;
                for label in labels.filter(|label| matches!(label.kind, EntryKind::Address | EntryKind::Instruction)) {
                    let (offset, address) = (label.offset & !thumb_bit, label.address & !u64::from(thumb_bit));
                    self.open(Pair { offset, address, pending: None, ..self.at });
                    has_labels = true;
                }
                require(has_labels || self.at.stale & self.link == 0, "it jumps away with a changed link register")?;
            }
            _ => {}
        }
        Ok(false)
    }

    /// Compares Arm's `TBB` or `TBH`. The table at `start` is all the data up to the first literal.
    fn table(&mut self, old: &Instruction, size: u8, start: u32) -> Checked {
        let Sides { source, code, home, .. } = self.sides;
        self.seek(|new| new.operation == old.operation)?;
        require(old.reads & self.at.stale == 0, "it reads a register that added code has changed")?;
        let run = source.data_at(start).ok_or("a branch table is not marked as data")?;
        let literals = self.literals();
        let literal = literals.get(literals.partition_point(|literal| literal.0 < start));
        let end = literal.map_or(run.end, |literal| literal.0.min(run.end));
        let mut table = &source.bytes[start as usize..end as usize];
        if end < run.end && table.len() > 2 && self.skip_no_ops(end - 2, end) == end {
            table = &table[..table.len() - 2];
        }
        let address = self.at.address + u64::from(old.length);
        let mut found = code.bytes(home, address).chunks_exact(size.into());
        let distance = |entry: &[u8]| 2 * entry.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
        for entry in table.chunks_exact(size.into()) {
            let new = found.next().ok_or("a branch table is cut short")?;
            // Padding is zero, and so leads to the table itself.
            if source.is_code(start + distance(entry)) {
                let (offset, address) = (start + distance(entry), address + u64::from(distance(new)));
                self.open(Pair { offset, address, ..self.at });
            }
        }
        Ok(())
    }

    fn is_literal(&mut self, offset: u32) -> bool {
        self.literals().iter().any(|&(start, end)| (start..end).contains(&offset.next_multiple_of(4)))
    }

    /// The start and end of all that the section loads, or takes the address of, relative to the program counter.
    fn literals(&mut self) -> &[(u32, u32)] {
        let Sides { source, code, .. } = self.sides;
        self.literals.get_or_insert_with(|| {
            let (mut literals, mut offset) = (Vec::new(), 0);
            while offset < source.size() {
                if let Some(run) = source.data_at(offset) {
                    offset = run.end;
                    continue;
                }
                let Some(instruction) = decode(code.decoder, &source.bytes[offset as usize..]) else { break };
                let size = match instruction.operation {
                    Load(data, Address { base: Aligned(_), .. }) => size_of(data),
                    Compute { right: Aligned(_), .. } => Some(1),
                    _ => None,
                };
                let start = instruction.target(offset.into()).and_then(|start| u32::try_from(start).ok());
                literals.extend(start.zip(size).map(|(start, size)| (start, start.saturating_add(size))));
                offset += u32::from(instruction.length);
            }
            literals.sort_unstable();
            literals
        })
    }
}

impl Pair {
    /// After a call that both sides made, and that overwrote these registers.
    fn after_call(self, written: u32) -> Self {
        Self { pending: None, stale: self.stale & !written, ..self }
    }
}
