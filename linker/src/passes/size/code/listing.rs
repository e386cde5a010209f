//! Decodes a section, and refuses one in which anything is not understood.

use std::ops::Range;

use firmld_isa::instruction::{Flow, Instruction};
use firmld_isa::relaxation::{Addressing, Part};
use firmld_isa::rewriting::{LinkUse, Mobility, Summary};
use firmld_isa::{Arch, Machine};
use object::elf;

use super::marks::Mark;
use super::{data, flow};
use crate::base::ids::SectionId;
use crate::base::ranks::Ranks;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::techniques::Technique;

/// A section's instructions.
pub(super) struct Listing<'a> {
    pub(super) section: SectionId,
    pub(super) bytes: &'a [u8],
    pub(super) lines: Vec<Line>,
    /// The offsets at which lines start.
    starts: Ranks,
    /// Its references, and one more for each distance that the assembler filled in, sorted by offset.
    pub(super) references: Vec<Reference>,
    /// Its runs of data.
    pub(super) data: Vec<Range<u32>>,
    /// The offsets that may move only by whole words: the starts of its literal pools and of its aligned functions.
    pub(super) anchors: Vec<u32>,
    /// Its branch tables, each with the size of an entry.
    pub(super) tables: Vec<(Range<u32>, u8)>,
    /// Whether the program has its address and could run a copy of it elsewhere, as flash drivers do.
    pub(super) may_be_copied: bool,
    /// Whether no table holds the address of one of its labels, but at most a relocated distance to it.
    pub(super) has_distance_tables: bool,
    /// Whether it has RISC-V calls that lack only an `R_RISCV_RELAX`.
    pub(super) has_unmarked_calls: bool,
}

/// An instruction in its place.
pub(super) struct Line {
    pub(super) offset: u32,
    pub(super) instruction: Summary,
    /// The index of its reference.
    pub(super) reference: Option<u32>,
    /// Whether control can arrive other than from the line before.
    pub(super) is_label: bool,
    /// Whether a jump table holds its address, so that an indirect jump may lead here.
    pub(super) is_address_taken: bool,
    pub(super) starts_function: bool,
    /// Whether an `IT` governs it.
    pub(super) is_conditional: bool,
    /// Whether a call to outlined code can be put before it without harm.
    pub(super) may_call: bool,
    /// Whether the same holds for a call through the alternate link register.
    pub(super) is_alternate_link_free: bool,
}

impl Line {
    pub(super) fn end(&self) -> u32 {
        self.offset + u32::from(self.instruction.length)
    }
}

