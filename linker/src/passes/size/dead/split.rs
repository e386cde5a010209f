//! Cuts a section into its functions, and finds what each needs of the others without a relocation.

use std::ops::Range;

use firmld_isa::instruction::{Data, Flow, Instruction, Operation, Unit};
use firmld_isa::{Arch, arm};
use object::elf;

use super::{Eligibility, Splits};
use crate::base::ids::SectionId;
use crate::base::names::is_in_family;
use crate::model::contents::Contents;
use crate::model::input::Object;
use crate::model::program::Program;
use crate::model::reference::Reference;

/// The size of an entry of the unwind index.
pub(super) const ENTRY_SIZE: u32 = 8;

/// A section whose every byte belongs to a function or pads one.
pub(super) struct Split {
    pub parts: Vec<Part>,
    /// Its unwind index, which has one entry for each part.
    pub unwind_index: Option<SectionId>,
}

/// A function with its literals, and the padding after it.
pub(super) struct Part {
    pub bytes: Range<u32>,
    /// The parts that must stay, with no gap between them, if this one does.
    pub needs: Range<usize>,
    pub is_used: bool,
}

impl Split {
    pub(super) fn part_at(&self, offset: u32) -> Option<usize> {
        let index = self.parts.partition_point(|part| part.bytes.end <= offset);
        (index < self.parts.len()).then_some(index)
    }

    pub(super) fn unused_bytes(&self) -> u32 {
        self.parts.iter().filter(|part| !part.is_used).map(|part| part.bytes.len() as u32).sum()
    }
}

/// The offset in its target that a reference means, without the Thumb bit, if its type says.
pub(super) fn offset_meant(program: &Program, reference: &Reference) -> Option<u32> {
    let addend = reference.addend.checked_add(program.arch.bias_of(reference.kind)?)?;
    let offset = u32::try_from(reference.target.value.checked_add_signed(addend)?).ok()? & !1;
    // An offset from a function's symbol could be meant to cross into the next function.
    Some(offset).filter(|_| reference.target.value & 1 == 0 || addend == 0)
}

/// Those of a section's references that lie in these bytes.
pub(super) fn within<'r>(references: &'r [Reference], bytes: &Range<u32>) -> &'r [Reference] {
    let [start, end] = [bytes.start, bytes.end].map(|offset| references.partition_point(|own| own.offset < offset));
    &references[start..end]
}

/// Splits each section of a compiled archive member that has several functions and is understood.
pub(super) fn split_all(program: &Program, contents: &Contents, eligibility: &Eligibility) -> Splits {
    let mut splits = Splits::default();
    if !program.arch.abi().has_thumb_bit {
        return splits;
    }
    for object in program.objects.iter().filter(|object| object.name.member.is_some()) {
        let may_split = |&id: &SectionId| {
            let section = &program.sections[id];
            // These are the sections that a compiler shares among functions.
            let is_shared = [&b".text"[..], b".text.unlikely"].contains(&section.name);
            contents.is_live(id) && is_shared && eligibility.rule_group(id).is_some() && section.next_in_group.is_none()
        };
        // Compilers leave a `.comment`, and assemblers do not. Hand-written code may hold distances as plain numbers.
        let is_compiled = || object.section_ids().any(|id| program.sections[id].name == b".comment");
        for id in object.section_ids().filter(may_split).filter(|_| is_compiled()) {
            splits.extend(split(program, contents, object, id).map(|split| (id, split)));
        }
    }
    // The records of `.eh_frame` are kept or dropped by section.
    for function in contents.frames.iter().flat_map(|frames| &frames.records).filter_map(|record| record.function) {
        splits.remove(&function);
    }
    splits
}

