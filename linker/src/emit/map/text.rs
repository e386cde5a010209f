//! The columns of a map. A large link has a line for each of 100,000 sections, so they bypass `fmt`.

use std::borrow::Cow;

use firmld_grammar::Expr;
use firmld_grammar::print::{self, Style};

use crate::base::diagnostic::Diagnostic;
use crate::base::names::demangle;
use crate::base::output_file::{OutputFile, print};
use crate::model::input::ObjectName;

/// The column at which addresses start.
pub(super) const ADDRESS_COLUMN: usize = 16;

/// How much goes to the file at a time. It stays in the cache, and whole pages are the cheapest to write.
const CHUNK: usize = 256 << 10;

/// A map as it is written.
pub(super) struct Text {
    /// What has not gone to the file yet.
    bytes: Vec<u8>,
    /// The file, and how much it holds. Without one, the map is printed.
    file: Result<Option<(OutputFile, u64)>, Diagnostic>,
    /// How many digits an address has.
    pub digits: usize,
    demangles: bool,
    line_start: usize,
}

impl Text {
    pub(super) fn new(program: &crate::model::program::Program, file: Option<OutputFile>) -> Self {
        let digits = 2 * program.arch.word_size() as usize;
        let file = Ok(file.map(|file| (file, 0)));
        Self { bytes: Vec::new(), file, digits, demangles: !program.options.no_demangle, line_start: 0 }
    }

    fn flush(&mut self, length: usize) {
        let Ok(Some((file, size))) = &mut self.file else { return };
        file.reserve(*size..*size + length as u64);
        match file.put(*size, self.bytes.drain(..length).as_slice()) {
            Ok(()) => *size += length as u64,
            Err(error) => self.file = Err(error),
        }
    }

    pub(super) fn finish(mut self) -> Result<(), Diagnostic> {
        self.flush(self.bytes.len());
        match self.file? {
            Some((file, _)) => file.finish(),
            None => print(&self.bytes),
        }
    }

    pub(super) fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.extend_from_slice(text.as_ref());
        self
    }

    pub(super) fn expression(&mut self, expression: &Expr) -> &mut Self {
        self.put(print::expression(expression, Style::Map))
    }

    pub(super) fn end_line(&mut self) -> &mut Self {
        self.bytes.push(b'\n');
        if self.bytes.len() >= CHUNK {
            self.flush(CHUNK);
        }
        self.line_start = self.bytes.len();
        self
    }

    pub(super) fn line(&mut self, text: &str) -> &mut Self {
        self.put(text).end_line()
    }

    pub(super) fn spaces(&mut self, count: usize) -> &mut Self {
        self.bytes.resize(self.bytes.len() + count, b' ');
        self
    }

    fn column(&self) -> usize {
        self.bytes.len() - self.line_start
    }

    /// Moves to a column, or by one space if that has been reached.
    pub(super) fn pad(&mut self, column: usize) -> &mut Self {
        self.spaces(column.saturating_sub(self.column()).max(1))
    }

    /// Moves to a column, on the next line unless two spaces fit before it.
    pub(super) fn tab(&mut self, column: usize) -> &mut Self {
        if self.column() + 1 >= column {
            self.end_line();
        }
        self.pad(column)
    }

    /// The last so many hexadecimal digits of a number.
    pub(super) fn hex_digits(&mut self, number: u64, count: usize) -> &mut Self {
        let digit = |place: usize| b"0123456789abcdef"[(number >> (4 * place)) as usize & 15];
        self.bytes.extend((0..count).rev().map(digit));
        self
    }

    pub(super) fn hex(&mut self, number: u64) -> &mut Self {
        self.put("0x").hex_digits(number, significant_digits(number))
    }

    pub(super) fn address(&mut self, address: u64) -> &mut Self {
        let digits = self.digits;
        self.put("0x").hex_digits(address, digits)
    }

    /// A space, and a size flush right in ten columns.
    pub(super) fn size(&mut self, size: u64) -> &mut Self {
        self.spaces(9usize.saturating_sub(significant_digits(size)).max(1)).hex(size)
    }

    pub(super) fn file(&mut self, name: ObjectName) -> &mut Self {
        match name.member {
            Some(member) => self.put(name.path).put("(").put(member).put(")"),
            None => self.put(name.path),
        }
    }

    pub(super) fn symbol(&mut self, name: &[u8]) -> &mut Self {
        self.put(self.spelling(name))
    }

    pub(super) fn spelling<'n>(&self, name: &'n [u8]) -> Cow<'n, [u8]> {
        let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R");
        if is_mangled && self.demangles { demangle(name).into_bytes().into() } else { name.into() }
    }
}

fn significant_digits(number: u64) -> usize {
    number.max(1).ilog2() as usize / 4 + 1
}
