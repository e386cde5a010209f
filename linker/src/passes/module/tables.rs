//! What the loader must correct: the dynamic relocations, and the imports that they name.

use firmld_isa::{GotEntry, Use};
use foldhash::{HashMap, HashSet};
use object::elf::{self, RelocationType};
use object::write::elf::{Rel, Sym};

use super::motion::Motion;
use super::{Module, dynamic};
use crate::base::diagnostic::Result;
use crate::base::ids::SymbolId;
use crate::base::store::Store;
use crate::model::contents::Contents;
use crate::model::input::plain_symbol;
use crate::model::program::Program;
use crate::model::reference::{Reference, Spot};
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
            program.target.encoder().symbol(&mut self.symbols, &Sym { st_name, st_shndx: elf::SHN_UNDEF, ..plain });
            self.names.extend(symbol.name.iter().chain(&[0]));
            next
        })
    }
}

impl Module {
    /// Fills the tables, now that the GOT has its entries.
    #[inline(never)]
    pub(crate) fn tabulate<'a>(
        &self,
        program: &mut Program,
        contents: &mut Contents<'a>,
        store: &'a Store,
    ) -> Result<()> {
        let (target, mut sections) = (program.target, self.sections);
        let mut imports = Imports { indices: HashMap::default(), symbols: Vec::new(), names: vec![0] };
        target.encoder().null_symbol(&mut imports.symbols);
        let (mut entries, mut references) = (Vec::new(), Vec::new());
        let (word, word_kind) = (target.word_size() as u32, target.address_relocation());
        // A place and a target are addresses, so references fill them in.
        let mut add = |place: Spot, r_type: RelocationType, r_sym: u32, (spot, addend): (Spot, i64)| {
            let start = entries.len() as u32;
            references.push(Reference::made(start, word_kind, place));
            if target.has_explicit_addends() {
                references.push(Reference { addend, ..Reference::made(start + 2 * word, word_kind, spot) });
            }
            target.encode_relocation(&mut entries, &Rel { r_offset: 0, r_sym, r_type, r_addend: 0 });
        };
        let mut module_ids = HashSet::default();
        for section in self.loaded(program, contents) {
            for reference in contents.references_of(section) {
                let (place, value) =
                    (Spot::within(section, reference.offset.into()), (reference.spot, reference.addend));
                let needed = match (target.use_of(reference.kind), self.motions.of(program, reference.spot)) {
                    (Use::Word, Motion::Moves) => Some((target.abi().relative_relocation, 0)),
                    (Use::Word, Motion::Imported(id)) => Some((word_kind, imports.index_of(program, id))),
                    _ => None,
                };
                if let Some((kind, symbol)) = needed {
                    add(place, kind, symbol, value);
                    sections.changes_constants |= !self.motions.homes[section].is_writable();
                }
                let entry = target.got_entry(reference.kind);
                if matches!(entry, Some(GotEntry::Module | GotEntry::ModuleAndOffset))
                    && module_ids.insert(reference.spot)
                {
                    add(reference.spot, target.module_id_relocation(), 0, (Spot::MISSING, 0));
                }
            }
        }
        self.fill(program, contents, sections.relocations, (store.keep(entries), references))?;
        program.made.module = Some(sections);
        if sections.relocates_itself {
            return Ok(());
        }
        self.fill(program, contents, sections.symbols, (store.keep(imports.symbols), Vec::new()))?;
        self.fill(program, contents, sections.names, (store.keep(imports.names), Vec::new()))?;
        let room = vec![0; dynamic::size(program, contents, sections)];
        self.fill(program, contents, sections.dynamic, (store.keep(room), Vec::new()))
    }
}
