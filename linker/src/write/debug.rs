//! Copies and relocates debug sections, which hold most of a link's bytes and relocations.
//!
//! Each object's symbols are first turned into a flat table of final values. Its sections then pass
//! through a buffer that stays in the cache, and go straight to their places in the file.

use std::ops::Range;

use object::elf;

use super::streams::{Sink, Streams};
use crate::arch::DebugUse;
use crate::arch::riscv::Cuts;
use crate::diagnostic::Diagnostic;
use crate::graph::{Spot, bad_relocation};
use crate::ids::{IndexVec, ObjectId, OutputId, SectionId};
use crate::input::{Object, Status, SymbolHome};
use crate::layout::Layout;
use crate::parallel;
use crate::size::code::dwarf;
use crate::synthetic::debug_strings::{DebugStrings, StringMap};

/// How much work one job takes, in the units of `parallel::threads_for`.
const JOB_WEIGHT: usize = 64 << 10;
/// Debug information takes so many times as long if it has to be corrected.
const CORRECTION_COST: usize = 8;

enum Job<'j> {
    Objects(Range<usize>),
    Strings(OutputId, &'j [&'j [u8]]),
}

/// What a symbol means to a debug section.
#[derive(Clone, Copy)]
enum Meaning<'j> {
    /// The addend is added to this.
    Address(u64),
    /// With the addend, an offset in merged strings.
    Strings(&'j StringMap, u32),
    /// With the addend, an offset in a section whose bytes have moved.
    Moved(SectionId),
    Dead,
}

/// A section whose local symbols need little or no look-up.
#[derive(Clone, Copy)]
enum Home<'j> {
    Dead,
    /// Its address, and what relaxation cut out of it.
    Placed(u64, Cuts<'j>),
}

#[derive(Default)]
struct Scratch<'j> {
    meanings: Vec<Meaning<'j>>,
    /// The object's sections, by ELF index.
    homes: Vec<Option<Home<'j>>>,
    /// The one buffer for all sections, so that little fresh memory is touched.
    bytes: Vec<u8>,
}

struct Writer<'j> {
    layout: &'j Layout<'j>,
    strings: &'j DebugStrings<'j>,
    /// Whether code lies so near address 0 that dead code cannot be said to lie there.
    has_low_code: bool,
}

/// Passes every live debug section to `sink`.
pub(super) fn write_debug(layout: &Layout, strings: &DebugStrings, sink: Sink) -> Result<(), Diagnostic> {
    let program = layout.program;
    let mut outputs: Vec<_> = strings.outputs.iter().collect();
    outputs.sort_unstable_by_key(|output| output.0);
    let mut jobs: Vec<_> = outputs.into_iter().map(|(id, runs)| Job::Strings(*id, runs)).collect();
    let (mut start, mut size, mut total) = (0, 0, 0);
    for (index, object) in program.objects.iter().enumerate() {
        let weight = |id: SectionId| {
            let section = &program.sections[id];
            section.bytes.len() / 8 + object.relocations(section).map_or(0, |all| 4 * all.count())
        };
        let cost = if dwarf::is_outdated(layout, object) { CORRECTION_COST } else { 1 };
        size += cost * live_debug_sections(layout, object).map(weight).sum::<usize>();
        if size >= JOB_WEIGHT || index + 1 == program.objects.len() {
            jobs.push(Job::Objects(start..index + 1));
            (start, total, size) = (index + 1, total + size, 0);
        }
    }
    let is_low_code = |id| layout.shape_of(id).is_executable() && layout.addresses.outputs[id].address < 1 << 16;
    let writer = Writer { layout, strings, has_low_code: layout.outputs().any(is_low_code) };
    let start = || (Scratch::default(), Streams::new(sink));
    let run = |(scratch, streams): &mut _, job: &Job| writer.run(job, scratch, streams);
    parallel::in_runs(parallel::threads_for(program.options, total), &jobs, start, run, |(_, streams)| streams.finish())
}

