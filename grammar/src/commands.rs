//! Top-level commands, `MEMORY` and `PHDRS`.

use winnow::combinator::not;
use winnow::token::any;

use crate::reader::{Reader, Result, STATEMENT_ENDS, Word};
use crate::{Command, Expr, MemoryItem, Name, ProgramHeader, Region, SyntaxError, constants, words};

impl Reader<'_> {
    pub(crate) fn command(&mut self) -> Result<Option<Command>> {
        if let Some(assignment) = self.assignment()? {
            return Ok(Some(Command::Assign(assignment)));
        }
        if let Some(assertion) = self.assertion()? {
            return Ok(Some(Command::Assert(assertion)));
        }
        if let Some(file) = self.include()? {
            return Ok(Some(Command::Include(file)));
        }
        if self.eat("OVERWRITE_SECTIONS") {
            return Ok(Some(Command::OverwriteSections(self.block(STATEMENT_ENDS, Self::output_section)?)));
        }
        match self.attempt(|reader| reader.command_with_arguments().transpose()) {
            Some(command) => command.map(Some),
            None => self.attempt(|reader| reader.other_command().transpose()).transpose(),
        }
    }

    /// Reads `INCLUDE file`.
    pub(crate) fn include(&mut self) -> Result<Option<Name>> {
        self.eat_keyword("INCLUDE").then(|| self.name(words::path)).transpose()
    }

    /// The rest of a construct such as `STARTUP(file)`.
    pub(crate) fn path_argument(&mut self) -> Result<Name> {
        self.closed(|reader| reader.name(words::path))
    }

    fn command_with_arguments(&mut self) -> Result<Option<Command>> {
        let Some((keyword, ())) = self.opening(|_| Some(())) else { return Ok(None) };
        let takes = |reader: &Self, what| {
            SyntaxError::new(reader.since(keyword.span.start), format!("`{}` takes {what}", keyword.text))
        };
        Ok(Some(match keyword.text {
            "ENTRY" => Command::Entry(self.path_argument()?),
            "STARTUP" => Command::Startup(self.path_argument()?),
            "SEARCH_DIR" => Command::SearchDir(self.path_argument()?),
            "OUTPUT" => Command::Output(self.path_argument()?),
            "OUTPUT_ARCH" => Command::OutputArch(self.path_argument()?),
            "TARGET" => Command::Target(self.path_argument()?),
            "LD_FEATURE" => Command::Feature(self.path_argument()?),
            "MAP" => self.path_argument().map(|_| Command::Unsupported(keyword.name()))?,
            "EXTERN" => Command::Extern(self.path_arguments()?),
            "INPUT" => Command::Input(self.path_arguments()?),
            "GROUP" => Command::Group(self.path_arguments()?),
            "NOCROSSREFS" => Command::NoCrossRefs(self.path_arguments()?),
            "NOCROSSREFS_TO" => Command::NoCrossRefsTo(self.path_arguments()?),
            "OUTPUT_FORMAT" => match self.path_arguments()? {
                formats if matches!(formats.len(), 1 | 3) => Command::OutputFormat(formats),
                _ => return Err(takes(self, "one or three formats")),
            },
            "REGION_ALIAS" => match <[Name; 2]>::try_from(self.path_arguments()?) {
                Ok([alias, region]) => Command::RegionAlias(alias, region),
                Err(_) => return Err(takes(self, "an alias and a region")),
            },
            "LIB" | "SYSLIB" | "HLL" => self.path_arguments().map(|_| Command::Unsupported(keyword.name()))?,
            _ => return Ok(None),
        }))
    }

    /// The rest of a list such as `GROUP(files)`, with `AS_NEEDED` flattened.
    fn path_arguments(&mut self) -> Result<Vec<Name>> {
        let (mut names, mut open) = (Vec::new(), 1);
        while open != 0 {
            if self.eat_opening("AS_NEEDED") {
                open += 1;
                self.check_nesting(open)?;
            } else if let Some(path) = self.word(words::path) {
                names.push(path.name());
            } else if !self.eat(",") {
                self.expect(")")?;
                open -= 1;
            }
        }
        Ok(names)
    }

    fn other_command(&mut self) -> Result<Option<Command>> {
        let Some(keyword) = self.word(words::keyword) else { return Ok(None) };
        Ok(Some(match keyword.text {
            "MEMORY" => Command::Memory(self.block(STATEMENT_ENDS, Self::memory_item)?),
            "SECTIONS" => Command::Sections(self.block(STATEMENT_ENDS, Self::sections_item)?),
            "PHDRS" => Command::Phdrs(self.program_headers()?),
            "INSERT" if self.eat_keyword("AFTER") => Command::InsertAfter(self.name(words::name)?),
            "INSERT" if self.eat_keyword("BEFORE") => Command::InsertBefore(self.name(words::name)?),
            "INSERT" => return Err(self.expected("`AFTER` or `BEFORE`")),
            "FORCE_COMMON_ALLOCATION" => Command::ForceCommonAllocation,
            "FORCE_GROUP_ALLOCATION" => Command::ForceGroupAllocation,
            "INHIBIT_COMMON_ALLOCATION" | "FLOAT" | "NOFLOAT" => Command::Unsupported(keyword.name()),
            "VERSION" => self.skip_braces().map(|()| Command::Unsupported(keyword.name()))?,
            _ => return Ok(None),
        }))
    }

    fn skip_braces(&mut self) -> Result<()> {
        self.expect("{")?;
        let mut open = 1;
        while open != 0 {
            match self.word(words::string).or_else(|| self.word((not("/*"), any))) {
                Some(Word { text: "{", .. }) => open += 1,
                Some(Word { text: "}", .. }) => open -= 1,
                Some(_) => {}
                None => return Err(self.expected("`}`")),
            }
        }
        Ok(())
    }

    pub(crate) fn memory_item(&mut self) -> Result<Option<MemoryItem>> {
        if let Some(file) = self.include()? {
            return Ok(Some(MemoryItem::Include(file)));
        }
        let Some(name) = self.word(words::name).map(Word::name) else { return Ok(None) };
        let mut attributes = String::new();
        if self.eat("(") {
            let letters = |reader: &mut Self| Ok(reader.word(words::attributes).map(|letters| letters.text));
            attributes = self.list(&['"'], letters)?.concat().to_ascii_lowercase();
            if !self.eat(")") {
                return Err(self.expected("`)` or a region attribute out of `rwxail!`"));
            }
        }
        self.expect(":")?;
        let origin = self.extent(["ORIGIN", "org", "o"])?;
        self.eat(",");
        Ok(Some(MemoryItem::Region(Region { name, attributes, origin, length: self.extent(["LENGTH", "len", "l"])? })))
    }

    /// Reads `ORIGIN = value` or `LENGTH = value`.
    fn extent(&mut self, spellings: [&str; 3]) -> Result<Expr> {
        if !spellings.iter().any(|spelling| self.eat(spelling)) {
            return Err(self.expected(&format!("`{}`", spellings[0])));
        }
        self.expect("=")?;
        self.expr()
    }

    fn program_headers(&mut self) -> Result<Vec<ProgramHeader>> {
        self.block(&[';'], |reader| reader.word(words::name).map(|name| reader.program_header(name.name())).transpose())
    }

    fn program_header(&mut self, name: Name) -> Result<ProgramHeader> {
        let kind = self.named_constant(constants::segment_type, "program header type")?;
        let mut header = ProgramHeader { name, kind, holds_headers: false, load_address: None, flags: None };
        while !self.eat(";") {
            if self.eat_keyword("FILEHDR") || self.eat_keyword("PHDRS") {
                header.holds_headers = true;
            } else if self.eat_opening("AT") {
                header.load_address = Some(self.argument()?);
            } else if self.eat_opening("FLAGS") {
                header.flags = Some(self.argument()?);
            } else {
                return Err(self.expected("`;` after the program header"));
            }
        }
        Ok(header)
    }
}
