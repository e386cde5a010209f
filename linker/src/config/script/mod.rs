//! Lowers scripts, `--defsym` and the default layout into the plan, and opens the files that they name.

mod classes;
mod commands;
mod files;
mod insert;

use firmld_grammar::{Expr, Placement, Span};
use firmld_isa::{Arch, Machine};

pub(crate) use self::insert::position_after;
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::store::FileStore;
use crate::model::options::Options;
use crate::model::plan::{Output, Plan, Step, is_load};

/// The state of reading a command line's scripts and files.
struct Loader<'a> {
    options: &'a Options,
    store: &'a FileStore,
    plan: Plan<'a>,
    steps: Vec<Step<'a>>,
    search_dirs: Vec<&'a std::path::Path>,
    /// Files that were not found, but that a later `SEARCH_DIR` may find. Each has the index of its `Step::Vacant`.
    missing: Vec<(usize, files::Wanted<'a>)>,
    /// The objects so far, and whether each is there only because a rule names it.
    objects: foldhash::HashMap<&'a std::path::Path, bool>,
    /// The scripts being read, outermost first.
    open_scripts: Vec<&'a std::path::Path>,
    script_bytes: usize,
    /// The machine of the objects, if an earlier resolution has shown it.
    machine: Option<Machine>,
    /// `TARGET(binary)` holds for the files that scripts name.
    script_inputs_are_binary: bool,
    /// Where the latest `SECTIONS` starts among the statements.
    block_start: usize,
    /// How many `SECTIONS` commands there are that no `INSERT` follows.
    layouts: usize,
    insertions: Vec<insert::Insertion<'a>>,
    aliases: Vec<(&'a firmld_grammar::Name, &'a firmld_grammar::Name)>,
    classes: classes::Classes<'a>,
    redeclared: Vec<&'a firmld_grammar::Name>,
}

/// Reads the scripts and opens the files. Returns the plan, and the steps of symbol resolution.
/// `given` is a layout that is read before the command line's.
pub(crate) fn load<'a>(
    options: &'a Options,
    store: &'a FileStore,
    log: &Log,
    given: &[&'a firmld_grammar::Command],
    machine: Option<Machine>,
) -> Result<(Plan<'a>, Vec<Step<'a>>)> {
    let mut loader = Loader {
        options,
        store,
        plan: Plan::default(),
        steps: Vec::new(),
        search_dirs: options.search_dirs.iter().map(|dir| dir.as_path()).collect(),
        missing: Vec::new(),
        objects: Default::default(),
        open_scripts: Vec::new(),
        script_bytes: 0,
        machine,
        script_inputs_are_binary: false,
        block_start: 0,
        layouts: 0,
        insertions: Vec::new(),
        aliases: Vec::new(),
        classes: Default::default(),
        redeclared: Vec::new(),
    };
    given.iter().try_for_each(|command| loader.add_command(command))?;
    for input in &options.inputs {
        loader.add_argument(input)?;
    }
    let inserts = options.dialect.inserts_into_default_script() && !loader.insertions.is_empty();
    if let Some(path) = options.default_script.as_deref().filter(|_| inserts && given.is_empty()) {
        loader.add_script(loader.find_script(path, Span::default())?)?;
    }
    loader.find_missing_files()?;
    let has_script = match options.dialect.sections_replace_the_default() {
        true => loader.layouts != 0,
        false => !given.is_empty() || options.has_script(),
    };
    if !options.relocatable && (!has_script || loader.lacks_an_anchor()) {
        loader.add_default_layout()?;
    }
    loader.refuse_unplaced_classes()?;
    loader.apply_insertions()?;
    loader.resolve_region_aliases()?;
    for name in &loader.redeclared {
        let message = format!("the region `{}` is declared again", name.text);
        log.warn(Diagnostic::warning("region-redeclared", message).labelled(name.span, "this one holds"));
    }
    for header in loader.plan.program_headers.iter().filter(|header| header.holds_headers && is_load(header)) {
        let finding = Diagnostic::error("elf-headers", "firmld never loads the ELF headers")
            .labelled(header.name.span, "FILEHDR or PHDRS asks for them here");
        match header.load_address {
            Some(_) => return Err(finding.note("AT would be their address").into()),
            None => log.warn(finding.note("the segment starts with its first section")),
        }
    }
    let Loader { mut plan, steps, .. } = loader;
    plan.entry = options.entry.as_deref().or(plan.entry).or(options.pie.then_some(MODULE_ENTRY));
    for output in &mut plan.outputs {
        apply_section_start(output, options, store);
    }
    Ok((plan, steps))
}

/// Gives a section the address that `--section-start` or its relatives ask for.
pub(crate) fn apply_section_start<'a>(output: &mut Output<'a>, options: &Options, store: &'a FileStore) {
    if let Some(address) = options.section_starts.get(output.name) {
        let address = Some(Expr::from(*address));
        output.placement = store.keep(Placement { address, ..output.placement.clone() });
    }
}

impl<'a> Loader<'a> {
    fn add_default_layout(&mut self) -> Result<()> {
        let machine = self.machine.or_else(|| self.first_machine()).unwrap_or(Machine::Arm);
        self.plan.default_layout_machine = Some(machine);
        let (start, base) = match machine {
            Machine::RiscV => (include_str!("default/riscv.ld"), 0x10000),
            Machine::Arm => (include_str!("default/arm.ld"), 0x8000),
        };
        let start = start.replace("IMAGE_BASE", &format!("{:#x}", self.options.image_base.unwrap_or(base)));
        let entry = self.plan.entry;
        self.plan.has_default_layout = true;
        let text = format!("{start}{}", include_str!("default/sections.ld"));
        let text = if self.options.pie { MODULE_LAYOUT } else { &text };
        self.add_script_text("the default layout", text.as_bytes())?;
        self.plan.entry = entry.or(self.plan.entry);
        Ok(())
    }

    fn resolve_region_aliases(&mut self) -> Result<()> {
        let plan = &mut self.plan;
        for (alias, region) in &self.aliases {
            let region = plan.region_named(&region.text, region.span)?;
            if plan.region_names.insert(&alias.text, region).is_some() {
                let message = format!("the region `{}` is declared twice", alias.text);
                return Err(Diagnostic::error("script", message).at(alias.span).into());
            }
        }
        Ok(())
    }
}

/// The layout of a module without a script.
const MODULE_LAYOUT: &str = include_str!("default/module.ld");

/// A module's default entry symbol, in both dialects.
const MODULE_ENTRY: &str = "_start";

/// Refuses a script that was written for another architecture.
pub(crate) fn check_arch(plan: &Plan, arch: Arch) -> Result<()> {
    let wrong_arch = plan.output_arch.filter(|name| !name.text.to_lowercase().starts_with(arch.abi().family));
    let is_other = |name: &str| name.starts_with("elf") && Arch::of_format(name) != Some(arch);
    let Some(name) = wrong_arch.or(plan.output_format.filter(|name| is_other(&name.text))) else { return Ok(()) };
    let message = format!("the script is for {}, and the objects are for little-endian {arch}", name.text);
    Err(Diagnostic::error("script", message).at(name.span).into())
}
