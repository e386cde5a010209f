//! Finds the sections that a board's rules take.
//!
//! A script's patterns cannot name a symbol or a crate, and what does not fit in a rule's block must not spill into
//! `.text` or `.data`. So a chosen section is matched under a stand-in name, which only its own block's pattern has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use firmld_analysis::report::owners::file_name;
use firmld_boards::conventions::{
    FIXED_SECTIONS, Hook, KnownTo, Runtime, content_sections, is_uninitialised, vector_sections,
};
use firmld_boards::{Board, BoardRegion, Init, Kind, List, Rule, Shape};
use object::elf;

use super::early;
use crate::base::diagnostic::{Failure, Log, Result};
use crate::base::glob;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::names::{demangle, text};
use crate::base::store::FileStore;
use crate::config::board::lower::{FIRST_CODE, Part, START_UP_CODE, START_UP_DATA, START_UP_ZEROS, stand_in};
use crate::config::board::needs::{self, Needs, Orphan};
use crate::load::rules::Matcher;
use crate::model::board::LoadedBoard;
use crate::model::input::{InputSection, Object, Status};
use crate::model::plan::Plan;
use crate::model::program::Program;

/// How the names of the sections start whose place a runtime or a toolchain relies on.
static FIXED_PREFIXES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let of_runtimes = Runtime::all(|runtime| runtime.fixed_sections);
    of_runtimes.chain(FIXED_SECTIONS.split(' ')).chain(vector_sections(KnownTo::Boards)).collect()
});

/// Where the sections go that a standard pattern does not place by itself.
#[derive(Default)]
pub(super) struct Selection {
    /// Sections, each with the index of its rule and its part of that rule's block.
    chosen: BTreeMap<SectionId, (usize, Part)>,
    /// What start-up code can reach before the further banks are initialised. It is empty if nothing could go there.
    early: BTreeSet<SectionId>,
    /// Those early sections that a rule asks for by name, and does not get.
    withheld: BTreeMap<SectionId, usize>,
    /// A vector table whose section has no usual name.
    vectors: Option<SectionId>,
}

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

/// Whether a section needs no bytes in the image. Compilers give bytes to every section with a name of the user's.
fn is_all_zeros(section: &InputSection) -> bool {
    !section.shape.is_executable() && section.relocation_index == 0 && section.bytes.iter().all(|&byte| byte == 0)
}

