//! `-Map` and `--cref`, in GNU ld's layout, which other tools parse.

mod cross_references;
mod statements;
mod text;

use std::path::{Path, PathBuf};

use self::text::{ADDRESS_COLUMN, Text};
use crate::base::diagnostic::Result;
use crate::base::ids::SectionId;
use crate::base::output_file::OutputFile;
use crate::layout::Layout;
use crate::model::plan::Step;
use crate::model::program::Program;
use crate::passes::synthetic::debug_strings::DebugStrings;

/// Writes the map and the cross references, if the options ask for them.
pub(crate) fn write_map(layout: &Layout, strings: &DebugStrings) -> Result<()> {
    let (program, options) = (layout.program, layout.program.options);
    if options.map.is_none() && !options.cross_references {
        return Ok(());
    }
    let path = options.map.as_deref().filter(|&path| path != "-");
    let create =
        |path| OutputFile::create(&map_path(path, crate::emit::output::output_path(options, layout.plan)), false);
    let mut text = Text::new(program, path.map(create).transpose()?);
    if options.map.is_some() {
        extracted_members(program, &mut text);
        commons(program, &mut text);
        discarded(layout, &mut text);
        regions(layout, &mut text);
        text.end_line().line("Linker script and memory map").end_line();
        statements::write(layout, strings, &mut text);
    }
    if options.cross_references {
        cross_references::write(program, &mut text);
    }
    Ok(text.finish()?)
}

/// A `%` stands for the output's path, and a folder gets a map named after the output.
fn map_path(given: &Path, output: &Path) -> PathBuf {
    if let Some((before, after)) = given.to_str().and_then(|text| text.split_once('%')) {
        return format!("{before}{}{}", output.display(), if after.is_empty() { ".map" } else { after }).into();
    }
    match given.is_dir() {
        true => given.join(output.file_name().unwrap_or_default()).with_added_extension("map"),
        false => given.to_owned(),
    }
}

fn extracted_members(program: &Program, text: &mut Text) {
    let mut members = program.objects.iter().filter(|object| object.name.member.is_some()).peekable();
    if members.peek().is_some() {
        text.line("Archive member included to satisfy reference by file (symbol)").end_line();
    }
    for member in members {
        text.file(member.name).tab(30);
        let Some((by, symbol)) = member.reason else {
            text.line("(--whole-archive)");
            continue;
        };
        if let Some(by) = by.map(|by| &program.objects[by]) {
            let is_claimed = by.has_intermediate_code && by.bytes.is_empty();
            text.file(by.name).put(if is_claimed { " (symbol from plugin) " } else { " " });
        }
        text.put("(").symbol(program.symbols[symbol].name).line(")");
    }
}

fn commons(program: &Program, text: &mut Text) {
    let mut is_first = true;
    for (_, symbol) in program.symbols.iter() {
        let Some(id) = symbol.section() else { continue };
        let section = &program.sections[id];
        if !matches!(section.name, b"COMMON" | b".tcommon") {
            continue;
        }
        if std::mem::take(&mut is_first) {
            text.end_line()
                .line("Allocating common symbols")
                .line("Common symbol       size              file")
                .end_line();
        }
        text.symbol(symbol.name).tab(20).hex(section.size.into()).pad(38);
        text.file(program.objects[section.object].name).end_line();
    }
}

fn discarded(layout: &Layout, text: &mut Text) {
    let program = layout.program;
    text.end_line().line("Discarded input sections").end_line();
    for (id, section) in program.sections.iter_enumerated() {
        let is_used = layout.contents.is_live(id) || layout.contents.was_moved(id);
        if !is_used && section.object != program.synthetic.object {
            section_line(text, program, id, 0, section.size.into());
        }
    }
}

fn section_line(text: &mut Text, program: &Program, id: SectionId, address: u64, size: u64) {
    let section = &program.sections[id];
    text.put(" ").put(section.name).tab(ADDRESS_COLUMN).address(address).size(size).put(" ");
    match section.object == program.synthetic.object {
        true => text.line("linker stubs"),
        false => text.file(program.objects[section.object].name).end_line(),
    };
}

fn regions(layout: &Layout, text: &mut Text) {
    text.end_line().line("Memory Configuration").end_line();
    text.line("Name             Origin             Length             Attributes");
    let declared = layout.plan.regions.iter().zip(&layout.addresses.regions);
    let rows =
        declared.map(|(region, placed)| (region.name(), placed.origin, placed.length, &*region.declared.attributes));
    for (name, origin, length, attributes) in rows.chain([("*default*", 0, u64::MAX, "")]) {
        text.put(name).pad(17).address(origin).pad(36 + name.len().saturating_sub(16)).address(length);
        // Each `!` inverts the meaning of the attribute letters after it.
        let letters = |sense: usize| -> String {
            let given: String = attributes.split('!').skip(sense).step_by(2).collect::<String>().replace('i', "l");
            "axrwl".chars().filter(|&letter| given.contains(letter)).collect()
        };
        let [wanted, unwanted] = [0, 1].map(letters);
        if !attributes.is_empty() {
            let sign = if unwanted.is_empty() { "" } else { "!" };
            text.pad(55 + name.len().saturating_sub(16)).put(wanted).put(sign).put(unwanted);
        }
        text.end_line();
    }
}

fn inputs(steps: &[Step], text: &mut Text) {
    for step in steps {
        match step {
            Step::Object(file)
            | Step::Archive(file)
            | Step::WholeArchive(file)
            | Step::Binary(file)
            | Step::JustSymbols(file) => text.put("LOAD ").line(&file.name),
            Step::StartGroup => text.line("START GROUP"),
            Step::EndGroup => text.line("END GROUP"),
            _ => text,
        };
    }
}
