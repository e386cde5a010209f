//! `constructors`: functions that are to run before `main`, and have not.

use firmld_analysis::rehearsal::{Origin, Write};
use firmld_analysis::report::owners::file_name;
use firmld_boards::conventions::TOOLCHAIN_FILES;
use object::elf;

use super::scene::{Fault, Scene};
use crate::base::ids::SectionId;
use crate::layout::Layout;
use crate::model::input::{Named, Status};
use crate::verify::check::finding;

pub(super) fn judge(scene: &Scene) -> Option<Fault> {
    let layout = scene.subject.layout;
    let mut tables = layout.program.sections.indices().filter(|&id| is_table(layout, id));
    tables.find_map(|id| match layout.contents.is_live(id) {
        true => uncalled(scene, id).or_else(|| undone(scene, id)),
        false => collected(scene, id),
    })
}

/// Whether a section lists constructors of the firmware's own.
fn is_table(layout: &Layout, id: SectionId) -> bool {
    let section = &layout.program.sections[id];
    let is_typed = [elf::SHT_INIT_ARRAY, elf::SHT_PREINIT_ARRAY].contains(&section.shape.kind);
    let is_listed = is_typed || section.named == Named::StartUp && section.name.starts_with(b".ctors");
    is_listed && section.size != 0 && section.status == Status::Ordinary && {
        let file = file_name(layout.program.objects[section.object].name.path);
        !TOOLCHAIN_FILES.split(' ').any(|start| file.starts_with(start))
    }
}

fn uncalled(scene: &Scene, table: SectionId) -> Option<Fault> {
    let (subject, layout) = (scene.subject, scene.subject.layout);
    let output = layout.output_of[table].filter(|_| layout.is_allocated(table))?;
    let has_run = |address: u64| scene.rehearsal.trace().blocks.iter().any(|block| block.start == address & !1);
    let mut entries = layout.contents.references_of(table).iter().filter(|entry| entry.target.section().is_some());
    let entry = entries.find(|entry| !has_run(layout.target_address(entry)))?;
    let (address, placed) = (layout.address_in(table, entry.offset.into()), layout.addresses.outputs[output]);
    let is_array = |id: SectionId| {
        layout.program.sections[id].shape.is_function_array() || layout.program.sections[id].named == Named::StartUp
    };
    let arrays = || {
        subject
            .members(output)
            .filter(|member| is_array(member.0) && !layout.program.sections[member.0].shape.is_executable())
    };
    let word = layout.program.arch.word_size();
    let room = arrays().next()?.1.start.saturating_sub(2 * word)..arrays().last()?.1.end;
    // `main` may call them itself.
    if scene.bounds().may_enclose(&(address..address + word), &room) {
        return None;
    }
    let (function, _) = subject.describe_address(layout.target_address(entry) & !1);
    let limit = scene.bounds().last_used(room.start..=placed.end());
    let found = finding(false, "constructors", format!("nothing calls the constructor {function}"))
        .at(layout.plan.outputs[output].span)
        .note(format!("{} lists it, at {address:#x}", layout.program.describe(table)))
        .help(match limit {
            Some(_) => "put the bounds of the table around its rule, after `. = ALIGN(4);`",
            None => "have the start-up code call `__libc_init_array`, and put the table between `__init_array_start` and `__init_array_end`",
        });
    Some(Fault::new(address, scene.blame(found, limit)))
}

/// A constructor has run before the loop that initialises what it assigns to.
fn undone(scene: &Scene, table: SectionId) -> Option<Fault> {
    let (layout, trace) = (scene.subject.layout, scene.rehearsal.trace());
    let constructors = layout.contents.references_of(table).iter().map(|entry| layout.target_address(entry) & !1);
    let calls = constructors
        .filter_map(|address| Some((trace.blocks.iter().position(|block| block.start == address)?, address)));
    let (time, constructor) = calls.min()?;
    let later = &trace.writes[trace.writes.partition_point(|write| write.time < time)..];
    let (assignment, sweep) = later.iter().enumerate().find_map(|(index, sweep)| {
        let is_sweep = sweep.is_loop && matches!(sweep.origin, Origin::Zeros | Origin::Copied(_));
        // The loop that initialises a section is the first to cover its start.
        let output = scene.subject.outputs_at(sweep.range.start).next().filter(|_| is_sweep)?;
        let is_earlier_sweep = |earlier: &&Write| {
            earlier.is_loop && earlier.range.contains(&sweep.range.start) && earlier.time < sweep.time
        };
        let starts_section = sweep.range.start - layout.addresses.outputs[output].address < 16;
        let is_undone = |write: &&Write| {
            write.origin != Origin::Unseen && sweep.range.contains(&write.range.start) && write.pc != sweep.pc
        };
        let assignment = later[..index]
            .iter()
            .find(is_undone)
            .filter(|_| starts_section && !trace.writes.iter().any(|own| is_earlier_sweep(&own)))?;
        scene.bounds().last_used(sweep.range.start..=sweep.range.start).map(|_| (assignment, sweep))
    })?;
    let [function, variable] =
        [constructor, assignment.range.start].map(|address| scene.subject.describe_address(address).0);
    let found =
        finding(false, "constructors", format!("the constructor {function} runs before the variables are initialised"))
            .note(format!("so what was assigned to {variable} is lost"))
            .help("call the constructors after the loops that copy and zero");
    Some(Fault::new(constructor, found).showing(sweep.pc, "the loop is"))
}

/// Garbage collection has removed a table although start-up looks for entries where the script would have put it.
fn collected(scene: &Scene, table: SectionId) -> Option<Fault> {
    let (layout, found) = (scene.subject.layout, scene.subject.matches.sections[table]);
    let rule = found.rule.filter(|_| !found.discard)?;
    let start = layout.addresses.rule_starts[rule];
    scene.bounds().last_used(start..=start)?;
    let message = format!("garbage collection removed the constructors of {}", layout.program.describe(table));
    let found = finding(false, "constructors", message).at(layout.plan.rules[rule].pattern?.span);
    Some(Fault::new(start, found.help("put KEEP around this rule")))
}
