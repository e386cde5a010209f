//! The whole link, from top to bottom.

mod ceiling;
mod retry;
#[cfg(test)]
mod tests;
mod trial;

use self::ceiling::FlashUse;
pub use self::retry::link;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::output_file::OutputFile;
use crate::base::store::FileStore;
use crate::config::board::{BoardStartUp, Packing};
use crate::emit::extent::Extent;
use crate::emit::output::{self, output_path};
use crate::emit::{additions, map, mcuboot, partial, stamps, write};
use crate::layout::{self, Layout};
use crate::load;
use crate::load::rules::Matches;
use crate::model::options::Options;
use crate::model::plan::Plan;
use crate::passes::place::{RuleInputs, SectionMap};
use crate::passes::size::copy_loop::CopyLoop;
use crate::passes::synthetic::Synthesized;
use crate::passes::synthetic::debug_strings::StringInputs;
use crate::passes::{self, Sections, size};
use crate::stable::{self, Earlier};
use crate::verify::equivalence::{self, Originals, Snapshot};
use crate::verify::report::Measured;
use crate::verify::{account, advice, banks, check, report, trustzone};

/// One try at a link. `retry` says when there is another.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    options: &'a Options,
    store: &'a FileStore,
    log: &'a Log,
    /// Whether archives serve the references that come after them, as they do in lld.
    searches_again: bool,
    /// Whether instructions are shortened.
    relaxes: bool,
    /// A warning about what this attempt gives up.
    concession: Option<&'a Diagnostic>,
    /// Why no code is rewritten, if an earlier attempt could not vouch for its own.
    doubt: Option<&'a Diagnostic>,
    /// Whether `.data` is compressed.
    packing: Packing,
    /// The flash that the link takes without `--optimize-size`.
    ceiling: Option<FlashUse>,
}

/// What an attempt comes to, unless it fails.
enum Outcome<T> {
    Linked(T),
    /// `.data` should be packed otherwise.
    Repack(Packing),
}

impl<'a> Attempt<'a> {
    fn run(self, done: &dyn Fn()) -> Result<Outcome<()>> {
        let Self { options, store, log, .. } = self;
        let (mut plan, mut program, board) = load::load(options, store, log, self.searches_again, self.packing)?;
        output::check_names(options, &plan, store)?;
        let earlier = Earlier::open(&program, output_path(options, &plan), store, log)?;
        if options.relocatable {
            let report = |layout: &Layout| report::write_all(layout, Measured::default(), store, log);
            return self.publish(vec![partial::link(plan, &mut program, store, log, report)?], done);
        }
        let (mut sections, inputs, scans) = passes::select(&mut plan, program, store, log)?;
        self.concession.into_iter().chain(self.doubt).for_each(|warning| log.warn(warning.clone()));
        let strings = StringInputs::find(&plan, &mut sections.program, &inputs, &sections.contents, scans, store)?;
        // A second thread merges the debug strings until the output needs them.
        let outcome = strings.merging_meanwhile(|| {
            let (section_map, synthesized, originals) =
                self.arrange(&mut plan, &mut sections, inputs, earlier.as_ref())?;
            let Sections { program, matches, contents } = &sections;
            let layout = Layout::new(&plan, program, contents, &synthesized, &section_map).converge(self.relaxes)?;
            self.emit(layout, originals.as_ref(), matches, &board, earlier.as_ref(), &strings)
        });
        match outcome? {
            Outcome::Linked(files) => self.publish(files, done),
            Outcome::Repack(packing) => Ok(Outcome::Repack(packing)),
        }
    }

