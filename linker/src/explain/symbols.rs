//! Errors for symbols that are undefined, discarded or defined twice.

use firmld_grammar::Span;
use firmld_isa::Arch;
use firmld_isa::instruction::{Data, Operation};
use object::elf;

use super::dwarf::Sources;
use super::near::{self, Mismatch};
use super::{Loaded, known};
use crate::base::diagnostic::{Cause, Diagnostic, MOST_SHOWN, SourceLine};
use crate::base::ids::{ObjectId, SectionId, SymbolId};
use crate::base::names::{grouped, text};
use crate::model::input::{ObjectName, RawSymbol, Status, SymbolSection};
use crate::model::program::{Program, bounded_by, spell};
use crate::model::reference::Reference;
use crate::model::symbols::SymbolTable;

/// How many referrers an error lists.
const MOST_REFERRERS: usize = 3;

/// A reference, and the section that holds it.
pub(crate) type Use<'c> = (SectionId, &'c Reference);

fn sources_of<'p>(program: &'p Program) -> Sources<'p> {
    Sources::new(Loaded { options: program.options, objects: &program.objects, sections: &program.sections })
}

/// One error for each symbol. Only those that will be shown get a search for their causes.
pub(crate) fn undefined<'c>(
    program: &Program,
    symbols: impl IntoIterator<Item = (SymbolId, Vec<Use<'c>>)>,
) -> Vec<Diagnostic> {
    let mut sources = sources_of(program);
    let explain = |(index, (symbol, uses)): (usize, (SymbolId, Vec<Use>))| {
        let name = program.symbols[symbol].name;
        let mut error = Diagnostic::of(Cause::UndefinedSymbol, format!("`{}` is not defined", program.spell(name)));
        error.missing = Some(text(name).into_owned());
        // If an archive that was searched too early defines it, the link will search again and most likely succeed. A
        // costly explanation would then be wasted.
        let passed = program.unloaded_definitions(symbol).first().map(|&(member, _)| member);
        let is_explained = index < MOST_SHOWN && passed.is_none();
        add_uses(&mut error, program, &uses, is_explained.then_some(&mut sources));
        if let Some(member) = passed {
            return error.note(format!("{member} defines it, but its archive comes too early on the command line"));
        }
        if is_explained {
            add_causes(&mut error, program, name, uses[0].0);
        }
        error
    };
    symbols.into_iter().enumerate().map(explain).collect()
}

fn add_causes(error: &mut Diagnostic, program: &Program, name: &[u8], referrer: SectionId) {
    let is_wrapped = |original: &[u8]| program.options.wrapped.iter().any(|known| known.as_bytes() == original);
    if let Some(original) = name.strip_prefix(b"__wrap_").filter(|original| is_wrapped(original)).map(text) {
        error.notes.push(format!("--wrap={original} sends every use of `{original}` there"));
        error.help = Some(format!("define `{}`, or remove the option", text(name)));
        return;
    }
    if let Some(original) = name.strip_prefix(b"__real_").map(text) {
        error.help = Some(format!("pass --wrap={original}, under which this name stands for `{original}`"));
        return;
    }
    if let Some((table, _)) = bounded_by(name)
        && program.sections.iter().any(|section| section.name == table)
    {
        let table = text(table);
        error.notes.push(format!(
            "it needs an output section named {table}, and the inputs of that name are collected or placed elsewhere"
        ));
        error.help = Some(format!("add `{table} : {{ KEEP(*({table})) }}` to the script, or define the symbol there"));
        return;
    }
    let cause = known::cause(program, name, program.sections[referrer].name);
    let miss = near::closest(program, name).filter(|miss| cause.is_none() || miss.mismatch != Mismatch::Spelling);
    if let Some(cause) = cause {
        error.notes.push(cause.why.to_owned());
        error.help = Some(cause.fix.to_owned());
    }
    if let Some(miss) = miss {
        error.notes.push(miss.fact);
        error.help = Some(miss.fix);
    }
}

/// One error for each used name in a discarded section. Each target has the span of the rule that discards it, if any.
pub(crate) fn discarded<'c>(
    program: &Program,
    targets: impl IntoIterator<Item = (SectionId, Option<Span>, Vec<Use<'c>>)>,
) -> Vec<Diagnostic> {
    let mut sources = sources_of(program);
    let explain = |(index, (target, rule, uses)): (usize, (SectionId, Option<Span>, Vec<Use>))| {
        let (referrer, reference) = uses[0];
        let name = program.spell(program.name_of_target(referrer, reference));
        let why = match (program.sections[target].status, rule) {
            (Status::Duplicate, _) => "another object's copy of its group is used",
            (_, Some(_)) => "the script discards it",
            (_, None) => "--orphan-handling discards it",
        };
        let mut error =
            Diagnostic::error("discarded-section", format!("`{name}` is used, but its section is discarded"))
                .labelled(rule.unwrap_or_default(), "discarded here")
                .note(format!("it lies in {}, and {why}", program.describe(target)));
        add_uses(&mut error, program, &uses, (index < MOST_SHOWN).then_some(&mut sources));
        error
    };
    targets.into_iter().enumerate().map(explain).collect()
}

