//! Writes the dynamic relocations, and the symbol table of the imports that they name.

use firmld_isa::{GotEntry, Use};
use foldhash::{HashMap, HashSet};
use object::elf::{self, RelocationType};
use object::write::elf::{Rel, Sym};

use super::motion::Motion;
use super::{Module, dynamic};
use crate::base::diagnostic::Result;
use crate::base::ids::SymbolId;
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::input::plain_symbol;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::symbols::Demand;

/// `.dynsym` and `.dynstr`.
struct Imports {
    indices: HashMap<SymbolId, u32>,
    symbols: Vec<u8>,
    names: Vec<u8>,
}

impl Imports {
    fn index_of(&mut self, program: &Program, id: SymbolId) -> u32 {
        let next = self.indices.len() as u32 + 1;
        *self.indices.entry(id).or_insert_with(|| {
            let symbol = &program.symbols[id];
            let binding = if symbol.demand == Demand::Weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
            let (st_name, plain) = (self.names.len() as u32, plain_symbol(binding, elf::STT_NOTYPE, None, 0));
            program.arch.encoder().symbol(&mut self.symbols, &Sym { st_name, st_shndx: elf::SHN_UNDEF, ..plain });
            self.names.extend(symbol.name.iter().chain(&[0]));
            next
        })
    }
}

impl Module {
    /// Fills the tables, now that the GOT has its entries.
    pub(crate) fn tabulate<'a>(
        &self,
        program: &mut Program,
        contents: &mut Contents<'a>,
        store: &'a FileStore,
    ) -> Result<()> {
        let (arch, mut sections) = (program.arch, self.sections);
        let mut imports = Imports { indices: HashMap::default(), symbols: Vec::new(), names: vec![0] };
        arch.encoder().null_symbol(&mut imports.symbols);
        let (mut entries, mut references) = (Vec::new(), Vec::new());
        let (word, word_kind) = (arch.word_size() as u32, arch.address_relocation());
        // `r_offset` and `r_addend` are addresses, which are not known yet. They are written as 0, and ordinary
        // references fill them in.
        let mut add = |place: Target, r_type: RelocationType, r_sym: u32, (target, addend): (Target, i64)| {
            let start = entries.len() as u32;
            references.push(Reference::synthetic(start, word_kind, place));
            if arch.has_explicit_addends() {
                references.push(Reference { addend, ..Reference::synthetic(start + 2 * word, word_kind, target) });
            }
            arch.encode_relocation(&mut entries, &Rel { r_offset: 0, r_sym, r_type, r_addend: 0 });
        };
        let mut module_ids = HashSet::default();
        for section in self.loaded(program, contents) {
            for reference in contents.references_of(section) {
                let (place, value) =
                    (Target::within(section, reference.offset.into()), (reference.target, reference.addend));
                let needed = match (arch.use_of(reference.kind), self.motions.of(program, reference.target)) {
                    (Use::Word, Motion::Moves) => Some((arch.abi().relative_relocation, 0)),
                    (Use::Word, Motion::Imported(id)) => Some((word_kind, imports.index_of(program, id))),
                    _ => None,
                };
                if let Some((kind, symbol)) = needed {
                    add(place, kind, symbol, value);
                    sections.changes_constants |= !self.motions.output_of[section].is_writable();
                }
                let entry = arch.got_entry(reference.kind);
                if matches!(entry, Some(GotEntry::Module | GotEntry::ModuleAndOffset))
                    && module_ids.insert(reference.target)
                {
                    add(reference.target, arch.module_id_relocation(), 0, (Target::MISSING, 0));
                }
            }
        }
        self.fill(program, contents, sections.relocations, store.keep(entries), references)?;
        program.synthetic.module = Some(sections);
        if sections.relocates_itself {
            return Ok(());
        }
        self.fill(program, contents, sections.symbols, store.keep(imports.symbols), Vec::new())?;
        self.fill(program, contents, sections.names, store.keep(imports.names), Vec::new())?;
        let room = vec![0; dynamic::size(program, contents, sections)];
        self.fill(program, contents, sections.dynamic, store.keep(room), Vec::new())
    }
}
