//! `SECTIONS`, output sections and overlays.

use crate::inputs::sort_key;
use crate::reader::{Reader, Result, STATEMENT_ENDS, Word};
use crate::{
    Constraint, Expr, OutputSection, Overlay, Placement, SectionItem, SectionKind, SectionsItem, Span, SyntaxError,
    constants, number, words,
};

impl Reader<'_> {
    pub(crate) fn sections_item(&mut self) -> Result<Option<SectionsItem>> {
        let start = self.position();
        Ok(Some(if let Some(assignment) = self.assignment()? {
            SectionsItem::Assign(assignment)
        } else if let Some(assertion) = self.assertion()? {
            SectionsItem::Assert(assertion)
        } else if let Some(file) = self.include()? {
            SectionsItem::Include(file)
        } else if self.eat_opening("ENTRY") {
            SectionsItem::Entry(self.closed(|reader| reader.name(words::name))?)
        } else if self.eat_keyword("OVERLAY") {
            SectionsItem::Overlay(Box::new(self.overlay(self.since(start))?))
        } else {
            return Ok(self.output_section()?.map(Box::new).map(SectionsItem::Section));
        }))
    }

    pub(crate) fn output_section(&mut self) -> Result<Option<OutputSection>> {
        let Some(name) = self.word(words::section_name).map(Word::name) else { return Ok(None) };
        let mut section = OutputSection { name, ..Default::default() };
        let mut kind = self.section_kind()?;
        if kind.is_none() {
            section.placement.address = self.address()?;
            kind = self.section_kind()?;
        }
        section.kind = kind.unwrap_or_default();
        if !self.eat(":") {
            return Err(self.expected("`:` after the output section's name and address"));
        }
        loop {
            let start = self.position();
            if self.eat("ALIGN_WITH_INPUT") {
                section.align_with_input = true;
            } else if self.eat_opening("ALIGN") {
                self.once(&mut section.align, start, Self::argument)?;
            } else if self.eat("ONLY_IF_RO") {
                self.once(&mut section.constraint, start, |_| Ok(Constraint::ReadOnly))?;
            } else if self.eat("ONLY_IF_RW") {
                self.once(&mut section.constraint, start, |_| Ok(Constraint::ReadWrite))?;
            } else if !self.shared_clause(&mut section.placement, &mut section.subalign)? {
                break;
            }
        }
        section.body = self.block(STATEMENT_ENDS, Self::section_item)?;
        while self.region(&mut section.placement)? || self.header_or_fill(&mut section.placement)? {}
        Ok(Some(section))
    }

    fn overlay(&mut self, span: Span) -> Result<Overlay> {
        let mut placement = Placement { address: self.address()?, ..Placement::default() };
        let (mut no_cross_refs, mut subalign) = (self.eat_keyword("NOCROSSREFS"), None);
        self.expect(":")?;
        loop {
            if self.eat_keyword("NOCROSSREFS") {
                no_cross_refs = true;
            } else if !self.shared_clause(&mut placement, &mut subalign)? {
                break;
            }
        }
        let sections = self.block(STATEMENT_ENDS, Self::overlay_member)?;
        while self.region(&mut placement)? || self.header_or_fill(&mut placement)? {}
        Ok(Overlay { span, placement, no_cross_refs, subalign, sections })
    }

    fn overlay_member(&mut self) -> Result<Option<OutputSection>> {
        let Some(name) = self.word(words::name).map(Word::name) else { return Ok(None) };
        let mut section =
            OutputSection { name, body: self.block(STATEMENT_ENDS, Self::section_item)?, ..Default::default() };
        while self.header_or_fill(&mut section.placement)? {}
        Ok(Some(section))
    }

    fn address(&mut self) -> Result<Option<Expr>> {
        if self.eat_opening("BIND") {
            return self.argument().map(Some);
        }
        let is_absent = self.rest.starts_with([':', '{', '}', ';']) || { *self }.eat_keyword("NOCROSSREFS");
        (!is_absent).then(|| self.expr()).transpose()
    }

    /// Reads a clause that both output sections and overlays may have after their colon.
    fn shared_clause(&mut self, placement: &mut Placement, subalign: &mut Option<Expr>) -> Result<bool> {
        let start = self.position();
        if self.eat_opening("AT") {
            self.once(&mut placement.load_address, start, Self::argument)?;
        } else if self.eat_opening("SUBALIGN") {
            self.once(subalign, start, Self::argument)?;
        }
        Ok(self.position() != start)
    }

    fn region(&mut self, placement: &mut Placement) -> Result<bool> {
        let start = self.position();
        if self.eat(">") {
            self.once(&mut placement.region, start, |reader| reader.name(words::name))?;
        } else if self.eat_pair("AT", ">") {
            self.once(&mut placement.load_region, start, |reader| reader.name(words::name))?;
        }
        Ok(self.position() != start)
    }

    fn header_or_fill(&mut self, placement: &mut Placement) -> Result<bool> {
        let start = self.position();
        if self.eat(":") {
            placement.program_headers.push(self.name(words::name)?);
        } else if self.eat("=") {
            self.once(&mut placement.fill, start, Self::fill)?;
        }
        Ok(self.position() != start)
    }

    /// Clauses may come in any order, but a second one must not silently replace the first.
    fn once<T>(&mut self, slot: &mut Option<T>, start: u32, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<()> {
        match slot.replace(read(self)?) {
            Some(_) => Err(SyntaxError::new(self.since(start), "the section already has such a clause")),
            None => Ok(()),
        }
    }

    /// Reads a type in parentheses. Anything else in them is an address.
    fn section_kind(&mut self) -> Result<Option<SectionKind>> {
        self.attempt(|reader| reader.enclosed_kind().transpose()).transpose()
    }

    fn enclosed_kind(&mut self) -> Result<Option<SectionKind>> {
        let start = self.position();
        if !self.eat("(") {
            return Ok(None);
        }
        if let Some(elf_type) = self.elf_type()? {
            return Ok(Some(SectionKind::Typed(elf_type)));
        }
        let keyword = self.word(words::capitals).map_or("", |word| word.text);
        let elf_type = self.attempt(|reader| reader.eat("(").then(|| reader.elf_type().transpose())?).transpose()?;
        if !self.eat(")") {
            return Ok(None);
        }
        let kind = match keyword {
            "" => SectionKind::Normal,
            "NOLOAD" => SectionKind::NoLoad,
            "INFO" | "COPY" | "DSECT" | "OVERLAY" => SectionKind::NotAllocated,
            "READONLY" => return Ok(Some(SectionKind::ReadOnly(elf_type))),
            _ => return Ok(None),
        };
        match elf_type {
            Some(_) => Err(SyntaxError::new(self.since(start), "only `READONLY` may have a `TYPE`")),
            None => Ok(Some(kind)),
        }
    }

    /// Reads `TYPE = type)`.
    fn elf_type(&mut self) -> Result<Option<Expr>> {
        let value = |reader: &mut Self| reader.named_constant(constants::section_type, "section type");
        self.eat_pair("TYPE", "=").then(|| self.closed(value)).transpose()
    }

    pub(crate) fn section_item(&mut self) -> Result<Option<SectionItem>> {
        if self.rest.starts_with('*') {
            return Ok(self.input_rule()?.map(SectionItem::Inputs));
        }
        Ok(Some(if let Some(assignment) = self.assignment()? {
            SectionItem::Assign(assignment)
        } else if let Some((_, width)) = self.opening(data_width) {
            SectionItem::Data(width, self.argument()?)
        } else if self.eat_opening("FILL") {
            SectionItem::Fill(self.closed(Self::fill)?)
        } else if let Some(assertion) = self.assertion()? {
            SectionItem::Assert(assertion)
        } else if let Some(file) = self.include()? {
            SectionItem::Include(file)
        } else if self.attempt(Self::idle_statement).is_some() {
            SectionItem::Constructors
        } else if let Some(text) = self.attempt(Self::asciz) {
            SectionItem::Bytes(number::zero_terminated(&text?))
        } else if { *self }.eat_opening("CLASS") {
            return Err(self.expected("an input section description; section classes are not supported"));
        } else {
            return Ok(self.input_rule()?.map(SectionItem::Inputs));
        }))
    }

    fn idle_statement(&mut self) -> Option<()> {
        let is_sorted = self.opening(sort_key).is_some();
        let words = ["CONSTRUCTORS", "CREATE_OBJECT_SYMBOLS", "LINKER_VERSION"];
        (words.iter().any(|word| self.eat_keyword(word)) && (!is_sorted || self.eat(")"))).then_some(())
    }

    fn asciz(&mut self) -> Option<Result<String>> {
        self.word("ASCIZ")?;
        let is_enclosed = self.eat("(");
        let text = self.word(words::string)?.unquoted();
        Some(if is_enclosed { self.expect(")").map(|()| text) } else { Ok(text) })
    }
}

fn data_width(keyword: &str) -> Option<u8> {
    Some(match keyword {
        "BYTE" => 1,
        "SHORT" => 2,
        "LONG" => 4,
        "QUAD" | "SQUAD" => 8,
        _ => return None,
    })
}
