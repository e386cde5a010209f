//! Top-level commands, `MEMORY` and `PHDRS`.

use crate::reader::{Pair, Pairs, Reader, Result, Rule, after_keyword, take};
use crate::{
    Command, ExprKind, MAX_NESTING, MemoryItem, Name, ProgramHeader, RegionDeclaration, SyntaxError, constants,
};

impl Reader<'_> {
    pub(crate) fn command(&self, pair: Pair) -> Result<Command> {
        Ok(match pair.as_rule() {
            Rule::address_line => Command::Assign(self.address_line(&pair)?),
            Rule::assignment => Command::Assign(self.assignment(pair)?),
            Rule::assertion => Command::Assert(self.expr(pair)?),
            Rule::include => Command::Include(self.last_name(pair)),
            Rule::memory => Command::Memory(self.each(after_keyword(pair), Self::memory_item)?),
            Rule::phdrs => Command::Phdrs(self.each(after_keyword(pair), Self::program_header)?),
            Rule::sections => Command::Sections(self.each(after_keyword(pair), Self::sections_item)?),
            Rule::overwrite_sections => Command::OverwriteSections(self.each(pair.into_inner(), Self::output_section)?),
            Rule::name_command => self.name_command(pair),
            Rule::list_command => self.list_command(pair)?,
            Rule::insert => {
                let mut parts = after_keyword(pair);
                match (take(&mut parts).as_str(), self.name(take(&mut parts))) {
                    ("AFTER", anchor) => Command::InsertAfter(anchor),
                    (_, anchor) => Command::InsertBefore(anchor),
                }
            }
            Rule::version => Command::Unsupported(self.name(take(&mut pair.into_inner()))),
            _ => match pair.as_str() {
                "FORCE_COMMON_ALLOCATION" => Command::ForceCommonAllocation,
                "FORCE_GROUP_ALLOCATION" => Command::ForceGroupAllocation,
                _ => Command::Unsupported(self.name(pair)),
            },
        })
    }

    fn name_command(&self, pair: Pair) -> Command {
        let mut parts = pair.into_inner();
        let (keyword, name) = (take(&mut parts), self.name(take(&mut parts)));
        match keyword.as_str() {
            "ENTRY" => Command::Entry(name),
            "STARTUP" => Command::Startup(name),
            "SEARCH_DIR" => Command::SearchDir(name),
            "OUTPUT" => Command::Output(name),
            "OUTPUT_ARCH" => Command::OutputArch(name),
            "TARGET" => Command::Target(name),
            "LD_FEATURE" => Command::Feature(name),
            _ => Command::Unsupported(self.name(keyword)),
        }
    }

    fn list_command(&self, pair: Pair) -> Result<Command> {
        let span = self.span(&pair);
        let mut parts = pair.into_inner();
        let keyword = take(&mut parts);
        let mut names = Vec::new();
        self.list_names(&mut names, parts, 1)?;
        let takes = |what| SyntaxError::new(span, format!("`{}` takes {what}", keyword.as_str()));
        Ok(match keyword.as_str() {
            "EXTERN" => Command::Extern(names),
            "INPUT" => Command::Input(names),
            "GROUP" => Command::Group(names),
            "NOCROSSREFS" => Command::NoCrossRefs(names),
            "NOCROSSREFS_TO" => Command::NoCrossRefsTo(names),
            "OUTPUT_FORMAT" if matches!(names.len(), 1 | 3) => Command::OutputFormat(names),
            "OUTPUT_FORMAT" => return Err(takes("one or three formats")),
            "REGION_ALIAS" => {
                let [alias, region] = names.try_into().map_err(|_| takes("an alias and a region"))?;
                Command::RegionAlias(alias, region)
            }
            _ => Command::Unsupported(self.name(keyword)),
        })
    }

    /// Appends the names of a list, with those inside `AS_NEEDED`, which matters only to shared libraries.
    fn list_names(&self, names: &mut Vec<Name>, items: Pairs, nesting: usize) -> Result<()> {
        for item in items {
            match item.as_rule() {
                Rule::as_needed if nesting >= MAX_NESTING => return Err(SyntaxError::too_nested(self.span(&item))),
                Rule::as_needed => self.list_names(names, item.into_inner(), nesting + 1)?,
                _ => names.push(self.name(item)),
            }
        }
        Ok(())
    }

    pub(crate) fn memory_item(&self, pair: Pair) -> Result<MemoryItem> {
        if pair.as_rule() == Rule::include {
            return Ok(MemoryItem::Include(self.last_name(pair)));
        }
        let mut parts = pair.into_inner();
        let name = self.name(take(&mut parts));
        let length = take(&mut parts.by_ref().rev());
        let origin = take(&mut parts.by_ref().rev());
        Ok(MemoryItem::Region(RegionDeclaration {
            name,
            attributes: parts.map(|letters| letters.as_str().to_ascii_lowercase()).collect(),
            origin: self.expr(origin)?,
            length: self.expr(length)?,
        }))
    }

    fn program_header(&self, pair: Pair) -> Result<ProgramHeader> {
        let mut parts = pair.into_inner();
        let name = self.name(take(&mut parts));
        let mut kind = self.expr(take(&mut parts))?;
        if let ExprKind::Symbol(word) = &kind.kind {
            let unknown = || SyntaxError::new(kind.span, format!("`{word}` is not a program header type"));
            kind.kind = ExprKind::Number(constants::segment_type(word).ok_or_else(unknown)?);
        }
        let mut header = ProgramHeader { name, kind, holds_headers: false, load_address: None, flags: None };
        for clause in parts {
            match clause.as_rule() {
                Rule::load_address => header.load_address = Some(self.argument(clause)?),
                Rule::header_flags => header.flags = Some(self.argument(clause)?),
                _ => header.holds_headers = true,
            }
        }
        Ok(header)
    }
}
