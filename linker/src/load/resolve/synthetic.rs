//! Creates the sections that come from no object. They exist before rules are matched, so that scripts can place them.

use firmld_isa::Arch;
use firmld_isa::arm::gateway;
use object::elf;

use super::{Resolver, gateways, notes};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::ObjectId;
use crate::base::store::InputFile;
use crate::model::input::{InputSection, Object, ObjectName, RawSymbol, Shape, SymbolSection};
use crate::model::symbols::{Definition, Demand};
use crate::model::synthetic::{Gateways, ModuleSections, SyntheticSections};

impl<'a> Resolver<'a, '_> {
    pub(super) fn add_synthetic_sections(&mut self, arch: Arch) -> Result<SyntheticSections> {
        let (options, store) = (self.options, self.store);
        let name = ObjectName { path: "<linker>", member: None };
        let object = self.objects.push(Object::empty(name, self.sections.next_idx()));
        let mut add = |name: &'a str, shape, align, bytes: &'a [u8]| {
            self.sections.push(InputSection::synthetic(object, name.as_bytes(), shape, align).with_bytes(bytes))
        };
        let note = Shape::new(elf::SHT_NOTE, &[elf::SHF_ALLOC]);
        let strings = Shape { entry_size: 1, ..Shape::new(elf::SHT_PROGBITS, &[elf::SHF_MERGE, elf::SHF_STRINGS]) };

        let build_id = options.build_id.as_ref().map(|id| store.keep(notes::build_id(id)));
        let build_id = build_id.map(|bytes| add(".note.gnu.build-id", note, 4, bytes));
        if let Some(metadata) = &options.package_metadata {
            add(".note.package", note, 4, store.keep(notes::package(metadata)));
        }
        if let Some(properties) = notes::properties(&self.objects.raw, arch)? {
            add(".note.gnu.property", note, arch.word_size(), store.keep(properties));
        }
        let got = add(".got", Shape::DATA, arch.word_size(), &[]);
        let frame_index = options.eh_frame_hdr.then(|| add(".eh_frame_hdr", Shape::CONSTANTS, 4, &[]));
        let comment = store.keep(format!("Linker: {}\0", crate::model::options::IDENTITY));
        let signature = add(".comment", strings, 1, comment.as_bytes());
        let attributes = add(arch.abi().attributes_section, Shape::new(elf::SHT_ARM_ATTRIBUTES, &[]), 1, &[]);
        let module = options.pie.then(|| ModuleSections::make(arch, |name, shape, align| add(name, shape, align, &[])));
        let gateways = self.add_gateways(arch, object)?;
        self.objects[object].sections.end = self.sections.next_idx();

        let tables = [("_GLOBAL_OFFSET_TABLE_", Some(got)), ("_DYNAMIC", module.map(|module| module.dynamic))];
        for (name, section) in tables.into_iter().filter(|_| !options.relocatable) {
            let (Some(id), Some(section)) = (self.symbols.find(name), section) else { continue };
            let symbol = &mut self.symbols[id];
            if symbol.demand != Demand::None && !symbol.is_defined() {
                (symbol.definition, symbol.object) = (Definition::Section(section), Some(object));
                symbol.visibility = elf::STV_HIDDEN;
            }
        }
        Ok(SyntheticSections { object, got, attributes, signature, frame_index, build_id, gateways, module })
    }

    /// Makes the gateways of the secure entry functions, which only another image calls.
    fn add_gateways(&mut self, arch: Arch, object: ObjectId) -> Result<Option<Gateways>> {
        let options = self.options;
        let refuse = |message| Err(Diagnostic::error("option", message).into());
        if options.cmse && !arch.abi().has_secure_gateways {
            return refuse("--cmse-implib is for Armv8-M only");
        }
        if options.in_implib.is_some() && !options.cmse {
            return refuse("--in-implib needs --cmse-implib");
        }
        if options.relocatable && (options.in_implib.is_some() || options.out_implib.is_some()) {
            return refuse("an import library holds addresses, and -r gives none");
        }
        if !arch.abi().has_secure_gateways {
            return Ok(None);
        }
        let functions: Vec<_> = gateways::entry_functions(&self.symbols).collect();
        self.roots.extend(functions.iter().flat_map(|function| function.entry.into_iter().chain([function.body])));
        if options.relocatable || (functions.is_empty() && options.in_implib.is_none()) {
            return Ok(None);
        }
        let earlier = options.in_implib.as_deref().map(|path| self.read_import_library(path, arch)).transpose()?;
        let place = (&functions[..], self.sections.next_idx());
        let (bytes, synthetic) = gateways::assign(&mut self.symbols, place, earlier.as_ref(), options, self.log)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let section = InputSection::synthetic(object, gateway::SECTION.as_bytes(), Shape::CODE, gateway::ALIGN);
        self.sections.push(section.with_bytes(self.store.keep(bytes)));
        Ok(Some(synthetic))
    }

    fn read_import_library(&self, path: &std::path::Path, arch: Arch) -> Result<Object<'a>> {
        let file = self.store.require(path)?;
        let name = ObjectName { path: &file.name, member: None };
        Ok(Object::parse_symbols(name, file.bytes(), arch)?)
    }

    /// Gives each common symbol a section of its own.
    pub(super) fn allocate_commons(&mut self) {
        if self.options.dialect.commons_follow_first_mention() && !self.commons.is_empty() {
            let has_commons =
                |object: &&Object| object.global_symbols().any(|symbol| symbol.section == SymbolSection::Common);
            self.commons =
                self.objects.iter().filter(has_commons).flat_map(|object| object.globals.iter().copied()).collect();
        }
        for &id in &self.commons {
            let symbol = &mut self.symbols[id];
            // One that the script assigns needs no room.
            let (Definition::Common, Some(object), None) = (symbol.definition, symbol.object, symbol.slot) else {
                continue;
            };
            let is_thread_local = symbol.kind == elf::STT_TLS;
            let name: &[u8] = if is_thread_local { b".tcommon" } else { b"COMMON" };
            let align = symbol.value.min(1 << 31);
            let section =
                InputSection::synthetic(object, name, Shape::ZEROS.with(elf::SHF_TLS, is_thread_local), align);
            symbol.definition = Definition::Section(self.sections.push(InputSection { size: symbol.size, ..section }));
            symbol.value = 0;
            if !is_thread_local {
                symbol.kind = elf::STT_OBJECT;
            }
        }
    }

    /// Makes a `.data` section of a file's bytes, with symbols for its start, end and size.
    pub(super) fn add_binary(&mut self, file: &'a InputFile) -> Result<()> {
        let name = ObjectName { path: &file.name, member: None };
        let size = file.bytes().len() as u64;
        if size > u32::MAX.into() {
            return Err(Diagnostic::error("bad-input", format!("{name} is larger than 4 GiB")).into());
        }
        let object = self.objects.push(Object::empty(name, self.sections.next_idx()));
        let align = if self.options.dialect.binary_inputs_come_last() { 8 } else { 1 };
        let section =
            self.sections.push(InputSection::synthetic(object, b".data", Shape::DATA, align).with_bytes(file.bytes()));
        self.objects[object].sections.end = self.sections.next_idx();

        let stem: String =
            file.name.bytes().map(|byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' }).collect();
        let inside = Definition::Section(section);
        for (suffix, definition, value) in
            [("start", inside, 0), ("end", inside, size), ("size", Definition::Absolute, size)]
        {
            let id = self.symbols.intern(self.store.keep(format!("_binary_{stem}_{suffix}")).as_bytes());
            self.define(id, (object, name), definition, &RawSymbol::synthetic(elf::STB_GLOBAL, value, 0));
        }
        Ok(())
    }
}