fn live_debug_sections(layout: &Layout, object: &Object) -> impl Iterator<Item = SectionId> {
    object
        .section_ids()
        .filter(|&id| layout.contents.is_live(id) && layout.program.sections[id].status == Status::Debug)
}

impl<'j> Writer<'j> {
    fn run(&self, job: &Job, scratch: &mut Scratch<'j>, streams: &mut Streams) -> Result<(), Diagnostic> {
        match job {
            Job::Objects(range) => {
                range.clone().try_for_each(|index| self.write_object(ObjectId::new(index), scratch, streams))
            }
            Job::Strings(output, runs) => {
                let mut end = 0;
                runs.iter().try_for_each(|run| {
                    end += run.len();
                    streams.write(*output, (end - run.len()) as u64, run)
                })
            }
        }
    }

    fn write_object(&self, id: ObjectId, scratch: &mut Scratch<'j>, streams: &mut Streams) -> Result<(), Diagnostic> {
        let (layout, object) = (self.layout, &self.layout.program.objects[id]);
        scratch.meanings.clear();
        let patches = dwarf::patches(layout, object);
        for section in live_debug_sections(layout, object) {
            let output = layout.homes[section].expect("a live section has a home");
            if self.strings.outputs.contains_key(&output) || !layout.shape_of(output).has_bytes() {
                continue;
            }
            if scratch.meanings.is_empty() {
                self.tabulate(object, scratch);
            }
            let offset = layout.addresses.sections[section].wrapping_sub(layout.addresses.outputs[output].address);
            let bytes = &mut scratch.bytes;
            layout.program.sections[section].bytes.clone_into(bytes);
            self.relocate(object, section, &scratch.meanings, bytes)?;
            let own = patches[patches.partition_point(|patch| patch.section < section)..].iter();
            own.take_while(|patch| patch.section == section).for_each(|patch| patch.apply(bytes));
            streams.write(output, offset, bytes)?;
        }
        Ok(())
    }

    fn tabulate(&self, object: &Object, Scratch { meanings, homes, .. }: &mut Scratch<'j>) {
        let layout = self.layout;
        homes.clear();
        homes.extend(object.by_index.iter().map(|&id| match id? {
            id if layout.contents.was_moved(id) || layout.program.sections[id].status != Status::Ordinary => None,
            id if layout.contents.is_live(id) => {
                Some(Home::Placed(layout.addresses.sections[id], layout.shrinkage.cuts(id)))
            }
            _ => Some(Home::Dead),
        }));
        meanings.extend((0..object.symbols.count().max(1)).map(|index| {
            let local = object.symbol(index).filter(|_| index < object.first_global);
            let home = local.and_then(|raw| match raw.home {
                SymbolHome::Section(section) => Some((homes.get_mut(section as usize)?.as_mut()?, raw)),
                _ => None,
            });
            match home {
                Some((Home::Dead, _)) => Meaning::Dead,
                Some((Home::Placed(base, cuts), raw)) if raw.kind() != elf::STT_SECTION || cuts.is_empty() => {
                    Meaning::Address(base.wrapping_add(cuts.translate(raw.value)))
                }
                _ => self.meaning(object, index),
            }
        }));
    }

