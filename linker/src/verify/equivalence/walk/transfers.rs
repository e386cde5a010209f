//! Compares the instructions that pass control elsewhere.

use firmld_isa::instruction::Operation::{Branch, Jump, Load};
use firmld_isa::instruction::{Flow, Instruction, Operation, Register, System, mask};

use super::super::machine_code::decode;
use super::super::operands::{Line, Sides};
use super::super::originals::offset_meant;
use super::super::source::EntryKind;
use super::silent::MOST_SILENT_STEPS;
use super::{Checked, Pair, Walk, require};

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

impl Walk<'_> {
    /// Compares a line that passes control elsewhere. Returns true if it is a call, which both sides are now back from.
    pub(super) fn transfer(&mut self, line: &Line, is_far: bool, is_conditional: bool, popped: u32) -> Checked<bool> {
        let Sides { source, code, .. } = self.sides;
        let (mut old, mut next) = (line.instruction, line.offset + u32::from(line.instruction.length));
        if is_far {
            old = decode(code.decoder, &source.bytes[next as usize..]).ok_or("a call is cut short")?;
            next += u32::from(old.length);
            self.end = next;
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
                return self.call(link, destination, next);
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
                self.require_ignored(self.at.stale & !self.far_jump_register)?;
            }
            Destination::Missing => return Err("a transfer leads to a missing symbol"),
        }
        Ok(())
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
        self.require_inputs(old)?;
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

    /// Returns true unless the path ends with the call.
    fn call(&mut self, link: Register, destination: Destination, next: u32) -> Checked<bool> {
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
        let unused = if is_ordinary { self.temporaries } else { self.far_jump_register };
        self.require_ignored(self.at.stale & !(unused | 1 << link))?;
        let has_table = source.data_at(next).is_some() && code.reads_after_call(home, address);
        require(!has_table || self.is_literal(next), "a call is followed by data that its callee may read")?;
        self.come_back(link, next)?;
        // A call that does not return may be shared, and what follows it then belongs to another function.
        Ok(self.at.address == self.sides.claim(next) || code.may_return(home, address))
    }

    /// Goes on after a call of the original, which the image's pending call stands for.
    fn come_back(&mut self, link: Register, next: u32) -> Checked {
        let (_, address) = self.at.pending.filter(|pending| pending.0 == link).ok_or("a call would not come back")?;
        self.at = Pair { offset: next, address, ..self.at.after_call(1 << link | self.far_jump_register) };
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
        self.require_inputs(old)?;
        let is_computed = old.reads & self.at.derived != 0 && !matches!(old.operation, Load(..));
        require(!is_computed, "it jumps by a distance that no relocation describes")?;
        self.has_indirect_jump |= old.flow == Flow::IndirectJump && old.reads & popped == 0;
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
        self.require_inputs(old)?;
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
}
