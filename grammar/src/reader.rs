//! A place in a script, and the steps by which the other modules go through it.

use winnow::Parser;

use crate::words::{self, Form};
use crate::{Name, Source, Span, SyntaxError};

pub(crate) type Result<T> = std::result::Result<T, SyntaxError>;

/// It always stands at the start of a word, or at the end of the text.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub source: Source<'a>,
    pub rest: &'a str,
    /// Where the previous word ends.
    end: u32,
}

/// A word as it is written.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

impl Word<'_> {
    /// Its characters, without the quotes of a string.
    pub fn unquoted(self) -> String {
        match self.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            Some(inside) => inside.replace("\r\n", "\n"),
            None => self.text.to_owned(),
        }
    }

    pub fn name(self) -> Name {
        Name { text: self.unquoted(), span: self.span }
    }
}

impl<'a> Reader<'a> {
    /// Reads a whole text. `expected` is what should stand in the place of anything that is left over.
    pub fn parse<T>(source: Source<'a>, read: impl FnOnce(&mut Self) -> Result<T>, expected: &str) -> Result<T> {
        let mut reader = Self { source, rest: source.text, end: 0 };
        if u32::try_from(source.text.len()).is_err() {
            return Err(SyntaxError::new(reader.range(0, 0), "this script is larger than 4 GiB"));
        }
        words::space(&mut reader.rest);
        let node = read(&mut reader)?;
        if reader.rest.is_empty() { Ok(node) } else { Err(reader.expected(expected)) }
    }

    /// The offset of the next word.
    pub fn position(&self) -> u32 {
        (self.source.text.len() - self.rest.len()) as u32
    }

    pub fn range(&self, start: u32, end: u32) -> Span {
        Span { source: self.source.id, start, end }
    }

    /// What has been read since a position.
    pub fn since(&self, start: u32) -> Span {
        self.range(start, self.end)
    }

    /// Takes the next word, if it has this form.
    #[inline]
    pub fn word<T>(&mut self, form: impl Form<'a, T>) -> Option<Word<'a>> {
        let (_, text) = form.take().parse_peek(self.rest).ok()?;
        Some(self.pass(text))
    }

    #[inline(never)]
    fn pass(&mut self, text: &'a str) -> Word<'a> {
        let start = self.position();
        (self.rest, self.end) = (&self.rest[text.len()..], start + text.len() as u32);
        words::space(&mut self.rest);
        Word { text, span: self.since(start) }
    }

    /// Takes these characters, if they come next.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && {
            self.pass(&self.rest[..token.len()]);
            true
        }
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Takes a name of this form, which must come next.
    pub fn name(&mut self, form: impl Form<'a>) -> Result<Name> {
        self.word(form).map(Word::name).ok_or_else(|| self.expected("a name"))
    }

    /// Goes back to where it stood if `read` finds nothing.
    #[inline]
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// Takes this keyword.
    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.rest.starts_with(keyword)
            && self.attempt(|reader| reader.word(words::keyword).filter(|word| word.text == keyword)).is_some()
    }

    /// Takes a keyword that has a meaning, and the `(` without which it would be a name.
    pub fn opening<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<(Word<'a>, T)> {
        self.rest.starts_with(|c: char| c.is_ascii_uppercase()).then_some(())?;
        self.attempt(|reader| {
            let word = reader.word(words::capitals)?;
            Some((word, meaning(word.text).filter(|_| reader.eat("("))?))
        })
    }

    /// Takes this keyword and its `(`.
    #[inline]
    pub fn eat_opening(&mut self, keyword: &str) -> bool {
        self.eat_pair(keyword, "(")
    }

    /// Takes two tokens, or neither.
    #[inline]
    pub fn eat_pair(&mut self, first: &str, second: &str) -> bool {
        self.rest.starts_with(first)
            && self.attempt(|reader| (reader.eat(first) && reader.eat(second)).then_some(())).is_some()
    }

    /// Reads what lies before a `)`, and that too.
    pub fn closed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let node = read(self)?;
        self.expect(")").map(|()| node)
    }

    /// Reads as many items as follow, with any of the `separators` around them.
    pub fn list<T>(
        &mut self,
        separators: &[char],
        mut item: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            while self.rest.starts_with(separators) && self.word(winnow::token::any).is_some() {}
            let Some(next) = item(self)? else { return Ok(items) };
            items.push(next);
        }
    }

    /// Reads such a list between braces.
    pub fn block<T>(
        &mut self,
        separators: &[char],
        item: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Vec<T>> {
        self.expect("{")?;
        let items = self.list(separators, item)?;
        self.expect("}").map(|()| items)
    }
}

/// What may stand between the statements of a block.
pub(crate) const STATEMENT_ENDS: &[char] = &[';', ','];
