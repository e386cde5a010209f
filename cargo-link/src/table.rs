//! The table of memory regions.

use anstyle::Style;
use firmld_linker::account::Region;

use crate::terminal::{ERROR, GOOD, WARNING};

const BAR_CELLS: usize = 24;
const NEARLY_FULL: f64 = 0.9;

/// Draws a title and a row for each region, in colour.
pub fn render(title: &str, regions: &[Region]) -> String {
    let bold = Style::new().bold();
    let mut table = format!("{bold}{title}{bold:#}\n");
    if regions.is_empty() {
        table += "  no memory regions are declared\n";
    }
    let names = regions.iter().map(|region| region.name.chars().count());
    let name_width = names.max().unwrap_or(0);
    for region in regions {
        table += &row(region, name_width);
    }
    table
}

fn row(region: &Region, name_width: usize) -> String {
    let Region { name, origin, length, used, filler, .. } = region;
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
    format!(
        "  {name:name_width$}  {origin:#010x}  {style}{}{style:#}{}  {:>5.1}%  {:>10} of {}{style}{note}{style:#}{rest}\n",
        "█".repeat(filled),
        "░".repeat(BAR_CELLS - filled),
        share * 100.0,
        size(*used),
        size(*length),
    )
}

/// A size in the largest unit that it fills, with a decimal unless it is whole.
fn size(bytes: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|&(_, unit)| bytes >= unit) {
        Some((name, unit)) if bytes.is_multiple_of(unit) => format!("{} {name}", bytes / unit),
        Some((name, unit)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_empty_partial_and_overflowing_regions() {
        let regions = [("FLASH", 0x10000, 0x8100), ("RAM", 1024, 1030), ("NONE", 0, 0)].map(|(name, length, used)| {
            let mut region = Region::default();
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
