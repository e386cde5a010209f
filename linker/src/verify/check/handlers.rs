//! `unused-handler`, `mangled-handler` and `weak-handler`: the program defines a handler, and the vector table has the
//! default all the same. No symbol is undefined, so the link succeeds and the first interrupt hangs.

use firmld_boards::catalogue;
use firmld_boards::conventions::{EXCEPTION_HANDLERS, RISCV_VECTOR_SECTIONS};
use firmld_isa::Usage;
use object::elf;

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{SectionId, SymbolId, index_vec};
use crate::base::names::text;
use crate::config::board::needs::USUAL_INTERRUPTS;
use crate::model::input::{Object, ObjectName, RawSymbol, Status, SymbolSection};
use crate::model::program::Program;

/// The most bytes that a compiler takes for an empty function or an endless loop, without optimisation.
const LARGEST_STUB: u64 = 16;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let program = subject.layout.program;
    let defaults = replaceable_handlers(subject);
    for &id in &defaults {
        findings.extend(unused_handler(subject, id).or_else(|| mangled_handler(subject, program.symbols[id].name)));
    }
    findings
        .extend(unfilled_board_vectors(program).iter().filter_map(|name| mangled_handler(subject, name.as_bytes())));
    weak_handlers(program, &defaults, findings);
}

/// The sections that list the handlers. RISC-V has no table at reset, but vendors' start-up files bring one.
fn tables(subject: &Subject) -> Vec<SectionId> {
    let (layout, program) = (subject.layout, subject.layout.program);
    if program.arch.abi().has_vector_table {
        let Some(table) = &subject.any_vector_table else { return Vec::new() };
        let members = subject.members(table.output).take_while(|member| member.1.start < table.address + table.size);
        return members.filter(|member| member.1.end > table.address).map(|member| member.0).collect();
    }
    let start_up = program.entry(layout.plan).and_then(|entry| program.symbols[entry].object);
    let is_table = |&id: &SectionId| {
        layout.contents.is_live(id)
            && RISCV_VECTOR_SECTIONS.split(' ').any(|name| name.as_bytes() == program.sections[id].name)
    };
    start_up.into_iter().flat_map(|object| program.objects[object].section_ids()).filter(is_table).collect()
}

/// The handlers in the table that a strong definition would have replaced.
fn replaceable_handlers(subject: &Subject) -> Vec<SymbolId> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let mut handlers = Vec::new();
    for table in tables(subject) {
        let object = &program.objects[program.sections[table].object];
        // An entry is an address or a single jump. A table may share its section with code that calls `memcpy`.
        let references = layout.contents.references_of(table).iter();
        let entries = references.filter(|reference| program.arch.usage_of(reference.kind) != Usage::Call);
        handlers.extend(entries.filter_map(|entry| object.global(entry.symbol)));
    }
    handlers.retain(|&id| {
        let symbol = &program.symbols[id];
        symbol.is_weak || symbol.slot.is_some() || !symbol.is_defined()
    });
    handlers.sort_unstable();
    handlers.dedup();
    handlers
}

/// The names that a table supplied by a board has looked for in vain.
fn unfilled_board_vectors(program: &Program) -> Vec<String> {
    if program.defined("__firmld_default_handler").is_none() {
        return Vec::new();
    }
    let interrupts = (0..USUAL_INTERRUPTS).map(|number| format!("Interrupt{number}_Handler"));
    let exceptions = EXCEPTION_HANDLERS.iter().flat_map(|names| names.split_whitespace()).map(str::to_owned);
    let vendors = program.options.loaded_board.iter().flat_map(|loaded| catalogue::handlers(&loaded.board));
    exceptions
        .chain(interrupts)
        .chain(vendors.map(|handler| handler.name))
        .filter(|name| program.defined(name).is_none())
        .collect()
}

fn unused_handler(subject: &Subject, id: SymbolId) -> Option<Diagnostic> {
    let program = subject.layout.program;
    let symbol = Some(&program.symbols[id]).filter(|symbol| symbol.is_defined())?;
    let defines_strongly = |&(name, bytes): &(ObjectName, &[u8])| {
        let Ok(member) = Object::parse_symbols(name, bytes, program.arch) else {
            return false;
        };
        member.global_symbols().any(|raw| {
            raw.binding() == elf::STB_GLOBAL
                && raw.section != SymbolSection::Undefined
                && member.symbol_name(&raw) == Some(symbol.name)
        })
    };
    let (member, _) = program.unloaded_definitions(id).into_iter().find(defines_strongly)?;
    let name = program.spell(symbol.name);
    Some(
        finding(
            false,
            "unused-handler",
            format!("the vector table uses the default `{name}`, though {member} has a real one"),
        )
        .note("a member is loaded only for a symbol that has no definition, not even a weak one")
        .help("link that object directly, or put --whole-archive before its archive"),
    )
}

