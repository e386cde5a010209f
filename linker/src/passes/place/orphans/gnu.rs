//! GNU ld's placement of orphans.
//!
//! Orphans fall into six kinds, each with a usual output section, such as `.text` for code. The first orphan of a kind
//! goes after that section if the script has it, and otherwise after the last section with similar flags. Later orphans
//! of the kind follow the first.

use firmld_grammar::SectionKind;
use foldhash::HashMap;
use object::elf;

use super::insert_all;
use crate::base::ids::OutputId;
use crate::config::script::position_after;
use crate::model::input::Shape;
use crate::model::plan::{Item, Output, Plan, Statement};
use crate::model::program::Program;
use crate::passes::place::{OutputFacts, Presence, SectionMap};

/// The section that orphan notes follow.
const NOTES: &[u8] = b".interp";

/// The usual output section for an orphan, which also names its kind.
fn usual_name(shape: Shape) -> &'static [u8] {
    match shape.kind {
        elf::SHT_NOTE => NOTES,
        _ if shape.is_thread_local() => b".tdata",
        elf::SHT_NOBITS => b".bss",
        _ if shape.is_writable() => b".data",
        _ if shape.is_executable() => b".text",
        _ => b".rodata",
    }
}

pub(super) fn place(
    plan: &mut Plan,
    section_map: &SectionMap,
    program: &Program,
    orphans: Vec<OutputId>,
) -> HashMap<OutputId, OutputId> {
    // Only the first orphan of a kind needs a search; the rest are inserted behind it at the end.
    let mut kinds: Vec<(&[u8], Vec<OutputId>)> = Vec::new();
    let mut anchors = HashMap::default();
    // GNU ld mistakes any section whose name starts with `.rel`, such as Microchip's `.relocate`, for a relocation
    // section. It then does not use it as an anchor, and may put writable orphans into flash. firmld copies the mistake
    // only where it is harmless, because all writable orphans are empty, as crtbegin.o's table is.
    let mut writable = orphans.iter().filter(|&&id| section_map.outputs[id].shape.is_writable());
    let types_by_name =
        writable.all(|&id| section_map.inputs_of(&plan.outputs[id]).all(|own| program.sections[own].size == 0));
    for orphan in orphans {
        let shape = section_map.outputs[orphan].shape;
        let name = usual_name(shape);
        // An orphan that would come straight before several notes goes behind them.
        let notes = kinds.iter().find(|kind| kind.0 == NOTES && name != NOTES && kind.1.len() > 1);
        let notes = notes.map(|kind| position_of(plan, kind.1[0]));
        if let Some((_, earlier)) = kinds.iter_mut().rfind(|kind| kind.0 == name) {
            if let Some(&anchor) = anchors.get(&earlier[0]) {
                anchors.insert(orphan, anchor);
            }
            match notes.filter(|&notes| notes == position_of(plan, earlier[0]) + 1) {
                Some(notes) => {
                    insert_all(plan, notes + 1, [orphan]);
                    kinds.push((name, vec![orphan]));
                }
                None => earlier.push(orphan),
            }
            continue;
        }
        let usual = plan.outputs_in_order().find(|&id| plan.outputs[id].name == name);
        // The build id goes to the head of the image.
        let is_build_id = plan.outputs[orphan].name == b".note.gnu.build-id";
        let anchor = usual.or_else(|| most_alike(plan, section_map, shape, types_by_name).filter(|_| !is_build_id));
        let takes_address =
            |next: OutputId| !section_map.outputs[next].has_inputs || section_map.outputs[next].shape.is_allocated();
        let mut position = position_after(plan, anchor.map(|anchor| position_of(plan, anchor)), takes_address);
        if program.arch.abi().has_glue_sections && name == b".text" {
            // On Arm, GNU ld first places its own empty sections for interworking glue. Orphan code follows those, and
            // so comes after the orphans that were already inserted here.
            let is_orphan = |next: &&Statement| matches!(next, Statement::Output(id) if plan.outputs[*id].is_orphan);
            position += plan.statements[position..].iter().take_while(is_orphan).count();
        }
        insert_all(plan, position + usize::from(notes == Some(position)), [orphan]);
        if let Some(anchor) = anchor {
            anchors.insert(orphan, anchors.get(&anchor).copied().unwrap_or(anchor));
        }
        kinds.push((name, vec![orphan]));
    }
    for (_, mut orphans) in kinds {
        let position = position_of(plan, orphans[0]);
        plan.statements.remove(position);
        orphans.sort_by_cached_key(|&orphan| section_map.outputs[orphan].shape.is_thread_zeros());
        insert_all(plan, position, orphans);
    }
    anchors
}

