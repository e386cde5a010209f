//! Flat images, for the tools that flash them: raw bytes, Intel hex, S-records and UF2.

mod records;
mod uf2;

use firmld_isa::Arch;
use std::ops::Range;
use std::path::Path;

use super::write::Image;
use crate::base::diagnostic::Diagnostic;
use crate::base::names::grouped;
use crate::layout::Layout;
use crate::model::options::Options;
use crate::model::plan::Plan;

/// A raw image that spans more than this has sections in two far-apart memories.
const WIDEST_BINARY: u64 = 256 << 20;

/// A file format other than ELF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The bytes from the lowest load address to the highest.
    Binary,
    /// Intel hex.
    Ihex,
    /// Motorola S-records.
    Srec,
    /// The USB flashing format.
    Uf2,
}

impl Format {
    const ALL: [Self; 4] = [Self::Binary, Self::Ihex, Self::Srec, Self::Uf2];
    /// The formats, as `--oformat` spells them.
    pub const NAMES: [&str; 4] = ["binary", "ihex", "srec", "uf2"];

    /// The format of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().position(|known| *known == name).map(|index| Self::ALL[index])
    }

    /// The extensions of its files, the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Binary => &["bin"],
            Self::Ihex => &["hex", "ihex"],
            Self::Srec => &["srec", "s19", "s28", "s37", "mot"],
            Self::Uf2 => &["uf2"],
        }
    }

    /// The format that a file's extension stands for, in any case.
    pub fn of_file(path: &Path) -> Result<Self, Diagnostic> {
        let own = path.extension().unwrap_or_default();
        let is_own = |format: &Self| format.extensions().iter().any(|known| own.eq_ignore_ascii_case(known));
        Self::ALL.into_iter().find(is_own).ok_or_else(|| {
            Diagnostic::error("option", format!("the name {} says no format of flat image", path.display()))
                .help("end it in .bin, .hex, .srec or .uf2")
        })
    }

    /// The format that the options or a script ask for; none for ELF.
    pub fn requested(options: &Options, plan: &Plan, arch: Arch) -> Result<Option<Self>, Diagnostic> {
        let from_script = plan.output_format.map(|name| (name.text.as_str(), name.span));
        let given = options.output_format.as_deref().map(|name| (name, Default::default()));
        match given.or(from_script) {
            Some((name, span)) if name != "elf" && Arch::of_format(name) != Some(arch) => {
                Self::named(name).map(Some).ok_or_else(|| {
                    Diagnostic::error("unsupported", format!("the output format `{name}` is not supported for {arch}"))
                        .at(span)
                        .note("the formats are elf, binary, ihex, srec and uf2")
                })
            }
            _ => Ok(None),
        }
    }
}

/// What is flashed.
#[derive(Default)]
pub struct Flat<'a> {
    /// Each loaded section's load address and bytes, in address order.
    pub runs: Vec<(u64, &'a [u8])>,
    /// The entry address.
    pub entry: u64,
    /// The byte between sections, where the format cannot leave them out.
    pub gap_fill: u8,
    /// The number by which a UF2 bootloader knows its images.
    pub uf2_family: Option<u32>,
}

impl<'a> Flat<'a> {
    /// The loaded sections of an image.
    pub fn of(layout: &Layout, image: &'a Image) -> Self {
        let loaded = layout.outputs().filter(|&id| layout.shape_of(id).is_loaded() && !image.sections[id].is_empty());
        let mut runs: Vec<_> =
            loaded.map(|id| (layout.addresses.outputs[id].load_address, &image.sections[id][..])).collect();
        runs.sort_by_key(|run| run.0);
        let options = layout.program.options;
        Self { runs, entry: layout.entry().0, gap_fill: options.gap_fill.unwrap_or(0), uf2_family: options.uf2_family }
    }

    /// The file's bytes. S-records hold its `name`.
    pub fn encode(&self, format: Format, name: &str) -> Result<Vec<u8>, Diagnostic> {
        if format != Format::Binary && self.end().max(self.entry) > 1 << 32 {
            return Err(Diagnostic::error(
                "limit",
                "the image lies above 4 GiB, which only ELF and raw images can say",
            ));
        }
        Ok(match format {
            Format::Binary => self.binary()?,
            Format::Ihex => records::intel_hex(self),
            Format::Srec => records::s_records(self, name),
            Format::Uf2 => uf2::blocks(self),
        })
    }

    /// The warnings for a file that a flashing tool would misread or ignore.
    pub fn doubts(&self, format: Format, path: &Path) -> Vec<Diagnostic> {
        let mut doubts = Vec::new();
        if Format::of_file(path).is_ok_and(|named| named != format) {
            let message =
                format!("{} has the extension of another format, which a flashing tool may go by", path.display());
            doubts.push(Diagnostic::warning("output", message).help(format!("end it in .{}", format.extensions()[0])));
        }
        if format == Format::Uf2 && self.uf2_family.is_none() {
            let message = "this UF2 image names no family, and most bootloaders ignore such a file";
            let help = "set `image.uf2-family` in the board, or pass `--uf2-family=NUMBER` to firmld";
            doubts.push(Diagnostic::warning("output", message).help(help));
        }
        doubts
    }

    fn end(&self) -> u64 {
        self.runs.iter().map(|(address, bytes)| address.saturating_add(bytes.len() as u64)).max().unwrap_or(0)
    }

    fn binary(&self) -> Result<Vec<u8>, Diagnostic> {
        let (start, end) = (self.runs.first().map_or(0, |run| run.0), self.end());
        if end - start > WIDEST_BINARY {
            let message = format!("a raw image from {start:#x} to {end:#x} would take {} bytes", grouped(end - start));
            return Err(Diagnostic::error("limit", message).help("use ihex, srec or uf2, which leave gaps out"));
        }
        Ok(self.bytes_in(start..end))
    }

    /// What flash holds in a range.
    pub(crate) fn bytes_in(&self, range: Range<u64>) -> Vec<u8> {
        let mut all = vec![self.gap_fill; (range.end - range.start) as usize];
        for &(address, bytes) in &self.runs {
            let (from, to) = (address.max(range.start), range.end.min(address.saturating_add(bytes.len() as u64)));
            if from < to {
                let part = &bytes[(from - address) as usize..(to - address) as usize];
                all[(from - range.start) as usize..][..part.len()].copy_from_slice(part);
            }
        }
        all
    }
}
