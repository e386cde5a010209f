//! A device at reset, as the caller describes it.

use std::ops::Range;

use firmld_isa::instruction::Decoder;

/// Bytes that memory holds at reset.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    /// Where they lie.
    pub address: u64,
    /// The bytes.
    pub bytes: &'a [u8],
    /// Whether they lie in flash, which a store does not change.
    pub is_flash: bool,
    /// Whether they are code that is not writable.
    pub is_code: bool,
}

impl<'a> Stored<'a> {
    #[inline]
    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }

    /// Its bytes from an address on, or none if that lies outside it.
    #[inline]
    pub(super) fn from(&self, address: u64) -> &'a [u8] {
        usize::try_from(address.wrapping_sub(self.address)).ok().and_then(|at| self.bytes.get(at..)).unwrap_or_default()
    }
}

/// A device at reset.
#[derive(Clone)]
pub struct Device<'a> {
    /// Its instruction set.
    pub decoder: Decoder,
    /// The image.
    pub contents: Vec<Stored<'a>>,
    /// The addresses that keep what is stored there.
    pub ram: Vec<Range<u64>>,
    /// The code that has to be copied before it can run.
    pub copied_code: Vec<Range<u64>>,
    /// Whether any unaligned access may fault, and not only one of several registers.
    pub needs_alignment: bool,
    /// The first instruction.
    pub entry: u64,
    /// The stack pointer, if the core loads it.
    pub stack_pointer: Option<u64>,
}

impl Device<'_> {
    pub(super) fn has_ram_at(&self, address: u64) -> bool {
        self.ram.iter().any(|range| range.contains(&address))
    }
}
