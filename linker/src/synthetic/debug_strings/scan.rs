//! Finds and digests strings. Unlike the merge, any thread can do that for any piece of an input.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::ids::SectionId;
use crate::input::{Expander, Section, Status, zeros};
use crate::parallel;
use crate::resolve::Program;

/// A multiple of the 64 bytes of a mask.
const PIECE: usize = 64 << 10;
/// The work of collecting the garbage among sections, for each, in the units of `parallel::threads_for`.
const SECTION_WEIGHT: usize = 16;

/// The strings that end in a part of an input.
pub(super) struct Piece<'a> {
    pub section: SectionId,
    /// The whole input, as its file has it.
    pub bytes: &'a [u8],
    pub range: Range<usize>,
    progress: Mutex<Progress>,
}

/// Whichever thread comes first scans a piece.
enum Progress {
    Unread,
    Scanned(Scan),
    Merged,
}

#[derive(Default)]
pub(super) struct Scan {
    /// For each 64 bytes, a bit for each that ends a string.
    pub ends: Vec<u64>,
    /// Where the first string starts in the input.
    pub start: usize,
    /// Each string's digest and end.
    pub strings: Vec<(Digest, u32)>,
    /// The contents of a compressed input.
    pub expanded: Option<Vec<u8>>,
}

/// Pieces that were scanned before it was known whether they are live.
#[derive(Default)]
pub struct EarlyScans(HashMap<(SectionId, usize), Scan>);

pub(super) fn holds_strings(section: &Section) -> bool {
    let (shape, is_plain) = (section.shape, section.status == Status::Debug && section.relocation_index == 0);
    let is_ended = || section.codec.is_some() || section.bytes.last().is_none_or(|&last| last == 0);
    is_plain && shape.is_mergeable() && shape.is_strings() && shape.entry_size == 1 && is_ended()
}

/// A compressed input is one piece.
fn ranges(section: &Section) -> impl Iterator<Item = Range<usize>> + use<> {
    let size = section.size as usize;
    let step = if section.codec.is_some() { size } else { PIECE };
    (0..size.max(1)).step_by(step).map(move |start| start..size.min(start + step))
}

/// Runs `work`. In a large link a second thread spends that time on the first large inputs, which are seldom dead.
pub fn scanning_meanwhile<T>(program: &Program, work: impl FnOnce() -> T) -> (T, EarlyScans) {
    let weight = if program.options.strip_debug { 0 } else { SECTION_WEIGHT * program.sections.len() };
    let mut scans = HashMap::default();
    let result = parallel::meanwhile(parallel::threads_for(program.options, weight), work, |wanted| {
        let inputs = program.sections.iter_enumerated().take_while(|_| wanted.still());
        let inputs = inputs.filter(|(_, section)| section.bytes.len() >= PIECE / 4 && section.codec.is_none());
        for (id, section) in inputs.filter(|(_, section)| holds_strings(section)) {
            let pieces = ranges(section).take_while(|_| wanted.still());
            scans.extend(pieces.map(|range| ((id, range.start), Scan::of(section.bytes, range))));
        }
    });
    (result, EarlyScans(scans))
}

impl EarlyScans {
    /// Cuts an input into pieces.
    pub(super) fn pieces<'a>(
        &mut self,
        section: SectionId,
        input: &Section<'a>,
    ) -> impl Iterator<Item = Piece<'a>> + use<'_, 'a> {
        let bytes = input.bytes;
        ranges(input).map(move |range| {
            let progress = self.0.remove(&(section, range.start)).map_or(Progress::Unread, Progress::Scanned);
            Piece { section, bytes, range, progress: progress.into() }
        })
    }
}

impl Piece<'_> {
    /// Scans it for another thread. Returns whether that thread has yet to come to it.
    pub fn scan_ahead(&self) -> bool {
        let Ok(mut progress) = self.progress.try_lock() else { return false };
        if let Progress::Unread = *progress {
            *progress = Progress::Scanned(Scan::of(self.bytes, self.range.clone()));
        }
        !matches!(*progress, Progress::Merged)
    }

    /// Scans it, after expanding it if it is compressed.
    pub fn expand(&self, program: &Program, expander: &mut Expander) -> Result<(), Diagnostic> {
        let section = &program.sections[self.section];
        if section.codec.is_none() {
            self.scan_ahead();
            return Ok(());
        }
        let text = expander.contents(section).filter(|text| text.ends_with(&[0]));
        let text = text.ok_or_else(|| program.objects[section.object].cannot_expand(section))?;
        let scan = Scan::of(&text, self.range.clone());
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) =
            Progress::Scanned(Scan { expanded: Some(text), ..scan });
        Ok(())
    }

    /// Puts its scan in the place of another, whose room it may use.
    pub fn take_scan(&self, scan: &mut Scan) {
        match self.progress.lock().map(|mut progress| std::mem::replace(&mut *progress, Progress::Merged)) {
            Ok(Progress::Scanned(ready)) => *scan = ready,
            _ => scan.fill(self.bytes, self.range.clone()),
        }
    }
}

impl Scan {
    fn of(bytes: &[u8], range: Range<usize>) -> Self {
        let mut scan = Self::default();
        scan.fill(bytes, range);
        scan
    }

    fn fill(&mut self, bytes: &[u8], range: Range<usize>) {
        self.expanded = None;
        self.ends.clear();
        self.ends.extend(zeros::masks(&bytes[range.clone()]));
        let count = self.ends.iter().map(|ends| ends.count_ones() as usize).sum();
        // Each piece inside one long string would search all that lies before it.
        let before = if count == 0 { &[] } else { &bytes[..range.start] };
        self.start = memchr::memrchr(0, before).map_or(0, |zero| zero + 1);
        self.strings.clear();
        self.strings.reserve(count);
        let mut start = self.start;
        for zero in zeros::positions(self.ends.iter().copied()).map(|position| range.start + position) {
            self.strings.push((Digest::of(&bytes[start..zero]), zero as u32 + 1));
            start = zero + 1;
        }
    }
}
