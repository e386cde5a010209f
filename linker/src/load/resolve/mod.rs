//! Symbol resolution: decides which objects are linked, and which definition each global symbol has.
//!
//! The inputs are read in command-line order, as a list of `Step`s. An object is always loaded, and an archive member
//! only when it defines a symbol that is strongly referred to and still undefined. A weak reference extracts nothing,
//! and may stay undefined (AAELF32, "Weak Symbols"). Of several definitions, a global one overrides a common one, which
//! overrides a weak one. The first of several weak ones is used, commons merge to the largest size and alignment, and
//! two global ones are an error. Of the COMDAT groups with one signature only the first is kept, and definitions in the
//! others count as references.
//!
//! Order matters twice over. It decides which member supplies a symbol, and objects and sections get their ids in the
//! order of loading, which becomes their order in the image. So resolution is serial, and follows each dialect's order
//! exactly, as `archives` describes.
//!
//! The plan's assignments define symbols too, and `PROVIDE` does so only on demand, so `assigned` settles those once
//! the files are read. Intermediate code is compiled after that. Last, common symbols get sections, and the linker adds
//! its own sections and symbols. A symbol that is still undefined is no error here: garbage collection reports it only
//! if a live section refers to it.

mod ahead;
mod archives;
mod assigned;
mod back_references;
mod expand;
pub(crate) mod gateways;
mod intermediate;
pub(crate) mod notes;
mod objects;
mod reorder;
mod supplied;
mod synthetic;

use std::cmp::Reverse;

use firmld_isa::Arch;
use foldhash::HashMap;

pub(crate) use self::ahead::reading_ahead;
use self::intermediate::{SLIM_MARK, needs_index};
use super::lto::Claim;
use crate::base::diagnostic::{Cause, Diagnostic, Failure, Log, Result};
use crate::base::ids::{AssignmentId, IndexVec, ObjectId, SectionId, SlotId, SymbolId};
use crate::base::store::FileStore;
use crate::explain::{self, Loaded};
use crate::model::archives::Archives;
use crate::model::input::{InputSection, Object, ObjectName};
use crate::model::options::{CommonOrder, Options};
use crate::model::plan::{Plan, Step};
use crate::model::program::{Program, Slot};
use crate::model::symbols::SymbolTable;

/// The state of resolution.
struct Resolver<'a, 'p> {
    options: &'a Options,
    store: &'a FileStore,
    log: &'p Log,
    /// The architecture, and the option or file that set it.
    arch: Option<(Arch, String)>,
    objects: IndexVec<ObjectId, Object<'a>>,
    sections: IndexVec<SectionId, InputSection<'a>>,
    symbols: SymbolTable<'a>,
    archives: Archives<'a>,
    roots: Vec<SymbolId>,
    reads: Vec<(SymbolId, SymbolId)>,
    /// The first member of the group that is used, for each COMDAT signature.
    comdats: HashMap<&'a [u8], Option<SectionId>>,
    commons: Vec<SymbolId>,
    /// Symbols that a second object defines too.
    duplicates: Vec<(SymbolId, ObjectId)>,
    /// The symbols that an object declares as thread-local without defining them.
    thread_local_uses: Vec<(SymbolId, ObjectId)>,
    /// The files that `--just-symbols` names, as objects.
    symbol_files: Vec<ObjectId>,
    /// The files of intermediate code, in load order.
    claims: Vec<(ObjectId, &'a Claim)>,
}

/// Loads objects and archive members until nothing more is needed.
/// With `search_again`, all archives are searched once more at the end, as one group.
pub(crate) fn resolve<'a>(
    options: &'a Options,
    store: &'a FileStore,
    log: &Log,
    (plan, steps): (&Plan<'a>, &[Step<'a>]),
    search_again: bool,
) -> Result<Program<'a>> {
    // Archives are normally searched again only after a link has failed. A module would not fail, but import the symbol
    // that an earlier archive defines.
    let search_again = search_again || options.pie;
    let mut resolver = Resolver {
        options,
        store,
        log,
        arch: options.requested_arch()?,
        objects: IndexVec::new(),
        sections: IndexVec::new(),
        symbols: SymbolTable::default(),
        archives: Archives::default(),
        roots: Vec::new(),
        reads: Vec::new(),
        comdats: HashMap::default(),
        commons: Vec::new(),
        duplicates: Vec::new(),
        thread_local_uses: Vec::new(),
        symbol_files: Vec::new(),
        claims: Vec::new(),
    };
    resolver.reserve_index_entries(steps);
    resolver.add_demands(plan, steps)?;
    let mut counts = Vec::with_capacity(steps.len());
    for &step in steps {
        resolver.take(step, plan)?;
        counts.push(resolver.objects.len());
    }
    // The compiler runs once, so it must see all that a second attempt would load.
    let mut targets = resolver.activate_assignments(plan, search_again || !resolver.claims.is_empty())?;
    if !resolver.claims.is_empty() && resolver.duplicates.is_empty() {
        let start = resolver.objects.len();
        let compiled = start..start + resolver.compile_intermediate(plan)?;
        targets = resolver.activate_assignments(plan, true)?;
        resolver.place_compiled(compiled, steps, &counts);
    }
    let (slots, assigned) = resolver.give_slots(plan, &targets);
    resolver.finish((plan, steps), slots, assigned)
}