    /// Decides what the output sections hold, and in what order.
    fn arrange(
        self,
        plan: &mut Plan<'a>,
        sections: &mut Sections<'a>,
        mut inputs: RuleInputs,
        earlier: Option<&Earlier>,
    ) -> Result<(SectionMap<'a>, Synthesized, Option<Originals<'a>>)> {
        let Self { options, store, log, relaxes, .. } = self;
        let synthesized = passes::fill(plan, sections, &mut inputs, store, log)?;
        if let Packing::Into { room, saved } = self.packing {
            sections.contents.record_saving("compressed data", saved);
            if let Some(copy) = CopyLoop::find(plan, &sections.program, &sections.contents) {
                copy.replace(room, plan, sections, &mut inputs, store);
            }
        }
        let mut section_map = layout::arrange(plan, sections, inputs, &synthesized, relaxes, log)?;
        let mut originals = None;
        if options.optimize_size && !options.emit_relocs && (relaxes || options.no_relax) && self.doubt.is_none() {
            let before = Snapshot::of(&sections.contents);
            size::code::shrink(plan, sections, &synthesized, &mut section_map, store);
            #[cfg(test)]
            tests::after_rewriting(sections);
            originals = Some(before.originals(&sections.program, &sections.contents));
        }
        if let Some(earlier) = earlier {
            stable::pin(earlier, plan, sections, &synthesized, &mut section_map, relaxes, (store, log))?;
        }
        if options.adds_sections() {
            let trial = Layout::new(plan, &sections.program, &sections.contents, &synthesized, &section_map);
            let wanted = additions::wanted(&trial.converge(relaxes)?);
            additions::add(wanted, options.gap_fill.unwrap_or(0), plan, &mut section_map, store);
        }
        Ok((section_map, synthesized, originals))
    }

    /// Relocates the image, checks it and writes it. The reports are written even if it cannot work.
    fn emit(
        self,
        mut layout: Layout,
        originals: Option<&Originals>,
        matches: &Matches,
        board: &BoardStartUp,
        earlier: Option<&Earlier>,
        strings: &StringInputs,
    ) -> Result<Outcome<Vec<OutputFile>>> {
        let Self { options, store, log, .. } = self;
        let mut measured = Measured::default();
        let mut explain = |failure: Failure| {
            if failure.is_overflow() {
                measured.optimized = trial::use_if_optimized(self);
            }
            mcuboot::explain_overflow(&layout, account::explain_overflow(&layout, &measured.optimized, failure))
        };
        let valid = layout::validate(&layout).or_else(|failure| layout::tolerate(&layout, explain(failure), log));
        layout::warn_of_overlap(&layout, log);
        let built = valid.and_then(|()| write::build(&layout));
        if let Some(packing) = board.better_packing(&layout, built.as_ref().ok().map(|(image, _)| image), self.packing)
        {
            return Ok(Outcome::Repack(packing));
        }
        let written = built.and_then(|(mut image, symbols)| {
            #[cfg(test)]
            tests::after_relocating(originals, &layout, &mut image);
            originals.map_or(Ok(()), |originals| equivalence::check(originals, &layout, &image))?;
            earlier.into_iter().for_each(|earlier| stable::fill_holes(earlier, &layout, &mut image));
            self.packing.apply(&mut layout, &mut image);
            self.ceiling.map_or(Ok(()), |ceiling| ceiling.enforce(&layout))?;
            banks::check(board, &layout, log)?;
            let extent = Extent::of(&layout)?;
            mcuboot::write_header(&layout, &mut image, extent.as_ref())?;
            stamps::write(&layout, &mut image, extent.as_ref(), log)?;
            trustzone::check(&layout, &image)?;
            let (checked, rehearsal) = check::run(&layout, &image, matches, store, log);
            // Only an image that has passed is signed.
            let finished = checked
                .or_else(|failure| log.fail_unless_tolerated(failure.0, options.tolerates_errors))
                .and_then(|()| {
                    account::budget::enforce(
                        &layout,
                        || write::elf_with_symbols(&layout, &image, strings.merged()),
                        log,
                    )
                })
                .and_then(|()| mcuboot::write_tlvs(&mut layout, &mut image, extent.as_ref()));
            measured.update = earlier.map(|earlier| stable::measure(earlier, &layout, &image));
            measured.rehearsal = rehearsal;
            finished?;
            output::write(&layout, &image, (&symbols, strings.merged()), log)
        });
        let reported = map::write_map(&layout, strings.merged()).and(report::write_all(&layout, measured, store, log));
        written.and_then(|files| reported.map(|()| Outcome::Linked(files)))
    }

    /// Gives the files their names, unless a warning fails the link.
    fn publish(self, files: Vec<OutputFile>, done: &dyn Fn()) -> Result<Outcome<()>> {
        advice::enforce(self.options, self.log)?;
        OutputFile::finish_all(files)?;
        done();
        Ok(Outcome::Linked(()))
    }
}
