//! Finds the deepest path through the call graph from one root.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::routine::{Call, Doubt, Routine, Walker};

/// The call graph, analysed as far as it has been searched.
pub struct Graph<'a> {
    walker: Walker<'a>,
    pub routines: HashMap<u64, Rc<Routine>>,
}

/// What one root reaches.
#[derive(Default)]
pub struct Reach {
    /// Each routine on the deepest path, with the bytes that it holds there.
    pub path: Vec<(u64, u64)>,
    /// Each with its address.
    pub doubts: BTreeSet<(Doubt, u64)>,
    pub traps: BTreeSet<u64>,
    /// What start-up code sets the stack pointer to.
    pub top: Option<u64>,
}

impl Reach {
    pub fn depth(&self) -> u64 {
        self.path.iter().map(|step| step.1).fold(0, u64::saturating_add)
    }
}

enum Visit {
    /// It is on the current path, and was entered at this depth.
    Open(u64),
    /// Its worst depth, and the call that leads there.
    Done(u64, Option<Call>),
}

impl<'a> Graph<'a> {
    pub fn new(walker: Walker<'a>) -> Self {
        Self { walker, routines: HashMap::new() }
    }

    fn routine(&mut self, entry: u64) -> Rc<Routine> {
        self.routines.entry(entry).or_insert_with(|| Rc::new(self.walker.routine(entry))).clone()
    }

    pub fn search(&mut self, root: u64, is_reset: bool) -> Reach {
        self.explore(root, is_reset, &mut HashMap::new())
    }

    /// Of these functions, those that no call leads to, the deepest first.
    pub fn uncalled(&mut self, functions: impl Iterator<Item = u64>) -> Vec<u64> {
        let unreached: Vec<_> = functions.filter(|entry| !self.routines.contains_key(entry)).collect();
        let mut visits = HashMap::new();
        let depth = |&entry: &u64| (self.explore(entry, false, &mut visits).depth(), entry);
        let mut depths: Vec<_> = unreached.iter().map(depth).collect();
        let called: HashSet<_> =
            self.routines.values().flat_map(|routine| &routine.calls).map(|call| call.target).collect();
        depths.retain(|(depth, entry)| *depth != 0 && !called.contains(entry));
        depths.sort_by_key(|&(depth, _)| std::cmp::Reverse(depth));
        depths.into_iter().map(|(_, entry)| entry).collect()
    }

    /// Searches depth first, without the host's stack. A call that closes a cycle is left out.
    fn explore(&mut self, root: u64, is_reset: bool, visits: &mut HashMap<u64, Visit>) -> Reach {
        let mut reach = Reach::default();
        let mut open = Vec::new();
        visits.entry(root).or_insert_with(|| {
            open.push((root, 0u64, 0));
            Visit::Open(0)
        });
        while let Some((entry, above, next_call)) = open.pop() {
            let routine = self.routine(entry);
            if let Some(call) = routine.calls.get(next_call) {
                open.push((entry, above, next_call + 1));
                let depth = above.saturating_add(call.depth);
                match visits.get(&call.target) {
                    None => {
                        visits.insert(call.target, Visit::Open(depth));
                        open.push((call.target, depth, 0));
                    }
                    // A cycle of tail calls is only a loop.
                    Some(&Visit::Open(before)) if depth > before => {
                        _ = reach.doubts.insert((Doubt::Recursion, call.site))
                    }
                    Some(_) => {}
                }
                continue;
            }
            let mut worst = (routine.frame, None);
            for &call in &routine.calls {
                if let Visit::Done(below, _) = visits[&call.target]
                    && below.saturating_add(call.depth) > worst.0
                {
                    worst = (below.saturating_add(call.depth), Some(call));
                }
            }
            visits.insert(entry, Visit::Done(worst.0, worst.1));
            // Before anything is on the stack, to move the stack pointer is to set it up.
            let is_start_up = is_reset && above == 0;
            let sets_up =
                |doubt, depth| is_start_up && depth == 0 && matches!(doubt, Doubt::DynamicFrame | Doubt::StackSwitch);
            let doubts = routine.doubts.iter().filter(|&&(doubt, _, depth)| !sets_up(doubt, depth));
            reach.doubts.extend(doubts.map(|&(doubt, site, _)| (doubt, site)));
            reach.traps.extend(&routine.traps);
            match routine.top {
                Some(top) if is_start_up => reach.top = reach.top.or(Some(top)),
                Some(_) => _ = reach.doubts.insert((Doubt::StackSwitch, entry)),
                None => {}
            }
        }
        let mut next = Some(root);
        while let Some(entry) = next {
            let Visit::Done(worst, call) = visits[&entry] else { break };
            reach.path.push((entry, call.map_or(worst, |call| call.depth)));
            next = call.map(|call| call.target);
        }
        reach
    }
}