/// The C name of a mangled `void f()`, which the Itanium C++ ABI spells `_Z1fv`.
fn unmangled(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("_Z")?.strip_suffix('v')?;
    let (length, identifier) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    (length.parse() == Ok(identifier.len())).then_some(identifier)
}

/// A handler has no parameters, so its name in the other language is known and takes one look-up.
fn mangled_handler(subject: &Subject, wanted: &[u8]) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let wanted = text(wanted);
    let plain = unmangled(&wanted);
    let other = plain.map_or_else(|| format!("_Z{}{wanted}v", wanted.len()), str::to_owned);
    let id = program.symbols.find(&other)?;
    let section = program.symbols[id].section().filter(|_| !program.symbols[id].is_weak)?;
    // A function that something calls, or installs at run time, is not lost. A weak handler may be that caller.
    let is_used = layout.contents.live().filter(|&user| layout.is_allocated(user)).any(|user| {
        let object = &program.objects[program.sections[user].object];
        layout.contents.references_of(user).iter().any(|reference| object.global(reference.symbol) == Some(id))
    });
    if is_used || !program.sections[section].shape.is_executable() {
        return None;
    }
    let (name, object) = (plain.unwrap_or(&wanted), program.objects[program.sections[section].object].name);
    let (language, help) = match plain {
        None => ("C++", format!("define it as `extern \"C\" void {name}()`")),
        Some(_) => ("C", format!("declare `{name}` as `extern \"C\"` in the file with the vector table")),
    };
    let message = format!("the vector table does not use the `{name}` that {object} defines in {language}");
    let found = finding(false, "mangled-handler", message);
    Some(found.note(format!("the table asks for the symbol `{wanted}`, and that function is `{other}`")).help(help))
}

/// Of two weak definitions the first wins, even if it is only a placeholder.
fn weak_handlers(program: &Program, defaults: &[SymbolId], findings: &mut Findings) {
    if defaults.iter().all(|&id| !program.symbols[id].is_weak) {
        return;
    }
    let mut is_open = index_vec![false; program.symbols.iter().len()];
    for &id in defaults {
        is_open[id] = program.symbols[id].is_weak && program.symbols[id].section().is_some();
    }
    for (owner, object) in program.objects.iter_enumerated() {
        for (index, &id) in (object.first_global..).zip(&object.globals) {
            if !is_open[id] || program.symbols[id].object == Some(owner) {
                continue;
            }
            let Some(winner) = program.symbols[id].object.map(|winner| &program.objects[winner]) else { continue };
            let won = (winner.first_global..).zip(&winner.globals).find(|entry| *entry.1 == id);
            let is_real = |object, index| does_work(program, object, index) == Some(true);
            if is_real(object, index) && won.is_some_and(|(index, _)| !is_real(winner, index)) {
                is_open[id] = false;
                let name = program.spell(program.symbols[id].name);
                let message =
                    format!("the vector table uses the default `{name}`, though {} has a real one", object.name);
                findings.push(
                    finding(false, "weak-handler", message)
                        .note(format!("both are weak, and the default in {} comes first", winner.name))
                        .help("remove `weak` from the real one, and from any declaration that its file includes"),
                );
            }
        }
    }
}

/// Whether an object defines a symbol as a handler of its own, rather than as a stub or an alias of a shared default.
fn does_work(program: &Program, object: &Object, index: u32) -> Option<bool> {
    let symbol = object.symbol(index)?;
    let section = &program.sections[object.section_of(&symbol)?];
    let start = symbol.value & !1;
    let is_here = |other: &RawSymbol| other.section == symbol.section && other.value & !1 == start;
    let functions = object.locals().filter(|local| local.kind() == elf::STT_FUNC).chain(object.global_symbols());
    if section.status != Status::Ordinary || functions.filter(is_here).count() > 1 {
        return Some(false);
    }
    // An endless loop refers to nothing but itself.
    let is_label = |target: RawSymbol| target.section == symbol.section && target.kind() != elf::STT_FUNC;
    let stays_within = object.relocations(section).ok()?.try_for_each(|relocation| {
        let leads_elsewhere = (start..start.saturating_add(symbol.size)).contains(&relocation.offset)
            && ![0, index].contains(&relocation.symbol)
            && !object.symbol(relocation.symbol).is_some_and(is_label);
        if leads_elsewhere { Err(()) } else { Ok(()) }
    });
    Some(stays_within.is_err() || symbol.size > LARGEST_STUB)
}
