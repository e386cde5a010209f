//! Follows an original section and the image in lock step.

mod reading;
mod silent;
mod transfers;

use std::collections::hash_map::Entry as Slot;
use std::ops::Range;

use firmld_isa::Machine;
use firmld_isa::instruction::Operation::Load;
use firmld_isa::instruction::{Flow, Instruction, Operation, Register, System, mask};
use firmld_isa::relaxation::Part;
use foldhash::HashMap;

use super::Doubt;
use super::machine_code::{MachineCode, far_jump_register, temporaries};
use super::operands::{Halves, Line, Sides};
use super::originals::Originals;
use super::source::{Entry, EntryKind, Source};

type Checked<T = ()> = Result<T, &'static str>;

/// The register and the return address of a call that the image has made, and the original has not.
type PendingCall = Option<(Register, u64)>;

/// A place in the original and one in the image, from which both should behave alike.
#[derive(Clone, Copy, Default)]
struct Pair {
    offset: u32,
    address: u64,
    pending: PendingCall,
    /// A mask of the registers that may differ between the two.
    stale: u32,
    /// A mask of those that may be computed from an address inside the section.
    derived: u32,
}

/// What a thread keeps from one section to the next, to spare allocations.
#[derive(Default)]
pub(super) struct Scratch {
    open: Vec<Pair>,
    /// The `stale` and `derived` masks with which each pair has been opened.
    seen: HashMap<(u32, u64, PendingCall), (u32, u32)>,
    halves: Halves,
    /// The runs of the original that have been compared.
    compared: Vec<Range<u32>>,
    /// The constants that only the original has loaded so far, and those that only the image has.
    constants: [Vec<(Register, i32)>; 2],
}

struct Walk<'a> {
    sides: Sides<'a>,
    scratch: &'a mut Scratch,
    at: Pair,
    /// The end of the last instruction that was read from the original.
    end: u32,
    has_indirect_jump: bool,
    /// A mask of the link register.
    link: u32,
    temporaries: u32,
    /// A mask of the register in which a far jump builds its address, on either side.
    far_jump_register: u32,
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
    scratch.compared.clear();
    let (link, temporaries) = (mask(Some(arch.registers().link)), temporaries(arch));
    let mut walk = Walk {
        sides,
        scratch,
        at: Pair::default(),
        end: 0,
        has_indirect_jump: false,
        link,
        temporaries,
        far_jump_register: far_jump_register(arch),
        literals: None,
    };
    walk.run().map_err(|reason| Doubt { offset: walk.at.offset, address: walk.at.address, reason })
}

fn require(holds: bool, reason: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(reason) }
}

impl Walk<'_> {
    fn run(&mut self) -> Checked {
        self.sides.source.entries.iter().try_for_each(|entry| self.enter(entry))?;
        while let Some(pair) = self.scratch.open.pop() {
            (self.at, self.end) = (pair, pair.offset);
            self.follow()?;
            self.scratch.compared.push(pair.offset..self.end);
        }
        if let Some(offset) = self.has_indirect_jump.then(|| self.first_unreached()).flatten() {
            (self.at.offset, self.at.address) = (offset, self.sides.claim(offset));
            return Err("no label leads to this code, so an indirect jump may compute its address");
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
            self.end = line.offset + u32::from(old.length);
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
                    self.require_inputs(old)?;
                    self.execute(&line, is_conditional)?;
                    if !is_copy && !is_conditional {
                        self.note_common_constant(&line);
                    }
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

    #[inline]
    fn require_inputs(&self, instruction: &Instruction) -> Checked {
        require(instruction.reads & self.at.stale == 0, "it reads a register that added code has changed")
    }

    /// Code that the walk does not follow may read any register that the calling convention lets it.
    fn require_arguments(&self) -> Checked {
        require(self.at.stale & !(self.link | self.temporaries) == 0, "it passes on a register that has changed")
    }
}

impl Pair {
    /// After a call that both sides made, and that overwrote these registers.
    fn after_call(self, written: u32) -> Self {
        Self { pending: None, stale: self.stale & !written, ..self }
    }
}
