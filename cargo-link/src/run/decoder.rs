//! Decodes defmt frames that may come from any of several images.
//!
//! A frame starts with the number of its string, and does not name its image. The linker gives each partition numbers
//! of its own, so one image's table knows the frame. Images that keep their scripts all count from 1. A frame of theirs
//! may then have several readings, and each is shown, since nothing says which is right.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use defmt_decoder::{DecodeError, Encoding, Frame, Table};

use super::rzcobs;

/// The defmt tables of the images that run.
pub struct Decoder {
    /// Each table, with its image's name if there are several images.
    tables: Vec<(Option<String>, Table)>,
    /// The encoding that they share.
    pub encoding: Encoding,
}

/// A frame, as one image's table reads it.
pub struct Reading<'t> {
    /// What to print before it.
    pub label: String,
    /// The frame.
    pub frame: Frame<'t>,
}

impl Decoder {
    /// The decoder for these ELF files, unless none uses defmt.
    pub fn of(elves: &[&Path]) -> Result<Option<Self>> {
        let mut tables = Vec::new();
        for path in elves {
            let parse = || Table::parse(&fs::read(path)?);
            let table = parse().with_context(|| format!("cannot read the defmt table of {}", path.display()))?;
            let name = path.file_name().filter(|_| elves.len() > 1).map(|name| name.to_string_lossy().into_owned());
            tables.extend(table.map(|table| (name, table)));
        }
        let Some(encoding) = tables.first().map(|(_, table)| table.encoding()) else { return Ok(None) };
        if tables.iter().any(|(_, table)| table.encoding() != encoding) {
            bail!(
                "the images encode their defmt logs differently\nhelp: give all or none defmt's `encoding-raw` feature"
            );
        }
        Ok(Some(Self { tables, encoding }))
    }

    /// The longest rzCOBS frame that ends `run`: where it starts, and its readings.
    pub fn last_frame(&self, run: &[u8]) -> Option<(usize, Vec<Reading<'_>>)> {
        let decoded = self.tables.iter().filter_map(|(name, table)| Some((name, rzcobs::last_frame(table, run)?)));
        let decoded: Vec<_> = decoded.collect();
        let start = decoded.iter().map(|(_, (start, _))| *start).min()?;
        let longest = decoded.into_iter().filter(|(_, (own, _))| *own == start);
        Some((start, label(longest.map(|(name, (_, frame))| (name, frame)).collect())))
    }

    /// The raw frame that starts `bytes`: its readings, and the length of the shortest.
    pub fn first_frame(&self, bytes: &[u8]) -> Result<(Vec<Reading<'_>>, usize), DecodeError> {
        let (mut frames, mut shortest, mut error) = (Vec::new(), usize::MAX, DecodeError::Malformed);
        for (name, table) in &self.tables {
            match table.decode(bytes) {
                Ok((frame, length)) => {
                    frames.push((name, frame));
                    shortest = shortest.min(length);
                }
                Err(DecodeError::UnexpectedEof) => error = DecodeError::UnexpectedEof,
                Err(DecodeError::Malformed) => {}
            }
        }
        if frames.is_empty() { Err(error) } else { Ok((label(frames), shortest)) }
    }
}

fn label<'t>(frames: Vec<(&Option<String>, Frame<'t>)>) -> Vec<Reading<'t>> {
    let doubt = if frames.len() > 1 { "?" } else { "" };
    let label = |name: &Option<String>| name.as_ref().map_or(String::new(), |name| format!("[{name}{doubt}] "));
    frames.into_iter().map(|(name, frame)| Reading { label: label(name), frame }).collect()
}