impl<'a> Listing<'a> {
    /// Gives nothing if the section has to be left alone.
    pub(super) fn read(
        program: &Program,
        contents: &Contents<'a>,
        section: SectionId,
        marks: &[(u32, Mark)],
    ) -> Option<Self> {
        let (arch, bytes, own) = (program.arch, contents.bodies[section].bytes, contents.references_of(section));
        let (lines, starts, references, data, anchors, tables) = Default::default();
        let mut listing = Self {
            section,
            bytes,
            lines,
            starts,
            references,
            data,
            anchors,
            tables,
            may_be_copied: false,
            has_distance_tables: false,
            has_unmarked_calls: false,
        };
        let data = data_ranges(arch, marks, bytes.len() as u32)?;
        listing.decode(arch, own, &data)?;
        listing.mark_functions(program, marks)?;
        listing.mark_branch_targets()?;
        let account = data::account(arch, &listing, &data)?;
        listing.data = data;
        listing.anchors.extend(account.pools);
        listing.anchors.sort_unstable();
        listing.tables = account.branch_tables;
        listing.mark_table_targets(program, marks, &account.address_tables)?;
        // Every distance has a reference by now, so calls can relax even though the compiler did not prepare for that.
        let calls = listing.references.iter_mut().filter(|reference| arch.part_of(reference.kind) == Some(Part::Call));
        for call in calls.filter(|_| program.options.uses(Technique::UnmarkedCalls)) {
            listing.has_unmarked_calls |= !std::mem::replace(&mut call.is_relaxable, true);
        }
        for line in listing.lines.iter_mut().filter(|line| arch.abi().relaxes && line.instruction.length >= 4) {
            let (Flow::Branch | Flow::Jump, Some(index)) = (line.instruction.flow, line.reference) else { continue };
            // This millicode stores and loads `ra` for its caller.
            let callee = program.name_of_target(section, &listing.references[index as usize]);
            match line.instruction.link {
                LinkUse::Read if callee.starts_with(b"__riscv_save_") => line.instruction.link = LinkUse::Saved,
                LinkUse::Ignored if callee.starts_with(b"__riscv_restore_") => {
                    line.instruction.link = LinkUse::Restored
                }
                _ => {}
            }
        }
        flow::follow(arch, &mut listing)?;
        let branches_out = |line: &Line| {
            matches!(line.instruction.flow, Flow::Call | Flow::Jump | Flow::Branch)
                && listing.reference_of(line).is_some_and(|to| listing.own_target(to).is_none())
        };
        // Under `--no-relax`, another link of the same code may take addresses that this one does not.
        let is_address_taken = program.options.no_relax
            || marks.iter().any(|&(offset, mark)| mark == Mark::Address && !listing.is_inner_code(offset));
        listing.may_be_copied = is_address_taken && !listing.lines.iter().any(branches_out);
        Some(listing)
    }

    /// Whether an instruction other than a function's first starts at an offset.
    pub(super) fn is_inner_code(&self, offset: u32) -> bool {
        self.line_at(offset).is_some_and(|line| !self.lines[line].starts_function)
    }

    /// The instruction on a line, in full.
    pub(super) fn instruction(&self, arch: Arch, line: usize) -> Option<Instruction> {
        arch.decoder().decode(&self.bytes[self.lines.get(line)?.offset as usize..])
    }

    /// The index of the line at an offset.
    pub(super) fn line_at(&self, offset: u32) -> Option<usize> {
        self.starts.find(offset.into()).and_then(|(before, starts)| starts.then_some(before))
    }

    /// A line's reference.
    pub(super) fn reference_of(&self, line: &Line) -> Option<&Reference> {
        line.reference.map(|index| &self.references[index as usize])
    }

    /// The offset in this section that a reference leads to.
    pub(super) fn own_target(&self, reference: &Reference) -> Option<u32> {
        (reference.target.section() == Some(self.section)).then_some(reference.target.value as u32 & !1)
    }

