//! Finds the deepest chain of calls from each node of the graph.
//!
//! Without cycles that is one pass, callees first. So the graph is taken apart into its strongly connected components,
//! and only within one of those is there more to do.
//!
//! Some edges are *counted*: they lead to a function that can be on the stack only so many times, because the user
//! says so or because only so many pointers to it exist. A chain through a component is then a row of *laps*, each of
//! which runs from such a function to the next counted edge, and a last stretch that leaves. To find the best order of
//! the laps would take exponential time. But no chain is deeper than the one that runs the deepest lap from every such
//! function as often as it may, and that is a sum.
//!
//! A cycle without a counted edge is only a loop if all its calls are tail calls. Otherwise it is recursion, and has no
//! bound: each function in it is counted once, and the calls that close it are reported.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{Edge, Node, NodeId};

/// Which edges there are, and which of them are counted.
pub struct Rules<'a> {
    pub follows: Box<dyn Fn(&Edge) -> bool + 'a>,
    /// How many times the target of an edge can be on the stack, if the edge is counted.
    pub limit: Box<Limit<'a>>,
}

type Limit<'a> = dyn Fn(&Edge) -> Option<u64> + 'a;

/// A depth from some node, and the edge by which the chain goes on.
#[derive(Clone, Copy)]
struct Best {
    depth: u64,
    edge: Option<Edge>,
}

/// The functions that counted edges within a component lead to.
#[derive(Default)]
struct Heads {
    /// For each, its limit and the node with its deepest lap.
    laps: BTreeMap<u64, (u64, NodeId)>,
    nodes: BTreeSet<NodeId>,
}

/// The results for all nodes.
pub struct Depths<'a> {
    nodes: &'a [Node],
    rules: Rules<'a>,
    component: Vec<usize>,
    heads: BTreeMap<usize, Heads>,
    /// The deepest chain that takes no counted edge of the node's component.
    exit: Vec<Option<Best>>,
    /// The deepest that ends with one.
    lap: Vec<Option<Best>>,
    /// The depth if the node is entered by an edge that is not counted, and by one that is.
    total: Vec<[u64; 2]>,
    /// The nodes and sites of the calls that make recursion.
    pub recursion: Vec<(NodeId, u64)>,
}

impl<'a> Depths<'a> {
    pub fn new(nodes: &'a [Node], rules: Rules<'a>) -> Self {
        let count = nodes.len();
        let (component, exit, lap, total) = (vec![0; count], vec![None; count], vec![None; count], vec![[0; 2]; count]);
        let mut depths =
            Self { nodes, rules, component, heads: BTreeMap::new(), exit, lap, total, recursion: Vec::new() };
        let outer = components(nodes, &depths.rules.follows);
        for (index, members) in outer.iter().enumerate() {
            members.iter().for_each(|&member| depths.component[member] = index);
        }
        let mut inner = vec![Vec::new(); outer.len()];
        for members in components(nodes, &|edge| (depths.rules.follows)(edge) && (depths.rules.limit)(edge).is_none()) {
            inner[depths.component[members[0]]].push(members);
        }
        for (index, (members, inner)) in outer.iter().zip(inner).enumerate() {
            inner.iter().for_each(|members| depths.relax(members));
            depths.find_heads(index, members);
            for &member in members {
                depths.total[member] = [false, true].map(|is_counted| depths.plan(member, is_counted).0);
            }
        }
        depths
    }

    /// The depth from a node. `is_counted` says whether its own frame uses up one of the times that it may be there.
    pub fn depth(&self, node: NodeId, is_counted: bool) -> u64 {
        self.total[node][usize::from(is_counted)]
    }

    /// The functions whose limits were needed, with those limits.
    pub fn limited(&self) -> impl Iterator<Item = (u64, u64)> {
        self.heads.values().flat_map(|heads| &heads.laps).map(|(&function, lap)| (function, lap.0))
    }

    /// The deepest chain: each node, with the bytes that it holds. It is cut after `most` steps, and the last has the rest.
    pub fn path(&self, root: NodeId, is_counted: bool, most: usize) -> Vec<(NodeId, u64)> {
        let mut path = Vec::new();
        let mut next = Some((root, is_counted));
        while let Some((start, is_counted)) = next.take().filter(|_| path.len() < most) {
            let (_, laps, mut node) = self.plan(start, is_counted);
            for first in laps.into_iter().flat_map(|(first, times)| (0..times).map(move |_| first)).take(most) {
                let mut at = first;
                while let Some(Best { edge: Some(edge), .. }) = self.lap[at] {
                    path.push((at, edge.depth));
                    if (self.rules.limit)(&edge).is_some() {
                        break;
                    }
                    at = edge.to;
                }
            }
            while let Some(best) = self.exit[node] {
                path.push((node, best.edge.map_or(best.depth, |edge| edge.depth)));
                let Some(edge) = best.edge else { break };
                if self.component[edge.to] != self.component[node] {
                    next = Some((edge.to, (self.rules.limit)(&edge).is_some()));
                    break;
                }
                node = edge.to;
            }
        }
        path.truncate(most);
        let shown = path.iter().map(|step| step.1).fold(0, u64::saturating_add);
        if let Some(last) = path.last_mut() {
            last.1 += self.depth(root, is_counted).saturating_sub(shown);
        }
        path
    }

    fn edges(&self, node: NodeId) -> impl Iterator<Item = Edge> {
        self.nodes[node].edges.iter().copied().filter(|edge| (self.rules.follows)(edge))
    }

