//! Decodes a section, and refuses one in which anything is not understood.

use std::ops::Range;

use firmld_isa::instruction::Flow;
use firmld_isa::relaxation::{Addressing, Part};
use firmld_isa::rewriting::{LinkUse, Mobility, Summary};
use firmld_isa::{Arch, Machine};

use super::flow;
use super::marks::Mark;
use crate::base::ids::SectionId;
use crate::base::ranks::Ranks;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};

/// A section's instructions.
pub(super) struct Listing<'a> {
    pub(super) section: SectionId,
    pub(super) bytes: &'a [u8],
    pub(super) lines: Vec<Line>,
    /// The offsets at which lines start.
    starts: Ranks,
    /// Its references, and one more for each distance that the assembler filled in, sorted by offset.
    pub(super) references: Vec<Reference>,
    /// The starts of its literal pools.
    pub(super) literal_pools: Vec<u32>,
    /// Its branch tables, each with the size of an entry.
    pub(super) tables: Vec<(Range<u32>, u8)>,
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
    /// Whether a symbol or a relocation names it, so that an indirect jump may lead here.
    pub(super) is_address_taken: bool,
    pub(super) starts_function: bool,
    /// Whether an `IT` governs it.
    pub(super) is_conditional: bool,
    /// Whether a call to outlined code can be put before it without harm.
    pub(super) may_call: bool,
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
        let (lines, starts, references, literal_pools, tables) = Default::default();
        let mut listing =
            Self { section, bytes, lines, starts, references, literal_pools, tables, has_unmarked_calls: false };
        let data = data_ranges(arch, marks, bytes.len() as u32)?;
        listing.decode(arch, own, &data)?;
        listing.mark_functions(marks, &data, program.sections[section].align(), arch)?;
        listing.mark_targets(&data, arch)?;
        // Every distance has a reference by now, so calls can relax even though the compiler did not prepare for that.
        if !own.iter().any(|reference| reference.is_relaxable) {
            for call in
                listing.references.iter_mut().filter(|reference| arch.part_of(reference.kind) == Some(Part::Call))
            {
                (call.is_relaxable, listing.has_unmarked_calls) = (true, true);
            }
        }
        for line in listing.lines.iter_mut().filter(|line| line.instruction.link == LinkUse::Read) {
            let callee =
                line.reference.map(|index| program.name_of_target(section, &listing.references[index as usize]));
            // This millicode stores `ra` for its caller.
            if callee.is_some_and(|name| name.starts_with(b"__riscv_save_")) {
                line.instruction.link = LinkUse::Saved;
            }
        }
        flow::mark_call_sites(&mut listing);
        Some(listing)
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
            });
            left_in_it_block =
                if let Flow::Predicate(count) = instruction.flow { count } else { left_in_it_block.saturating_sub(1) };
            offset += u32::from(instruction.length);
        }
        self.references.extend(own);
        self.starts = Ranks::of(self.bytes.len(), self.lines.iter().map(|line| line.offset as usize));
        (offset as usize == self.bytes.len() && data.next().is_none()).then_some(())
    }

    /// Marks the functions and labels. Fails if an instruction other than padding lies outside every function, or if
    /// the section is so aligned that something inside it may rely on that.
    fn mark_functions(&mut self, marks: &[(u32, Mark)], data: &[Range<u32>], align: u64, arch: Arch) -> Option<()> {
        let (mut covered, mut functions) = (0, 0);
        for &(offset, mark) in marks {
            let line = self.line_at(offset).map(|index| &mut self.lines[index]);
            match (mark, line) {
                (Mark::Function(size), Some(line)) => {
                    // Only alignment separates functions.
                    (offset.saturating_sub(covered) < align as u32).then_some(())?;
                    functions += u32::from(!line.starts_function);
                    (line.starts_function, line.is_label, covered) =
                        (true, true, covered.max(offset.checked_add(size)?));
                }
                (Mark::Label, Some(line)) => (line.is_label, line.is_address_taken) = (true, true),
                (Mark::Function(_), None) => return None,
                (Mark::Label, None)
                    if offset as usize != self.bytes.len() && !data.iter().any(|range| range.contains(&offset)) =>
                {
                    return None;
                }
                _ => {}
            }
        }
        let ends_in_code = self
            .lines
            .iter()
            .rev()
            .take_while(|line| line.offset >= covered)
            .any(|line| line.instruction.mobility != Mobility::Fixed);
        // Rewriting may move a function by any multiple of the shortest instruction's size.
        let alignment_is_kept = match arch.machine {
            Machine::Arm => align <= 8,
            Machine::RiscV if self.references.iter().any(|reference| is_padding(arch, reference)) => true,
            Machine::RiscV if functions == 1 || self.lines.iter().all(|line| line.instruction.length != 2) => {
                align <= 4
            }
            Machine::RiscV => align <= 2,
        };
        (functions != 0 && !ends_in_code && alignment_is_kept).then_some(())
    }

    /// Marks the targets of branches, and explains each run of data as a branch table or a literal pool.
    fn mark_targets(&mut self, data: &[Range<u32>], arch: Arch) -> Option<()> {
        let (mut labels, mut literals) = (Vec::new(), Vec::new());
        for line in &self.lines {
            if let Flow::Table(size) = line.instruction.flow {
                self.tables.push((data.iter().find(|range| range.start == line.end())?.clone(), size));
            }
        }
        // Code that takes a label's address may go on to compute others from it.
        let is_inner_code = |offset: u32| self.line_at(offset).is_some_and(|line| !self.lines[line].starts_function);
        for line in &self.lines {
            let Some((reference, to)) =
                self.reference_of(line).and_then(|found| Some((found, self.own_target(found)?)))
            else {
                continue;
            };
            match line.instruction.flow {
                Flow::Call => labels.push(Some(to).filter(|&to| !is_inner_code(to))?),
                Flow::Jump | Flow::Branch => labels.push(to),
                _ if line.instruction.is_relative => literals.push((to, line.offset)),
                // Its symbol only labels its upper half.
                _ if arch.part_of(reference.kind) == Some(Part::Lower(Addressing::Relative)) => {}
                _ if is_inner_code(to) => return None,
                _ => {}
            }
        }
        labels.extend(self.tables.iter().flat_map(|table| self.table_entries(table)).map(|entry| entry.1));
        for &(literal, user) in &literals {
            data.iter().find(|range| range.contains(&literal))?;
            let word = self.references.binary_search_by_key(&literal, |reference| reference.offset).ok();
            let holds_label = word.and_then(|word| self.own_target(&self.references[word])).is_some_and(is_inner_code);
            // A table of addresses is reached by `adr` and jumped through at once.
            let next = self.lines.get(self.line_at(user)? + 1);
            (!holds_label || next.is_some_and(|next| next.instruction.flow == Flow::IndirectJump)).then_some(())?;
        }
        for range in data.iter().filter(|range| !self.tables.iter().any(|table| table.0 == **range)) {
            literals.iter().find(|literal| range.contains(&literal.0) && literal.0 - range.start < 8)?;
            self.literal_pools.push(range.start);
        }
        for label in labels {
            let line = self.line_at(label)?;
            self.lines[line].is_label = true;
        }
        Some(())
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