fn position_of(plan: &Plan, output: OutputId) -> usize {
    let is_it = |statement: &Statement| matches!(statement, Statement::Output(id) if *id == output);
    plan.statements.iter().position(is_it).expect("an anchor is among the statements")
}

/// The type and flags that GNU ld sees in an output section while it places orphans, and whether the type is known yet.
fn known_shape(output: &Output, facts: &OutputFacts) -> Option<(Shape, bool)> {
    if facts.has_inputs || facts.shape.has_bytes() {
        let has_typed_name = [&b".text"[..], b".rodata", b".data", b".tdata"].contains(&output.name);
        let is_typed = (facts.has_inputs || has_typed_name) && *output.kind == SectionKind::Normal;
        return Some((facts.shape, is_typed));
    }
    // An output section with no inputs or statements, which no expression mentions, gets the flags that are usual for
    // its name.
    let is_bare = facts.presence == Presence::Absent && output.items.iter().all(|item| matches!(item, Item::Rule(_)));
    let shape = match output.name {
        _ if !is_bare || *output.kind != SectionKind::Normal => return None,
        b".text" => Shape::CODE,
        b".rodata" => Shape::CONSTANTS,
        b".data" => Shape::DATA,
        b".tdata" => Shape::DATA.with(elf::SHF_TLS, true),
        b".bss" => facts.shape,
        _ => return None,
    };
    Some((shape, true))
}

/// The last section whose flags all equal the orphan's, or else the last that agrees in those that matter most for its
/// kind. Sections of the same type are tried first.
fn most_alike(plan: &Plan, section_map: &SectionMap, orphan: Shape, types_by_name: bool) -> Option<OutputId> {
    let facts = |shape: Shape| [shape.has_bytes(), shape.is_thread_local(), shape.is_executable(), shape.is_writable()];
    let known = |id: OutputId| Some((id, known_shape(&plan.outputs[id], &section_map.outputs[id])?));
    let allocated = || plan.outputs_in_order().filter_map(known).filter(|(_, (shape, _))| shape.is_allocated());
    let last_agreeing = |mask: [bool; 4], in_type: bool| {
        let found = allocated().rfind(|&(id, (other, is_typed))| {
            let agrees = (0..4).all(|fact| !mask[fact] || facts(other)[fact] == facts(orphan)[fact]);
            let has_any_type = section_map.outputs[id].presence == Presence::Absent;
            let is_typed = is_typed && !(types_by_name && plan.outputs[id].name.starts_with(b".rel"));
            agrees && (!in_type || has_any_type || (is_typed && other.kind == orphan.kind))
        });
        found.map(|(id, _)| id)
    };
    // Which of the four facts above must agree.
    let essentials = match (orphan.is_executable(), orphan.is_writable(), orphan.is_thread_local()) {
        (true, _, _) => [true, true, true, false],
        (false, false, _) => [true, false, false, true],
        (false, true, true) => {
            return last_agreeing([true; 4], true).or_else(|| {
                // `.tdata` must come directly before `.tbss`, and both go after the last section with contents.
                let (mut found, mut is_in_block) = (None, false);
                for (id, (other, _)) in allocated() {
                    match other.is_thread_local() {
                        true if orphan.has_bytes() && !other.has_bytes() => break,
                        true => (found, is_in_block) = (Some(id), true),
                        false if is_in_block => break,
                        false => found = other.has_bytes().then_some(id).or(found),
                    }
                }
                found
            });
        }
        (false, true, false) if orphan.has_bytes() => [true, true, false, false],
        (false, true, false) => [false; 4],
    };
    [true, false]
        .into_iter()
        .find_map(|in_type| last_agreeing([true; 4], in_type).or_else(|| last_agreeing(essentials, in_type)))
}
