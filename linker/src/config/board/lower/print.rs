//! The script's text, and the way back from it to the board.

use std::fmt::Write;

use firmld_boards::Origin;
use firmld_grammar::{Command, Expr, ExprKind, MemoryItem, SectionsItem, Span};

use super::{Lowered, Lowering, Storage};
use crate::base::diagnostic::Result;
use crate::base::store::FileStore;
use crate::config::board::inputs;
use crate::model::board::LoadedBoard;

impl Lowered {
    fn line(&mut self, text: impl std::fmt::Display, origin: Option<Origin>) {
        self.origins.extend(origin.map(|origin| (self.text.len(), origin)));
        let _ = writeln!(self.text, "{text}");
    }

    /// The syntax tree, in which regions, blocks and assertions point at the board's files.
    pub(crate) fn parse<'a>(&self, loaded: &LoadedBoard, store: &'a FileStore) -> Result<&'a [Command]> {
        let mut commands = inputs::parse("the board's layout", self.text.as_bytes(), store)?;
        let trace = |span: &mut Span| {
            let line = self.text[..span.start as usize].rfind('\n').map_or(0, |end| end + 1);
            if let Ok(index) = self.origins.binary_search_by_key(&line, |own| own.0) {
                *span = loaded.span(self.origins[index].1);
            }
        };
        for command in &mut commands {
            match command {
                Command::Assert(Expr { kind: ExprKind::Assert(condition, _), .. }) => trace(&mut condition.span),
                Command::Memory(items) => items.iter_mut().for_each(|item| {
                    if let MemoryItem::Region(region) = item {
                        trace(&mut region.name.span)
                    }
                }),
                Command::Sections(items) => items.iter_mut().for_each(|item| {
                    if let SectionsItem::Section(section) = item {
                        trace(&mut section.name.span)
                    }
                }),
                _ => {}
            }
        }
        Ok(store.keep(commands))
    }
}

impl Lowering<'_> {
    pub(super) fn print(mut self) -> Lowered {
        let (out, board, memory) = (&mut self.lowered, self.board, &self.memory);
        out.line("MEMORY\n{", None);
        for piece in &memory.pieces {
            let area = &piece.region.area;
            let limit = board.image.length.as_ref().filter(|_| piece.region == memory.pieces[memory.head].region);
            let partition = board.partition().filter(|own| own.range().contains(&piece.range.start));
            let origin = limit.map_or(partition.unwrap_or(area).length.origin, |limit| limit.origin);
            let access = if piece.is_flash() { "rx" } else { "rwx" };
            let (name, start, length) = (&piece.name, piece.range.start, piece.length());
            out.line(
                format_args!("  \"{name}\" ({access}) : ORIGIN = {start:#010x}, LENGTH = {length:#x}"),
                Some(origin),
            );
        }
        out.line("}\n\nSECTIONS\n{", None);
        let store = &memory.pieces[memory.store].name;
        for section in &self.sections {
            let piece = &memory.pieces[section.piece];
            let (kind, stored) = match section.storage {
                Storage::InPlace => ("", None),
                Storage::Constant => (" (READONLY)", None),
                Storage::Copied => ("", Some(store)),
                Storage::Reserved => (" (NOLOAD)", Some(&piece.name)),
            };
            let address = section.address.map(|address| format!(" {address:#x}")).unwrap_or_default();
            let head = format!("  \"{}\"{address}{kind} : {}", section.name, section.clause);
            out.line(format_args!("{}\n  {{", head.trim_end()), section.origin);
            section.body.iter().for_each(|line| out.line(format_args!("    {line}"), None));
            let stored = stored.map(|name| format!(" AT > \"{name}\"")).unwrap_or_default();
            let fill = board.image.fill.as_deref().filter(|_| piece.is_flash());
            let fill = fill.map(|&byte| format!(" = {:#010x},", u32::from_ne_bytes([byte; 4]))).unwrap_or_default();
            out.line(format_args!("  }} > \"{}\"{stored}{fill}\n", piece.name), None);
        }
        if self.needs.is_rust() {
            out.line("  /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }", None);
        }
        out.line("}\n", None);
        self.commands.iter().for_each(|(text, origin)| out.line(text, *origin));
        self.lowered
    }
}
