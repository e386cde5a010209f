//! Partial links. `-r` joins objects into one relocatable object, which is linked again later. See `--relocatable` in
//! the GNU ld manual, section 2.1.
//!
//! The final link must be able to do with the result all that it could have done with the inputs: discard COMDAT
//! groups, merge strings, sort the unwind index and relax code. So nothing is merged, trimmed or relaxed here, and each
//! input keeps its bytes, at an offset in an output section. Rule matching, garbage collection and layout are those of
//! a final link, so that a script means the same in both.
//!
//! `arrange` decides which inputs may share an output section. `symbols` builds the new symbol table, in which an input
//! section's symbol becomes that of its output section. `body` copies the relocations with their new offsets and
//! symbols, and adds the input's offset to the addend of each that names a section. No relocation is applied. `file`
//! writes the result.

mod arrange;
mod body;
mod file;
mod symbols;

use super::write::Image;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::dialect::Dialect;
use crate::base::output_file::OutputFile;
use crate::base::store::FileStore;
use crate::layout::{self, Layout};
use crate::load::rules::{Matches, match_rules};
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::{Program, bounded_by};
use crate::model::symbols::Demand;
use crate::passes::synthetic::{Attributes, Synthesized};
use crate::passes::{gc, place};

/// Links and writes the object, and passes its layout to `report`. The file is returned unfinished, so that it gets its
/// name only if the caller finds no error either.
pub(crate) fn link<'a>(
    mut plan: Plan<'a>,
    program: &mut Program<'a>,
    store: &'a FileStore,
    log: &Log,
    report: impl FnOnce(&Layout) -> Result<()>,
) -> Result<OutputFile> {
    program.expand(store, |_| true)?;
    let options = program.options;
    if options.fold.is_some() {
        return Err(Diagnostic::error("option", "--icf needs the whole program, and -r has only part").into());
    }
    let mut matches = match_rules(&plan, program);
    if options.gc_sections {
        add_roots(program, &mut matches)?;
    }
    let mut contents = gc::mark_live(&plan, program, &matches, log)?;
    place::read_symbol_order(program, &mut matches, store, log)?;
    let synthesized = assemble(program, &mut contents, store, log)?;
    let groups = arrange::assign_outputs(&mut plan, program, &mut matches, &contents, store);
    let mut inputs = place::gather(&mut plan, program, &matches, &contents, store);
    arrange::order_unwind_indices(&plan, program, &mut inputs);
    let paddings = arrange::pad_relaxable_code(&plan, program, &inputs, &mut contents, synthesized.attributes.flags);
    let mut section_map = place::map_sections(&mut plan, program, &matches, inputs, &contents, log)?;
    layout::sort_by_link_order(&plan, program, &contents, &synthesized, &mut section_map)?;
    let layout = Layout::new(&plan, program, &contents, &synthesized, &section_map).converge(false)?;
    // The addresses are not final, so only the script's own complaints count.
    Failure::unless_empty(layout.addresses.problems.clone())?;

    let output = OutputFile::create(crate::emit::output::output_path(options, &plan), false)?;
    file::write(&layout, &Image::build(&layout)?, &groups, &paddings, &output)?;
    report(&layout)?;
    Ok(output)
}

/// Checks that garbage collection has a root, and keeps the sections for which the final link will define `__start_X`
/// or `__stop_X`.
fn add_roots(program: &Program, matches: &mut Matches) -> Result<()> {
    let options = program.options;
    let has_root = options.keep_exported
        || program.roots.iter().any(|&root| program.symbols[root].is_defined())
        || matches.sections.iter().any(|found| found.keep);
    if !has_root && options.dialect == Dialect::Gnu {
        let error = Diagnostic::error("no-roots", "-r with --gc-sections would keep nothing");
        return Err(error.help("name what the object is for with -e or -u").into());
    }
    if options.start_stop_gc.map_or(options.dialect.bounds_keep_sections(), |collects| !collects) {
        let wanted = program.symbols.iter().map(|(_, symbol)| symbol).filter(|s| s.demand != Demand::None);
        let bounded: foldhash::HashSet<_> = (wanted.filter(|symbol| !symbol.is_defined()))
            .filter_map(|symbol| Some(bounded_by(symbol.name)?.0))
            .collect();
        for (found, section) in matches.sections.iter_mut().zip(&program.sections) {
            found.keep |= bounded.contains(section.name);
        }
    }
    Ok(())
}

/// Fills in the merged attributes, and empties the other synthetic sections apart from notes. Only the final link can
/// make those.
fn assemble<'a>(
    program: &Program,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
    log: &Log,
) -> Result<Synthesized> {
    let attributes = Attributes::merge(program, contents, log)?;
    for id in program.objects[program.synthetic.object].section_ids() {
        if id == program.synthetic.attributes && contents.is_live(id) {
            contents.rewrite(id, store.keep(attributes.bytes.clone()), []);
        } else if program.sections[id].shape.kind != object::elf::SHT_NOTE {
            contents.rewrite(id, &[], []);
        }
    }
    Ok(Synthesized { attributes, frames: Vec::new() })
}
