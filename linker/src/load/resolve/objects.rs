//! Adds one object's groups and symbols to the link.

use firmld_isa::Arch;
use object::{LittleEndian as Le, elf};

use super::Resolver;
use super::intermediate::SLIM_MARK;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::file_kind::FileKind;
use crate::base::ids::{ObjectId, SectionId, SymbolId};
use crate::base::names::text;
use crate::base::store::InputFile;
use crate::model::input::{Named, Object, ObjectName, RawSymbol, Status, SymbolSection};
use crate::model::program::spell;
use crate::model::symbols::{Definition, Demand, Symbol};

/// The object and symbol that an archive member is loaded for.
pub(super) type Reason = Option<(Option<ObjectId>, SymbolId)>;

impl<'a> Resolver<'a, '_> {
    /// Adds an object, and the archive members that it needs at once.
    pub(super) fn load(&mut self, name: ObjectName<'a>, bytes: &'a [u8], reason: Reason) -> Result<()> {
        self.add_object(name, bytes, reason)?;
        self.load_demanded()
    }

    pub(super) fn add_object(&mut self, name: ObjectName<'a>, bytes: &'a [u8], reason: Reason) -> Result<()> {
        if self.options.trace_files {
            self.log.trace(name.to_string());
        }
        if FileKind::of(bytes) == FileKind::Bitcode {
            let is_claimed = self.add_intermediate(name, bytes, reason)?;
            return if is_claimed { Ok(()) } else { Err(self.needs_compiling(name).into()) };
        }
        let arch = self.check_arch(name, bytes)?;
        if !Arch::is_relocatable(bytes) {
            let error = Diagnostic::error("bad-input", format!("{name} is already linked"));
            return Err(error.help("--just-symbols takes the symbols of a linked image").into());
        }
        let id = self.objects.next_idx();
        let mut object = Object::parse(name, bytes, arch, Some((id, self.store)), &mut self.sections)?;
        object.reason = reason;
        if object.has_intermediate_code {
            let machine_code = self.sections.split_off(object.sections.start);
            if self.add_intermediate(name, bytes, reason)? {
                return Ok(());
            }
            self.sections.extend(machine_code);
        }
        self.choose_groups(&object)?;
        let first_demand = self.archives.demanded.len();
        let names = object.global_symbols().map(|raw| object.symbol_name(&raw));
        let globals: Option<_> = names.map(|name| Some(self.symbols.intern(name?))).collect();
        object.globals = globals.ok_or_else(|| name.damaged("a symbol has no name"))?;
        for index in object.first_global..object.symbols.count() {
            let symbol = self.add_global(id, &object, index)?;
            object.globals[(index - object.first_global) as usize] = symbol;
        }
        // Members are loaded depth first, in the order of the references.
        self.archives.demanded[first_demand..].reverse();
        let libraries = object.dependent_libraries;
        self.objects.push(object);
        if !libraries.is_empty() && self.options.searches_dependent_libraries() {
            self.add_dependent_libraries(name, libraries)?;
        }
        Ok(())
    }

    /// Searches the archives that an object asks for. As in lld, each is looked for as `libNAME.a` and as `NAME` in the
    /// search folders, and then as a path.
    fn add_dependent_libraries(&mut self, object: ObjectName, names: &[u8]) -> Result<()> {
        let (store, folders) = (self.store, &self.options.search_dirs);
        for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(text) {
            let spellings = [format!("lib{name}.a"), name.to_string()];
            let searched = spellings.iter().flat_map(|file| folders.iter().map(move |folder| folder.join(file)));
            let found = searched.chain([name.as_ref().into()]).find_map(|path| store.open(&path).ok());
            let Some(archive) = found.filter(|file| file.kind() == FileKind::Archive) else {
                let error = Diagnostic::error(
                    "missing-file",
                    format!("cannot find the archive `{name}`, which {object} asks for"),
                );
                return Err(error.help("name its folder with -L, or pass --no-dependent-libraries").into());
            };
            self.search_archive(archive)?;
        }
        Ok(())
    }

    fn check_arch(&mut self, name: ObjectName, bytes: &[u8]) -> Result<Arch> {
        let refuse = |why: String| Diagnostic::error("bad-input", format!("{name} {why}"));
        let found = Arch::of_elf(bytes).map_err(refuse)?;
        let (arch, origin) = self.arch.get_or_insert_with(|| (found, name.to_string()));
        if found != *arch {
            return Err(refuse(format!("is for {found}, but {origin} is for {arch}")).into());
        }
        Ok(found)
    }

    /// Links each group's members into a circular list, and marks those of a COMDAT group that was seen before as
    /// duplicates. A `.gnu.linkonce` section is a group by itself.
    fn choose_groups(&mut self, object: &Object<'a>) -> Result<()> {
        for group in &object.groups {
            let signature = object.symbol(group.signature).and_then(|symbol| match symbol.kind() {
                elf::STT_SECTION => Some(object.section_of(&symbol).map_or(&[][..], |s| self.sections[s].name)),
                _ => object.symbol_name(&symbol),
            });
            let signature = signature.ok_or_else(|| object.name.damaged("a group has no name"))?;
            let members = group.members.iter().filter_map(|index| object.section(index.get(Le)));
            self.choose(group.is_comdat.then_some(signature), members)
                .ok_or_else(|| object.name.damaged("a section is in two groups"))?;
        }
        for id in object.section_ids() {
            let section = &self.sections[id];
            if section.named == Named::LinkOnce && section.next_in_group.is_none() {
                self.choose(Some(section.name), [id].into_iter());
            }
        }
        Ok(())
    }

    /// Does that for one group, which has a signature if it is COMDAT. Fails if a member is in another group too.
    fn choose(&mut self, signature: Option<&'a [u8]>, members: impl Iterator<Item = SectionId> + Clone) -> Option<()> {
        let first = members.clone().next();
        let chosen = signature.map_or(first, |name| *self.comdats.entry(name).or_insert(first));
        let mut original = chosen;
        for (member, next) in members.clone().zip(members.skip(1).chain(first)) {
            if self.sections[member].next_in_group.replace(next).is_some() {
                return None;
            }
            if chosen != first {
                // Copies of a group list their members in the same order.
                let kept = original.filter(|&kept| self.sections[kept].name == self.sections[member].name);
                original = original.and_then(|kept| self.sections[kept].next_in_group);
                let section = &mut self.sections[member];
                section.parent = kept.filter(|_| section.status == Status::Debug);
                section.status = Status::Duplicate;
            }
        }
        Some(())
    }

    fn add_global(&mut self, owner: ObjectId, object: &Object<'a>, index: u32) -> Result<SymbolId> {
        let raw = object.symbol(index).expect("the index is below the count");
        let id = object.globals[(index - object.first_global) as usize];
        let name = self.symbols[id].name;
        if object.has_intermediate_code && name == SLIM_MARK {
            return Err(self.needs_compiling(object.name).into());
        }
        if let Some(problem) = raw.unsupported_as_global() {
            return Err(object.name.unsupported(format!("the symbol `{}` {problem}", text(name))).into());
        }
        let definition = self.definition_of(object, &raw, name)?;
        // `f@@VERSION` is the default version of `f`, and so defines that name too.
        if let Some(at) = memchr::memchr(b'@', name).filter(|&at| name[at..].starts_with(b"@@")) {
            let plain = self.symbols.intern(&name[..at]);
            if self.symbols[plain].definition != definition {
                self.define(plain, (owner, object.name), definition, &raw);
            }
        }
        Ok(self.add_named((owner, object.name), id, definition, &raw))
    }

    #[inline]
    pub(super) fn definition_of(&self, object: &Object, raw: &RawSymbol, name: &[u8]) -> Result<Definition> {
        Ok(match raw.section {
            SymbolSection::Undefined => Definition::None,
            SymbolSection::Absolute => Definition::Absolute,
            SymbolSection::Common => Definition::Common,
            SymbolSection::Section(index) if index as usize >= object.by_index.len() => {
                let how = format!("`{}` lies in a section that does not exist", text(name));
                return Err(object.name.damaged(how).into());
            }
            SymbolSection::Section(index) => match object.section(index) {
                Some(id) if self.sections[id].status != Status::Duplicate => Definition::Section(id),
                _ => Definition::None,
            },
        })
    }

    /// Adds a definition or a reference. Returns the symbol that the object's own references mean.
    #[inline]
    pub(super) fn add_named(
        &mut self,
        (owner, file): (ObjectId, ObjectName),
        id: SymbolId,
        definition: Definition,
        raw: &RawSymbol,
    ) -> SymbolId {
        let name = self.symbols[id].name;
        if self.options.traced_symbols.iter().any(|traced| traced.as_bytes() == name) {
            let role = if definition == Definition::None { "reference to" } else { "definition of" };
            self.log.trace(format!("{file}: {role} {}", text(name)));
        }
        if raw.other.visibility() != elf::STV_DEFAULT && !self.symbols[id].is_hidden() {
            self.symbols[id].visibility = raw.other.visibility();
        }
        let wrapper = if self.symbols.wraps.is_empty() { None } else { self.symbols.wraps.get(&id).copied() };
        if definition != Definition::None {
            self.define(id, (owner, file), definition, raw);
            // A wrapper that does not exist is an error only if live code needs it.
            let Some(wrapper) = wrapper.filter(|_| self.options.dialect.wraps_own_definitions()) else {
                return id;
            };
            self.demand(wrapper, Demand::Strong, Some(owner));
            return wrapper;
        }
        if wrapper.is_some() && self.options.dialect.loads_wrapped_originals() && !name.starts_with(b"__real_") {
            self.demand(id, Demand::of(raw), Some(owner));
        }
        let id = wrapper.unwrap_or(id);
        if raw.kind() == elf::STT_TLS {
            self.thread_local_uses.push((id, owner));
        }
        self.demand(id, Demand::of(raw), Some(owner));
        id
    }

    pub(super) fn define(
        &mut self,
        id: SymbolId,
        (owner, name): (ObjectId, ObjectName),
        definition: Definition,
        raw: &RawSymbol,
    ) {
        let symbol = &mut self.symbols[id];
        let strength = |definition, is_weak| match definition {
            Definition::None => 0,
            _ if is_weak => 1,
            Definition::Common => 2,
            _ => 3,
        };
        // Only one of the definitions of a unique symbol is used, as with weak ones.
        let is_weak = raw.binding() != elf::STB_GLOBAL && definition != Definition::Common;
        let (old, new) = (strength(symbol.definition, symbol.is_weak), strength(definition, is_weak));
        let size = u32::try_from(raw.size).unwrap_or(u32::MAX);
        if self.options.warn_common && old.min(new) == 2 {
            let message = format!("the common symbol `{}` is defined again in {name}", text(symbol.name));
            self.log.warn(Diagnostic::warning("common-symbol", message));
        }
        if new > old {
            (symbol.definition, symbol.value, symbol.size) = (definition, raw.value, size);
            (symbol.object, symbol.kind, symbol.is_weak) = (Some(owner), raw.kind(), is_weak);
            if definition == Definition::Common {
                self.commons.push(id);
                self.archives.mark_pending(symbol);
            }
        } else if (old, new) == (2, 2) {
            symbol.value = symbol.value.max(raw.value);
            if size > symbol.size {
                (symbol.size, symbol.object) = (size, Some(owner));
            }
        } else if (old, new) == (3, 3) && !self.options.allow_multiple_definitions {
            let both_absolute = [symbol.definition, definition] == [Definition::Absolute; 2];
            let is_just_symbols = self.options.dialect.just_symbols_never_clash()
                && self.symbol_files.iter().any(|&file| file == owner || Some(file) == symbol.object);
            if !(is_just_symbols || (both_absolute && symbol.value == raw.value)) {
                self.duplicates.push((id, owner));
            }
        }
    }

    /// Refuses a variable that one object declares as thread-local and another defines as ordinary. The code would look
    /// for it in the thread's block, where it is not.
    pub(super) fn check_thread_local_uses(&self) -> Result<()> {
        let is_plain = |symbol: &Symbol| symbol.section().is_some_and(|id| !self.sections[id].shape.is_thread_local());
        let Some(&(id, user)) = self.thread_local_uses.iter().find(|(id, _)| is_plain(&self.symbols[*id])) else {
            return Ok(());
        };
        let (symbol, user) = (&self.symbols[id], self.objects[user].name);
        let message = format!(
            "{user} uses `{}` as a thread-local variable, and it is not defined as one",
            spell(self.options, symbol.name)
        );
        let mut error = Diagnostic::error("bad-relocation", message);
        error.notes.extend(symbol.object.map(|object| format!("it is defined in {}", self.objects[object].name)));
        Err(error.into())
    }

    /// Defines a linked image's global symbols at their addresses.
    pub(super) fn add_symbols_only(&mut self, file: &'a InputFile) -> Result<()> {
        let name = ObjectName { path: &file.name, member: None };
        let arch = self.check_arch(name, file.bytes())?;
        let image = Object::parse_symbols(name, file.bytes(), arch)?;
        let owner = self.objects.push(Object::empty(name, self.sections.next_idx()));
        self.symbol_files.push(owner);
        for raw in image.global_symbols().filter(|raw| raw.section != SymbolSection::Undefined) {
            let id = self.symbols.intern(image.symbol_name(&raw).unwrap_or_default());
            self.define(id, (owner, name), Definition::Absolute, &raw);
        }
        Ok(())
    }
}