fn split(program: &Program, contents: &Contents, object: &Object, id: SectionId) -> Option<Split> {
    let (section, references) = (&program.sections[id], contents.references_of(id));
    let Symbols { functions, mapping } = read_symbols(object, id)?;
    (functions.len() > 1 && functions[0].start == 0 && mapping.first()?.0 == 0).then_some(())?;
    let ends = functions[1..].iter().map(|next| next.start).chain([section.size]);
    let part = |(index, (function, end)): (usize, (&Range<u32>, u32))| {
        let padding = section.bytes.get(function.end as usize..end as usize)?;
        let is_padding = padding.chunks(2).all(|half| [[0, 0], arm::NOP, [0x00, 0xbf]].iter().any(|fill| half == fill));
        let is_bare = within(references, &(function.end..end)).is_empty();
        (is_padding && is_bare && (padding.len() as u64) < section.align()).then_some(())?;
        Some(Part { bytes: function.start..end, needs: index..index + 1, is_used: false })
    };
    let parts = functions.iter().zip(ends).enumerate().map(part).collect::<Option<_>>()?;
    let mut split = Split { parts, unwind_index: None };

    let code = Code { arch: program.arch, bytes: section.bytes, references, mapping: &mapping };
    for (index, function) in functions.iter().enumerate() {
        let [first, last] = code.reach_of(function, split.parts[index].bytes.end)?.map(|offset| split.part_at(offset));
        // What leaves the section needs all of it, so that it still leaves by the same distance.
        split.parts[index].needs = first.zip(last).map_or(0..functions.len(), |(first, last)| first..last + 1);
    }

    let is_child = |&child: &SectionId| program.sections[child].parent == Some(id) && contents.is_live(child);
    for child in object.section_ids().filter(is_child) {
        // An entry applies up to the next one, so a function without its own would change hands.
        let starts = contents.references_of(child).iter().filter(|own| own.target.section() == Some(id));
        let entries = starts.map(|start| (start.offset, offset_meant(program, start)));
        let expected = (0..).step_by(ENTRY_SIZE as usize).zip(functions.iter().map(|function| Some(function.start)));
        let is_index = program.sections[child].shape.is_unwind_index()
            && contents.bodies[child].size == ENTRY_SIZE * functions.len() as u32;
        (is_index && entries.eq(expected) && split.unwind_index.replace(child).is_none()).then_some(())?;
    }
    Some(split)
}

/// What a section's symbols say, in the order of their offsets.
struct Symbols {
    functions: Vec<Range<u32>>,
    /// Where runs of instructions (true) and of data (false) start.
    mapping: Vec<(u32, bool)>,
}

/// Fails on a symbol that is neither a Thumb function with a size, nor a mapping symbol, nor an assembler's label.
fn read_symbols(object: &Object, id: SectionId) -> Option<Symbols> {
    let (mut functions, mut mapping) = (Vec::new(), Vec::new());
    for symbol in object.locals().chain(object.global_symbols()).filter(|own| object.section_of(own) == Some(id)) {
        let (name, offset) = (object.symbol_name(&symbol)?, u32::try_from(symbol.value).ok()?);
        match symbol.kind() {
            elf::STT_FUNC if offset & 1 != 0 && symbol.size != 0 => {
                functions.push(offset - 1..(offset - 1).checked_add(symbol.size.try_into().ok()?)?)
            }
            elf::STT_SECTION => {}
            _ if is_in_family(name, &[b"$t", b"$d"]) => mapping.push((offset, name[1] == b't')),
            _ if name.starts_with(b".L") => {}
            _ => return None,
        }
    }
    functions.sort_unstable_by_key(|function| (function.start, function.end));
    functions.dedup();
    mapping.sort_unstable();
    mapping.dedup();
    mapping.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(Symbols { functions, mapping })
}

struct Code<'c> {
    arch: Arch,
    bytes: &'c [u8],
    references: &'c [Reference],
    mapping: &'c [(u32, bool)],
}

