//! What to take out of an image that is too large. Every figure is the one that `why` gives.

use std::cmp::Reverse;

use firmld_boards::conventions::{PASSENGERS, Passenger, is_main};

use crate::dominators::Dominators;
use crate::instances::polls_task;
use crate::names::demangle;
use crate::reach::Graph;
use crate::report::owners::is_made_up;
use crate::report::{Cost, Index, Memory, Report, Symbol};

const REMOVALS: usize = 3;

/// The symbols whose removal would free most of one kind of memory, with those bytes. None goes with another.
///
/// Removing `main` would free the most and help nobody. So the trunk of the program is passed over: the roots, the
/// way to `main` and to the tasks, and from there the same owner's functions while they hold more than half of the memory.
pub fn removals<'a>(report: &'a Report, dominators: &Dominators, memory: Memory) -> Vec<(&'a Symbol, u64)> {
    let mut largest = vec![None::<&Symbol>; report.parts.len()];
    let mut is_trunk = vec![false; report.parts.len()];
    for symbol in report.distinct_symbols().into_iter().filter(|symbol| !is_made_up(symbol.name.as_bytes())) {
        let known = &mut largest[symbol.part as usize];
        *known = known.filter(|known| known.size >= symbol.size).or(Some(symbol));
    }
    let functions = || report.symbols.iter().filter(|symbol| symbol.function);
    let tasks =
        Vec::from_iter(functions().filter(|own| polls_task(&demangle(own.name.as_bytes()))).map(|own| own.part));
    // An only task is the whole program.
    let above_tasks =
        tasks.iter().map(|&task| if tasks.len() == 1 { Some(task) } else { dominators.keepers[task as usize] });
    for start in functions().filter(|symbol| is_main(&symbol.name)).map(|main| Some(main.part)).chain(above_tasks) {
        let way = std::iter::successors(start, |&part| dominators.keepers[part as usize]);
        way.for_each(|part| is_trunk[part as usize] = true);
    }
    let (half, mut removals) = (Cost::of_image(report).of_kind(memory) / 2, Vec::new());
    for part in dominators.order.iter().map(|&part| part as usize) {
        let keeper = dominators.keepers[part].map(|keeper| keeper as usize);
        if keeper.is_some_and(|keeper| !is_trunk[keeper]) {
            continue;
        }
        let freed = dominators.costs[part].of_kind(memory);
        let is_own = keeper.is_some_and(|keeper| report.parts[keeper].owner == report.parts[part].owner)
            && !tasks.contains(&(part as Index));
        // Without `--gc-sections` everything is a root, and can only be removed by itself.
        let holds_others = report.parts[part].root && freed > report.parts[part].size;
        match largest[part] {
            Some(symbol) if !(is_trunk[part] || holds_others || freed > half && symbol.function && is_own) => {
                removals.extend((freed != 0).then_some((symbol, freed)));
            }
            _ => is_trunk[part] = true,
        }
    }
    removals.sort_by_key(|&(symbol, freed)| (Reverse(freed), symbol.address));
    removals.truncate(REMOVALS);
    removals
}

/// The costly library code that the image carries, with the flash that would go with each kind.
pub fn passengers(report: &Report) -> Vec<(&'static Passenger, u64)> {
    let graph = Graph::new(report);
    let functions = report.symbols.iter().filter(|symbol| symbol.function);
    let functions: Vec<_> = functions.map(|symbol| (demangle(symbol.name.as_bytes()), symbol.part)).collect();
    let cost = |passenger: &'static Passenger| {
        let mut is_chosen = vec![false; report.parts.len()];
        let own = functions.iter().filter(|(name, _)| passenger.includes(name));
        own.for_each(|&(_, part)| is_chosen[part as usize] = true);
        let chosen = (0..).zip(&is_chosen).filter(|part| *part.1).map(|part| part.0);
        let cost_of = |part: Index| Cost::of(report, part, report.parts[part as usize].size);
        (passenger, chosen.chain(graph.only_through(&is_chosen)).map(cost_of).sum::<Cost>().flash)
    };
    let mut found: Vec<_> = PASSENGERS.iter().map(cost).filter(|&(own, flash)| flash >= own.least_flash).collect();
    found.sort_by_key(|&(_, flash)| Reverse(flash));
    found
}
