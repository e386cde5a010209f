//! The memory map as one HTML file that needs nothing else.
//!
//! The page works out no figure of its own. Its tables are the documents that the text commands print, and what its
//! drawings need comes from `data`.

mod data;

use firmld_analysis::diff::Comparison;
use serde_json::json;

use super::document::Document;
use super::{Subject, cuts, diff, overview, sources, stack};

const SCRIPTS: [&str; 9] = [
    include_str!("model.js"),
    include_str!("trees.js"),
    include_str!("dom.js"),
    include_str!("regions.js"),
    include_str!("treemap.js"),
    include_str!("symbols.js"),
    include_str!("details.js"),
    include_str!("cards.js"),
    include_str!("main.js"),
];

/// How many rows of a long list a card holds. The treemap and the table of symbols have them all.
const ROWS: usize = 200;

/// The page for an image, and for how it differs from an older one.
pub fn render(subject: &Subject, comparison: Option<&Comparison>) -> String {
    let (report, analysis) = (&subject.report, subject.stack());
    let [mut alerts, mut caveats, mut changes, mut tables] = [(); 4].map(|()| Document::new(ROWS));
    let overflows = report.regions.iter().any(|region| region.excess() != 0);
    cuts::overflows(report, &mut alerts);
    overview::caveats(report, &mut caveats);
    if let Some(comparison) = comparison {
        changes.remarks("Compared with the older image", &[diff::summary(comparison)]);
        diff::tables(comparison, &mut changes);
    }
    overview::regions(report, &mut tables);
    overview::sections(report, &mut tables);
    overview::owners(report, &mut tables);
    match &analysis {
        Ok(analysis) => stack::tables(report, analysis, &mut tables),
        Err(error) => tables.remarks("Stack", &[format!("Unknown: {}.", error.root_cause())]),
    }
    cuts::write(report, if overflows { &mut alerts } else { &mut tables });
    sources::tables(subject, &mut tables);
    overview::details(report, &mut tables);

    let mut data = data::of(report, analysis.as_ref().ok());
    data["cards"] = json!({ "alerts": alerts, "caveats": caveats, "changes": changes, "tables": tables });
    // Without a `<`, no name can end the element that holds the data.
    let data = data.to_string().replace('<', "\\u003c");
    format!(include_str!("page.html"), style = include_str!("style.css"), script = SCRIPTS.concat(), data = data)
}
