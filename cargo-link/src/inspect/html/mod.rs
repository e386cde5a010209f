//! The memory map as one HTML file that needs nothing else.

use std::collections::HashSet;

use firmld_analysis::names::demangle;
use firmld_analysis::report::{Index, Report};
use serde_json::{Value, json};

const SCRIPTS: [&str; 7] = [
    include_str!("model.js"),
    include_str!("dom.js"),
    include_str!("regions.js"),
    include_str!("treemap.js"),
    include_str!("symbols.js"),
    include_str!("details.js"),
    include_str!("main.js"),
];

/// The page for a report.
pub fn render(report: &Report) -> String {
    // Without a `<`, no name can end the element that holds the data.
    let data = data(report).to_string().replace('<', "\\u003c");
    format!(include_str!("page.html"), style = include_str!("style.css"), script = SCRIPTS.concat(), data = data)
}

/// `Data` in `types.d.ts`. Addresses are text, since JavaScript's numbers have only 53 bits.
fn data(report: &Report) -> Value {
    let stay = |region: Option<Index>, address: u64| {
        let origin = report.regions.get(region? as usize)?.origin;
        Some(json!({ "region": region, "offset": address.saturating_sub(origin), "address": hex(address) }))
    };
    let regions = report.regions.iter().map(|region| {
        json!({
            "name": region.name, "origin": hex(region.origin), "length": region.length, "used": region.used,
            "filler": region.filler, "kind": region.kind,
        })
    });
    let sections = report.sections.iter().map(|section| {
        json!({
            "name": section.name, "size": section.size, "kind": match section {
                _ if section.filler => "filler",
                _ if section.executable => "code",
                _ if !section.loaded => "zeros",
                _ if section.writable => "variables",
                _ => "constants",
            },
            "run": stay(section.region, section.address),
            "load": section.load_address.and_then(|address| stay(section.load_region, address)),
        })
    });
    let vectors = report.vectors.iter().map(|vector| {
        json!({
            "index": vector.index, "name": demangle(vector.name.as_bytes()), "address": hex(vector.address),
            "handler": vector.handler,
        })
    });
    let parts = report.parts.iter().map(|part| json!([part.section, part.owner, part.root, part.approximate]));
    json!({
        "image": report.image.file_name().unwrap_or_default().to_string_lossy(),
        "target": report.target,
        "regions": Value::from_iter(regions),
        "sections": Value::from_iter(sections),
        "owners": report.owners,
        "parts": Value::from_iter(parts),
        "items": items(report),
        "edges": report.edges,
        "relocations": report.relocations,
        "vectors": Value::from_iter(vectors),
        "logs": report.log_statements,
        "savings": report.savings,
    })
}

/// The symbols, in the report's order, and then the parts that have none.
fn items(report: &Report) -> Value {
    let named: HashSet<_> = report.symbols.iter().map(|symbol| symbol.part).collect();
    let symbols = (report.symbols.iter())
        .map(|symbol| json!([demangle(symbol.name.as_bytes()), hex(symbol.address), symbol.size, symbol.part]));
    let unnamed = report.parts.iter().zip(0..).filter(|(_, index)| !named.contains(index));
    symbols.chain(unnamed.map(|(part, index)| json!([part.name, hex(part.address), part.size, index]))).collect()
}

fn hex(address: u64) -> String {
    format!("{address:#010x}")
}
