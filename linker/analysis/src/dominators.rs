//! What would go with each part, for all parts at once.
//!
//! A part goes with another if every way from a root to it leads through that one, which then dominates it. So what
//! `why` finds for one part by a search is that part's subtree in the tree of dominators. The tree is built by
//! Lengauer and Tarjan's method, in its simple form with path compression.

use crate::reach::Graph;
use crate::report::{Cost, Index, Report};

/// The tree of dominators of a report's parts.
pub struct Dominators {
    /// The nearest part that each part would go with.
    pub keepers: Vec<Option<Index>>,
    /// What each part takes together with all that would go with it.
    pub costs: Vec<Cost>,
    /// The parts, each after its keeper.
    pub order: Vec<Index>,
}

impl Dominators {
    /// Builds the tree.
    pub fn of(report: &Report) -> Self {
        let graph = Graph::new(report);
        // Nodes are numbered depth first. Node 0 stands above the roots.
        let (mut order, mut parents, mut numbers) = (Vec::new(), vec![0], vec![0; report.parts.len()]);
        let mut users = vec![Vec::new(); report.parts.len()];
        let mut open: Vec<_> = graph.starts().iter().map(|&part| (0, part)).collect();
        while let Some((user, part)) = open.pop() {
            users[part as usize].push(user);
            if numbers[part as usize] == 0 {
                order.push(part);
                parents.push(user);
                numbers[part as usize] = order.len();
                open.extend(graph.dependencies(part).map(|used| (order.len(), used)));
            }
        }
        let dominators = immediate_dominators(&parents, |node| &users[order[node - 1] as usize]);
        let keepers: Vec<_> = numbers.iter().map(|&node| Some(order[dominators[node].checked_sub(1)?])).collect();
        let mut costs: Vec<_> =
            report.parts.iter().zip(0..).map(|(part, at)| Cost::of(report, at, part.size)).collect();
        for &part in order.iter().rev() {
            if let Some(keeper) = keepers[part as usize] {
                costs[keeper as usize] = [keeper, part].map(|each| costs[each as usize]).into_iter().sum();
            }
        }
        Self { keepers, costs, order }
    }
}

fn immediate_dominators<'a>(parents: &[usize], users: impl Fn(usize) -> &'a [usize]) -> Vec<usize> {
    let count = parents.len();
    let mut forest =
        Forest { ancestors: vec![None; count], best: (0..count).collect(), semidominators: (0..count).collect() };
    let (mut dominators, mut waiting) = (vec![0; count], vec![Vec::new(); count]);
    for (node, &parent) in parents.iter().enumerate().skip(1).rev() {
        for &user in users(node) {
            let best = forest.evaluate(user);
            forest.semidominators[node] = forest.semidominators[node].min(forest.semidominators[best]);
        }
        waiting[forest.semidominators[node]].push(node);
        forest.ancestors[node] = Some(parent);
        for other in std::mem::take(&mut waiting[parent]) {
            let best = forest.evaluate(other);
            dominators[other] = if forest.semidominators[best] < forest.semidominators[other] { best } else { parent };
        }
    }
    for node in 1..count {
        if dominators[node] != forest.semidominators[node] {
            dominators[node] = dominators[dominators[node]];
        }
    }
    dominators
}

/// The nodes that are done, each linked to an ancestor in the depth-first tree.
struct Forest {
    ancestors: Vec<Option<usize>>,
    /// The node with the least semidominator on the way up to that ancestor.
    best: Vec<usize>,
    semidominators: Vec<usize>,
}

impl Forest {
    /// The node with the least semidominator on the way to the top of this node's tree.
    fn evaluate(&mut self, node: usize) -> usize {
        let way: Vec<_> = std::iter::successors(Some(node), |&node| self.ancestors[node]).collect();
        for step in way[..way.len() - 1].windows(2).rev() {
            let (lower, upper) = (step[0], step[1]);
            if self.semidominators[self.best[upper]] < self.semidominators[self.best[lower]] {
                self.best[lower] = self.best[upper];
            }
            self.ancestors[lower] = self.ancestors[upper];
        }
        self.best[node]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Part, RegionUse, SectionUse};

    #[test]
    fn agrees_with_a_search_for_each_part() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.u32(1..30);
            let parts = (0..count).map(|at| Part { size: 1 << at, root: random.u8(..8) == 0, ..Part::default() });
            let parts = parts.collect();
            let edges = (0..random.u32(..2 * count)).map(|_| [random.u32(..count), random.u32(..count), 0]).collect();
            let sections = vec![SectionUse { region: Some(0), ..SectionUse::default() }];
            let report = Report { regions: vec![RegionUse::default()], sections, parts, edges, ..Report::default() };
            let (graph, dominators) = (Graph::new(&report), Dominators::of(&report));
            for part in 0..count {
                let followers = graph.only_through(&Vec::from_iter((0..count).map(|other| other == part)));
                let expected: u64 = followers.iter().chain([&part]).map(|&gone| 1 << gone).sum();
                assert_eq!(dominators.costs[part as usize].flash, expected, "seed {seed}, part {part}");
            }
        }
    }
}
