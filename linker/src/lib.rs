//! A linker for Cortex-M and RISC-V firmware. `docs/architecture.md` describes the stages.

pub mod account;
pub mod advice;
pub mod arch;
pub mod archive;
mod attempt;
pub mod board;
pub mod check;
pub mod diagnostic;
pub mod dialect;
mod digest;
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
mod output;
mod parallel;
mod partial;
pub mod place;
pub mod plan;
mod ranks;
pub mod report;
pub mod resolve;
mod size;
mod stable;
pub mod store;
pub mod synthetic;
pub mod write;

pub use crate::attempt::link;
use crate::attempt::{Attempt, Outcome};
use crate::diagnostic::{Log, Result};
use crate::options::Options;
use crate::output::output_path;
use crate::store::Store;
use crate::synthetic::debug_strings::{self, StringInputs};

/// The whole pipeline.
fn link_once(options: &Options, store: &Store, log: &Log, attempt: Attempt, done: &dyn Fn()) -> Result<()> {
    // What is linked
    let (mut plan, mut program, board) =
        board::load_and_resolve(options, store, log, (attempt.searches_again, attempt.packing))?;
    output::spare_inputs(options, &plan, store)?;
    let open = |path| stable::Earlier::open(path, &program, output_path(options, &plan), store, log);
    let earlier = options.stable_from.as_deref().map_or(Ok(None), open)?;
    if options.relocatable {
        program.expand(store, |_| true)?;
        return partial::link(plan, &program, store, log, done);
    }
    let mut matches = place::match_rules(&plan, &program);
    module::choose_loader(&mut program, &matches);
    let (live, scans) = debug_strings::scanning_meanwhile(&program, || -> Result<_> {
        let contents = graph::mark_live(&plan, &program, &matches, log)?;
        place::read_symbol_order(&program, &mut matches, store, log)?;
        Ok((place::gather(&mut plan, &program, &matches, &contents, store), contents))
    });
    let (mut members, mut contents) = live?;
    program.warn_of_back_references(|section| contents.is_live(section), log);
    attempt.warn_of_losses(log);
    let strings = StringInputs::find(&plan, &mut program, (&members, &contents), scans, store)?;
    let outcome = strings.merging_meanwhile(|| {
        // What it holds, and in what order
        let relax = !attempt.keeps_instructions;
        size::share(&plan, &mut program, (&mut matches, &mut members), &mut contents, store, log);
        let module = module::prepare(&plan, &program, &members, &mut contents, store)?;
        if let board::Packing::Into { saved, .. } = attempt.packing {
            contents.record_saving("compressed data", saved);
        }
        let assembled = synthetic::assemble(&plan, &program, &members, &mut contents, store, log)?;
        module.iter().try_for_each(|module| module.tabulate(&mut program, &mut contents, store))?;
        let mut outline =
            layout::arrange(&mut plan, &program, (&matches, members), (&contents, &assembled), relax, log)?;
        if options.optimize_size && !options.emit_relocs && relax {
            size::code::shrink((&plan, &assembled), (&mut program, &mut matches), &mut contents, &mut outline, store);
        }
        if let Some(earlier) = &earlier {
            let link = (&mut plan, &mut program, &mut matches);
            stable::pin(earlier, link, (&mut contents, &assembled), &mut outline, (relax, store, log))?;
        }

        // Where it lies
        let mut layout = layout::converge(&plan, &program, (&contents, &assembled), &outline, relax)?;
        let valid = layout::validate(&layout)
            .or_else(|failure| layout::tolerate(&layout, account::explain_overflow(&layout, failure), log));
        layout::warn_of_overlap(&layout, log);
        let built = valid.and_then(|()| write::build(&layout));
        let image = built.as_ref().ok().map(|(image, _)| image);
        if let Some(packing) = board.better_packing(&layout, image, attempt.packing) {
            return Ok(Outcome::Repack(packing));
        }

        // Whether it can work. The reports are written even if it cannot.
        let mut update = None;
        let written = built.and_then(|(mut image, symbols)| {
            earlier.iter().for_each(|earlier| stable::spare_pages(earlier, &layout, &mut image));
            attempt.packing.apply(&mut layout, &mut image);
            board.finish(&layout, &mut image, log)?;
            update = earlier.map(|earlier| stable::measure(&earlier, &layout, &image));
            let checked = check::run(&layout, &image, &matches, store, log);
            checked.or_else(|failure| log.fail_unless_tolerated(failure.0, options.tolerates_errors))?;
            account::budget::enforce(&layout, log)?;
            output::write(&layout, &image, (&symbols, strings.merged()), log)
        });
        let reported = report::write_map(&layout, strings.merged()).and(report::write_all(&layout, update, store, log));
        written.and_then(|file| reported.map(|()| Outcome::Written(file)))
    });
    match outcome? {
        Outcome::Written(file) => output::publish(file, options, log, done),
        Outcome::Repack(packing) => attempt.repack(packing, |attempt| {
            log.clear();
            link_once(options, store, log, attempt, done)
        }),
    }
}