impl<'a> Resolver<'a, '_> {
    /// Records what is needed before any file is read.
    fn add_demands(&mut self, plan: &Plan<'a>, steps: &[Step<'a>]) -> Result<()> {
        let options = self.options;
        for name in &options.wrapped {
            let [real, wrapper] = ["__real_", "__wrap_"]
                .map(|prefix| self.symbols.intern(self.store.keep(format!("{prefix}{name}")).as_bytes()));
            let original = self.symbols.intern(name.as_bytes());
            self.symbols.wraps.extend([(original, wrapper), (real, original)]);
        }
        let externs = steps.iter().filter_map(|step| match step {
            Step::Extern(name) => Some(*name),
            _ => None,
        });
        let named = options.undefined.iter().chain(&options.required).map(String::as_str);
        let entry = plan.entry.filter(|_| !options.dialect.archives_stay_open());
        named.chain(externs).chain(entry).try_for_each(|name| self.add_root(name))
    }

    /// Links and keeps what `--undefined-glob` matches, among all that the objects and archives define.
    fn add_roots_by_pattern(&mut self) -> Result<()> {
        for pattern in &self.options.undefined_patterns {
            let defined = self.symbols.iter().filter(|(_, own)| own.is_defined() || own.last_index_entry.is_some());
            let matching = defined.filter(|(_, symbol)| crate::base::glob::matches(pattern.as_bytes(), symbol.name));
            let ids: Vec<_> = matching.map(|(id, _)| id).collect();
            self.roots.extend(&ids);
            ids.into_iter().try_for_each(|id| self.demand_now(id))?;
            self.search_all_again()?;
        }
        Ok(())
    }

    fn add_root(&mut self, name: &'a str) -> Result<()> {
        let named = self.symbols.intern(name.as_bytes());
        let symbol = if self.options.dialect.wraps_roots() { self.symbols.wrapped(named) } else { named };
        self.roots.push(symbol);
        self.demand_now(symbol)
    }

    fn take(&mut self, step: Step<'a>, plan: &Plan<'a>) -> Result<()> {
        match step {
            Step::Object(file) => self.load(ObjectName { path: &file.name, member: None }, file.bytes(), None),
            Step::Archive(file) => self.search_archive(file),
            Step::WholeArchive(file) => self.load_whole_archive(file),
            Step::Binary(_) if self.options.dialect.binary_inputs_come_last() => {
                self.archives.postponed.push(step);
                Ok(())
            }
            Step::Binary(file) => self.add_binary(file),
            Step::JustSymbols(file) => self.add_symbols_only(file),
            Step::StartGroup => {
                self.archives.start_group();
                Ok(())
            }
            Step::EndGroup => self.end_group(),
            Step::Assignment(id) => self.notice_assignment(plan.assignments[id]),
            Step::Extern(_) | Step::Vacant => Ok(()),
        }
    }

    fn finish(
        mut self,
        (plan, steps): (&Plan<'a>, &[Step<'a>]),
        mut slots: IndexVec<SlotId, Slot>,
        assigned: IndexVec<AssignmentId, Option<SlotId>>,
    ) -> Result<Program<'a>> {
        // Duplicates are reported first. They keep intermediate code from being compiled, in which case the
        // architecture may still be unknown.
        if !self.duplicates.is_empty() {
            let loaded = Loaded { options: self.options, objects: &self.objects, sections: &self.sections };
            let errors = explain::duplicates(loaded, &self.symbols, &self.duplicates);
            // Intermediate code with duplicates was not compiled, so there would be nothing to write.
            self.log.fail_unless_tolerated(errors, self.options.tolerates_errors && self.claims.is_empty())?;
        }
        let hidden = self.symbols.find(SLIM_MARK).map(|mark| self.archives.unloaded(&self.symbols[mark]));
        if let Some(&(member, _)) = hidden.iter().flatten().next() {
            self.log.warn(needs_index(member));
        }
        let arch = match self.arch.take() {
            Some((arch, _)) => arch,
            None => plan
                .output_format
                .and_then(|name| Arch::of_format(&name.text))
                .ok_or_else(|| Diagnostic::error("missing-file", "there are no objects to link"))?,
        };
        crate::config::script::check_arch(plan, arch)?;
        if !self.options.relocatable || self.options.define_commons || plan.allocate_commons {
            match self.options.sort_common {
                Some(CommonOrder::Ascending) => self.commons.sort_by_key(|&id| self.symbols[id].value),
                Some(CommonOrder::Descending) => self.commons.sort_by_key(|&id| Reverse(self.symbols[id].value)),
                None => {}
            }
            self.allocate_commons();
        }
        self.check_thread_local_uses()?;
        let synthetic = self.add_synthetic_sections(arch)?;
        let bounds = self.supply_symbols(plan, arch, &mut slots);
        // This frees excess capacity for later tables, and keeps some for the sections that are yet to be made.
        self.sections.raw.shrink_to(self.sections.len() + 64);
        let Resolver { options, objects, sections, symbols, roots, reads, archives, .. } = self;
        let steps = steps.to_vec();
        let program = Program {
            options,
            arch,
            objects,
            sections,
            symbols,
            slots,
            assigned,
            roots,
            reads,
            bounds,
            synthetic,
            steps,
            archives,
        };

        let missing = options.required.iter().filter(|name| program.defined(name).is_none());
        let messages = missing.map(|name| format!("`{name}` is not defined, and --require-defined asks for it"));
        Failure::unless_empty(messages.map(|message| Diagnostic::of(Cause::UndefinedSymbol, message)).collect())?;
        Ok(program)
    }
}
