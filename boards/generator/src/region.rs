//! A region as `layouts.txt` writes it.

use crate::text::number;

#[derive(Clone, PartialEq)]
pub struct Region {
    pub name: String,
    pub start: u64,
    pub end: u64,
    /// The erase pages of flash, or `call` for RAM that needs its clock first.
    pub detail: Option<String>,
}

pub fn size(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{}M", bytes >> 20),
        10.. => format!("{}K", bytes >> 10),
        _ => bytes.to_string(),
    }
}

impl Region {
    /// Reads `NAME:origin:length[:detail]`.
    pub fn parse(text: &str) -> Self {
        let fields: Vec<_> = text.split(':').collect();
        let start = u64::from_str_radix(fields[1], 16).expect("an origin is hexadecimal");
        let end = start + number(fields[2]).expect("a length is a size");
        Self { name: fields[0].into(), start, end, detail: fields.get(3).map(|&detail| detail.into()) }
    }
}

impl std::fmt::Display for Region {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:{:x}:{}", self.name, self.start, size(self.end - self.start))?;
        self.detail.iter().try_for_each(|detail| write!(out, ":{detail}"))
    }
}
