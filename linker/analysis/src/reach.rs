//! What the roots of a report's section graph reach, and by which way.

use crate::report::{Index, Report};

/// A reference: the part that makes it, the part that it leads to, and its relocation.
pub type Edge = [Index; 3];

/// A report's graph.
pub struct Graph {
    dependencies: Vec<Vec<Edge>>,
    /// The roots, then the parts that are kept for a reason that no edge shows.
    starts: Vec<Index>,
    /// For each part, the last edge of a shortest way to it.
    arrivals: Vec<Option<Edge>>,
    /// The parts, those nearest to a root first.
    order: Vec<Index>,
}

impl Graph {
    /// Walks the graph from its roots.
    pub fn new(report: &Report) -> Self {
        let count = report.parts.len();
        let (mut dependencies, mut is_used) = (vec![Vec::new(); count], vec![false; count]);
        for &edge in &report.edges {
            dependencies[edge[0] as usize].push(edge);
            is_used[edge[1] as usize] = true;
        }
        let mut graph = Self { dependencies, starts: Vec::new(), arrivals: Vec::new(), order: Vec::new() };
        let (mut seen, mut arrivals) = (vec![false; count], vec![None; count]);
        let (roots, mut others): (Vec<_>, Vec<_>) = (0..count as Index).partition(|&at| report.parts[at as usize].root);
        others.sort_by_key(|&part| is_used[part as usize]);
        for starts in [&roots[..]].into_iter().chain(others.chunks(1)) {
            graph.starts.extend(starts.iter().filter(|&&part| !seen[part as usize]));
            let reached = graph.walk(starts, &mut seen, |edge| arrivals[edge[1] as usize] = Some(edge));
            graph.order.extend(reached);
        }
        Self { arrivals, ..graph }
    }

    /// The parts from which everything is reached.
    pub fn starts(&self) -> &[Index] {
        &self.starts
    }

    /// The parts that a part refers to.
    pub fn dependencies(&self, part: Index) -> impl Iterator<Item = Index> {
        self.dependencies[part as usize].iter().map(|edge| edge[1])
    }

    /// Visits what has not been `seen`, breadth first, and returns it in that order.
    fn walk(&self, starts: &[Index], seen: &mut [bool], mut arrive: impl FnMut(Edge)) -> Vec<Index> {
        let mut is_new = |part: Index| !std::mem::replace(&mut seen[part as usize], true);
        let mut queue: Vec<_> = starts.iter().copied().filter(|&part| is_new(part)).collect();
        let mut next = 0;
        while let Some(&from) = queue.get(next) {
            for &edge in self.dependencies[from as usize].iter().filter(|edge| is_new(edge[1])) {
                arrive(edge);
                queue.push(edge[1]);
            }
            next += 1;
        }
        queue
    }

    /// The shortest way to any chosen part: where it starts, and its edges.
    pub fn chain(&self, is_chosen: &[bool]) -> Option<(Index, Vec<Edge>)> {
        let mut part = *self.order.iter().find(|&&part| is_chosen[part as usize])?;
        let mut edges = Vec::new();
        while let Some(edge) = self.arrivals[part as usize] {
            edges.push(edge);
            part = edge[0];
        }
        edges.reverse();
        Some((part, edges))
    }

    /// The parts that are reached only through chosen ones, sorted.
    pub fn only_through(&self, is_chosen: &[bool]) -> Vec<Index> {
        let mut seen = is_chosen.to_vec();
        self.walk(&self.starts, &mut seen, drop);
        (0..).zip(seen).filter(|part| !part.1).map(|part| part.0).collect()
    }
}
