//! The output file: its name, its format, and the moment at which it replaces the old one.

use std::path::{self, Path, PathBuf};

use super::formats::{Flat, Format};
use super::write::{Image, SymbolTable, write_elf};
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::output_file::OutputFile;
use crate::base::store::FileStore;
use crate::layout::Layout;
use crate::model::options::Options;
use crate::model::plan::Plan;
use crate::passes::synthetic::debug_strings::DebugStrings;

pub(crate) fn output_path<'a>(options: &'a Options, plan: &Plan<'a>) -> &'a Path {
    options.output.as_deref().unwrap_or(Path::new(plan.output_path.unwrap_or("a.out")))
}

/// Refuses to write over an input, or a report over the image.
pub(crate) fn refuse_to_overwrite_inputs(options: &Options, plan: &Plan, store: &FileStore) -> Result<()> {
    let reports = [&options.map, &options.report, &options.dependency_file, &options.why_extract].into_iter().flatten();
    let image = output_path(options, plan);
    let is_image = |report: &PathBuf| path::absolute(report).ok() == path::absolute(image).ok();
    // A device such as /dev/null takes any number of outputs.
    if reports.clone().any(is_image) && (image.is_file() || !image.exists()) {
        return Err(Diagnostic::error("output", format!("{} is the name of two outputs", image.display())).into());
    }
    Ok(store.refuse_to_overwrite_inputs(reports.map(|path| path.as_path()).chain([image]))?)
}

/// Writes the image in the format that was asked for, under no name yet.
pub(crate) fn write(
    layout: &Layout,
    image: &Image,
    (symbols, strings): (&SymbolTable, &DebugStrings),
    log: &Log,
) -> Result<OutputFile> {
    let (options, plan) = (layout.program.options, layout.plan);
    let (path, format) = (output_path(options, plan), Format::requested(options, plan, layout.program.arch)?);
    let file = OutputFile::create(path, format.is_none())?;
    match format {
        None => write_elf(layout, image, symbols, strings, &file, log)?,
        Some(format) => file.put(0, &Flat::of(layout, image).encode(format, &path.to_string_lossy())?)?,
    }
    Ok(file)
}