impl Code<'_> {
    /// The least and the greatest offset that a function may run or read without a relocation's help. The greatest is
    /// `u32::MAX` if there is no telling. `next` is where the next function starts.
    fn reach_of(&self, function: &Range<u32>, next: u32) -> Option<[u32; 2]> {
        let mut reached = vec![function.start];
        // Whether control may arrive at `at` from the instruction before.
        let (mut at, mut runs_on, mut left_in_it_block) = (function.start, true, 0u8);
        self.run_at(at).0.then_some(())?;
        while at < function.end {
            let (is_code, run_end) = self.run_at(at);
            let run = self.bytes.get(at as usize..run_end.min(function.end) as usize)?;
            if !is_code {
                // Data that follows a call is a pool if the call never returns, and otherwise a table for the callee.
                reached.extend(runs_on.then_some(u32::MAX));
                (at, runs_on) = (at + run.len() as u32, false);
                continue;
            }
            let instruction = self.arch.decoder().decode(run)?;
            (instruction.operation != Operation::Unknown && instruction.unit != Unit::Vector).then_some(())?;
            let end = at + u32::from(instruction.length);
            let is_relocated =
                within(self.references, &(at..end)).iter().any(|own| self.arch.width_of(own.kind) != Some(0));
            match (instruction.flow, instruction.target(at.into())) {
                (Flow::Table(size), _) => reached.extend(self.table_targets(end, size)),
                (Flow::Call | Flow::Jump | Flow::Branch, Some(_)) if is_relocated => {}
                (Flow::Call | Flow::Jump | Flow::Branch, Some(to)) => reached.push(to.try_into().unwrap_or(u32::MAX)),
                (_, Some(to)) if !is_relocated && is_literal_load(&instruction) => {
                    let to = u32::try_from(to).unwrap_or(u32::MAX);
                    reached.extend([to, to.saturating_add(literal_size(&instruction) - 1)]);
                }
                _ if instruction.uses_its_address() => reached.push(u32::MAX),
                _ => {}
            }
            let is_final = matches!(
                instruction.flow,
                Flow::Jump | Flow::Return | Flow::IndirectJump | Flow::Table(_) | Flow::Stop
            );
            runs_on = match instruction.flow {
                // Padding is not run, unless a branch leads to it.
                Flow::Nop => runs_on || reached.contains(&at),
                _ => !is_final || left_in_it_block != 0,
            };
            left_in_it_block =
                if let Flow::Predicate(count) = instruction.flow { count } else { left_in_it_block.saturating_sub(1) };
            at = end;
        }
        if runs_on || reached.iter().any(|offset| (function.end..next).contains(offset)) {
            reached.push(next);
        }
        Some([*reached.iter().min()?, *reached.iter().max()?])
    }

    /// Whether an offset holds an instruction, and where the next mapping symbol is.
    fn run_at(&self, offset: u32) -> (bool, u32) {
        let next = self.mapping.partition_point(|mark| mark.0 <= offset);
        (self.mapping[next - 1].1, self.mapping.get(next).map_or(self.bytes.len() as u32, |mark| mark.0))
    }

    /// Where the table of a `tbb` or `tbh` may lead. All the data that follows counts as entries, which errs on the
    /// safe side.
    fn table_targets(&self, table: u32, size: u8) -> Vec<u32> {
        let (is_code, end) = self.run_at(table);
        let entries = self.bytes.get(table as usize..end as usize).filter(|_| !is_code);
        let halfwords = |entry: &[u8]| entry.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
        entries
            .map_or(vec![u32::MAX], |all| all.chunks(size.into()).map(|entry| table + 2 * halfwords(entry)).collect())
    }
}

/// Whether an instruction loads a constant from a fixed distance, and does not jump to it.
fn is_literal_load(instruction: &Instruction) -> bool {
    matches!(instruction.operation, Operation::Load(_, address) if address.offset.reads() == 0)
        && instruction.flow == Flow::Next
}

/// A bound on the bytes that such a load reads.
fn literal_size(instruction: &Instruction) -> u32 {
    match instruction.operation {
        Operation::Load(Data::One(_, size, _), _) => size.into(),
        Operation::Load(Data::Pair(..), _) => 8,
        Operation::Load(Data::Foreign(Some(size)), _) => u32::from(size).max(1),
        _ => u32::MAX,
    }
}
