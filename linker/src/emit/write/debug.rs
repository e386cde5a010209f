//! Copies debug sections, which hold most of a link's bytes, straight to their places in the file.

use std::borrow::Cow;
use std::ops::Range;

use super::debug_relocations::Relocator;
use super::debug_symbols::ValueTables;
use super::streams::{Sink, Streams};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{IndexVec, ObjectId, OutputId, SectionId};
use crate::base::parallel;
use crate::emit::shrunk_debug;
use crate::layout::Layout;
use crate::model::input::{Relocations, Status};
use crate::passes::synthetic::debug_strings::DebugStrings;

/// How much work one job takes, in the units of `parallel::threads_for`.
const JOB_WEIGHT: usize = 32 << 10;
/// How many times as long debug information takes if `shrunk_debug` has to correct it.
const CORRECTION_COST: usize = 4;
/// Larger sections are relocated in pieces.
const PIECE: usize = 32 << 10;

enum Job<'j> {
    /// Sections, and whether the last of them is its object's last.
    Sections(&'j [SectionId], bool),
    Strings(OutputId, &'j [Cow<'j, [u8]>]),
}

struct Writer<'j> {
    layout: &'j Layout<'j>,
    relocator: Relocator<'j>,
    streams: Streams<'j>,
    /// The corrections for the latest object.
    patches: (Option<ObjectId>, shrunk_debug::Patches),
}

/// Passes every live debug section to `sink`.
pub(super) fn write_debug(layout: &Layout, strings: &DebugStrings, sink: Sink) -> Result<(), Diagnostic> {
    let program = layout.program;
    let mut outputs: Vec<_> = strings.outputs.iter().collect();
    outputs.sort_unstable_by_key(|output| output.0);
    let mut jobs: Vec<_> = outputs.into_iter().map(|(id, runs)| Job::Strings(*id, runs)).collect();
    let is_copied = |&id: &SectionId| {
        let is_written = |output| layout.shape_of(output).has_bytes() && !strings.outputs.contains_key(&output);
        program.sections[id].status == Status::Debug && layout.output_of[id].is_some_and(is_written)
    };
    let sections: Vec<_> = layout.contents.live().filter(is_copied).collect();
    let (mut start, mut size, mut total) = (0, 0, 0);
    for (index, &id) in sections.iter().enumerate() {
        let (section, next) = (&program.sections[id], sections.get(index + 1));
        size += section.bytes.len() / 2 * if program.options.optimize_size { CORRECTION_COST } else { 1 };
        // Jobs normally end with an object. Threads that share one may have to wait for its table of symbol values, so
        // only a large object is split.
        let ends_object = next.is_none_or(|&next| program.sections[next].object != section.object);
        let may_end = ends_object || (size >= 2 * JOB_WEIGHT && !program.options.optimize_size);
        if next.is_none() || (size >= JOB_WEIGHT && may_end) {
            jobs.push(Job::Sections(&sections[start..=index], ends_object));
            (start, total, size) = (index + 1, total + size, 0);
        }
    }
    let tables = ValueTables::new(layout, strings);
    let start = || Writer {
        layout,
        relocator: Relocator::new(&tables),
        streams: Streams::new(sink),
        patches: Default::default(),
    };
    let threads = parallel::threads_for(program.options.threads, total);
    parallel::in_runs(threads, &jobs, start, Writer::run, |writer| writer.streams.finish())
}

impl Writer<'_> {
    fn run(&mut self, job: &Job) -> Result<(), Diagnostic> {
        match job {
            Job::Sections(sections, ends_object) => {
                sections.iter().try_for_each(|&section| self.write_section(section))?;
                // Releasing each object after its last section keeps the link's peak memory down.
                if let Some(&last) = sections.last().filter(|_| *ends_object) {
                    let program = self.layout.program;
                    program.release(program.object_of(last).bytes);
                }
                Ok(())
            }
            Job::Strings(output, runs) => {
                let mut offset = 0;
                for piece in runs.iter().flat_map(|run| run.chunks(PIECE)) {
                    self.streams.write((*output, offset), piece, |_| Ok(()))?;
                    offset += piece.len() as u64;
                }
                Ok(())
            }
        }
    }

    fn write_section(&mut self, id: SectionId) -> Result<(), Diagnostic> {
        let (layout, section) = (self.layout, &self.layout.program.sections[id]);
        let (object, patches) = &mut self.patches;
        if object.replace(section.object) != Some(section.object) {
            *patches = shrunk_debug::patches(layout, &layout.program.objects[section.object]);
        }
        let output = layout.output_of[id].expect("a live section has an output section");
        let offset = layout.addresses.sections[id].wrapping_sub(layout.addresses.outputs[output].address);
        let relocations = layout.program.objects[section.object].relocations(section)?;
        let has_patches = patches.contains_key(&id);
        // Relocations need not be sorted. If one then misses its piece, the section is written again.
        if section.bytes.len() > PIECE && !has_patches && self.write_pieces(id, relocations, (output, offset)).is_ok() {
            layout.program.release(relocations.bytes());
            return Ok(());
        }
        let patches = self.patches.1.get(&id);
        self.streams.write((output, offset), section.bytes, |bytes| {
            self.relocator.relocate(id, relocations, (0, bytes))?;
            patches.into_iter().flatten().for_each(|patch| patch.apply(bytes));
            Ok(())
        })
    }

    /// Writes a large section in pieces that stay in the cache.
    fn write_pieces(
        &mut self,
        id: SectionId,
        mut rest: Relocations,
        (output, offset): (OutputId, u64),
    ) -> Result<(), Diagnostic> {
        let (bytes, mut start) = (self.layout.program.sections[id].bytes, 0);
        while start < bytes.len() {
            let (own, end) = next_piece(&mut rest, start..bytes.len());
            let relocate = |copy: &mut [u8]| self.relocator.relocate(id, own, (start as u64, copy));
            self.streams.write((output, offset + start as u64), &bytes[start..end], relocate)?;
            start = end;
        }
        Ok(())
    }
}

/// Chooses the next piece of a section, at the start of `bytes`. Returns its end and its relocations, which are removed
/// from `rest`. A piece ends where a relocated field starts, so that no field is cut in two.
fn next_piece<'a>(rest: &mut Relocations<'a>, bytes: Range<usize>) -> (Relocations<'a>, usize) {
    let aim = bytes.start + PIECE * 7 / 8;
    let (own, later) = rest.split_at(rest.count_before(aim as u64));
    let (own, later, end) = match later.first().map(|next| next.offset as usize) {
        Some(next) if (aim..bytes.end).contains(&next) => (own, later, next),
        None if own.count() == 0 => (own, later, aim.min(bytes.end)),
        _ => (*rest, rest.split_at(usize::MAX).1, bytes.end),
    };
    *rest = later;
    (own, end)
}

/// The size of each output section in the file, once its strings are merged.
pub(super) fn sizes(layout: &Layout, strings: &DebugStrings) -> IndexVec<OutputId, u64> {
    layout.addresses.outputs.iter_enumerated().map(|(id, placed)| strings.size_of(id).unwrap_or(placed.size)).collect()
}
