//! The table of memory regions and stacks.

use anstyle::Style;
use firmld_analysis::names::size;
use firmld_analysis::report::RegionUse;
use firmld_analysis::stack::{Need, Summary};

use crate::table;
use crate::terminal::{ERROR, GOOD, WARNING};

const BAR_CELLS: usize = 24;
const NEARLY_FULL: f64 = 0.9;

/// Draws a title and a row for each region, then for the stack and the fullest task, in colour.
pub fn render(title: &str, regions: &[RegionUse], stack: Option<&Summary>) -> String {
    let bold = Style::new().bold();
    let none = if regions.is_empty() { "  no memory regions are declared\n" } else { "" };
    let rows = regions.iter().map(row).chain(stack.into_iter().flat_map(stack_rows));
    let rows = table::aligned("  ", &Vec::from_iter(rows), &[false; 4]);
    format!("{bold}{title}{bold:#}\n{none}{rows}")
}

fn row(region: &RegionUse) -> Vec<String> {
    let RegionUse { name, origin, length, used, filler, .. } = region;
    let share = *used as f64 / (*length).max(1) as f64;
    let (style, note) = if used > length {
        (ERROR, format!("  {} too small", size(used - length)))
    } else if share >= NEARLY_FULL {
        (WARNING, String::new())
    } else {
        (GOOD, String::new())
    };
    let rest = if *filler == 0 { String::new() } else { format!(", and {} as stack or heap", size(*filler)) };
    let usage =
        format!("{:>5.1}%  {:>10} of {}{style}{note}{style:#}{rest}", share * 100.0, size(*used), size(*length));
    vec![name.clone(), format!("{origin:#010x}"), bar(share, style), usage]
}

fn bar(share: f64, style: Style) -> String {
    // Rounding up keeps a region that is barely used apart from an empty one.
    let filled = ((share * BAR_CELLS as f64).ceil() as usize).min(BAR_CELLS);
    format!("{style}{}{style:#}{}", "█".repeat(filled), "░".repeat(BAR_CELLS - filled))
}

fn stack_rows(summary: &Summary) -> Vec<Vec<String>> {
    let assumed = match summary.assumptions.len() {
        0 => String::new(),
        1 => ", on 1 assumption".to_owned(),
        count => format!(", on {count} assumptions"),
    };
    let mut rows = vec![stack_row("stack", &summary.main, &assumed)];
    if let Some((name, need)) = summary.tasks.iter().max_by(|one, other| share(&one.1).total_cmp(&share(&other.1))) {
        rows.push(stack_row(
            "task",
            need,
            &format!(", for {}, the fullest of {}", name.escape_debug(), summary.tasks.len()),
        ));
    }
    rows
}

fn share(need: &Need) -> f64 {
    need.room.map_or(0.0, |room| need.depth as f64 / room.max(1) as f64)
}

fn stack_row(name: &str, need: &Need, note: &str) -> Vec<String> {
    let bound = if need.lower_bound { "at least" } else { "at most" };
    let Some(room) = need.room else {
        return vec![name.to_owned(), bound.to_owned(), format!("{}{note}", size(need.depth)), String::new()];
    };
    let style = match share(need) {
        _ if need.certain > room => ERROR,
        share if share >= NEARLY_FULL || need.lower_bound => WARNING,
        _ => GOOD,
    };
    let usage = format!("{:>5.1}%  {:>10} of {}{note}", share(need) * 100.0, size(need.depth), size(room));
    vec![name.to_owned(), bound.to_owned(), bar(share(need), style), usage]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_empty_partial_and_overflowing_regions() {
        let regions = [("FLASH", 0x10000, 0x8100), ("RAM", 1024, 1030), ("NONE", 0, 0)].map(|(name, length, used)| {
            let mut region = RegionUse::default();
            (region.name, region.length, region.used) = (name.into(), length, used);
            region
        });
        assert_eq!(
            anstream::adapter::strip_str(&render("app", &regions, None)).to_string(),
            "app
  FLASH  0x00000000  █████████████░░░░░░░░░░░   50.4%    32.2 KiB of 64 KiB
  RAM    0x00000000  ████████████████████████  100.6%     1.0 KiB of 1 KiB  6 B too small
  NONE   0x00000000  ░░░░░░░░░░░░░░░░░░░░░░░░    0.0%         0 B of 0 B
"
        );
    }
}
