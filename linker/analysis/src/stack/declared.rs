//! The frame sizes that the compiler states, in CFI or `.stack_sizes`.

use std::collections::HashMap;

use anyhow::{Context, Result};
use gimli::{BaseAddresses, CfaRule, CieOrFde, EndianSlice, LittleEndian, Reader, UnwindContext, UnwindSection};
use object::{CompressionFormat, Object, ObjectSection};
use serde::Serialize;

use super::code::Code;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Where a frame's size comes from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    StackSizes,
    Cfi,
    Code,
    /// The user.
    Declared,
}

/// A stated frame.
#[derive(Clone, Copy)]
pub struct Declared {
    pub size: u64,
    pub source: Source,
    /// CFI stops following the stack pointer once there is a frame pointer, and then gives only a part.
    pub is_whole: bool,
}

/// The frames by function.
pub type Frames = HashMap<u64, Declared>;

/// Compressed sections are not read: the code tells the same.
pub fn frames(code: &Code) -> Result<Frames> {
    let mut frames = Frames::new();
    for section in code.file.sections() {
        let name = section.name()?;
        let is_compressed = section.compressed_file_range()?.format != CompressionFormat::None;
        if is_compressed || ![".debug_frame", ".eh_frame", ".stack_sizes"].contains(&name) {
            continue;
        }
        let bytes = section.data()?;
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        match name {
            ".debug_frame" => {
                let mut table = gimli::DebugFrame::new(bytes, LittleEndian);
                table.set_address_size(code.word as u8);
                read_cfi(code, &table, &bases, &mut frames)
            }
            ".eh_frame" => {
                let mut table = gimli::EhFrame::new(bytes, LittleEndian);
                table.set_address_size(code.word as u8);
                read_cfi(code, &table, &bases, &mut frames)
            }
            _ => read_sizes(code, Slice::new(bytes, LittleEndian), &mut frames),
        }
        .with_context(|| format!("{name} is damaged"))?;
    }
    // Linkers point the entries of discarded functions at 0, where a real one may lie.
    frames.remove(&0);
    Ok(frames)
}

fn read_sizes(code: &Code, mut bytes: Slice, frames: &mut Frames) -> gimli::Result<()> {
    while !bytes.is_empty() {
        let (address, size) = (bytes.read_address(code.word as u8)?, bytes.read_uleb128()?);
        frames.insert(address & !1, Declared { size, source: Source::StackSizes, is_whole: true });
    }
    Ok(())
}

fn read_cfi<'a, S: UnwindSection<Slice<'a>>>(
    code: &Code,
    table: &S,
    bases: &BaseAddresses,
    frames: &mut Frames,
) -> gimli::Result<()> {
    let mut context = UnwindContext::new();
    let mut entries = table.entries(bases);
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(entry) = entry else { continue };
        let entry = entry.parse(S::cie_from_offset)?;
        let start = entry.initial_address() & !1;
        // In assembly one entry may span several entry points.
        if code.functions.get(&start).is_none_or(|function| function.range.end - start != entry.len()) {
            continue;
        }
        let mut frame = Declared { size: 0, source: Source::Cfi, is_whole: true };
        let mut read_rows = || -> gimli::Result<()> {
            let mut rows = entry.rows(table, bases, &mut context)?;
            while let Some(row) = rows.next_row()? {
                match *row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset }
                        if register.0 == u16::from(code.registers.stack) =>
                    {
                        frame.size = frame.size.max(offset.max(0) as u64);
                    }
                    _ => frame.is_whole = false,
                }
            }
            Ok(())
        };
        // The code still tells the frame of a function whose rules gimli does not know.
        if read_rows().is_ok() {
            frames.entry(start).or_insert(frame);
        }
    }
    Ok(())
}
