//! What the page's drawings and its table of symbols need: `Data` in `types.d.ts`.
//!
//! Addresses are text, since JavaScript's numbers have only 53 bits.

use std::collections::HashMap;

use firmld_analysis::dominators::Dominators;
use firmld_analysis::report::{Cost, Index, Memory, Report};
use firmld_analysis::stack::Analysis;
use serde_json::{Value, json};

pub fn of(report: &Report, stack: Option<&Analysis>) -> Value {
    let regions = report.regions.iter().map(|region| {
        json!({
            "name": region.name, "origin": hex(region.origin), "length": region.length, "used": region.used,
            "free": region.free(), "excess": region.excess(), "kind": region.kind, "isImplied": region.implied,
        })
    });
    let costs = Dominators::of(report).costs;
    let parts = (report.parts.iter().zip(costs))
        .map(|(part, cost)| json!([part.section, part.owner, part.root, part.approximate, cost.flash, cost.ram]));
    let sources = report.sources.iter().map(|source| json!([source.owner, source.file, source.function, source.flash]));
    json!({
        "image": report.image.file_name().unwrap_or_default().to_string_lossy(),
        "summary": format!("{} · {}", report.target, Cost::of_image(report).describe()),
        "regions": Value::from_iter(regions),
        "sections": sections(report),
        "stack": stack.and_then(|analysis| main_stack(report, analysis)),
        "owners": report.owners,
        "parts": Value::from_iter(parts),
        "items": items(report),
        "edges": report.edges,
        "relocations": report.relocations,
        "sources": Value::from_iter(sources),
    })
}

fn stay(report: &Report, region: Option<Index>, address: u64) -> Option<Value> {
    let origin = report.regions.get(region? as usize)?.origin;
    Some(json!({ "region": region, "offset": address.saturating_sub(origin), "address": hex(address) }))
}

fn sections(report: &Report) -> Value {
    let mut has_contents = vec![false; report.sections.len()];
    report.parts.iter().for_each(|part| has_contents[part.section as usize] |= part.size != 0);
    let sections = report.sections.iter().zip(has_contents).map(|(section, has_contents)| {
        json!({
            "name": section.name, "size": section.size, "isFiller": section.filler, "kind": match section {
                _ if section.filler || !section.loaded && !has_contents && section.load_address.is_none() => "reserved",
                _ if section.executable => "code",
                _ if !section.loaded => "zeros",
                _ if section.writable => "variables",
                _ => "constants",
            },
            "run": stay(report, section.region, section.address),
            "load": section.load_address.and_then(|address| stay(report, section.load_region, address)),
        })
    });
    sections.collect()
}

/// The part of RAM that the stack may come to use, from its top downwards.
fn main_stack(report: &Report, analysis: &Analysis) -> Option<Value> {
    let top = analysis.room.as_ref()?.top;
    let (region, index) = report.regions.iter().zip(0..).find(|(region, _)| {
        region.kind == Memory::Ram && region.origin < top && top - region.origin <= region.length
    })?;
    let size = analysis.total.min(top - region.origin);
    let run = stay(report, Some(index), top - size);
    Some(json!({ "run": run, "size": size, "depth": analysis.total, "isLowerBound": analysis.lower_bound }))
}

/// The symbols, in the report's order, and then what each part holds besides.
///
/// Symbols may overlap, so each has the bytes that no earlier one covers as its share, and the shares add up to the
/// parts. An alias names the item whose share stands for it.
fn items(report: &Report) -> Value {
    let (mut covered, mut shares) = (vec![(0, 0); report.parts.len()], HashMap::new());
    for symbol in report.distinct_symbols() {
        let (part, (until, taken)) = (&report.parts[symbol.part as usize], &mut covered[symbol.part as usize]);
        let end = symbol.address.saturating_add(symbol.size);
        let share = end.saturating_sub(symbol.address.max(*until)).min(part.size - *taken);
        (*until, *taken) = (end.max(*until), *taken + share);
        shares.insert((symbol.part, symbol.address), (share, report.symbols.element_offset(symbol)));
    }
    let mut items = Vec::from_iter(report.symbols.iter().map(|symbol| {
        let (share, original) = shares[&(symbol.part, symbol.address)];
        json!([symbol.shown(), hex(symbol.address), symbol.size, symbol.part, share, original])
    }));
    let mut has_symbol = vec![false; report.parts.len()];
    report.symbols.iter().for_each(|symbol| has_symbol[symbol.part as usize] = true);
    for (index, (part, (_, taken))) in report.parts.iter().zip(covered).enumerate() {
        let (rest, name) = (part.size - taken, if has_symbol[index] { "(between symbols)" } else { &part.name });
        if rest != 0 || !has_symbol[index] {
            items.push(json!([name, hex(part.address), rest, index, rest, items.len()]));
        }
    }
    items.into()
}

fn hex(address: u64) -> String {
    format!("{address:#010x}")
}
