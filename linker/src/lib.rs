//! A linker for Cortex-M and RISC-V firmware. `docs/architecture.md` describes the stages.

pub mod account;
pub mod arch;
pub mod archive;
pub mod board;
pub mod check;
pub mod diagnostic;
pub mod dialect;
pub mod explain;
pub mod formats;
pub mod graph;
pub mod ids;
pub mod input;
pub mod layout;
mod lto;
pub mod module;
pub mod names;
pub mod options;
mod parallel;
mod partial;
pub mod place;
pub mod plan;
pub mod report;
pub mod resolve;
mod size;
mod stable;
pub mod store;
pub mod synthetic;
pub mod write;

use std::path::Path;

use crate::board::Packing;
use crate::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::formats::{Flat, Format};
use crate::options::Options;
use crate::plan::Plan;
use crate::store::Store;
use crate::synthetic::debug_strings::StringInputs;
use crate::write::{Image, OutputFile, SymbolTable};

/// What a link does differently after a first attempt has failed.
#[derive(Clone, Copy, Default)]
struct Attempt {
    /// Archives serve the references that come after them, as they do in lld.
    searches_again: bool,
    /// No instruction is shortened, since that can push another's target out of reach.
    keeps_instructions: bool,
    /// Whether `.data` is compressed.
    packing: Packing,
}

/// Links, and writes the output and the reports. `done` is called as soon as they are in place,
/// so that a program can exit without freeing what the link has built.
pub fn link(options: &Options, store: &Store, log: &Log, done: &dyn Fn()) -> Result<()> {
    let options = board::configure(options, store)?;
    let mut attempt = Attempt { keeps_instructions: options.no_relax, ..Attempt::default() };
    let first_failure = match link_once(options, store, log, attempt, done) {
        Ok(()) => return Ok(()),
        Err(failure) => failure,
    };
    let mut failure = &first_failure;
    let second_failure;
    if failure.has("undefined-symbol") && !options.dialect.archives_stay_open() {
        attempt.searches_again = true;
        log.clear();
        let Err(error) = link_once(options, store, log, attempt, done) else { return Ok(()) };
        second_failure = error;
        failure = &second_failure;
    }
    if failure.has("out-of-range") && !attempt.keeps_instructions {
        attempt.keeps_instructions = true;
        log.clear();
        if link_once(options, store, log, attempt, done).is_ok() {
            return Ok(());
        }
    }
    report::run_error_script(options, failure, log);
    Err(Failure(failure.0.clone()))
}

fn link_once(options: &Options, store: &Store, log: &Log, attempt: Attempt, done: &dyn Fn()) -> Result<()> {
    let (mut plan, mut program, board) =
        board::load_and_resolve(options, store, log, (attempt.searches_again, attempt.packing))?;
    let reports = [&options.map, &options.report, &options.dependency_file].into_iter().flatten();
    store.spare_inputs(reports.map(|path| path.as_path()).chain([output_path(options, &plan)]))?;
    let earlier = stable::Earlier::open(&program, output_path(options, &plan), store, log)?;
    if options.relocatable {
        return finish(partial::link(plan, &program, store, log)?, options, log, done);
    }
    let mut matches = place::match_rules(&plan, &program);
    let mut contents = graph::mark_live(&plan, &program, &matches, log)?;
    let mut members = place::gather(&mut plan, &program, &matches, &contents, store);
    let strings = StringInputs::find(&plan, &program, &members);
    size::share(&plan, &mut program, (&matches, &mut members), &mut contents, store);
    let module = module::prepare(&plan, &program, &members, &mut contents, store)?;
    if let Packing::Into { saved, .. } = attempt.packing {
        contents.record_saving("compressed data", saved);
    }
    let assembled = synthetic::assemble(&program, &members, &mut contents, store, log)?;
    module.iter().try_for_each(|module| module.tabulate(&program, &mut contents, store))?;
    let mut outline = layout::arrange(&mut plan, &program, (&matches, members), (&contents, &assembled), log)?;
    if options.optimize_size && !options.emit_relocs && !attempt.keeps_instructions {
        size::code::shrink((&plan, &assembled), (&mut program, &mut matches), &mut contents, &mut outline, store);
    }
    if let Some(earlier) = &earlier {
        let (link, how) = ((&mut plan, &mut program, &mut matches), (!attempt.keeps_instructions, store, log));
        stable::pin(earlier, link, (&mut contents, &assembled), &mut outline, how)?;
    }

    let build = || -> Result<_> {
        let layout = layout::converge(&plan, &program, (&contents, &assembled), &outline, !attempt.keeps_instructions)?;
        let built = layout::validate(&layout).map_err(|failure| account::explain_overflow(&layout, failure));
        let built = built.and_then(|()| Ok((Image::build(&layout)?, SymbolTable::build(&layout))));
        Ok((layout, built))
    };
    let (built, strings) = parallel::join(parallel::threads_for(options, strings.size()), build, || strings.merge());
    let (mut layout, built) = built?;
    if let Some(packing) = board.better_packing(&layout, attempt.packing) {
        let again = |packing| {
            log.clear();
            link_once(options, store, log, Attempt { packing, ..attempt }, done)
        };
        return again(packing)
            .or_else(|failure| if attempt.packing == Packing::Untried { again(Packing::Never) } else { Err(failure) });
    }
    let mut update = None;
    let written = built.and_then(|(mut image, symbols)| {
        attempt.packing.apply(&mut layout, &mut image);
        board.finish(&layout, &mut image, log)?;
        update = earlier.map(|earlier| stable::measure(&earlier, &layout, &image));
        check::run(&layout, &image, &matches, store, log)?;
        account::budget::enforce(&layout, log)?;
        let (path, format) = (output_path(options, &plan), Format::requested(options, &plan, program.target)?);
        let file = OutputFile::create(path, format.is_none())?;
        match format {
            None => write::write_elf(&layout, &image, &symbols, &strings, &file, log)?,
            Some(format) => file.put(0, &Flat::of(&layout, &image).encode(format, &path.to_string_lossy())?)?,
        }
        Ok(file)
    });
    let reported = report::write_map(&layout, &strings).and(report::write_all(&layout, update, store, log));
    let file = written?;
    reported?;
    finish(file, options, log, done)
}

fn finish(file: OutputFile, options: &Options, log: &Log, done: &dyn Fn()) -> Result<()> {
    if options.fatal_warnings && !options.no_warnings && !log.warnings().is_empty() {
        return Err(
            Diagnostic::error("fatal-warnings", "there are warnings, and --fatal-warnings makes them errors").into()
        );
    }
    file.finish()?;
    done();
    Ok(())
}

fn output_path<'a>(options: &'a Options, plan: &Plan<'a>) -> &'a Path {
    options.output.as_deref().unwrap_or(Path::new(plan.output_path.unwrap_or("a.out")))
}
