//! The output files: their names and formats. None replaces an old one until the driver finishes them all.

use std::path::{Path, PathBuf};

use super::formats::{Flat, Format};
use super::write::{Image, SymbolTable, import_library, write_elf};
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::output_file::{OutputFile, destination};
use crate::base::store::FileStore;
use crate::layout::Layout;
use crate::model::options::Options;
use crate::model::plan::Plan;
use crate::passes::synthetic::debug_strings::DebugStrings;

pub(crate) fn output_path<'a>(options: &'a Options, plan: &Plan<'a>) -> &'a Path {
    options.output.as_deref().unwrap_or(Path::new(plan.output_path.unwrap_or("a.out")))
}

/// Refuses a flat image of no known format, and an output that would be written over an input or over an image.
pub(crate) fn check_names(options: &Options, plan: &Plan, store: &FileStore) -> Result<()> {
    if options.relocatable && !options.flat_images.is_empty() {
        return Err(Diagnostic::error("option", "--flat-image needs addresses, and -r gives none").into());
    }
    options.flat_images.iter().try_for_each(|path| Format::of_file(path).map(drop))?;
    let reports = [&options.map, &options.report, &options.dependency_file, &options.why_extract].into_iter().flatten();
    let others = options.flat_images.iter().chain(reports).map(PathBuf::as_path);
    let outputs: Vec<_> = [output_path(options, plan)].into_iter().chain(others).collect();
    for (index, image) in outputs.iter().enumerate().take(1 + options.flat_images.len()) {
        // Resolving a path takes many system calls, so a plain link compares only files of the same name.
        let may_be_same = |other: &&Path| other.file_name() == image.file_name() || !options.flat_images.is_empty();
        let later = outputs[index + 1..].iter().copied().chain(options.out_implib.as_deref());
        if later.filter(may_be_same).filter_map(destination).any(|other| Some(other) == destination(image)) {
            return Err(Diagnostic::error("output", format!("{} is the name of two outputs", image.display())).into());
        }
    }
    Ok(store.refuse_to_overwrite_inputs(outputs)?)
}

/// Writes the image in each format that was asked for, and the import library, under no names yet.
pub(crate) fn write(
    layout: &Layout,
    image: &Image,
    (symbols, strings): (&SymbolTable, &DebugStrings),
    log: &Log,
) -> Result<Vec<OutputFile>> {
    let (options, plan) = (layout.program.options, layout.plan);
    let flat = |path: &Path, format| {
        OutputFile::holding(path, &Flat::of(layout, image).encode(format, &path.to_string_lossy())?)
    };
    let path = output_path(options, plan);
    let mut files = vec![match Format::requested(options, plan, layout.program.arch)? {
        Some(format) => flat(path, format)?,
        None => {
            let file = OutputFile::create(path, true)?;
            write_elf(layout, image, symbols, strings, &file, log)?;
            file
        }
    }];
    for path in &options.flat_images {
        files.push(flat(path, Format::of_file(path)?)?);
    }
    files.extend(options.out_implib.as_deref().map(|path| import_library::write(layout, path)).transpose()?);
    Ok(files)
}
