//! The section graph: what each live section depends on.

use std::ops::Range;

use object::elf::{self, RelocationType};

use super::{Index, Symbol};
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::names::text;
use crate::emit::write::{OutputSymbolSection, for_each_symbol};
use crate::layout::Layout;
use crate::model::reference::{Reference, Referent};

/// The live sections that take addresses, and the references between them.
pub(super) struct SectionGraph<'a> {
    /// The nodes. Those of one section are consecutive.
    pub(super) nodes: Vec<Node<'a>>,
    /// One edge for each pair of nodes that a reference joins, sorted.
    pub(super) edges: Vec<Edge>,
    of_section: IndexVec<SectionId, Range<Index>>,
    /// The functions and variables.
    pub(super) symbols: Vec<Symbol>,
    /// The names of the symbols in `.defmt`.
    pub(super) log_strings: Vec<&'a [u8]>,
}

/// An input section, one constant of a merged section, or the veneers that trail a section.
pub(super) struct Node<'a> {
    /// Its section.
    pub(super) section: SectionId,
    /// Its address.
    pub(super) address: u64,
    /// Its size.
    pub(super) size: u64,
    /// Whether it is live for its own sake.
    pub(super) is_root: bool,
    /// Whether it is the section's veneers.
    pub(super) is_trailer: bool,
    /// The name and size of its largest symbol.
    pub(super) symbol: Option<(&'a [u8], u64)>,
}

/// A reference from one node to another.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// The node that refers.
    pub(super) from: Index,
    /// The node referred to.
    pub(super) to: Index,
    /// The first relocation that does it.
    pub(super) kind: RelocationType,
}

impl<'a> SectionGraph<'a> {
    /// Builds the graph of a layout.
    pub(super) fn build(layout: &Layout<'a>) -> Self {
        let of_section = index_vec![0..0; layout.program.sections.len()];
        let (nodes, edges, symbols, log_strings) = Default::default();
        let mut graph = Self { nodes, edges, of_section, symbols, log_strings };
        graph.add_nodes(layout);
        graph.add_symbols(layout);
        graph.add_edges(layout);
        graph
    }

    /// The node that holds an address in a section.
    fn node_at(&self, section: SectionId, address: u64) -> Option<Index> {
        let range = &self.of_section[section];
        match &self.nodes[range.start as usize..range.end as usize] {
            [] => None,
            [_] => Some(range.start),
            own => Some(range.start + own.partition_point(|node| node.address <= address).saturating_sub(1) as Index),
        }
    }

    fn add_nodes(&mut self, layout: &Layout) {
        let (program, contents) = (layout.program, layout.contents);
        // Each place that is referred to in a merged section starts a constant.
        let targets = contents
            .references
            .iter()
            .filter_map(|reference| Some((reference.target.section()?, reference.target.value)));
        let mut starts: Vec<_> = targets
            .filter(|&(section, _)| contents.was_moved(section) && program.sections[section].shape.is_mergeable())
            .collect();
        starts.sort_unstable();
        starts.dedup();
        for output in layout.occupied_outputs() {
            for section in layout.inputs(output) {
                let (base, extent, first) =
                    (layout.addresses.sections[section], layout.extents[section], self.nodes.len() as Index);
                let (size, is_root) = (u64::from(extent.size), contents.bodies[section].is_root);
                let node = |address, size| Node { section, address, size, is_root, is_trailer: false, symbol: None };
                let own = starts[starts.partition_point(|start| start.0 < section)..]
                    .iter()
                    .take_while(|start| start.0 == section);
                let ends = own.map(|start| start.1).filter(|offset| (1..size).contains(offset)).chain([size]);
                let mut start = 0;
                // An empty section matters only for what it keeps alive.
                for end in ends.filter(|_| {
                    size != 0
                        || !contents.references_of(section).is_empty()
                            && !program.sections[section].shape.is_unwind_index()
                }) {
                    self.nodes.push(node(base.wrapping_add(start), end - start));
                    start = end;
                }
                self.of_section[section] = first..self.nodes.len() as Index;
                if extent.veneer_bytes != 0 {
                    let veneers = node(layout.veneers_address(section), extent.veneer_bytes.into());
                    self.nodes.push(Node { is_root: true, is_trailer: true, ..veneers });
                }
            }
        }
    }

    fn add_symbols(&mut self, layout: &Layout<'a>) {
        let program = layout.program;
        let logs = layout.output_named(".defmt");
        for_each_symbol(layout, |symbol| {
            let OutputSymbolSection::Input(section) = symbol.section else { return };
            let kind = symbol.info.st_type();
            let Some(name) = (symbol.size != 0 || kind == elf::STT_FUNC).then(|| symbol.origin.name(program)).flatten()
            else {
                return;
            };
            let address = symbol.address & !u64::from(program.is_thumb(kind, symbol.address));
            if let Some(part) = self.node_at(section, address) {
                let (largest, size) = (&mut self.nodes[part as usize].symbol, symbol.size);
                *largest = largest.filter(|other| other.1 > size).or(Some((name, size)));
                let (name, function) = (text(name).into_owned(), kind == elf::STT_FUNC);
                self.symbols.push(Symbol { name, address, size, part, function, ..Symbol::default() });
            } else if logs.is_some() && layout.output_of[section] == logs {
                self.log_strings.push(name);
            }
        });
    }

    fn add_edges(&mut self, layout: &Layout) {
        let (program, contents) = (layout.program, layout.contents);
        let mut by_address: Vec<_> = (self.symbols.iter()).map(|symbol| (symbol.address, symbol.part)).collect();
        by_address.sort_unstable();
        let target_address = |reference: &Reference| match reference.target.referent {
            Referent::Section(section) => {
                self.node_at(section, layout.addresses.sections[section].wrapping_add(reference.target.value))
            }
            // A script's alias of a function leads to that function.
            Referent::Assigned(slot) => {
                let alias = layout.addresses.slots[slot].filter(|value| value.kind != elf::STT_NOTYPE)?;
                let address = alias.address() & !u64::from(program.is_thumb(alias.kind, alias.address()));
                by_address
                    .get(by_address.partition_point(|known| known.0 < address))
                    .filter(|known| known.0 == address)
                    .map(|known| known.1)
            }
            _ => None,
        };
        let mut edges = Vec::new();
        for section in contents.live().filter(|&id| !contents.bodies[id].references.is_empty()) {
            // What an unwind index refers to is needed by the code that it describes.
            let holder = program.sections[section]
                .parent
                .filter(|_| program.sections[section].shape.is_unwind_index())
                .unwrap_or(section);
            let Some(from) = self.node_at(holder, 0) else { continue };
            let describes = program.sections[section].is_eh_frame();
            let mut previous = from;
            for reference in contents.references_of(section) {
                let Some(to) = target_address(reference).filter(|&to| to != from && to != previous) else { continue };
                if !describes || !program.sections[self.nodes[to as usize].section].shape.is_executable() {
                    edges.push(Edge { from, to, kind: reference.kind });
                }
                previous = to;
            }
        }
        // A discarded section has no node, so what only it keeps would seem to be there for no reason.
        let references = contents.discarded_referrers.iter().flat_map(|&holder| contents.references_of(holder));
        let kept: Vec<_> = references.filter_map(target_address).collect();
        kept.into_iter().for_each(|node| self.nodes[node as usize].is_root = true);
        edges.sort_by_key(|edge| (edge.from, edge.to));
        edges.dedup_by_key(|edge| (edge.from, edge.to));
        self.edges = edges;
    }
}
