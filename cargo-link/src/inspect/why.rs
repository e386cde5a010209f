//! `cargo link why`: what keeps something in the image, and what it keeps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use firmld_linker::account::owners::is_made_up;
use firmld_linker::account::{Index, Report, Symbol};

use super::document::{Cell, Document, shortened};
use super::parts::{self, Cost};
use super::reach::Graph;

const HALF_A_LINE: usize = 40;

/// Explains the owner or the symbols that `name` stands for.
pub fn write(report: &Report, name: &str, out: &mut Document) -> Result<()> {
    let question = Question::new(report, name)?;
    let graph = Graph::new(report);
    let chosen: Vec<_> = (0..).zip(&question.is_chosen).filter(|part| *part.1).map(|part| part.0).collect();
    let followers = graph.only_through(&question.is_chosen);
    let (own, kept) = (question.cost(&chosen), question.cost(&followers));

    out.title(Cell::name(name), &own.describe());
    let without: Cost = [own, kept].into_iter().sum();
    out.line(&[Cell::text(if kept == Cost::default() {
        "Nothing else would go with it.".to_owned()
    } else {
        format!("With what only it keeps, {} would go.", without.describe())
    })]);
    question.chain(&graph, out);
    question.users(&followers, out);
    if chosen.len() > 1 {
        question.list("It consists of", chosen, out);
    }
    question.list("Only it keeps", followers, out);
    out.remarks(super::CAVEATS, &report.caveats);
    Ok(())
}

struct Question<'a> {
    report: &'a Report,
    /// Whether each part is asked about.
    is_chosen: Vec<bool>,
    /// The symbol that stands for each part, and how many different ones it holds.
    labels: Vec<(Option<&'a Symbol>, usize)>,
}

impl<'a> Question<'a> {
    /// An owner's name counts first, then a symbol's whole name, then a piece of one.
    fn new(report: &'a Report, name: &str) -> Result<Self> {
        let mut labels = vec![(None::<&Symbol>, 0); report.parts.len()];
        for symbol in parts::distinct_symbols(report) {
            let (largest, count) = &mut labels[symbol.part as usize];
            *largest = largest.filter(|largest| largest.size >= symbol.size).or(Some(symbol));
            *count += 1;
        }
        let owner = report.owners.iter().position(|owner| owner.is_named(name));
        let mut is_chosen: Vec<_> = report.parts.iter().map(|part| Some(part.owner as usize) == owner).collect();
        if owner.is_none() {
            let named: Vec<_> = report.symbols.iter().map(|symbol| (parts::shown(symbol), symbol)).collect();
            let mut found: Vec<_> = named.iter().filter(|(shown, raw)| shown == name || raw.name == name).collect();
            if found.is_empty() {
                found.extend(named.iter().filter(|(shown, _)| shown.contains(name)));
                is_chosen = report.parts.iter().map(|part| part.name == name).collect();
            }
            found.sort_by_key(|(_, symbol)| symbol.size);
            for (_, symbol) in found {
                is_chosen[symbol.part as usize] = true;
                labels[symbol.part as usize].0 = Some(symbol);
            }
        }
        match owner {
            _ if is_chosen.contains(&true) => Ok(Self { report, is_chosen, labels }),
            Some(_) => bail!("`{name}` is room that the script lays out, and nothing refers to it"),
            None => bail!(
                "no symbol, crate or library of the image matches `{name}`\n\
                 help: it may have been inlined or dropped; a piece of a name is enough"
            ),
        }
    }

    fn cost(&self, parts: &[Index]) -> Cost {
        parts.iter().map(|&part| Cost::of(self.report, part, self.size(part))).sum()
    }

    fn size(&self, part: Index) -> u64 {
        self.report.parts[part as usize].size
    }

    fn label(&self, part: Index) -> String {
        match self.labels[part as usize] {
            (Some(symbol), 1) if is_made_up(symbol.name.as_bytes()) => format!("unnamed at {:#x}", symbol.address),
            (Some(symbol), 1) => parts::shown(symbol),
            (Some(symbol), count) => format!("{} (in a section of {count} symbols)", parts::shown(symbol)),
            (None, _) => {
                let part = &self.report.parts[part as usize];
                // rustc numbers its constants' sections, and the number tells nothing.
                format!("{} at {:#x}", part.name.split("..L").next().unwrap_or_default(), part.address)
            }
        }
    }

    fn chain(&self, graph: &Graph, out: &mut Document) {
        let Some((start, edges)) = graph.chain(&self.is_chosen) else { return };
        let report = self.report;
        let reason = if report.parts[start as usize].root { "root" } else { "no known user" };
        let steps = edges.iter().map(|&[_, to, kind]| (to, report.relocations[kind as usize].as_str(), "↳"));
        let rows = [(start, reason, "●")].into_iter().chain(steps).map(|(part, through, mark)| {
            [Cell::faint(through), parts::owner(report, part), Cell::faint(mark), Cell::name(&self.label(part))]
        });
        out.table("Shortest chain from a root", ["Through", "Owner", "", "Symbol"], rows);
    }

    /// Everything that refers to a chosen part and would stay, the users of the largest first.
    fn users(&self, followers: &[Index], out: &mut Document) {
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
        let is_many = self.is_chosen.iter().filter(|is_chosen| **is_chosen).count() > 1;
        let rows = uses.iter().map(|(user, used)| {
            let others = if used.len() > 1 { format!(" and {} more", used.len() - 1) } else { String::new() };
            let [from, to] = [*user, used[0]].map(|part| shortened(&self.label(part), HALF_A_LINE));
            let line = if is_many { format!("{from} → {to}{others}") } else { self.label(*user) };
            [parts::owner(self.report, *user), Cell::name(&line)]
        });
        out.ranking("Used by", ["Owner", "Symbol"], rows);
    }

    fn list(&self, heading: &str, mut parts: Vec<Index>, out: &mut Document) {
        parts.sort_by_key(|&part| Reverse(self.size(part)));
        let rows = parts.into_iter().map(|part| {
            [Cell::number(self.size(part)), parts::owner(self.report, part), Cell::name(&self.label(part))]
        });
        out.ranking(heading, ["Size", "Owner", "Symbol"], rows);
    }
}
