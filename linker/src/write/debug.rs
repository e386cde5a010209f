//! Copies debug sections, which hold most of a link's bytes, straight to their places in the file.

use std::ops::Range;

use super::debug_relocations::Relocator;
use super::streams::{Sink, Streams};
use crate::diagnostic::Diagnostic;
use crate::ids::{IndexVec, OutputId, SectionId};
use crate::input::{Object, Status};
use crate::layout::Layout;
use crate::parallel;
use crate::size::code::dwarf;
use crate::synthetic::debug_strings::DebugStrings;

/// How much work one job takes, in the units of `parallel::threads_for`.
const JOB_WEIGHT: usize = 64 << 10;
/// Debug information takes so many times as long if it has to be corrected.
const CORRECTION_COST: usize = 8;

enum Job<'j> {
    Objects(Range<usize>),
    Strings(OutputId, &'j [&'j [u8]]),
}

struct Writer<'j> {
    layout: &'j Layout<'j>,
    strings: &'j DebugStrings<'j>,
    relocator: Relocator<'j>,
    streams: Streams<'j>,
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
    let start = || Writer { layout, strings, relocator: Relocator::new(layout, strings), streams: Streams::new(sink) };
    let threads = parallel::threads_for(program.options, total);
    parallel::in_runs(threads, &jobs, start, Writer::run, |writer| writer.streams.finish())
}

fn live_debug_sections(layout: &Layout, object: &Object) -> impl Iterator<Item = SectionId> {
    object
        .section_ids()
        .filter(|&id| layout.contents.is_live(id) && layout.program.sections[id].status == Status::Debug)
}

impl Writer<'_> {
    fn run(&mut self, job: &Job) -> Result<(), Diagnostic> {
        match job {
            Job::Objects(range) => {
                self.layout.program.objects.raw[range.clone()].iter().try_for_each(|object| self.write_object(object))
            }
            Job::Strings(output, runs) => {
                let mut end = 0;
                runs.iter().flat_map(|run| run.chunks(JOB_WEIGHT)).try_for_each(|run| {
                    end += run.len();
                    self.streams.write((*output, (end - run.len()) as u64), run, |_| Ok(()))
                })
            }
        }
    }

    fn write_object(&mut self, object: &Object) -> Result<(), Diagnostic> {
        let layout = self.layout;
        let patches = dwarf::patches(layout, object);
        for section in live_debug_sections(layout, object) {
            let output = layout.homes[section].expect("a live section has a home");
            if self.strings.outputs.contains_key(&output) || !layout.shape_of(output).has_bytes() {
                continue;
            }
            let offset = layout.addresses.sections[section].wrapping_sub(layout.addresses.outputs[output].address);
            self.streams.write((output, offset), layout.program.sections[section].bytes, |bytes| {
                self.relocator.relocate(section, bytes)?;
                let own = patches[patches.partition_point(|patch| patch.section < section)..].iter();
                own.take_while(|patch| patch.section == section).for_each(|patch| patch.apply(bytes));
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The size of each output section in the file, once its strings are merged.
pub(super) fn sizes(layout: &Layout, strings: &DebugStrings) -> IndexVec<OutputId, u64> {
    let merged = |id| strings.outputs.get(&id).map(|runs| runs.iter().map(|run| run.len() as u64).sum());
    layout.addresses.outputs.iter_enumerated().map(|(id, placed)| merged(id).unwrap_or(placed.size)).collect()
}
