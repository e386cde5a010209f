//! The contents of the device's memory, with a journal that can undo any write.
//!
//! There are three layers, so that neither loading the image nor zeroing megabytes costs time. Code and flash are read
//! where they lie in the image. Above nothing lie *spans*: ranges that the image or a whole loop has filled. Above those
//! lie the words that single instructions have stored. All else is unknown.

use std::collections::BTreeMap;
use std::ops::Range;

use firmld_isa::execute::Value;

use super::Stored;

/// What fills a span.
#[derive(Clone, Copy)]
pub(super) enum Filling<'a> {
    Bytes(&'a [u8]),
    /// The same word at every aligned address.
    Pattern([u8; 4]),
    Unknown,
}

/// The device's memory.
pub struct Memory<'a> {
    /// What no store changes, sorted by address.
    constant: Vec<Stored<'a>>,
    /// A later one covers an earlier one.
    spans: Vec<(Range<u64>, Filling<'a>)>,
    /// By their addresses, which are multiples of 4.
    words: BTreeMap<u64, Value>,
    /// The earlier value of each word that was changed.
    journal: Vec<(u64, Option<Value>)>,
}

/// A state that memory can go back to. Two marks are equal if nothing has changed between them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mark(usize, usize);

impl<'a> Memory<'a> {
    pub(super) fn new(contents: &[Stored<'a>]) -> Self {
        let (mut constant, changing): (Vec<_>, Vec<_>) = contents.iter().partition(|own| own.is_flash || own.is_code);
        constant.sort_by_key(|stored: &Stored| stored.address);
        let spans = changing.iter().map(|stored: &Stored<'a>| (stored.range(), Filling::Bytes(stored.bytes))).collect();
        Self { constant, spans, words: BTreeMap::new(), journal: Vec::new() }
    }

    /// The code or flash that holds an address.
    #[inline]
    pub(super) fn constant_at(&self, address: u64) -> Option<Stored<'a>> {
        let index = self.constant.partition_point(|stored| stored.address <= address).checked_sub(1)?;
        Some(self.constant[index]).filter(|stored| stored.range().contains(&address))
    }

    /// The little-endian number in up to 8 bytes.
    #[inline]
    pub fn read(&self, address: u64, size: u8) -> Value {
        let width = 8 * u32::from(size);
        if let Some(bytes) = self.constant_at(address).and_then(|own| own.from(address).get(..size.into())) {
            return Value::known(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)));
        }
        let offset = address % 4;
        if offset + u64::from(size) <= 4 {
            return self.word(address - offset).rearranged(|bits| bits >> (8 * offset)).truncated(width);
        }
        let halves = [address, address.wrapping_add(u64::from(size / 2))].map(|half| self.read(half, size / 2));
        joined(halves[0], halves[1].rearranged(|bits| bits << (width / 2)))
    }

    fn word(&self, address: u64) -> Value {
        self.words.get(&address).copied().unwrap_or_else(|| {
            let bytes = (0..4).map(|index| self.byte_below(address + index).rearranged(|bits| bits << (8 * index)));
            bytes.fold(Value::known(0), joined)
        })
    }

    /// A byte as it is without the stored words.
    fn byte_below(&self, address: u64) -> Value {
        let byte = match self.spans.iter().rfind(|span| span.0.contains(&address)) {
            Some((range, Filling::Bytes(bytes))) => Some(bytes[(address - range.start) as usize]),
            Some((_, Filling::Pattern(pattern))) => Some(pattern[address as usize % 4]),
            Some((_, Filling::Unknown)) => None,
            None => self.constant_at(address).map(|stored| stored.from(address)[0]),
        };
        Value::from(byte.map(u64::from)).truncated(8)
    }

    pub(super) fn write(&mut self, address: u64, size: u8, value: Value) {
        let (offset, width) = (address % 4, 8 * u32::from(size));
        if offset + u64::from(size) > 4 {
            self.write(address, size / 2, value);
            return self.write(
                address.wrapping_add(u64::from(size / 2)),
                size / 2,
                value.rearranged(|bits| bits >> (width / 2)),
            );
        }
        let mut word = value.truncated(width).rearranged(|bits| bits << (8 * offset));
        if size != 4 {
            let kept = !(((1 << width) - 1) << (8 * offset));
            word = joined(word, self.word(address - offset).rearranged(|bits| bits & kept));
        }
        let old = self.words.insert(address - offset, word);
        if old != Some(word) {
            self.journal.push((address - offset, old));
        }
    }

    /// What a range holds, if one span or one piece of the image says it all.
    pub(super) fn filling(&self, range: &Range<u64>) -> Option<Filling<'a>> {
        let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
        if self.words.range(range.start & !3..range.end).next().is_some() {
            return None;
        }
        let constant = self.constant.iter().map(|stored| (stored.range(), Filling::Bytes(stored.bytes)));
        match constant.chain(self.spans.iter().rev().cloned()).find(|span| overlaps(&span.0)) {
            None => Some(Filling::Unknown),
            Some((whole, Filling::Bytes(bytes))) => {
                let start = range.start.checked_sub(whole.start)? as usize;
                bytes.get(start..)?.get(..(range.end - range.start) as usize).map(Filling::Bytes)
            }
            Some(_) => None,
        }
    }

    pub(super) fn fill(&mut self, range: Range<u64>, filling: Filling<'a>) {
        self.spans.push((range.clone(), filling));
        let covered: Vec<_> = self.words.range(range.start & !3..range.end).map(|word| *word.0).collect();
        for word in covered {
            if range.start <= word && word + 4 <= range.end {
                self.journal.push((word, self.words.remove(&word)));
            } else {
                for address in (word..word + 4).filter(|address| range.contains(address)) {
                    self.write(address, 1, self.byte_below(address));
                }
            }
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.spans.len(), self.journal.len())
    }

    pub(super) fn undo(&mut self, Mark(spans, journal): Mark) {
        self.spans.truncate(spans);
        for (address, old) in self.journal.drain(journal..).rev() {
            match old {
                Some(old) => self.words.insert(address, old),
                None => self.words.remove(&address),
            };
        }
    }
}

/// Two values whose bits do not overlap, as one.
fn joined(one: Value, other: Value) -> Value {
    let [least, most] = [0, 1].map(|side| one.extremes()[side] | other.extremes()[side]);
    Value::partly(least, least ^ most)
}
