//! Headings, sentences and tables. A terminal, Markdown and the HTML map all show the same document.

use firmld_analysis::names::grouped;
use serde::Serialize;

use super::cell::Cell;
use crate::table;

/// `Block` in `html/types.d.ts`.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Block {
    Title([Cell; 2]),
    Heading(Cell),
    Line(Vec<Cell>),
    /// The first row names the columns.
    Table(Vec<Vec<Cell>>),
}

/// Output in the making.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Document {
    /// How many rows [`Self::ranking`] shows.
    #[serde(skip)]
    limit: usize,
    blocks: Vec<Block>,
}

impl Document {
    /// An empty document.
    pub fn new(limit: usize) -> Self {
        Self { limit, blocks: Vec::new() }
    }

    /// The first line: what it is about, and a summary.
    pub fn title(&mut self, subject: Cell, summary: &str) {
        self.blocks.push(Block::Title([subject.bold(), Cell::text(format!(": {summary}"))]));
    }

    /// Starts a topic.
    pub fn heading(&mut self, heading: &str) {
        self.blocks.push(Block::Heading(Cell::text(heading).bold()));
    }

    /// A sentence.
    pub fn line(&mut self, cells: &[Cell]) {
        self.blocks.push(Block::Line(cells.to_vec()));
    }

    /// Remarks under a heading of their own, if there are any.
    pub fn remarks(&mut self, heading: &str, remarks: &[String]) {
        if !remarks.is_empty() {
            self.heading(heading);
            remarks.iter().for_each(|remark| self.line(&[Cell::text(remark)]));
        }
    }

    /// A table with its heading, unless it has no rows. An empty column is left out.
    pub fn table<const N: usize>(&mut self, heading: &str, columns: [&str; N], rows: impl Iterator<Item = [Cell; N]>) {
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return;
        }
        let mut head = columns.map(Cell::faint);
        head.iter_mut().enumerate().for_each(|(at, cell)| cell.is_number = rows.iter().any(|row| row[at].is_number));
        let shown: Vec<_> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
        let narrowed = [&head].into_iter().chain(&rows).map(|row| shown.iter().map(|&at| row[at].clone()).collect());
        self.heading(heading);
        self.blocks.push(Block::Table(narrowed.collect()));
    }

    /// A table of the first rows of many, and a count of the others.
    pub fn ranking<const N: usize>(
        &mut self,
        heading: &str,
        columns: [&str; N],
        rows: impl ExactSizeIterator<Item = [Cell; N]>,
    ) {
        let hidden = rows.len().saturating_sub(self.limit);
        self.table(heading, columns, rows.take(self.limit));
        if hidden != 0 {
            self.line(&[Cell::faint(format!("… and {} more", grouped(hidden as u64)))]);
        }
    }

    /// The finished text, with a terminal's colours unless it is Markdown.
    pub fn finish(self, is_markdown: bool) -> String {
        let text: String = self.blocks.iter().map(if is_markdown { markdown } else { for_terminal }).collect();
        text.trim_matches('\n').to_owned() + "\n"
    }
}

fn for_terminal(block: &Block) -> String {
    let line = |lead: &str, cells: &[Cell]| format!("{lead}{}\n", String::from_iter(cells.iter().map(Cell::styled)));
    match block {
        Block::Title(cells) => line("\n", cells),
        Block::Heading(cell) => line("\n", std::slice::from_ref(cell)),
        Block::Line(cells) => line("  ", cells),
        Block::Table(rows) => {
            let lines: Vec<_> = rows.iter().map(|row| row.iter().map(Cell::styled).collect()).collect();
            table::aligned("  ", &lines, &Vec::from_iter(rows[0].iter().map(|cell| cell.is_number)))
        }
    }
}

fn markdown(block: &Block) -> String {
    let line = |lead: &str, cells: &[Cell]| {
        format!("{lead}{}\n\n", String::from_iter(cells.iter().map(|cell| cell.markdown(false))))
    };
    match block {
        Block::Title(cells) => line("## ", cells),
        Block::Heading(cell) => line("### ", std::slice::from_ref(cell)),
        Block::Line(cells) => line("", cells),
        Block::Table(rows) => {
            let mut texts =
                Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(|cell| cell.markdown(true)))));
            texts.insert(1, rows[0].iter().map(|cell| if cell.is_number { "--:" } else { "---" }.to_owned()).collect());
            String::from_iter(texts.iter().map(|row| format!("| {} |\n", row.join(" | ")))) + "\n"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(is_markdown: bool, name: &str) -> String {
        let mut document = Document::new(1);
        let row = [Cell::number(1234), Cell::name(name), Cell::text(name), Cell::default()];
        document.ranking("Title", ["Size", "Name", "Words", "Empty"], [row.clone(), row].into_iter());
        document.finish(is_markdown)
    }

    #[test]
    fn names_stay_text_in_markdown() {
        let expected = "### Title\n\n| Size | Name | Words |\n| --: | --- | --- |\n\
                        | 1,234 | `` <b>\\|`\\\\n `` | \\<b\\>\\|\\`\\\\n |\n\n… and 1 more\n";
        assert_eq!(render(true, "<b>|`\n"), expected);
    }

    #[test]
    fn names_stay_text_on_a_terminal() {
        let plain = anstream::adapter::strip_str(&render(false, "\x1b[2J")).to_string();
        assert_eq!(plain, "Title\n   Size  Name       Words\n  1,234  \\u{1b}[2J  \\u{1b}[2J\n  … and 1 more\n");
    }
}