fn add_uses(error: &mut Diagnostic, program: &Program, uses: &[Use], mut sources: Option<&mut Sources>) {
    let mut listed = Vec::new();
    for &(referrer, reference) in uses.iter().take(MOST_REFERRERS) {
        let (user, line) = match sources.as_deref_mut() {
            Some(sources) => trace(
                program,
                referrer,
                reference.offset.into(),
                reference.kind == program.arch.address_relocation(),
                sources,
            ),
            None => (None, None),
        };
        let object = program.object_of(referrer).name;
        let place = match user {
            Some(user) if line.is_some() => format!("{user} in {}", briefly(object)),
            Some(user) => format!("{user} in {object}"),
            None => format!("{} at offset {:#x}", program.describe(referrer), reference.offset),
        };
        listed.push(format!("used by {place}{}", at(line.as_ref())));
        if error.lines.is_empty() {
            error.lines.extend(line.map(|line| (line, "used here")));
        }
    }
    // An address is often loaded by two instructions, which would list one line twice.
    listed.dedup();
    error.notes.extend(listed);
    match uses.len().saturating_sub(MOST_REFERRERS) {
        0 => {}
        1 => error.notes.push("and in 1 more place".to_owned()),
        more => error.notes.push(format!("and in {} more places", grouped(more as u64))),
    }
}

/// An object's name without its folder, and without the member if that is one of rustc's codegen units.
fn briefly(name: ObjectName) -> ObjectName {
    let path = name.path.rsplit(std::path::is_separator).next().unwrap_or(name.path);
    ObjectName { path, member: name.member.filter(|member| !member.ends_with(b".rcgu.o")) }
}

fn at(line: Option<&SourceLine>) -> String {
    line.map_or_else(String::new, |line| format!(", at {line}"))
}

/// The function or variable that holds a byte of an input section, and the line that it comes from.
pub(crate) fn owner_and_line(
    program: &Program,
    section: SectionId,
    offset: u64,
) -> (Option<String>, Option<SourceLine>) {
    trace(program, section, offset, false, &mut sources_of(program))
}

/// If the bytes at `offset` are an address in a literal pool, the line is that of the instruction that loads it.
fn trace(
    program: &Program,
    referrer: SectionId,
    mut offset: u64,
    is_address: bool,
    sources: &mut Sources,
) -> (Option<String>, Option<SourceLine>) {
    let section = &program.sections[referrer];
    let object = &program.objects[section.object];
    let holds = |symbol: &RawSymbol| {
        matches!(symbol.kind(), elf::STT_FUNC | elf::STT_OBJECT)
            && object.section_of(symbol) == Some(referrer)
            && offset.checked_sub(start_of(symbol)).is_some_and(|inside| inside < symbol.size)
    };
    let owner = (0..object.symbols.count()).rev().filter_map(|index| object.symbol(index)).find(holds);
    let user = owner.and_then(|owner| object.symbol_name(&owner)).map(|name| format!("`{}`", program.spell(name)));
    if !section.shape.is_executable() {
        return (user, sources.definition(referrer, owner.as_ref().map_or(offset, start_of)));
    }
    if is_address && program.arch.abi().has_literal_pools {
        offset = load_of_literal(program.arch, section.bytes, offset as usize).map_or(offset, |load| load as u64);
    }
    match (sources.instruction(referrer, offset), user) {
        (Some((line, Some(inlined))), Some(user)) => {
            (Some(format!("`{}`, inlined into {user}", program.spell(&inlined))), Some(line))
        }
        (found, user) => (user, found.map(|(line, _)| line)),
    }
}

/// A symbol's offset, without the bit that marks Thumb code.
fn start_of(symbol: &RawSymbol) -> u64 {
    symbol.value & !u64::from(symbol.kind() == elf::STT_FUNC)
}

/// The first load of the word at `literal`. The word itself has the line of the function's end.
fn load_of_literal(arch: Arch, code: &[u8], literal: usize) -> Option<usize> {
    const REACH: usize = 4096;
    let loaded_by = |at: usize| {
        let found = arch.decoder().decode(code.get(at..)?)?;
        found.target(at as u64).filter(|_| matches!(found.operation, Operation::Load(Data::One(_, 4, _), _)))
    };
    (literal.saturating_sub(REACH)..literal).step_by(2).find(|&at| loaded_by(at) == Some(literal as u64))
}

/// One error for each symbol and the object that defines it again.
pub(crate) fn duplicates(loaded: Loaded, symbols: &SymbolTable, found: &[(SymbolId, ObjectId)]) -> Vec<Diagnostic> {
    let mut sources = Sources::new(loaded);
    let explain = |(index, &(symbol, second)): (usize, &(SymbolId, ObjectId))| {
        let symbol = &symbols[symbol];
        let message = format!("`{}` is defined twice", spell(loaded.options, symbol.name));
        let mut error = Diagnostic::error("duplicate-symbol", message);
        let places = [("first", "first defined here"), ("again", "defined again here")];
        for (object, (when, label)) in symbol.object.into_iter().chain([second]).zip(places) {
            let object = &loaded.objects[object];
            let mut find_line = || {
                let own = object.global_symbols().find(|own| {
                    own.section != SymbolSection::Undefined && object.symbol_name(own) == Some(symbol.name)
                })?;
                sources.definition(object.section_of(&own)?, start_of(&own))
            };
            let line = if index < MOST_SHOWN { find_line() } else { None };
            error.notes.push(format!("{when} in {}{}", object.name, at(line.as_ref())));
            error.lines.extend(line.map(|line| (line, label)));
        }
        if matches!(&error.lines[..], [(first, _), (again, _)] if first == again) {
            error.lines.pop();
            error.help = Some(
                "one line is compiled into both objects: link its file once or, in a header, make it `extern`, \
                 `static` or `inline`"
                    .to_owned(),
            );
        }
        error
    };
    found.iter().enumerate().map(explain).collect()
}
