//! Holds a report against the limits of regions and owners.

use firmld_boards::{Budget, Limit, Origin};

use super::Report;
use crate::commands::Commands;
use crate::names::grouped;

/// A limit that is broken, or that limits nothing.
pub struct Finding {
    /// Where the limit was written.
    pub origin: Origin,
    /// Whether the build fails.
    pub is_error: bool,
    /// What is wrong.
    pub message: String,
    /// What to do next.
    pub help: String,
}

/// Says by how much `used` is over `limit`, if it is.
pub fn excess(what: &str, used: u64, limit: u64) -> Option<String> {
    let over = used.checked_sub(limit).filter(|over| *over != 0)?;
    let unit = if over == 1 { "byte" } else { "bytes" };
    Some(format!("{what} is {} {unit} over its budget: {} of {}", grouped(over), grouped(used), grouped(limit)))
}

/// The findings about regions and owners. The stack's depth is not in a report.
pub fn check(budget: &Budget, report: &Report, commands: &Commands) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut find = |origin, is_error, message: Option<String>, help: &str| {
        findings.extend(message.map(|message| Finding { origin, is_error, message, help: help.to_owned() }));
    };
    for (name, limit) in budget.region.iter() {
        let Some(region) = report.regions.iter().find(|region| region.name == name.value) else {
            let names: Vec<_> = report.regions.iter().map(|region| region.name.as_str()).collect();
            let message = format!("there is a budget for the region `{name}`, and no such region");
            find(name.origin, true, Some(message), &format!("the regions are {}", names.join(", ")));
            continue;
        };
        let bytes = match limit.value {
            Limit::Bytes(bytes) => bytes,
            Limit::Percent(share) => (region.length as f64 * share / 100.0) as u64,
        };
        find(
            limit.origin,
            true,
            excess(name, region.used, bytes),
            &format!("{} shows what fills it", commands.spell(&["report"])),
        );
    }
    for (name, limits) in budget.owner.iter() {
        // One budget serves all of a package's executables, and some do without the crate.
        let Some(owner) = report.owners.iter().find(|owner| owner.is_named(name)) else {
            let message = format!("there is a budget for `{name}`, which owns nothing in this image");
            find(name.origin, false, Some(message), &format!("{} lists the owners", commands.spell(&["report"])));
            continue;
        };
        for (memory, used, limit) in [("flash", owner.flash, &limits.flash), ("RAM", owner.ram, &limits.ram)] {
            let Some(limit) = limit else { continue };
            let message = excess(&format!("the {memory} of `{name}`"), used, limit.value.0);
            find(limit.origin, true, message, &format!("{} shows what it consists of", commands.spell(&["why", name])));
        }
    }
    findings
}
