//! Follows control through a section, to show that all of its code is reached in known ways, and to find where a call
//! to outlined code does no harm.

use firmld_isa::Arch;
use firmld_isa::instruction::Flow;
use firmld_isa::rewriting::{LinkUse, Mobility};

use super::dispatch;
use super::listing::{Line, Listing};

/// The most instructions from the saving of the return address to the end of a prologue.
const LONGEST_PROLOGUE: usize = 48;

/// The ways in which control passes between lines.
struct Graph {
    edges: Vec<(usize, usize)>,
    /// Whether control may leave the function after each line, other than by a return.
    exits: Vec<bool>,
}

/// Sets `may_call`. Fails if an instruction is not reached, since something must then compute its address, or if a
/// label's address is taken for any purpose but a jump through a table.
pub(super) fn follow(arch: Arch, listing: &mut Listing) -> Option<()> {
    let graph = graph_of(arch, listing)?;
    let mut is_reached: Vec<_> = listing.lines.iter().map(|line| line.starts_function).collect();
    spread(&mut is_reached, graph.edges.iter().copied());
    let is_filler = |line: &Line| matches!(line.instruction.flow, Flow::Nop | Flow::Stop);
    listing.lines.iter().zip(&is_reached).all(|(line, &is_reached)| is_reached || is_filler(line)).then_some(())?;
    if listing.lines.iter().any(|line| line.instruction.link == LinkUse::Saved) {
        mark_call_sites(&mut listing.lines, &graph);
        if arch.alternate_link().is_some() {
            mark_alternate_call_sites(&mut listing.lines, &graph);
        }
    }
    Some(())
}

fn graph_of(arch: Arch, listing: &Listing) -> Option<Graph> {
    let lines = &listing.lines;
    let (mut edges, mut exits) = (Vec::with_capacity(lines.len() * 5 / 4), Vec::with_capacity(lines.len()));
    for function in lines.chunk_by(|_, next| !next.starts_function) {
        let indices = exits.len()..exits.len() + function.len();
        let address_taken: Vec<_> = indices.clone().filter(|&index| lines[index].is_address_taken).collect();
        let jumps = indices.clone().filter(|&index| lines[index].instruction.flow == Flow::IndirectJump);
        let dispatches = if address_taken.is_empty() { 0 } else { jumps.clone().count() };
        let is_dispatch = |jump| dispatch::is_through_table(arch, listing, jump);
        (address_taken.is_empty() || (dispatches != 0 && jumps.clone().all(is_dispatch))).then_some(())?;
        for (index, line) in indices.clone().zip(function) {
            let flow = line.instruction.flow;
            let next = Some(index + 1).filter(|next| indices.contains(next) && lines[*next].offset == line.end());
            let target = || {
                let offset = listing.own_target(listing.reference_of(line)?)?;
                listing.line_at(offset).filter(|&target| !lines[target].starts_function)
            };
            let ends_path =
                matches!(flow, Flow::Jump | Flow::Table(_) | Flow::IndirectJump | Flow::Return | Flow::Stop)
                    && !line.is_conditional;
            let mut leaves = match flow {
                Flow::Jump | Flow::Branch => target().map(|target| edges.push((index, target))).is_none(),
                Flow::Table(_) => {
                    let table = listing.tables.iter().filter(|table| table.0.start == line.end());
                    let entries = table.flat_map(|table| listing.table_entries(table));
                    edges.extend(entries.filter_map(|entry| Some((index, listing.line_at(entry.1)?))));
                    false
                }
                Flow::IndirectJump => {
                    edges.extend(address_taken.iter().map(|&target| (index, target)));
                    // Of several, any one may be a tail call through a table of functions.
                    dispatches != 1
                }
                _ => false,
            };
            if !ends_path {
                leaves |= next.map(|next| edges.push((index, next))).is_none()
                    && !matches!(flow, Flow::Call | Flow::IndirectCall);
            }
            exits.push(leaves);
        }
    }
    Some(Graph { edges, exits })
}

