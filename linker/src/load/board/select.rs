//! Finds the sections that a board's rules take.
//!
//! A script's patterns cannot name a symbol or a crate, and what does not fit in a rule's block must not spill into
//! `.text` or `.data`. So a chosen section is matched under a stand-in name, which only its own block's pattern has.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use firmld_analysis::report::owners::file_name;
use firmld_boards::conventions::{FIXED_SECTIONS, KnownTo, RESET_SYMBOLS, Runtime, vector_sections};
use firmld_boards::{Board, BoardRegion, Kind, List, Rule, Shape};
use object::elf;

use crate::base::diagnostic::Log;
use crate::base::glob;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::names::{demangle, text};
use crate::base::store::FileStore;
use crate::config::board::lower::{FIRST_CODE, START_UP_CODE, stand_in};
use crate::config::board::needs::{Needs, Orphan};
use crate::load::rules::Matcher;
use crate::model::board::LoadedBoard;
use crate::model::input::{InputSection, Object, Status};
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::symbols::Definition;

/// How the names of the sections start whose place a runtime or a toolchain relies on.
static FIXED_PREFIXES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let of_runtimes = Runtime::all(|runtime| runtime.fixed_sections);
    of_runtimes.chain(FIXED_SECTIONS.split(' ')).chain(vector_sections(KnownTo::Boards)).collect()
});

/// Sections, each with the index of its rule.
pub(super) type Chosen = BTreeMap<SectionId, usize>;

fn shape_of(section: &InputSection) -> Shape {
    match section.shape {
        shape if shape.is_executable() => Shape::Code,
        shape if !shape.has_bytes() => Shape::Bss,
        shape if shape.is_writable() => Shape::Data,
        _ => Shape::Rodata,
    }
}

fn is_placeable(section: &InputSection) -> bool {
    section.shape.is_allocated() && !section.shape.is_thread_local() && section.status == Status::Ordinary
}

/// Whether a rule may take a section that it does not name.
fn is_ordinary(section: &InputSection) -> bool {
    [elf::SHT_PROGBITS, elf::SHT_NOBITS].contains(&section.shape.kind)
        && !FIXED_PREFIXES.iter().any(|prefix| section.name.starts_with(prefix.as_bytes()))
}

fn section_defining(program: &Program, name: &str) -> Option<SectionId> {
    match program.symbols[program.symbols.find(name)?].definition {
        Definition::Section(section) => Some(section),
        _ => None,
    }
}

/// The code that runs before RAM is initialised.
fn early_sections(program: &Program) -> Vec<SectionId> {
    let names = Runtime::all(|runtime| runtime.early_code).chain(RESET_SYMBOLS.iter().copied());
    names.filter_map(|name| section_defining(program, name)).collect()
}

fn any_matches<'n>(patterns: &List<String>, names: impl Iterator<Item = &'n str> + Clone) -> bool {
    let matches = |pattern: &str| names.clone().any(|name| glob::matches(pattern.as_bytes(), name.as_bytes()));
    patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern))
}

/// The plain and demangled names of the functions and variables in each section.
fn symbol_names(program: &Program) -> IndexVec<SectionId, Vec<[String; 2]>> {
    let mut names = index_vec![Vec::new(); program.sections.len()];
    let mut add = |section: SectionId, name: &[u8]| names[section].push([text(name).into_owned(), demangle(name)]);
    for object in &program.objects {
        for symbol in object.locals().filter(|symbol| [elf::STT_FUNC, elf::STT_OBJECT].contains(&symbol.kind())) {
            if let Some((section, name)) = object.section_of(&symbol).zip(object.symbol_name(&symbol)) {
                add(section, name);
            }
        }
    }
    for (_, symbol) in program.symbols.iter() {
        symbol.section().into_iter().for_each(|section| add(section, symbol.name));
    }
    names
}

/// The crate that a mangled name starts in or, failing that, the one that the object was compiled from.
fn crate_of<'n>(names: &'n [[String; 2]], object: &Object<'n>) -> Option<&'n str> {
    let from_symbol = names.iter().filter(|[plain, spelt]| plain != spelt).find_map(|[_, spelt]| {
        spelt.split_once("::")?.0.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next()
    });
    let file = file_name(object.name.path);
    let stem = file.strip_prefix("lib").filter(|_| file.ends_with(".rlib")).or(file.strip_suffix(".rcgu.o"));
    from_symbol.or(stem.and_then(|stem| stem.split(['-', '.']).next()))
}

fn lands_in_flash(board: &Board, rule: &Rule) -> bool {
    let holds_it = |region: &&BoardRegion| {
        rule.region.contains(&region.area.name)
            || rule.address.as_ref().is_some_and(|address| region.area.range().contains(&address.0))
    };
    rule.position.is_some() || board.regions.iter().filter(holds_it).any(|region| *region.kind == Kind::Flash)
}

