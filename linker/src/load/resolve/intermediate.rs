//! Symbol resolution under link-time optimisation. `load/lto` describes the plugin's side.
//!
//! A claimed file becomes an object without sections, whose definitions are placeholders. They take part in resolution
//! like any others, and so extract archive members and override weak definitions. When nothing more is needed, the
//! plugin is told which of them prevail, and which are used from *outside*: by machine code, a script or an option. The
//! compiler may inline or delete the others, so every outside use must be known by then.
//!
//! The placeholders are then withdrawn, and the compiled objects are loaded. Code generation can add calls that the
//! intermediate code did not list, such as to `memcpy`, so the archives are searched once more.

use std::path::Path;

use firmld_grammar::{ExprKind, Query};
use foldhash::{HashMap, HashSet};
use object::elf;

use super::Resolver;
use super::objects::Reason;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::file_kind::FileKind;
use crate::base::ids::{ObjectId, SymbolId};
use crate::load::lto::{Claim, Compiled, IrSymbol, Resolution, Role, Session};
use crate::model::input::{Object, ObjectName, RawSymbol, SymbolSection};
use crate::model::plan::Plan;
use crate::model::symbols::{Definition, Demand};
use crate::model::syntax::visit;

/// The symbol by which GCC marks an object that has no machine code.
pub(super) const SLIM_MARK: &[u8] = b"__gnu_lto_slim";

/// The symbols that something other than intermediate code names, each with its strongest such reference.
type Outside = HashMap<SymbolId, Demand>;