    fn meaning(&self, object: &Object, index: u32) -> Meaning<'j> {
        let (layout, program) = (self.layout, self.layout.program);
        let Some((mut spot, kind)) = program.spot_in(object, index) else { return Meaning::Dead };
        if let Some(id) = spot.section() {
            let section = &program.sections[id];
            let id = section.parent.filter(|_| section.status == Status::Duplicate).unwrap_or(id);
            if section.shape.is_strings()
                && let Some(map) = self.strings.inputs.get(&id)
            {
                return Meaning::Strings(map, spot.value as u32);
            }
            // Two functions described at one address would mix their lines and variables.
            if section.shape.is_executable() && !layout.contents.is_live(id) {
                return Meaning::Dead;
            }
            if kind == elf::STT_SECTION && (layout.contents.was_moved(id) || layout.shrinkage.affects(id)) {
                return Meaning::Moved(id);
            }
            spot = Spot::within(id, spot.value);
        }
        layout.address_of_input(spot).map_or(Meaning::Dead, Meaning::Address)
    }

    fn relocate(
        &self,
        object: &Object,
        id: SectionId,
        meanings: &[Meaning],
        bytes: &mut [u8],
    ) -> Result<(), Diagnostic> {
        let (layout, target) = (self.layout, self.layout.program.target);
        let section = &layout.program.sections[id];
        let tombstone = self.tombstone(section.name);
        let whole_word = (!target.is_64).then(|| target.address_relocation());
        object.relocations(section)?.try_for_each(
            #[inline(always)]
            |raw| {
                let meaning = meanings
                    .get(raw.symbol as usize)
                    .ok_or_else(|| bad_relocation(object, section, "names no symbol"))?;
                let value = |addend: i64| match *meaning {
                    Meaning::Address(address) => Some(address.wrapping_add_signed(addend)),
                    Meaning::Strings(map, offset) => map.translate(u64::from(offset).wrapping_add_signed(addend)),
                    Meaning::Moved(section) => layout.address_of_input(Spot::within(section, addend as u64)),
                    Meaning::Dead => None,
                };
                let field = bytes.get_mut(raw.offset as usize..).unwrap_or_default();
                if Some(raw.kind) == whole_word
                    && let Some(word) = field.first_chunk_mut::<4>()
                {
                    let addend = raw.addend.unwrap_or(i32::from_le_bytes(*word).into());
                    *word = (value(addend).unwrap_or(tombstone) as u32).to_le_bytes();
                    return Ok(());
                }
                let kind = target.meaning_of(raw.kind, layout.program.options);
                let usage = target.debug_use(kind).ok_or_else(|| target.unsupported(raw.kind, section, object))?;
                if target.width_of(kind).is_none_or(|width| width > field.len()) {
                    return Err(bad_relocation(object, section, "lies outside it"));
                }
                let value = value(raw.addend.unwrap_or_else(|| target.implicit_addend(kind, field)));
                let value = match (usage, value) {
                    (DebugUse::Address, None) => tombstone,
                    (_, None) => 0,
                    (DebugUse::Address | DebugUse::Difference, Some(value)) => value,
                    (DebugUse::Distance, Some(value)) => value.wrapping_sub(layout.address_in(id, raw.offset)),
                    (DebugUse::ThreadOffset, Some(value)) => {
                        value.wrapping_sub(layout.thread_block().map_or(0, |block| block.start))
                    }
                    (DebugUse::StaticOffset, Some(value)) => value.wrapping_sub(
                        layout.program.spot_in(object, raw.symbol).map_or(0, |(spot, _)| layout.static_base(spot)),
                    ),
                };
                target.write_debug(kind, field, value);
                Ok(())
            },
        )
    }

    /// The address that dead code is given. In a list, 0 would end it and the highest would set its base.
    fn tombstone(&self, section: &[u8]) -> u64 {
        let is_list = section == b".debug_loc" || section == b".debug_ranges";
        match (self.has_low_code, is_list) {
            (true, true) => u64::MAX - 1,
            (true, false) => u64::MAX,
            (false, _) => is_list.into(),
        }
    }
}

/// The size of each output section in the file, once its strings are merged.
pub(super) fn sizes(layout: &Layout, strings: &DebugStrings) -> IndexVec<OutputId, u64> {
    let merged = |id| strings.outputs.get(&id).map(|runs| runs.iter().map(|run| run.len() as u64).sum());
    layout.addresses.outputs.iter_enumerated().map(|(id, placed)| merged(id).unwrap_or(placed.size)).collect()
}