/// Gives each section to the first rule that selects it.
pub(super) fn choose(board: &Board, program: &Program) -> Chosen {
    let mut chosen = Chosen::new();
    let needs_names = board.rules.iter().any(|(_, rule)| !rule.symbol.is_empty() || !rule.crates.is_empty());
    let all_names = if needs_names { symbol_names(program) } else { IndexVec::new() };
    let early = early_sections(program);
    for (index, (_, rule)) in board.rules.iter().enumerate() {
        let in_flash = lands_in_flash(board, rule);
        let mut crates = rule.crates.clone();
        crates.0.iter_mut().for_each(|name| name.value = name.replace('-', "_"));
        for (id, section) in program.sections.iter_enumerated().filter(|(_, section)| is_placeable(section)) {
            let (object, shape) = (&program.objects[section.object], shape_of(section));
            let is_named = match rule.section.is_empty() {
                true => {
                    let cannot_live_there = if in_flash { section.shape.is_writable() } else { early.contains(&id) };
                    is_ordinary(section) && !cannot_live_there
                }
                false => rule.section.iter().any(|pattern| glob::matches(pattern.as_bytes(), section.name)),
            };
            if !is_named || !(rule.shape.is_empty() || rule.shape.iter().any(|own| **own == shape)) {
                continue;
            }
            let names = all_names.get(id).map_or(&[][..], Vec::as_slice);
            let (file, member) = (file_name(object.name.path), object.name.member.map(text));
            if any_matches(&rule.library, member.is_some().then_some(file).into_iter())
                && any_matches(&rule.object, [member.as_deref().unwrap_or(file)].into_iter())
                && any_matches(&rule.symbol, names.iter().flatten().map(String::as_str))
                && any_matches(&crates, crate_of(names, object).into_iter())
            {
                chosen.entry(id).or_insert(index);
            }
        }
    }
    chosen
}

/// The sections that nothing in the plan takes, gathered by name.
pub(super) fn orphans(plan: &Plan, program: &Program, chosen: &Chosen) -> Vec<Orphan> {
    let mut matcher = None;
    let mut orphans: Vec<Orphan> = Vec::new();
    for (id, section) in program.sections.iter_enumerated() {
        let is_usual = [".text.", ".rodata.", ".data.", ".bss.", ".ARM."]
            .iter()
            .any(|usual| section.name.starts_with(usual.as_bytes()));
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$-".contains(byte);
        if is_usual || section.size == 0 || !is_placeable(section) || chosen.contains_key(&id) {
            continue;
        }
        let matcher = matcher.get_or_insert_with(|| Matcher::new(plan, program));
        if matcher.first(section, |_| true).rule.is_some() || !section.name.iter().all(is_plain) {
            continue;
        }
        let shape = match shape_of(section) {
            Shape::Code if section.shape.is_writable() => Shape::Data,
            shape => shape,
        };
        match orphans.iter_mut().find(|orphan| orphan.name.as_bytes() == section.name) {
            Some(known) if [known.shape, shape].iter().any(|one| matches!(one, Shape::Data | Shape::Bss)) => {
                known.shape = if known.shape == shape { shape } else { Shape::Data }
            }
            Some(_) => {}
            None => orphans.push(Orphan { name: text(section.name).into_owned(), shape }),
        }
    }
    orphans
}

/// Gives the chosen sections their stand-in names, and keeps the start-up code where it can run.
pub(super) fn apply<'a>(
    loaded: &LoadedBoard,
    needs: &Needs,
    chosen: &Chosen,
    plan: &mut Plan<'a>,
    program: &mut Program<'a>,
    store: &'a FileStore,
    log: &Log,
) {
    let board = &loaded.board;
    let mut add = |name: String| {
        plan.stand_ins.push(store.keep(name).as_bytes());
        std::num::NonZero::new(plan.stand_ins.len() as u16)
    };
    let is_ram = |name: &str| board.region(name).is_some_and(|region| *region.kind == Kind::Ram);
    if board.place.code.iter().any(|name| is_ram(name)) && !board.regions.iter().all(|region| *region.kind == Kind::Ram)
    {
        let name = add(START_UP_CODE.into());
        for id in early_sections(program) {
            program.sections[id].stand_in = name.filter(|_| is_ordinary(&program.sections[id]));
        }
    }
    // Without a vector table, the core starts at the first byte of the image.
    if needs.has_start_up_file()
        && !needs.arch.abi().has_vector_table
        && let Some(id) = needs.entry.and_then(|entry| section_defining(program, entry))
    {
        program.sections[id].stand_in = add(FIRST_CODE.into());
    }
    let names: Vec<_> =
        (0..board.rules.len()).map(|rule| [false, true].map(|zeros| add(stand_in(rule, zeros)))).collect();
    for (&id, &rule) in chosen {
        let section = &mut program.sections[id];
        section.stand_in = names[rule][usize::from(!section.shape.has_bytes())];
    }
    for (index, (name, rule)) in board.rules.iter().enumerate() {
        if let Some(advice) = rule.warn_if_empty.as_ref().filter(|_| !chosen.values().any(|&own| own == index)) {
            log.warn(loaded.error(name.origin, format!("nothing matches the rule {name}")).help(advice.as_str()));
        }
    }
}