impl<'a> Resolver<'a, '_> {
    /// Adds the symbols of a file of intermediate code. Returns whether a plugin will compile it.
    pub(super) fn add_intermediate(&mut self, name: ObjectName<'a>, bytes: &'a [u8], reason: Reason) -> Result<bool> {
        let Some(claim) = self.store.single::<Session>().claim(name, bytes, self.options, self.store)? else {
            return Ok(false);
        };
        let mut object = Object::empty(name, self.sections.next_idx());
        (object.reason, object.has_intermediate_code) = (reason, true);
        let owner = self.objects.push(object);
        let first_demand = self.archives.demanded.len();
        for symbol in &claim.symbols {
            // Equal absolute definitions do not clash, so each file's placeholders get a value of their own.
            let unique = u64::MAX - owner.index() as u64;
            let (definition, binding, value) = match symbol.role {
                Role::Definition => (Definition::Absolute, elf::STB_GLOBAL, unique),
                Role::WeakDefinition => (Definition::Absolute, elf::STB_WEAK, unique),
                Role::Common => (Definition::Common, elf::STB_GLOBAL, 1),
                Role::Reference => (Definition::None, elf::STB_GLOBAL, 0),
                Role::WeakReference => (Definition::None, elf::STB_WEAK, 0),
            };
            let raw = RawSymbol::synthetic(binding, value, symbol.size);
            let id = self.symbols.intern(&symbol.name);
            self.add_named((owner, name), id, definition, &raw);
        }
        self.archives.demanded[first_demand..].reverse();
        self.claims.push((owner, claim));
        Ok(true)
    }

    /// Replaces the intermediate code with machine code. Returns how many objects that gave.
    pub(super) fn compile_intermediate(&mut self, plan: &Plan<'a>) -> Result<usize> {
        let outside = self.named_outside(plan);
        let assignments = plan.assignments.iter().filter(|assignment| !assignment.provide);
        let assigned = assignments.filter_map(|assignment| self.symbols.find(&assignment.target.text)).collect();
        let resolved = self.claims.iter().map(|&(owner, claim)| {
            (claim, claim.symbols.iter().map(|symbol| self.resolution(owner, symbol, &outside, &assigned)).collect())
        });
        let compiled = self.store.single::<Session>().compile(resolved.collect())?;
        compiled.warnings.iter().for_each(|warning| self.log.warn(warning.clone()));

        let withdrawn = self.withdraw(&outside);
        let earlier = self.objects.len();
        for (path, bytes) in compiled.files.iter().filter(|(_, bytes)| FileKind::of(bytes) != FileKind::Archive) {
            self.add_object(ObjectName { path, member: None }, bytes, None)?;
        }
        let count = self.objects.len() - earlier;
        self.restore_overridden(earlier, &withdrawn)?;
        self.load_demanded()?;
        self.search_all_again()?;
        self.search_passed_through(compiled)?;
        Ok(count)
    }

    fn named_outside(&self, plan: &Plan<'a>) -> Outside {
        let mut outside = Outside::default();
        let mut add = |id, demand: Demand| {
            let known = outside.entry(id).or_insert(demand);
            *known = demand.max(*known);
        };
        for object in &self.objects {
            for (index, &id) in (object.first_global..).zip(&object.globals) {
                let reference = object.symbol(index).filter(|raw| raw.section == SymbolSection::Undefined);
                add(id, reference.map_or(Demand::None, |raw| Demand::of(&raw)));
            }
        }
        self.roots.iter().chain(self.reads.iter().map(|pair| &pair.1)).for_each(|&named| add(named, Demand::Strong));
        // The compiler does not know that `--wrap` redirects references to these.
        self.symbols.wraps.values().for_each(|&wrapper| add(wrapper, Demand::None));
        for expression in plan.assignments.iter().map(|assignment| &assignment.value).chain(plan.other_expressions()) {
            visit(expression, &mut |part| {
                if let ExprKind::Query(Query::Defined, name) = part
                    && let Some(id) = self.symbols.find_read(name)
                {
                    add(id, Demand::None);
                }
            });
        }
        outside
    }

    /// The global symbol that a symbol of intermediate code means.
    fn global_of(&self, symbol: &IrSymbol) -> SymbolId {
        let id = self.symbols.find(&symbol.name).expect("it was added with its file");
        match symbol.role {
            Role::Reference | Role::WeakReference => self.symbols.wrapped(id),
            _ => id,
        }
    }

    /// Whether machine code has taken the place of the intermediate code.
    pub(super) fn has_compiled(&self) -> bool {
        !self.claims.is_empty() && self.store.single::<Session>().has_compiled()
    }

    fn is_claimed(&self, object: ObjectId) -> bool {
        self.claims.binary_search_by_key(&object, |&(owner, _)| owner).is_ok()
    }

    fn resolution(
        &self,
        owner: ObjectId,
        own: &IrSymbol,
        outside: &Outside,
        assigned: &HashSet<SymbolId>,
    ) -> Resolution {
        let (id, options) = (self.global_of(own), self.options);
        let symbol = &self.symbols[id];
        let definer = symbol.object.filter(|_| symbol.definition != Definition::None);
        let is_inside = definer.is_some_and(|object| self.is_claimed(object));
        let is_exported = options.relocatable || options.cmse || (options.keep_exported && !own.is_hidden);
        match own.role {
            Role::Reference | Role::WeakReference => match definer {
                _ if assigned.contains(&id) => Resolution::ResolvedExec,
                Some(_) if is_inside => Resolution::ResolvedIr,
                Some(_) => Resolution::ResolvedExec,
                None => Resolution::Undefined,
            },
            // A script that reads the symbol before it assigns it needs the definition.
            _ if assigned.contains(&id) && !outside.contains_key(&id) => Resolution::PreemptedReg,
            _ if definer == Some(owner) && (is_exported || outside.contains_key(&id)) => Resolution::PrevailingDef,
            _ if definer == Some(owner) => Resolution::PrevailingDefIrOnly,
            _ if is_inside => Resolution::PreemptedIr,
            _ => Resolution::PreemptedReg,
        }
    }

    /// Removes the definitions and references of the intermediate code. Returns the symbols that it defined.
    fn withdraw(&mut self, outside: &Outside) -> HashSet<SymbolId> {
        let claims: Vec<&Claim> = self.claims.iter().map(|&(_, claim)| claim).collect();
        let mut withdrawn = HashSet::default();
        for own in claims.iter().flat_map(|claim| &claim.symbols) {
            let id = self.global_of(own);
            let is_inside = self.symbols[id].object.is_some_and(|object| self.is_claimed(object));
            let symbol = &mut self.symbols[id];
            symbol.demand = outside.get(&id).copied().unwrap_or(Demand::None);
            if is_inside && symbol.definition != Definition::None {
                (symbol.definition, symbol.source, symbol.is_weak) = (Definition::None, symbol.object.take(), false);
                (symbol.value, symbol.size) = (0, 0);
                withdrawn.insert(id);
            }
        }
        withdrawn
    }

    /// Adds again the definitions in machine code that lost to a placeholder. One may still be needed: a common symbol
    /// may be larger than the compiler's, and the compiler's copy of a COMDAT group may be the one that is discarded.
    fn restore_overridden(&mut self, objects: usize, withdrawn: &HashSet<SymbolId>) -> Result<()> {
        for owner in (0..objects).map(ObjectId::new) {
            for position in 0..self.objects[owner].globals.len() {
                let object = &self.objects[owner];
                let id = object.globals[position];
                let raw = object.symbol(object.first_global + position as u32);
                let Some(raw) = raw.filter(|_| withdrawn.contains(&id)) else { continue };
                let (name, symbol) = (object.name, self.symbols[id].name);
                let definition = self.definition_of(object, &raw, symbol)?;
                if definition != Definition::None && object.symbol_name(&raw) == Some(symbol) {
                    self.define(id, (owner, name), definition, &raw);
                }
            }
        }
        Ok(())
    }

    /// Searches the libraries that gcc names with `-pass-through`. As a rule they are open already.
    fn search_passed_through(&mut self, compiled: &Compiled) -> Result<()> {
        let (store, folders) = (self.store, &self.options.search_dirs);
        let archives = compiled.files.iter().filter(|(_, bytes)| FileKind::of(bytes) == FileKind::Archive);
        let named = archives.filter_map(|(path, _)| store.open(Path::new(path)).ok());
        let found = compiled.libraries.iter().filter_map(|library| {
            folders.iter().find_map(|folder| store.open(&folder.join(format!("lib{library}.a"))).ok())
        });
        named.chain(found).try_for_each(|archive| self.search_archive(archive))
    }

    /// The error for intermediate code that no plugin takes.
    pub(super) fn needs_compiling(&self, name: ObjectName) -> Diagnostic {
        let error = Diagnostic::error("lto", format!("{name} holds a compiler's intermediate code, not machine code"));
        match &self.options.plugin {
            None => error.help("link through gcc, or name the compiler's plugin with -plugin, or build without LTO"),
            Some(_) if self.options.relocatable => error.help("with -r, pass -flinker-output=nolto-rel to gcc"),
            Some(_) if self.store.single::<Session>().has_compiled() => error
                .note("only the generated code needs it, and by then the compiler has finished")
                .help("build it without -flto, or name its symbol with -u"),
            Some(plugin) => error.note(format!("{} does not take it", plugin.display())),
        }
    }
}

/// The error for an archive whose index does not list the symbols of its intermediate code.
pub(super) fn needs_index(member: ObjectName) -> Diagnostic {
    Diagnostic::error("lto", format!("{member} holds intermediate code, whose symbols its archive does not list"))
        .help("make the archive with `firmld ar`, gcc-ar or llvm-ar")
}
