//! GNU ld's choice: an orphan follows the section whose name is usual for its kind, or else the
//! last one that is like it. Later orphans of that kind follow it in turn.

use foldhash::HashMap;
use object::elf;

use super::insert_all;
use crate::ids::OutputId;
use crate::input::Shape;
use crate::place::Outline;
use crate::plan::{Plan, Statement, position_after};

/// The names that are usual for each kind of orphan.
fn usual_name(shape: Shape) -> &'static [u8] {
    match () {
        _ if shape.kind == elf::SHT_NOTE => b".interp",
        _ if shape.is_thread_local() => b".tdata",
        _ if !shape.has_bytes() => b".bss",
        _ if shape.is_writable() => b".data",
        _ if shape.is_executable() => b".text",
        _ => b".rodata",
    }
}

pub(super) fn place(plan: &mut Plan, outline: &Outline, orphans: Vec<OutputId>) -> HashMap<OutputId, OutputId> {
    // Only the first orphan of a kind needs a search; the rest are inserted behind it at the end.
    let mut kinds: Vec<(&[u8], Vec<OutputId>)> = Vec::new();
    let mut anchors = HashMap::default();
    for orphan in orphans {
        let shape = outline.outputs[orphan].shape;
        let name = usual_name(shape);
        if let Some((_, earlier)) = kinds.iter_mut().find(|kind| kind.0 == name) {
            if let Some(&anchor) = anchors.get(&earlier[0]) {
                anchors.insert(orphan, anchor);
            }
            earlier.push(orphan);
            continue;
        }
        let usual = plan.outputs_in_order().find(|&id| plan.outputs[id].name == name);
        let anchor = usual.or_else(|| most_alike(plan, outline, shape));
        let takes_address =
            |next: OutputId| !outline.outputs[next].has_inputs || outline.outputs[next].shape.is_allocated();
        let position = position_after(plan, anchor.map(|anchor| position_of(plan, anchor)), takes_address);
        insert_all(plan, position, [orphan]);
        if let Some(anchor) = anchor {
            anchors.insert(orphan, anchors.get(&anchor).copied().unwrap_or(anchor));
        }
        kinds.push((name, vec![orphan]));
    }
    for (_, mut orphans) in kinds {
        let position = position_of(plan, orphans[0]);
        plan.statements.remove(position);
        orphans.sort_by_key(|&orphan| outline.outputs[orphan].shape.is_thread_zeros());
        insert_all(plan, position, orphans);
    }
    anchors
}

fn position_of(plan: &Plan, output: OutputId) -> usize {
    let is_it = |statement: &Statement| matches!(statement, Statement::Output(id) if *id == output);
    plan.statements.iter().position(is_it).expect("an anchor is among the statements")
}

/// The last section that agrees in every fact, or else in the facts that matter most to this shape.
fn most_alike(plan: &Plan, outline: &Outline, orphan: Shape) -> Option<OutputId> {
    let facts = |shape: Shape| [shape.has_bytes(), shape.is_thread_local(), shape.is_executable(), shape.is_writable()];
    let last_agreeing = |mask: [bool; 4], in_type: bool| {
        plan.outputs_in_order().rfind(|&id| {
            let other = &outline.outputs[id];
            let agrees = (0..4).all(|fact| !mask[fact] || facts(other.shape)[fact] == facts(orphan)[fact]);
            let has_shape = other.has_inputs || other.shape.has_bytes() || *plan.outputs[id].kind != Default::default();
            has_shape && other.shape.is_allocated() && agrees && (!in_type || other.shape.kind == orphan.kind)
        })
    };
    let essentials = match () {
        _ if orphan.is_executable() => [true, true, true, false],
        _ if !orphan.is_writable() => [true, false, false, true],
        _ if orphan.is_thread_local() => [false, true, false, false],
        _ if orphan.has_bytes() => [true, true, false, false],
        _ => [false; 4],
    };
    let found = [true, false]
        .into_iter()
        .find_map(|in_type| last_agreeing([true; 4], in_type).or_else(|| last_agreeing(essentials, in_type)));
    let data = Shape::new(elf::SHT_PROGBITS, &[elf::SHF_ALLOC, elf::SHF_WRITE]);
    found.or_else(|| orphan.is_thread_local().then(|| most_alike(plan, outline, data))?)
}