    /// Works out `exit` and `lap` for nodes that reach each other without a counted edge, or for a single one.
    fn relax(&mut self, members: &[NodeId]) {
        let known = self.recursion.len();
        let inside: BTreeSet<_> = members.iter().copied().collect();
        for &member in members {
            let closing =
                self.edges(member).filter(|edge| inside.contains(&edge.to) && (self.rules.limit)(edge).is_none());
            let sites: Vec<_> = closing.filter(|edge| edge.depth > 0).map(|edge| (member, edge.site)).collect();
            self.recursion.extend(sites);
        }
        let is_loop = members.len() > 1 && self.recursion.len() == known;
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &member in members {
                let (mut exit, mut lap) = (self.exit[member], self.lap[member]);
                let mut offer = |best: &mut Option<Best>, below: Option<u64>, edge: Option<Edge>| {
                    let depth = below.map(|below| below.saturating_add(edge.map_or(0, |edge| edge.depth)));
                    if let Some(depth) = depth.filter(|&depth| best.is_none_or(|best| depth > best.depth)) {
                        (*best, has_changed) = (Some(Best { depth, edge }), is_loop);
                    }
                };
                offer(&mut exit, Some(self.nodes[member].frame), None);
                for edge in self.edges(member) {
                    let is_counted = (self.rules.limit)(&edge).is_some();
                    if self.component[edge.to] != self.component[member] {
                        offer(&mut exit, Some(self.depth(edge.to, is_counted)), Some(edge));
                    } else if is_counted {
                        offer(&mut lap, Some(0), Some(edge));
                    } else {
                        offer(&mut exit, self.exit[edge.to].map(|best| best.depth), Some(edge));
                        offer(&mut lap, self.lap[edge.to].map(|best| best.depth), Some(edge));
                    }
                }
                (self.exit[member], self.lap[member]) = (exit, lap);
            }
        }
    }

    fn lap_depth(&self, node: NodeId) -> u64 {
        self.lap[node].map_or(0, |best| best.depth)
    }

    fn exit_depth(&self, node: NodeId) -> u64 {
        self.exit[node].map_or(0, |best| best.depth)
    }

    fn find_heads(&mut self, component: usize, members: &[NodeId]) {
        let mut heads = Heads::default();
        for edge in
            members.iter().flat_map(|&member| self.edges(member)).filter(|edge| self.component[edge.to] == component)
        {
            let Some(limit) = (self.rules.limit)(&edge) else { continue };
            let known = heads.laps.entry(self.nodes[edge.to].entry).or_insert((limit, edge.to));
            known.1 = if self.lap_depth(edge.to) > self.lap_depth(known.1) { edge.to } else { known.1 };
            heads.nodes.insert(edge.to);
        }
        if !heads.nodes.is_empty() {
            self.heads.insert(component, heads);
        }
    }

    /// The deepest chain from a node: its depth, the nodes at which its laps start with the times that each is run,
    /// and the node from which it leaves.
    fn plan(&self, node: NodeId, is_counted: bool) -> (u64, Vec<(NodeId, u64)>, NodeId) {
        let direct = (self.exit_depth(node), Vec::new(), node);
        let Some(heads) = self.heads.get(&self.component[node]) else { return direct };
        let times = |function| {
            heads.laps[&function].0.saturating_sub(u64::from(is_counted && function == self.nodes[node].entry))
        };
        let gain = |head: NodeId| {
            i128::from(self.exit_depth(head)) - i128::from(self.lap_depth(heads.laps[&self.nodes[head].entry].1))
        };
        let open = heads.nodes.iter().copied().filter(|&head| times(self.nodes[head].entry) > 0);
        let Some(last) = open.max_by_key(|&head| gain(head)) else { return direct };
        let lap = |(&function, &(_, head)): (&u64, &(u64, NodeId))| {
            (head, times(function) - u64::from(function == self.nodes[last].entry))
        };
        let laps: Vec<_> = [(node, 1)].into_iter().chain(heads.laps.iter().map(lap)).collect();
        let depths = laps.iter().map(|&(head, times)| self.lap_depth(head).saturating_mul(times));
        let depth = depths.fold(self.exit_depth(last), u64::saturating_add);
        if depth > direct.0 { (depth, laps, last) } else { direct }
    }
}

/// Tarjan's strongly connected components, without the host's stack. Each comes after those that it reaches, and has
/// its nodes in the order in which the search left them.
fn components(nodes: &[Node], follows: &dyn Fn(&Edge) -> bool) -> Vec<Vec<NodeId>> {
    const DONE: usize = usize::MAX;
    let (mut order, mut low) = (vec![0; nodes.len()], vec![0; nodes.len()]);
    let (mut found, mut left, mut visits) = (Vec::new(), Vec::new(), 0);
    for root in 0..nodes.len() {
        let mut open = if order[root] == 0 { vec![(root, 0, left.len())] } else { Vec::new() };
        while let Some((node, next, mark)) = open.pop() {
            if next == 0 {
                visits += 1;
                (order[node], low[node]) = (visits, visits);
            }
            if let Some(edge) = nodes[node].edges.get(next) {
                open.push((node, next + 1, mark));
                if follows(edge) && order[edge.to] == 0 {
                    open.push((edge.to, 0, left.len()));
                }
                continue;
            }
            let reached = nodes[node].edges.iter().filter(|edge| follows(edge)).map(|edge| low[edge.to]);
            low[node] = reached.fold(low[node], usize::min);
            left.push(node);
            if low[node] == order[node] {
                let members = left.split_off(mark);
                members.iter().for_each(|&member| low[member] = DONE);
                found.push(members);
            }
        }
    }
    found
}
