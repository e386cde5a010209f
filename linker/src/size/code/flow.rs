//! Finds where a call to outlined code does no harm, since the register that it writes is not needed.

use super::listing::Listing;
use crate::arch::Machine;
use crate::arch::instruction::{Flow, Link};
use crate::input::ObjectName;
use crate::resolve::Program;

pub(super) fn mark_call_sites(listing: &mut Listing, program: &Program) {
    match program.target.machine {
        Machine::Arm => mark_where_link_is_free(listing),
        Machine::RiscV => mark_where_spare_is_free(listing, program),
    }
}

/// `t0` is free throughout a function that never names it, and that calls out of its object: a
/// compiler that looks into callees cannot then have counted on it to survive.
fn mark_where_spare_is_free(listing: &mut Listing, program: &Program) {
    let object = program.sections[listing.section].object;
    let references = &listing.references;
    for function in listing.lines.chunk_by_mut(|_, next| !next.starts_function) {
        let leaves_object = function.iter().any(|line| match line.instruction.flow {
            Flow::IndirectCall => true,
            Flow::Call => {
                let callee = line.reference.and_then(|index| references[index as usize].spot.section());
                callee.is_none_or(|callee| program.sections[callee].object != object)
            }
            _ => false,
        });
        // LLVM does not look into callees, but a leaf may promise to keep every register.
        let is_llvm =
            || program.objects[object].significant_addresses.is_some() || is_from_rustc(program.objects[object].name);
        let calls = function.iter().any(|line| line.instruction.flow == Flow::Call);
        // A function's cold part is entered by a jump, with whatever the rest has in `t0`.
        let is_part = program.sections[listing.section].name.starts_with(b".text.unlikely") && !is_llvm();
        let is_free = !is_part
            && (leaves_object || (calls && is_llvm()))
            && !function.iter().any(|line| line.instruction.names_spare);
        function.iter_mut().for_each(|line| line.may_call = is_free);
    }
}

fn is_from_rustc(name: ObjectName) -> bool {
    name.member.unwrap_or(name.path.as_bytes()).ends_with(b".rcgu.o")
}

/// `lr` is free where nothing reads it before it is written, and a backtrace would find it on the stack.
fn mark_where_link_is_free(listing: &mut Listing) {
    let lines = &listing.lines;
    let exposed: Vec<_> =
        (0..lines.len()).filter(|&index| lines[index].is_exposed && !lines[index].starts_function).collect();
    let (mut edges, mut is_needed) = (Vec::with_capacity(lines.len() * 5 / 4), vec![false; lines.len()]);
    for (index, line) in lines.iter().enumerate() {
        let flow = line.instruction.flow;
        let next = Some(index + 1)
            .filter(|&next| lines.get(next).is_some_and(|next| next.offset == line.end() && !next.starts_function));
        let target = || {
            let offset = listing.own_target(listing.reference_of(line)?)?;
            listing.line_at(offset).filter(|&target| !lines[target].starts_function)
        };
        let ends_path = matches!(flow, Flow::Jump | Flow::Table(_) | Flow::IndirectJump | Flow::Return | Flow::Stop)
            && !line.is_conditional;
        let mut leaves = match flow {
            Flow::Jump | Flow::Branch => target().map(|target| edges.push((index, target))).is_none(),
            Flow::Table(_) => {
                let table = listing.tables.iter().filter(|table| table.0.start == line.end());
                let targets =
                    table.flat_map(|table| listing.table_entries(table)).filter_map(|entry| listing.line_at(entry.1));
                edges.extend(targets.map(|target| (index, target)));
                false
            }
            Flow::IndirectJump => {
                edges.extend(exposed.iter().map(|&target| (index, target)));
                true
            }
            _ => false,
        };
        if !ends_path {
            leaves |= next.map(|next| edges.push((index, next))).is_none()
                && !matches!(flow, Flow::Call | Flow::IndirectCall | Flow::Idle);
        }
        is_needed[index] = leaves || matches!(line.instruction.link, Link::Named | Link::Saved);
    }

    let writes_link = |index: usize| {
        let instruction = lines[index].instruction;
        !lines[index].is_conditional
            && (matches!(instruction.flow, Flow::Call | Flow::IndirectCall) || instruction.link == Link::Restored)
    };
    spread(&mut is_needed, edges.iter().map(|&(from, to)| (to, from)).filter(|&(_, from)| !writes_link(from)));

    let mut is_reached: Vec<_> = lines.iter().map(|line| line.starts_function).collect();
    let mut is_unsaved = is_reached.clone();
    edges
        .iter()
        .filter(|edge| lines[edge.0].instruction.link == Link::Restored)
        .for_each(|edge| is_unsaved[edge.1] = true);
    let saves_link = |index: usize| lines[index].instruction.link == Link::Saved && !lines[index].is_conditional;
    spread(&mut is_unsaved, edges.iter().copied().filter(|edge| !saves_link(edge.0)));
    spread(&mut is_reached, edges.iter().copied());
    for (index, line) in listing.lines.iter_mut().enumerate() {
        line.may_call = is_reached[index] && !is_unsaved[index] && !is_needed[index];
    }
}

/// Makes a fact true of everything that edges lead to from where it is true.
fn spread(holds: &mut [bool], edges: impl Iterator<Item = (usize, usize)>) {
    let mut first_edge = vec![usize::MAX; holds.len()];
    let chained: Vec<_> =
        edges.enumerate().map(|(index, (from, to))| (to, std::mem::replace(&mut first_edge[from], index))).collect();
    let mut unvisited: Vec<_> = (0..holds.len()).filter(|&node| holds[node]).collect();
    while let Some(node) = unvisited.pop() {
        for &(to, _) in std::iter::successors(chained.get(first_edge[node]), |edge| chained.get(edge.1)) {
            if !std::mem::replace(&mut holds[to], true) {
                unvisited.push(to);
            }
        }
    }
}
