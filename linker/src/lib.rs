//! A linker for Cortex-M and RISC-V firmware. `docs/architecture.md` describes the stages.

pub mod account;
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
pub mod report;
pub mod resolve;
mod size;
mod stable;
pub mod store;
pub mod synthetic;
pub mod write;

use crate::attempt::Attempt;
pub use crate::attempt::link;
use crate::diagnostic::{Log, Result};
use crate::options::Options;
use crate::output::output_path;
pub use crate::parallel::on_thread_start;
use crate::store::Store;
use crate::synthetic::debug_strings::StringInputs;

/// The whole pipeline.
fn link_once(options: &Options, store: &Store, log: &Log, attempt: Attempt, done: &dyn Fn()) -> Result<()> {
    // What is linked
    let (mut plan, mut program, board) =
        board::load_and_resolve(options, store, log, (attempt.searches_again, attempt.packing))?;
    output::spare_inputs(options, &plan, store)?;
    let earlier = stable::Earlier::open(&program, output_path(options, &plan), store, log)?;
    if options.relocatable {
        return partial::link(plan, &program, store, log, done);
    }
    let mut matches = place::match_rules(&plan, &program);
    let mut contents = graph::mark_live(&plan, &program, &matches, log)?;
    let mut members = place::gather(&mut plan, &program, &matches, &contents, store);

    // What it holds, and in what order
    let relax = !attempt.keeps_instructions;
    let strings = StringInputs::find(&plan, &program, &members);
    size::share(&plan, &mut program, (&mut matches, &mut members), &mut contents, store);
    let module = module::prepare(&plan, &program, &members, &mut contents, store)?;
    if let board::Packing::Into { saved, .. } = attempt.packing {
        contents.record_saving("compressed data", saved);
    }
    let assembled = synthetic::assemble(&program, &members, &mut contents, store, log)?;
    module.iter().try_for_each(|module| module.tabulate(&program, &mut contents, store))?;
    let mut outline = layout::arrange(&mut plan, &program, (&matches, members), (&contents, &assembled), log)?;
    if options.optimize_size && !options.emit_relocs && relax {
        size::code::shrink((&plan, &assembled), (&mut program, &mut matches), &mut contents, &mut outline, store);
    }
    if let Some(earlier) = &earlier {
        let link = (&mut plan, &mut program, &mut matches);
        stable::pin(earlier, link, (&mut contents, &assembled), &mut outline, (relax, store, log))?;
    }

    // Where it lies, while another thread merges the debug strings
    let threads = parallel::threads_for(options, strings.size());
    let build = || -> Result<_> {
        let layout = layout::converge(&plan, &program, (&contents, &assembled), &outline, relax)?;
        let valid = layout::validate(&layout).map_err(|failure| account::explain_overflow(&layout, failure));
        let built = valid.and_then(|()| write::build(&layout));
        strings.help();
        Ok((layout, built))
    };
    let (built, strings) = parallel::join(threads, build, || strings.merge());
    let (mut layout, built) = built?;
    let image = built.as_ref().ok().map(|(image, _)| image);
    if let Some(packing) = board.better_packing(&layout, image, attempt.packing) {
        return attempt.repack(packing, |attempt| {
            log.clear();
            link_once(options, store, log, attempt, done)
        });
    }

    // Whether it can work. The reports are written even if it cannot.
    let mut update = None;
    let written = built.and_then(|(mut image, symbols)| {
        earlier.iter().for_each(|earlier| stable::spare_pages(earlier, &layout, &mut image));
        attempt.packing.apply(&mut layout, &mut image);
        board.finish(&layout, &mut image, log)?;
        update = earlier.map(|earlier| stable::measure(&earlier, &layout, &image));
        check::run(&layout, &image, &matches, store, log)?;
        account::budget::enforce(&layout, log)?;
        output::write(&layout, &image, (&symbols, &strings), log)
    });
    let reported = report::write_map(&layout, &strings).and(report::write_all(&layout, update, store, log));
    output::publish(written.and_then(|file| reported.map(|()| file))?, options, log, done)
}
