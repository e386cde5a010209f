//! What keeps a symbol or an owner in the image, and what it keeps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::names::demangle;
use crate::reach::{Edge, Graph};
use crate::report::owners::is_made_up;
use crate::report::{Cost, Index, Report, Symbol};

/// The parts that a name stands for.
pub struct Question<'a> {
    report: &'a Report,
    graph: Graph,
    /// Whether each part is asked about.
    is_chosen: Vec<bool>,
    /// The symbol that stands for each part, and how many different ones it holds.
    labels: Vec<(Option<&'a Symbol>, usize)>,
}

impl<'a> Question<'a> {
    /// An owner's name counts first, then a symbol's whole name, then a piece of one.
    pub fn new(report: &'a Report, name: &str) -> Result<Self> {
        let mut labels = vec![(None::<&Symbol>, 0); report.parts.len()];
        for symbol in report.distinct_symbols() {
            let (largest, count) = &mut labels[symbol.part as usize];
            *largest = largest.filter(|largest| largest.size >= symbol.size).or(Some(symbol));
            *count += 1;
        }
        let owner = report.owners.iter().position(|owner| owner.is_named(name));
        let mut is_chosen: Vec<_> = report.parts.iter().map(|part| Some(part.owner as usize) == owner).collect();
        if owner.is_none() {
            let named: Vec<_> = report.symbols.iter().map(|symbol| (symbol.shown(), symbol)).collect();
            let mut found: Vec<_> = named.iter().filter(|(shown, symbol)| is_called(symbol, shown, name)).collect();
            if found.is_empty() {
                // A generic function is not meant by a piece of its arguments, but a task is by its name.
                let has_piece = |symbol: &Symbol, shown: &str| {
                    demangle(symbol.name.as_bytes()).contains(name)
                        || shown.starts_with("task ") && shown.contains(name)
                };
                found.extend(named.iter().filter(|(shown, symbol)| has_piece(symbol, shown)));
                is_chosen = report.parts.iter().map(|part| part.name == name).collect();
            }
            found.sort_by_key(|(_, symbol)| symbol.size);
            for (_, symbol) in found {
                is_chosen[symbol.part as usize] = true;
                labels[symbol.part as usize].0 = Some(symbol);
            }
        }
        match owner {
            _ if is_chosen.contains(&true) => Ok(Self { report, graph: Graph::new(report), is_chosen, labels }),
            Some(_) => bail!("`{name}` is room that the script lays out, and nothing refers to it"),
            None => bail!(
                "no symbol, crate or library of the image matches `{name}`\n\
                 help: it may have been inlined or dropped; a piece of a name is enough"
            ),
        }
    }

    /// The parts that are asked about.
    pub fn chosen(&self) -> Vec<Index> {
        (0..).zip(&self.is_chosen).filter(|part| *part.1).map(|part| part.0).collect()
    }

    /// The parts that only they keep, sorted.
    pub fn followers(&self) -> Vec<Index> {
        self.graph.only_through(&self.is_chosen)
    }

    /// The shortest way from a root to one of them: where it starts, and its edges.
    pub fn chain(&self) -> Option<(Index, Vec<Edge>)> {
        self.graph.chain(&self.is_chosen)
    }

    /// What these parts take together.
    pub fn cost(&self, parts: &[Index]) -> Cost {
        parts.iter().map(|&part| Cost::of(self.report, part, self.size(part))).sum()
    }

    /// A part's size.
    pub fn size(&self, part: Index) -> u64 {
        self.report.parts[part as usize].size
    }

    /// What to call a part.
    pub fn label(&self, part: Index) -> String {
        match self.labels[part as usize] {
            (Some(symbol), 1) if is_made_up(symbol.name.as_bytes()) => format!("unnamed at {:#x}", symbol.address),
            (Some(symbol), 1) => symbol.shown(),
            (Some(symbol), count) => format!("{} (in a section of {count} symbols)", symbol.shown()),
            (None, _) => {
                let part = &self.report.parts[part as usize];
                // rustc numbers its constants' sections, and the number tells nothing.
                format!("{} at {:#x}", part.name.split("..L").next().unwrap_or_default(), part.address)
            }
        }
    }

    /// Everything that refers to a chosen part and would stay, the users of the largest first.
    pub fn users(&self, followers: &[Index]) -> Vec<(Index, Vec<Index>)> {
        let mut uses = BTreeMap::<Index, Vec<Index>>::new();
        for &[from, to, _] in &self.report.edges {
            if self.is_chosen[to as usize] && !self.is_chosen[from as usize] && followers.binary_search(&from).is_err()
            {
                uses.entry(from).or_default().push(to);
            }
        }
        let mut uses: Vec<_> = uses.into_iter().collect();
        uses.iter_mut().for_each(|(_, used)| used.sort_by_key(|&part| Reverse(self.size(part))));
        uses.sort_by_key(|(_, used)| Reverse(self.size(used[0])));
        uses
    }
}

/// The name without arguments or a mark stands for all instances.
fn is_called(symbol: &Symbol, shown: &str, name: &str) -> bool {
    shown == name || symbol.name == name || demangle(symbol.name.as_bytes()) == name
}
