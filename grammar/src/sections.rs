//! `SECTIONS`, output sections and overlays.

use crate::reader::{Pair, Reader, Result, Rule, take, unquoted};
use crate::{
    Constraint, Expr, ExprKind, OutputSection, Overlay, Placement, SectionItem, SectionKind, SectionsItem, SyntaxError,
    constants, number,
};

impl Reader<'_> {
    pub(crate) fn sections_item(&self, pair: Pair) -> Result<SectionsItem> {
        Ok(match pair.as_rule() {
            Rule::assignment => SectionsItem::Assign(self.assignment(pair)?),
            Rule::assertion => SectionsItem::Assert(self.expr(pair)?),
            Rule::entry => SectionsItem::Entry(self.last_name(pair)),
            Rule::include => SectionsItem::Include(self.last_name(pair)),
            Rule::overlay => SectionsItem::Overlay(Box::new(self.overlay(pair)?)),
            Rule::class => SectionsItem::Class(self.class(pair)?),
            _ => SectionsItem::Section(Box::new(self.output_section(pair)?)),
        })
    }

    pub(crate) fn output_section(&self, pair: Pair) -> Result<OutputSection> {
        let mut parts = pair.into_inner();
        let mut section = OutputSection { name: self.name(take(&mut parts)), ..Default::default() };
        for clause in parts {
            match clause.as_rule() {
                Rule::body => section.body = self.each(clause.into_inner(), Self::section_item)?,
                Rule::section_type => section.kind = self.section_kind(clause)?,
                Rule::alignment => self.once(&mut section.align, clause, Self::argument)?,
                Rule::subalignment => self.once(&mut section.subalign, clause, Self::argument)?,
                Rule::align_with_input => section.align_with_input = true,
                Rule::constraint => self.once(&mut section.constraint, clause, |_, word| {
                    Ok(match word.as_str() {
                        "ONLY_IF_RO" => Constraint::ReadOnly,
                        _ => Constraint::ReadWrite,
                    })
                })?,
                _ => self.place(&mut section.placement, clause)?,
            }
        }
        Ok(section)
    }

    fn overlay(&self, pair: Pair) -> Result<Overlay> {
        let mut parts = pair.into_inner();
        let mut overlay = Overlay {
            span: self.span(&take(&mut parts)),
            placement: Placement::default(),
            no_cross_refs: false,
            subalign: None,
            sections: Vec::new(),
        };
        for clause in parts {
            match clause.as_rule() {
                Rule::overlay_member => overlay.sections.push(self.output_section(clause)?),
                Rule::nocrossrefs => overlay.no_cross_refs = true,
                Rule::subalignment => self.once(&mut overlay.subalign, clause, Self::argument)?,
                _ => self.place(&mut overlay.placement, clause)?,
            }
        }
        Ok(overlay)
    }

    fn place(&self, placement: &mut Placement, clause: Pair) -> Result<()> {
        let region = |reader: &Self, clause: Pair| Ok(reader.last_name(clause));
        match clause.as_rule() {
            Rule::address => self.once(&mut placement.address, clause, Self::argument),
            Rule::load_address => self.once(&mut placement.load_address, clause, Self::argument),
            Rule::run_region => self.once(&mut placement.region, clause, region),
            Rule::load_region => self.once(&mut placement.load_region, clause, region),
            Rule::section_fill => self.once(&mut placement.fill, clause, Self::fill),
            _ => {
                placement.program_headers.push(self.last_name(clause));
                Ok(())
            }
        }
    }

    /// Clauses may come in any order, but a second one must not silently replace the first.
    fn once<T>(&self, slot: &mut Option<T>, clause: Pair, read: impl Fn(&Self, Pair) -> Result<T>) -> Result<()> {
        if slot.is_some() {
            return Err(SyntaxError::new(self.span(&clause), "the section already has such a clause"));
        }
        *slot = Some(read(self, clause)?);
        Ok(())
    }

    fn section_kind(&self, pair: Pair) -> Result<SectionKind> {
        let span = self.span(&pair);
        let (mut keyword, mut elf_type) = ("", None);
        for part in pair.into_inner() {
            match part.as_rule() {
                Rule::type_keyword => keyword = part.as_str(),
                _ => elf_type = Some(self.elf_type(part)?),
            }
        }
        Ok(match (keyword, elf_type) {
            ("", None) => SectionKind::Normal,
            ("", Some(elf_type)) => SectionKind::Typed(elf_type),
            ("READONLY", elf_type) => SectionKind::ReadOnly(elf_type),
            ("NOLOAD", None) => SectionKind::NoLoad,
            (_, None) => SectionKind::NotAllocated,
            (_, Some(_)) => {
                return Err(SyntaxError::new(span, "only `READONLY` may have a `TYPE`"));
            }
        })
    }

    fn elf_type(&self, pair: Pair) -> Result<Expr> {
        let mut value = self.expr(pair)?;
        if let ExprKind::Symbol(word) = &value.kind {
            let unknown = || SyntaxError::new(value.span, format!("`{word}` is not a section type"));
            value.kind = ExprKind::Number(constants::section_type(word).ok_or_else(unknown)?);
        }
        Ok(value)
    }

    pub(crate) fn section_item(&self, pair: Pair) -> Result<SectionItem> {
        Ok(match pair.as_rule() {
            Rule::inputs | Rule::kept_inputs => self.inputs(pair)?,
            Rule::assignment => SectionItem::Assign(self.assignment(pair)?),
            Rule::assertion => SectionItem::Assert(self.expr(pair)?),
            Rule::include => SectionItem::Include(self.last_name(pair)),
            Rule::fill => SectionItem::Fill(self.fill(pair)?),
            Rule::asciz => SectionItem::Bytes(number::zero_terminated(&unquoted(&take(&mut pair.into_inner())))),
            Rule::data => {
                let mut parts = pair.into_inner();
                let width = match take(&mut parts).as_str() {
                    "BYTE" => 1,
                    "SHORT" => 2,
                    "LONG" => 4,
                    _ => 8,
                };
                SectionItem::Data(width, self.expr(take(&mut parts))?)
            }
            _ => SectionItem::Constructors,
        })
    }
}
