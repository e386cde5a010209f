//! `-r`: joins objects into one that is linked again later.
//!
//! Matching, garbage collection and layout are those of a final link, so a script means the same in
//! both. Nothing is merged, trimmed or relaxed: each input keeps its bytes, at an offset in an output
//! section, and its relocations are renumbered.

mod arrange;
mod body;
mod file;
mod symbols;

use crate::arch::Attributes;
use crate::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::dialect::Dialect;
use crate::graph::Contents;
use crate::place::Matches;
use crate::plan::Plan;
use crate::resolve::{Demand, Program, bounded_by};
use crate::store::Store;
use crate::synthetic::Assembled;
use crate::write::{Image, OutputFile};
use crate::{graph, layout, place, report};

/// Writes the joined object.
#[inline(never)]
pub fn link<'a>(mut plan: Plan<'a>, program: &Program<'a>, store: &'a Store, log: &Log, done: &dyn Fn()) -> Result<()> {
    let options = program.options;
    if options.fold.is_some() {
        return Err(Diagnostic::error("option", "--icf needs the whole program, and -r has only part").into());
    }
    let mut matches = place::match_rules(&plan, program);
    if options.gc_sections {
        add_roots(program, &mut matches)?;
    }
    let mut contents = graph::mark_live(&plan, program, &matches, log)?;
    place::read_symbol_order(program, &mut matches, store, log)?;
    let assembled = assemble(program, &mut contents, store, log)?;
    let groups = arrange::assign_outputs(&mut plan, program, &mut matches, &contents, store);
    let mut members = place::gather(&mut plan, program, &matches, &contents, store);
    arrange::order_unwind_indices(&plan, program, &mut members);
    let paddings = arrange::pad_relaxable_code(&plan, program, &members, &mut contents, assembled.attributes.flags);
    let mut outline = place::outline(&mut plan, program, (&matches, members), &contents, log)?;
    layout::sort_by_link_order(&plan, program, (&contents, &assembled), &mut outline)?;
    let layout = layout::converge(&plan, program, (&contents, &assembled), &outline, false)?;
    // The addresses are not final, so only the script's own complaints count.
    Failure::unless_empty(layout.addresses.problems.clone())?;

    let output = OutputFile::create(crate::output_path(options, &plan), false)?;
    file::write(&layout, &Image::build(&layout)?, &groups, &paddings, &output)?;
    report::write_all(&layout, None, store, log)?;
    crate::output::publish(output, options, log, done)
}

/// Keeps the sections whose bounds the final link will define.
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

/// Of what the linker makes, only notes and attributes belong in an object.
fn assemble<'a>(program: &Program, contents: &mut Contents<'a>, store: &'a Store, log: &Log) -> Result<Assembled> {
    let attributes = Attributes::merge(program, contents, log)?;
    for id in program.objects[program.made.object].section_ids() {
        if id == program.made.attributes && contents.is_live(id) {
            contents.rewrite(id, store.keep(attributes.bytes.clone()), []);
        } else if program.sections[id].shape.kind != object::elf::SHT_NOTE {
            contents.rewrite(id, &[], []);
        }
    }
    Ok(Assembled { attributes, frames: Vec::new() })
}
