//! Finds and digests strings. Unlike the merge, any thread can do that for any piece of an input.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::used;
use crate::base::diagnostic::Diagnostic;
use crate::base::digest::Digest;
use crate::base::ids::SectionId;
use crate::base::parallel;
use crate::base::ranks::BLOCK;
use crate::model::contents::Contents;
use crate::model::input::{Expander, InputSection, Status, string_at, zeros};
use crate::model::program::Program;

/// The size of a piece. It must be a multiple of the 64 bytes that one word of `Scan::ends` covers.
const PIECE: usize = 64 << 10;
/// The cost of garbage collection for each section, in the units of `parallel::threads_for`.
const SECTION_WEIGHT: usize = 16;

/// The strings that end in a part of an input.
pub(super) struct Piece<'a> {
    pub section: SectionId,
    /// The whole input, as its file has it.
    pub bytes: &'a [u8],
    pub range: Range<usize>,
    pub reading: Reading,
    progress: Mutex<Progress>,
}

/// How an input's strings are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    /// Directly from the input file.
    InPlace,
    /// From a decompressed copy.
    Expanded,
    /// Those that a relocation names are copied, and the others dropped.
    UsedOnly,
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
    /// The strings, unless they are read in place. Their ends then count from its start.
    pub copy: Option<Vec<u8>>,
}

/// Pieces that were scanned before it was known whether they are live.
#[derive(Default)]
pub(crate) struct EarlyScans(HashMap<(SectionId, usize), Scan>);

pub(super) fn holds_strings(section: &InputSection) -> bool {
    let (shape, is_plain) = (section.shape, section.status == Status::Debug && section.relocation_index == 0);
    let is_ended = || section.codec.is_some() || section.bytes.last().is_none_or(|&last| last == 0);
    is_plain && shape.is_mergeable() && shape.is_strings() && shape.entry_size == 1 && is_ended()
}

impl Reading {
    pub(super) fn of(program: &Program, id: SectionId) -> Self {
        match program.sections[id].codec {
            _ if used::is_mostly_unused(program, id) => Self::UsedOnly,
            Some(_) => Self::Expanded,
            None => Self::InPlace,
        }
    }

    /// An input that is copied is one piece.
    fn ranges(self, section: &InputSection) -> impl Iterator<Item = Range<usize>> + use<> {
        let size = section.size as usize;
        let step = if self == Self::InPlace { PIECE } else { size };
        (0..size.max(1)).step_by(step).map(move |start| start..size.min(start + step))
    }
}

/// Runs `work`, which is garbage collection. In a large link, a second thread meanwhile scans the large string
/// sections. They are seldom dead, so that effort is seldom wasted.
pub(crate) fn scanning_meanwhile<T>(program: &Program, work: impl FnOnce() -> T) -> (T, EarlyScans) {
    let weight = if program.options.strip_debug { 0 } else { SECTION_WEIGHT * program.sections.len() };
    let mut scans = HashMap::default();
    let result = parallel::meanwhile(parallel::threads_for(program.options.threads, weight), work, |wanted| {
        let inputs = program.sections.iter_enumerated().take_while(|_| wanted.still());
        let inputs = inputs.filter(|(_, section)| section.bytes.len() >= PIECE / 4 && holds_strings(section));
        for (id, section) in inputs.filter(|&(id, _)| Reading::of(program, id) == Reading::InPlace) {
            let pieces = Reading::InPlace.ranges(section).take_while(|_| wanted.still());
            scans.extend(pieces.map(|range| ((id, range.start), Scan::of(section.bytes, range))));
        }
    });
    (result, EarlyScans(scans))
}

impl EarlyScans {
    /// Cuts an input into pieces.
    pub(super) fn add_pieces<'a>(
        &mut self,
        section: SectionId,
        input: &InputSection<'a>,
        reading: Reading,
        pieces: &mut Vec<Piece<'a>>,
    ) {
        pieces.extend(reading.ranges(input).map(|range| {
            let progress = self.0.remove(&(section, range.start)).map_or(Progress::Unread, Progress::Scanned);
            Piece { section, bytes: input.bytes, range, reading, progress: progress.into() }
        }));
    }
}

impl Piece<'_> {
    /// Scans it on behalf of the merging thread. Returns false once that thread has reached this piece.
    pub(super) fn scan_ahead(&self) -> bool {
        let Ok(mut progress) = self.progress.try_lock() else { return false };
        if let Progress::Unread = *progress {
            *progress = Progress::Scanned(Scan::of(self.bytes, self.range.clone()));
        }
        !matches!(*progress, Progress::Merged)
    }

    /// Scans it, however it is to be read.
    pub(super) fn read(
        &self,
        program: &Program,
        contents: &Contents,
        expander: &mut Expander,
    ) -> Result<(), Diagnostic> {
        if self.reading == Reading::InPlace {
            self.scan_ahead();
            return Ok(());
        }
        let section = &program.sections[self.section];
        let text = expander.contents(section).filter(|text| text.last().is_none_or(|&last| last == 0));
        let text = text.ok_or_else(|| program.objects[section.object].cannot_expand(section))?;
        let scan = if self.reading == Reading::UsedOnly {
            Scan::of_used(&text, &used::offsets_in_use(program, contents, self.section))
        } else {
            let scan = Scan::of(&text, self.range.clone());
            Scan { copy: Some(text.into_owned()), ..scan }
        };
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) = Progress::Scanned(scan);
        Ok(())
    }

    /// Stores the piece's scan in `scan`. If no thread has scanned it yet, that is done now, in the buffers of `scan`.
    pub(super) fn take_scan(&self, scan: &mut Scan) {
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

    /// Takes the strings that these sorted offsets lie in, each from the first such offset on.
    fn of_used(bytes: &[u8], offsets: &[u32]) -> Self {
        let mut scan = Self { ends: vec![0; bytes.len().div_ceil(BLOCK)], ..Self::default() };
        let (mut copy, mut end) = (Vec::new(), 0);
        for start in offsets.iter().map(|&offset| offset as usize) {
            let Some(string) = (start >= end).then(|| string_at(bytes, start)).flatten() else { continue };
            end = start + string.len() + 1;
            copy.extend_from_slice(&bytes[start..end]);
            scan.ends[(end - 1) / BLOCK] |= 1 << ((end - 1) % BLOCK);
            scan.strings.push((Digest::of(string), copy.len() as u32));
        }
        Self { copy: Some(copy), ..scan }
    }

    fn fill(&mut self, bytes: &[u8], range: Range<usize>) {
        self.copy = None;
        self.ends.clear();
        self.ends.extend(zeros::masks(&bytes[range.clone()]));
        let count = self.ends.iter().map(|ends| ends.count_ones() as usize).sum();
        // The first string may start in an earlier piece. If no string ends in this piece, the search for that start is
        // skipped, or one very long string would take quadratic time.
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