    /// Each entry of a branch table that is not padding: its offset, and the one that it leads to.
    pub(super) fn table_entries(&self, (range, size): &(Range<u32>, u8)) -> impl Iterator<Item = (u32, u32)> {
        let entries = self.bytes[range.start as usize..range.end as usize].chunks_exact((*size).into());
        let halves = entries.map(|entry| entry.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte)));
        (range.start..)
            .step_by((*size).into())
            .zip(halves)
            .filter(|entry| entry.1 != 0)
            .map(|(at, halves)| (at, range.start + 2 * halves))
    }

    /// Fills in the lines and the references. `own` are those that the section came with.
    fn decode(&mut self, arch: Arch, own: &[Reference], data: &[Range<u32>]) -> Option<()> {
        let (mut own, mut data) = (own.iter().copied().peekable(), data.iter().peekable());
        let (mut offset, mut left_in_it_block) = (0, 0u8);
        self.lines.reserve(self.bytes.len() / 2);
        while (offset as usize) < self.bytes.len() {
            if let Some(range) = data.next_if(|range| range.start <= offset) {
                (range.start == offset && left_in_it_block == 0).then_some(())?;
                while let Some(word) = own.next_if(|reference| reference.offset < range.end) {
                    // Any other relocation in a literal pool may be a distance from an instruction that could move.
                    arch.bias_of(word.kind)?;
                    self.references.push(word);
                }
                offset = range.end;
                continue;
            }
            let (mut reference, mut count) = (None, 0);
            while let Some(found) = own.next_if(|reference| reference.offset <= offset) {
                (found.offset == offset).then_some(())?;
                if arch.width_of(found.kind) != Some(0) {
                    (reference, count) = (Some(self.references.len() as u32), count + 1);
                }
                self.references.push(found);
            }
            let kind = reference.map(|index| self.references[index as usize].kind);
            let (mut instruction, distance) =
                arch.summarize(self.bytes, offset as usize, kind).filter(|_| count <= 1)?;
            if let (Some((kind, to)), None) = (distance, reference) {
                let target =
                    Target::within(self.section, u64::try_from(to).ok().filter(|&to| to < self.bytes.len() as u64)?);
                reference = Some(self.references.len() as u32);
                self.references
                    .push(Reference { addend: -arch.abi().pc_bias, ..Reference::synthetic(offset, kind, target) });
            }
            if self.references.last().is_some_and(|last| last.offset == offset && is_padding(arch, last)) {
                instruction.mobility = Mobility::Fixed;
            }
            let (is_label, is_address_taken, starts_function, may_call) = Default::default();
            self.lines.push(Line {
                offset,
                instruction,
                reference,
                is_label,
                is_address_taken,
                starts_function,
                is_conditional: left_in_it_block != 0,
                may_call,
                is_alternate_link_free: false,
            });
            left_in_it_block =
                if let Flow::Predicate(count) = instruction.flow { count } else { left_in_it_block.saturating_sub(1) };
            offset += u32::from(instruction.length);
        }
        self.references.extend(own);
        self.starts = Ranks::of(self.bytes.len(), self.lines.iter().map(|line| line.offset as usize));
        (offset as usize == self.bytes.len() && data.next().is_none()).then_some(())
    }

    /// Marks the functions. Fails if an instruction other than padding lies outside every function, or if something
    /// inside the section may rely on an alignment that cannot be kept.
    fn mark_functions(&mut self, program: &Program, marks: &[(u32, Mark)]) -> Option<()> {
        let (arch, align) = (program.arch, program.sections[self.section].align());
        let (mut covered, mut starts) = (0, Vec::new());
        for &(offset, mark) in marks {
            let Mark::Function(size) = mark else { continue };
            // Only alignment separates functions.
            (offset.saturating_sub(covered) < align as u32).then_some(())?;
            let line = self.line_at(offset)?;
            (self.lines[line].starts_function, self.lines[line].is_label) = (true, true);
            covered = covered.max(offset.checked_add(size)?);
            starts.push(offset);
        }
        let mut last_lines = self.lines.iter().rev().take_while(|line| line.offset >= covered);
        let ends_in_code = last_lines.any(|line| line.instruction.mobility != Mobility::Fixed);
        // An alignment that needed no padding leaves no trace, so any function may have asked for the one that it has.
        let aligned_to = |size: u32| {
            starts.iter().copied().filter(move |&start| start != 0 && align >= size.into() && start % size == 0)
        };
        let alignment_is_kept = match arch.machine {
            Machine::Arm => {
                self.anchors.extend(aligned_to(4));
                align <= 8 && aligned_to(8).next().is_none()
            }
            Machine::RiscV if self.references.iter().any(|reference| is_padding(arch, reference)) => true,
            Machine::RiscV => {
                let moves_by_words = program.object_of(self.section).flags & arch.abi().compressed_flag == 0;
                align <= 4 && (moves_by_words || aligned_to(4).next().is_none())
            }
        };
        (starts.first() == Some(&0) && !ends_in_code && alignment_is_kept).then_some(())
    }

    /// Marks the targets of branches. Fails if one is no instruction, or if a call leads into a function.
    fn mark_branch_targets(&mut self) -> Option<()> {
        for index in 0..self.lines.len() {
            let line = &self.lines[index];
            let Some(to) = self.reference_of(line).and_then(|found| self.own_target(found)) else { continue };
            match line.instruction.flow {
                Flow::Call if self.is_inner_code(to) => return None,
                Flow::Call | Flow::Jump | Flow::Branch => self.label(to).map(drop)?,
                _ => {}
            }
        }
        Some(())
    }

    /// Marks the places that tables lead to. Fails if anything else names a place inside a function: it may be compared
    /// with the program counter, be counted from, or need an alignment.
    fn mark_table_targets(
        &mut self,
        program: &Program,
        marks: &[(u32, Mark)],
        address_tables: &[Range<u32>],
    ) -> Option<()> {
        let entries: Vec<_> = self.tables.iter().flat_map(|table| self.table_entries(table)).collect();
        entries.into_iter().try_for_each(|(_, to)| self.label(to).map(drop))?;
        let starts_function = |offset: u32| self.line_at(offset).is_some_and(|line| self.lines[line].starts_function);
        let mut taken = Vec::new();
        for reference in &self.references {
            let Some(to) = self.own_target(reference) else { continue };
            let user = self.line_at(reference.offset).map(|line| self.lines[line].instruction);
            let is_marked_already = user
                .is_some_and(|user| user.is_relative || matches!(user.flow, Flow::Call | Flow::Jump | Flow::Branch));
            // The symbol of a lower half only labels its upper half.
            if is_marked_already || program.arch.part_of(reference.kind) == Some(Part::Lower(Addressing::Relative)) {
                continue;
            }
            if address_tables.iter().any(|table| table.contains(&reference.offset)) {
                taken.push(to);
                continue;
            }
            // A label at the start of a function may be the base of a table of differences.
            let symbol = program.object_of(self.section).symbol(reference.symbol)?;
            (symbol.kind() == elf::STT_FUNC && starts_function(to)).then_some(())?;
        }
        let mut has_distance_tables = taken.is_empty();
        for &(offset, mark) in marks {
            match mark {
                _ if offset as usize == self.bytes.len() || starts_function(offset) => {}
                Mark::Entry { table, is_distance }
                    if self.references.iter().any(|own| own.target.section() == Some(table)) =>
                {
                    has_distance_tables &= is_distance;
                    taken.push(offset);
                }
                Mark::Entry { .. } | Mark::Label => return None,
                Mark::Code | Mark::Data | Mark::Function(_) | Mark::Address => {}
            }
        }
        self.has_distance_tables = has_distance_tables;
        taken.into_iter().try_for_each(|offset| self.label(offset).map(|line| line.is_address_taken = true))
    }

    /// Marks the line at an offset as a label.
    fn label(&mut self, offset: u32) -> Option<&mut Line> {
        let index = self.line_at(offset)?;
        self.lines[index].is_label = true;
        Some(&mut self.lines[index])
    }
}

fn is_padding(arch: Arch, reference: &Reference) -> bool {
    arch.part_of(reference.kind) == Some(Part::Padding)
}

/// The runs of data among the code. Arm code must say where it starts, and RISC-V code must have none.
fn data_ranges(arch: Arch, marks: &[(u32, Mark)], size: u32) -> Option<Vec<Range<u32>>> {
    let mut ranges: Vec<Range<u32>> = Vec::new();
    for &(offset, mark) in marks.iter().filter(|mark| mark.0 < size) {
        let open = ranges.last_mut().filter(|range| range.end == size);
        match (mark, open) {
            (Mark::Data, None) => ranges.push(offset..size),
            (Mark::Code, Some(range)) => range.end = offset,
            _ => {}
        }
    }
    let is_understood = match arch.machine {
        Machine::Arm => marks.first() == Some(&(0, Mark::Code)),
        Machine::RiscV => ranges.is_empty(),
    };
    (is_understood && ranges.iter().all(|range| !range.is_empty())).then_some(ranges)
}
