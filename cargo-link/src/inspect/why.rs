//! `cargo link why`: what keeps something in the image, and what it keeps.

use std::cmp::Reverse;

use anyhow::Result;
use firmld_analysis::report::{Cost, Index, Report};
use firmld_analysis::why::Question;

use super::cell::{Cell, shortened};
use super::document::Document;

const HALF_A_LINE: usize = 40;

/// Explains the owner or the symbols that `name` stands for.
pub fn write(report: &Report, name: &str, out: &mut Document) -> Result<()> {
    let question = Question::new(report, name)?;
    let (chosen, followers) = (question.chosen(), question.followers());
    let (own, kept) = (question.cost(&chosen), question.cost(&followers));
    let (owner, label) = (|part| Cell::owner(report, part), |part| Cell::name(&question.label(part)));

    out.title(Cell::name(name), &own.describe());
    let without: Cost = [own, kept].into_iter().sum();
    out.line(&[Cell::text(if kept == Cost::default() {
        "Nothing else would go with it.".to_owned()
    } else {
        format!("With what only it keeps, {} would go.", without.describe())
    })]);

    if let Some((start, edges)) = question.chain() {
        let reason = if report.parts[start as usize].root { "root" } else { "no known user" };
        let steps = edges.iter().map(|&[_, to, kind]| (to, report.relocations[kind as usize].as_str(), "↳"));
        let rows = [(start, reason, "●")].into_iter().chain(steps);
        let rows =
            rows.map(|(part, through, mark)| [Cell::faint(through), owner(part), Cell::faint(mark), label(part)]);
        out.table("Shortest chain from a root", ["Through", "Owner", "", "Symbol"], rows);
    }

    let users = question.users(&followers).into_iter().map(|(user, used)| {
        let others = if used.len() > 1 { format!(" and {} more", used.len() - 1) } else { String::new() };
        let [from, to] = [user, used[0]].map(|part| shortened(&question.label(part), HALF_A_LINE));
        [owner(user), if chosen.len() > 1 { Cell::name(&format!("{from} → {to}{others}")) } else { label(user) }]
    });
    out.ranking("Used by", ["Owner", "Symbol"], users);

    let mut list = |heading, mut parts: Vec<Index>| {
        parts.sort_by_key(|&part| Reverse(question.size(part)));
        let rows = parts.into_iter().map(|part| [Cell::number(question.size(part)), owner(part), label(part)]);
        out.ranking(heading, ["Size", "Owner", "Symbol"], rows);
    };
    if chosen.len() > 1 {
        list("It consists of", chosen);
    }
    list("Only it keeps", followers);
    out.remarks(super::CAVEATS, &report.caveats);
    Ok(())
}
