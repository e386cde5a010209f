//! Lines cells up in columns, for a terminal.

/// A line for each row. A cell may hold colours, and `is_right` tells the columns that are aligned to the right.
pub fn aligned(indent: &str, rows: &[Vec<String>], is_right: &[bool]) -> String {
    let width = |cell: &str| anstream::adapter::strip_str(cell).flat_map(str::chars).count();
    let widest = |column: usize| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0);
    let widths: Vec<_> = (0..is_right.len()).map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let room = " ".repeat(widths[column] - width(cell));
            if is_right[column] { room + cell } else { format!("{cell}{room}") }
        });
        format!("{indent}{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