/// Sets `may_call` where nothing reads the link register before it is written, and a backtrace would find the return
/// address on the stack.
fn mark_call_sites(lines: &mut [Line], Graph { edges, exits }: &Graph) {
    let link = |index: usize| lines[index].instruction.link;
    let mut is_unsaved: Vec<_> = lines.iter().map(|line| line.starts_function).collect();
    edges.iter().filter(|edge| link(edge.0) == LinkUse::Restored).for_each(|edge| is_unsaved[edge.1] = true);
    let saves_link = |index: usize| link(index) == LinkUse::Saved && !lines[index].is_conditional;
    spread(&mut is_unsaved, edges.iter().copied().filter(|edge| !saves_link(edge.0)));

    // A compiler may describe all of a prologue's saves only after the last of them.
    let mut is_in_prologue = vec![false; lines.len()];
    for save in (0..lines.len()).filter(|&index| link(index) == LinkUse::Saved) {
        let straight = lines[save + 1..]
            .iter()
            .take(LONGEST_PROLOGUE)
            .take_while(|line| line.instruction.flow == Flow::Next && !line.is_label);
        let last = straight.enumerate().filter(|(_, line)| line.instruction.saves_registers).last();
        is_in_prologue[save..=last.map_or(save, |(distance, _)| save + 1 + distance)].fill(true);
    }

    // Any code outside the function may read the register, even if a copy is on the stack.
    let is_read = |index: usize| {
        matches!(link(index), LinkUse::Read | LinkUse::Saved) || (exits[index] && link(index) != LinkUse::Restored)
    };
    let is_written = |index: usize| {
        let is_call = matches!(lines[index].instruction.flow, Flow::Call | Flow::IndirectCall);
        !lines[index].is_conditional && (is_call || matches!(link(index), LinkUse::Restored | LinkUse::Written))
    };
    let mut is_needed: Vec<_> = (0..lines.len()).map(is_read).collect();
    spread(&mut is_needed, edges.iter().rev().map(|&(from, to)| (to, from)).filter(|&(_, from)| !is_written(from)));
    for (index, line) in lines.iter_mut().enumerate() {
        line.may_call = !is_unsaved[index] && !is_in_prologue[index] && !is_needed[index];
    }
}

/// Sets `is_alternate_link_free` where no path names that register before a call, in functions that leave only by
/// returning or through a pointer, which leads to no millicode. The calling convention lets a callee change it, so a
/// function that makes a call cannot have promised to keep it.
fn mark_alternate_call_sites(lines: &mut [Line], Graph { edges, exits }: &Graph) {
    let is_call = |line: &Line| matches!(line.instruction.flow, Flow::Call | Flow::IndirectCall);
    // These include the return from a trap, whose handler must keep every register.
    let is_system =
        |line: &Line| line.instruction.mobility == Mobility::Fixed && line.instruction.link == LinkUse::Read;
    let mut is_needed = Vec::with_capacity(lines.len());
    for function in lines.chunk_by(|_, next| !next.starts_function) {
        let mut leaving = function.iter().zip(&exits[is_needed.len()..]).filter(|(_, exits)| **exits);
        let leaves_plainly = leaving.all(|(line, _)| line.instruction.flow == Flow::IndirectJump);
        let is_ordinary = leaves_plainly && function.iter().any(is_call) && !function.iter().any(is_system);
        is_needed.extend(function.iter().map(|line| !is_ordinary || line.instruction.names_alternate_link));
    }
    spread(
        &mut is_needed,
        edges.iter().rev().map(|&(from, to)| (to, from)).filter(|&(_, from)| !is_call(&lines[from])),
    );
    lines.iter_mut().zip(is_needed).for_each(|(line, is_needed)| line.is_alternate_link_free = !is_needed);
}

/// Sets `holds` for every node that can be reached along the edges from one for which it is set.
fn spread(holds: &mut [bool], edges: impl Iterator<Item = (usize, usize)>) {
    // Most edges start where an earlier one ends, so one sweep in order leaves few to follow.
    let mut open = Vec::new();
    for (from, to) in edges {
        if holds[from] { holds[to] = true } else { open.push((from, to)) }
    }
    open.sort_unstable();
    let mut unvisited: Vec<_> = open.iter().filter(|edge| holds[edge.0]).map(|edge| edge.1).collect();
    while let Some(node) = unvisited.pop() {
        if !std::mem::replace(&mut holds[node], true) {
            let own = open[open.partition_point(|edge| edge.0 < node)..].iter().take_while(|edge| edge.0 == node);
            unvisited.extend(own.map(|edge| edge.1));
        }
    }
}
