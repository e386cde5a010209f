//! The table of memory regions.

use anstyle::Style;
use firmld_analysis::names::size;
use firmld_analysis::report::RegionUse;

use crate::table;
use crate::terminal::{ERROR, GOOD, WARNING};

const BAR_CELLS: usize = 24;
const NEARLY_FULL: f64 = 0.9;

/// Draws a title and a row for each region, in colour.
pub fn render(title: &str, regions: &[RegionUse]) -> String {
    let bold = Style::new().bold();
    let none = if regions.is_empty() { "  no memory regions are declared\n" } else { "" };
    let rows = table::aligned("  ", &Vec::from_iter(regions.iter().map(row)), &[false; 4]);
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
    // Rounding up keeps a region that is barely used apart from an empty one.
    let filled = ((share * BAR_CELLS as f64).ceil() as usize).min(BAR_CELLS);
    let bar = format!("{style}{}{style:#}{}", "█".repeat(filled), "░".repeat(BAR_CELLS - filled));
    let usage =
        format!("{:>5.1}%  {:>10} of {}{style}{note}{style:#}{rest}", share * 100.0, size(*used), size(*length));
    vec![name.clone(), format!("{origin:#010x}"), bar, usage]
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
            anstream::adapter::strip_str(&render("app", &regions)).to_string(),
            "app
  FLASH  0x00000000  █████████████░░░░░░░░░░░   50.4%    32.2 KiB of 64 KiB
  RAM    0x00000000  ████████████████████████  100.6%     1.0 KiB of 1 KiB  6 B too small
  NONE   0x00000000  ░░░░░░░░░░░░░░░░░░░░░░░░    0.0%         0 B of 0 B
"
        );
    }
}
