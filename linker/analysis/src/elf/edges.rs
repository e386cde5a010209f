//! Turns the addresses that an ELF's parts hold into the edges between them.

use crate::report::{Index, Part};

use super::Draft;
use super::references::{Scanner, Use};

/// Fewer bytes than this between two symbols are padding, unless something refers to them.
const LEAST_PART: u64 = 8;
/// A smaller number is taken for an address only if a symbol starts there.
const LEAST_ADDRESS: u64 = 256;

impl<'a> Draft<'a> {
    fn bytes_of(&self, part: &Part) -> &'a [u8] {
        let start = (part.address - self.report.sections[part.section as usize].address) as usize;
        self.contents[part.section as usize].get(start..start + part.size as usize).unwrap_or_default()
    }

    /// Whether each part holds a function.
    fn function_parts(&self) -> Vec<bool> {
        let mut is_function = vec![false; self.report.parts.len()];
        self.report.symbols.iter().for_each(|symbol| is_function[symbol.part as usize] |= symbol.function);
        is_function
    }

    /// Every address that a part holds, with that part's own address.
    fn uses(&self) -> Vec<(Index, u64, Use)> {
        let scanner = Scanner { decoder: self.arch.decoder(), global_pointer: self.global_pointer };
        let mut uses = Vec::new();
        for ((part, is_function), index) in self.report.parts.iter().zip(self.function_parts()).zip(0..) {
            let (bytes, mut note) = (self.bytes_of(part), |address, kind| uses.push((index, address, kind)));
            let extent = part.address..part.address + bytes.len() as u64;
            let mut stretch = (extent.start, !is_function);
            // Without a mapping symbol, nameless bytes among code may be either.
            let is_among_code = !part.name.is_empty() && self.report.sections[part.section as usize].executable;
            if is_among_code && !self.data_starts.contains_key(&part.address) {
                scanner.code(part.address, bytes, &mut note);
            }
            let changes = self.data_starts.range(extent.clone()).map(|(&start, &is_data)| (start, is_data));
            for next in changes.chain([(extent.end, true)]) {
                let own = &bytes[(stretch.0 - extent.start) as usize..(next.0 - extent.start) as usize];
                if stretch.1 {
                    scanner.data(stretch.0, own, &mut note)
                } else {
                    scanner.code(stretch.0, own, &mut note)
                }
                stretch = next;
            }
        }
        uses
    }

    fn part_at(&self, address: u64) -> Option<Index> {
        let index = self.report.parts.partition_point(|part| part.address <= address).checked_sub(1)?;
        let part = &self.report.parts[index];
        (address.checked_sub(part.address)? < part.size).then_some(index as Index)
    }

    /// The uses that make sense, as edges, each with the address that it leads to.
    fn edges(&self) -> Vec<([Index; 3], u64)> {
        let is_function = self.function_parts();
        let thumb = u64::from(self.arch.abi().has_thumb_bit);
        let edge = |(from, address, kind): (Index, u64, Use)| {
            let to = self.part_at(address)?;
            let part = &self.report.parts[to as usize];
            let is_likely = match kind {
                Use::Call => self.report.sections[part.section as usize].executable,
                Use::Address if is_function[to as usize] => address == part.address | thumb && address > 1,
                Use::Address => address >= LEAST_ADDRESS || address == part.address && address != 0,
            };
            is_likely.then_some(([from, to, kind as Index], address))
        };
        self.uses().into_iter().filter_map(edge).collect()
    }

    /// Also splits the nameless parts, and drops those that are padding.
    pub(super) fn add_edges(&mut self) {
        // Each address that is used in a nameless stretch starts a constant.
        let mut starts: Vec<_> = self.edges().into_iter().map(|([_, to, _], address)| (to, address)).collect();
        starts.sort_unstable();
        starts.dedup();
        let (mut parts, mut new_index) = (Vec::new(), Vec::new());
        for (part, index) in self.report.parts.iter().zip(0..) {
            new_index.push(parts.len() as Index);
            let own = &starts
                [starts.partition_point(|start| start.0 < index)..starts.partition_point(|start| start.0 <= index)];
            if part.name.is_empty() || part.root {
                parts.push(part.clone());
            } else if !own.is_empty()
                || part.size >= LEAST_PART
                || part.size == self.report.sections[part.section as usize].size
            {
                let mut address = part.address;
                for end in
                    own.iter().map(|start| start.1).filter(|&end| end != part.address).chain([part.address + part.size])
                {
                    parts.push(Part { address, size: end - address, ..part.clone() });
                    address = end;
                }
            }
        }
        self.report.parts = parts;
        self.report.symbols.iter_mut().for_each(|symbol| symbol.part = new_index[symbol.part as usize]);
        if let Some(entry) = self.part_at(self.report.entry & !1) {
            self.report.parts[entry as usize].root = true;
        }
        let mut edges: Vec<_> = self.edges().into_iter().map(|edge| edge.0).filter(|edge| edge[0] != edge[1]).collect();
        edges.sort_unstable();
        edges.dedup_by_key(|edge| [edge[0], edge[1]]);
        self.report.edges = edges;
        self.report.relocations = Use::NAMES.map(String::from).into();
    }
}