fn is_kept(section: &InputSection) -> bool {
    section.shape.is_writable() && is_uninitialised(&text(section.name))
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

fn regions_of<'b>(board: &'b Board, rule: &'b Rule) -> impl Iterator<Item = &'b BoardRegion> {
    board.regions.iter().filter(|region| {
        rule.region.contains(&region.area.name)
            || rule.address.as_ref().is_some_and(|address| region.area.range().contains(&address.0))
    })
}

fn lands_in_flash(board: &Board, rule: &Rule) -> bool {
    rule.position.is_some() || regions_of(board, rule).any(|region| *region.kind == Kind::Flash)
}

/// Whether what goes to a region is copied there by start-up code. A board without flash is loaded in place.
fn is_copied_to(board: &Board, region: &BoardRegion) -> bool {
    let has_flash = board.regions.iter().any(|region| *region.kind == Kind::Flash);
    *region.kind == Kind::Ram && *region.init != Init::Never && (has_flash || board.place.code[0] != region.area.name)
}

fn is_copied(board: &Board, rule: &Rule) -> bool {
    rule.no_init.as_deref() != Some(&true) && regions_of(board, rule).any(|region| is_copied_to(board, region))
}

fn any_is_copied(board: &Board, names: &List<String>) -> bool {
    names.iter().filter_map(|name| board.region(name)).any(|region| is_copied_to(board, region))
}

/// Whether content of a shape may land in a further bank without any rule.
fn may_go_to_a_bank(board: &Board, shape: Shape) -> bool {
    let is_divided = |name: &str| board.region(name).is_some_and(|region| board.free_ranges(region).len() > 1);
    let spills = |list: &List<String>| list.len() > 1 || is_divided(&list[0]);
    match shape {
        Shape::Code => any_is_copied(board, &board.place.code),
        Shape::Rodata => any_is_copied(board, &board.place.rodata),
        Shape::Data => spills(&board.place.data),
        Shape::Bss => spills(&board.place.bss),
    }
}

fn part_of(board: &Board, rule: &Rule, section: &InputSection) -> Part {
    // A block with an address or bounds is one object to the program, so its sections keep their order.
    let is_loose = rule.address.is_none() && rule.start_symbol.is_none() && rule.end_symbol.is_none();
    let is_initialised = !lands_in_flash(board, rule) && is_copied(board, rule);
    if is_initialised && is_kept(section) {
        Part::Kept
    } else if !section.shape.has_bytes()
        || (is_initialised && is_loose && !rule.section.is_empty() && is_all_zeros(section))
    {
        Part::Zeros
    } else {
        Part::Bytes
    }
}

/// Gives each section to the first rule that selects it.
pub(super) fn choose(board: &Board, program: &Program, needs: &Needs) -> Selection {
    let mut selection = Selection { vectors: needs::unnamed_vector_table(program), ..Selection::default() };
    let shapes = [Shape::Code, Shape::Rodata, Shape::Data, Shape::Bss];
    if board.rules.iter().any(|(_, rule)| is_copied(board, rule))
        || shapes.iter().any(|&own| may_go_to_a_bank(board, own))
    {
        selection.early = early::sections(program, needs);
    }
    let needs_names = board.rules.iter().any(|(_, rule)| !rule.symbol.is_empty() || !rule.crates.is_empty());
    let all_names = if needs_names { symbol_names(program) } else { IndexVec::new() };
    for (index, (_, rule)) in board.rules.iter().enumerate() {
        let (in_flash, is_copied) = (lands_in_flash(board, rule), is_copied(board, rule));
        let mut crates = rule.crates.clone();
        crates.0.iter_mut().for_each(|name| name.value = name.replace('-', "_"));
        for (id, section) in program.sections.iter_enumerated().filter(|(_, section)| is_placeable(section)) {
            let (object, shape) = (&program.objects[section.object], shape_of(section));
            let is_named = match rule.section.is_empty() {
                true => {
                    is_ordinary(section) && Some(id) != selection.vectors && !(in_flash && section.shape.is_writable())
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
                if !is_copied || section.shape.is_writable() || !selection.early.contains(&id) {
                    selection.chosen.entry(id).or_insert((index, part_of(board, rule, section)));
                } else if !rule.section.is_empty() || rule.symbol.iter().any(|name| !name.ends_with('*')) {
                    selection.withheld.entry(id).or_insert(index);
                }
            }
        }
    }
    selection
}

/// Records what the selection means for the layout.
pub(super) fn revise(needs: &mut Needs, board: &Board, plan: &Plan, program: &Program, selection: &Selection) {
    needs.orphans = orphans(plan, program, selection);
    let chosen = || selection.chosen.iter().map(|(&id, &(rule, part))| (&program.sections[id], rule, part));
    needs.keeping_rules = chosen().filter(|own| own.2 == Part::Kept).map(|own| own.1).collect();
    let sections = || program.sections.iter().filter(|section| section.size != 0 && is_placeable(section));
    // Few boards care, and a link that learns nothing new need not resolve its symbols again.
    needs.has_kept_variables = !board.boot_scratch.is_empty()
        && (sections().any(is_kept) || chosen().any(|own| board.rules[own.1].1.no_init.as_deref() == Some(&true)));
    let is_ram_function = |section: &InputSection| {
        section.shape.is_executable() && (section.shape.is_writable() || is_standard(section, Shape::Data))
    };
    needs.copies_code = may_go_to_a_bank(board, Shape::Code)
        || chosen().any(|own| own.0.shape.is_executable() && is_copied(board, &board.rules[own.1].1))
        || sections().any(is_ram_function);
}

/// Whether one of the standard patterns for a kind of content takes a section.
fn is_standard(section: &InputSection, shape: Shape) -> bool {
    let mut patterns = content_sections(shape).iter().flat_map(|names| names.split(' '));
    patterns.any(|pattern| glob::matches(pattern.as_bytes(), section.name))
}

/// The sections that nothing in the plan takes, gathered by name.
fn orphans(plan: &Plan, program: &Program, selection: &Selection) -> Vec<Orphan> {
    let mut matcher = None;
    let mut orphans: Vec<Orphan> = Vec::new();
    for (id, section) in program.sections.iter_enumerated() {
        let is_usual = [".text.", ".rodata.", ".data.", ".bss.", ".ARM."]
            .iter()
            .any(|usual| section.name.starts_with(usual.as_bytes()));
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$-".contains(byte);
        if is_usual
            || section.size == 0
            || !is_placeable(section)
            || selection.chosen.contains_key(&id)
            || selection.vectors == Some(id)
        {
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
            None => orphans.push(Orphan { name: text(section.name).into_owned(), shape, is_kept: is_kept(section) }),
        }
    }
    orphans
}

/// Gives the chosen sections their stand-in names, and keeps the start-up code where it can run.
pub(super) fn apply<'a>(
    loaded: &LoadedBoard,
    needs: &Needs,
    selection: &Selection,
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
    let mut homes = [(Shape::Code, START_UP_CODE), (Shape::Rodata, START_UP_CODE)].to_vec();
    // Other hooks initialise all variables at one time.
    if matches!(needs.hook, Some(Hook::Before(_) | Hook::Preinit)) {
        homes.extend([(Shape::Data, START_UP_DATA), (Shape::Bss, START_UP_ZEROS)]);
    }
    for (shape, home) in homes.into_iter().filter(|home| may_go_to_a_bank(board, home.0)) {
        let name = add(home.into());
        for &id in &selection.early {
            let section = &mut program.sections[id];
            if is_standard(section, shape) && is_ordinary(section) {
                section.stand_in = name;
            }
        }
    }
    if let Some(id) = selection.vectors {
        program.sections[id].stand_in = vector_sections(KnownTo::Boards).next().and_then(|name| add(name.into()));
    }
    // Assembly files often leave out the flag, which a script makes up for by putting the section among the code.
    for section in program.sections.iter_mut().filter(|section| !section.shape.is_allocated()) {
        if vector_sections(KnownTo::Boards).any(|name| name.as_bytes() == section.name) {
            section.shape = section.shape.with(elf::SHF_ALLOC, true);
        }
    }
    // Without a vector table, the core starts at the first byte of the image.
    if needs.has_start_up_file()
        && !needs.arch.abi().has_vector_table
        && let Some(id) = needs.entry.and_then(|entry| program.section_defining(entry))
    {
        program.sections[id].stand_in = add(FIRST_CODE.into());
    }
    let parts = [Part::Bytes, Part::Zeros, Part::Kept];
    let names: Vec<_> = (0..board.rules.len()).map(|rule| parts.map(|part| add(stand_in(rule, part)))).collect();
    for (&id, &(rule, part)) in &selection.chosen {
        program.sections[id].stand_in = names[rule][part as usize];
    }
    for (index, (name, rule)) in board.rules.iter().enumerate() {
        if let Some(advice) =
            rule.warn_if_empty.as_ref().filter(|_| !selection.chosen.values().any(|own| own.0 == index))
        {
            log.warn(loaded.error(name.origin, format!("nothing matches the rule {name}")).help(advice.as_str()));
        }
    }
    for (&id, &rule) in selection.withheld.iter().filter(|own| !selection.chosen.contains_key(own.0)) {
        let message = format!("{} is not moved to RAM", program.describe(id));
        let warning = loaded.error(board.rules[rule].0.origin, message);
        log.warn(warning.note("start-up code can reach it before it would be copied there"));
    }
}

/// Refuses a link in which a section would lose the place that a script gave it, or its initial values.
/// The rules from `first_implied` on are those for sections that are named for a bank.
pub(super) fn refuse_losses(
    loaded: &LoadedBoard,
    first_implied: usize,
    program: &Program,
    selection: &Selection,
) -> Result<()> {
    let board = &loaded.board;
    let is_placed = |id| selection.chosen.get(&id).is_some_and(|own| own.0 < first_implied);
    let mut errors = Vec::new();
    for (patterns, error) in &loaded.leftovers.unplaced {
        let is_meant = |section: &InputSection| {
            let name = program.objects[section.object].name;
            let files = [name.path.into(), text(name.member.unwrap_or_default()).into_owned()];
            let files = [files.join(":")].into_iter().chain(files).collect::<Vec<String>>();
            patterns.iter().any(|own| {
                own.patterns.iter().any(|pattern| glob::matches(pattern.glob.as_bytes(), section.name))
                    && files.iter().any(|file| glob::matches(own.file.as_bytes(), file.as_bytes()))
            })
        };
        let mut sections = program.sections.iter_enumerated().filter(|(_, own)| own.size != 0 && is_placeable(own));
        let lost =
            sections.find(|&(id, section)| is_meant(section) && !is_placed(id) && !selection.early.contains(&id));
        errors.extend(lost.map(|(id, _)| error.clone().note(format!("it takes {}", program.describe(id)))));
    }
    for (&id, &(index, _)) in selection.chosen.iter().filter(|own| own.1.0 >= first_implied) {
        let (section, (name, rule)) = (&program.sections[id], &board.rules[index]);
        if !lands_in_flash(board, rule) && !is_copied(board, rule) && !is_all_zeros(section) && !is_kept(section) {
            let message = format!("{} has contents, and {} is never initialised", program.describe(id), rule.region[0]);
            errors.push(loaded.error(name.origin, message).help("give the region `init = \"call\"` or `\"reset\"`"));
        }
    }
    Failure::unless_empty(errors)
}
