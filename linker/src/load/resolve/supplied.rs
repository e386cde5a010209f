//! The symbols that the linker defines when something refers to them and nothing else defines them.
//!
//! The lists follow `addReservedSymbols` and `addStartEndSymbols` in lld's Writer.cpp, and `lang_init_start_stop` and
//! `lang_init_startof_sizeof` in GNU ld's ldlang.c. All else that GNU ld seems to know comes from its built-in script.

use firmld_isa::{Arch, Machine};
use foldhash::HashSet;
use object::elf;

use super::Resolver;
use crate::base::dialect::Dialect;
use crate::base::ids::{IndexVec, SlotId, SymbolId};
use crate::base::names::is_word;
use crate::model::input::UNWIND_INDEX;
use crate::model::plan::Plan;
use crate::model::program::{Bound, Measure, Slot, bounded_by};
use crate::model::symbols::Demand;

/// Stands for the ELF header, from which lld measures some symbols. firmld never loads it, and lld too gives
/// 0 for a header that is not loaded.
const NO_SECTION: &str = "";

/// The symbols that lld defines even if their section is missing: the name, the section, and what is measured.
const OPTIONAL_IN_LLD: &[(&str, &str, Measure)] = &[
    ("__preinit_array_start", ".preinit_array", Measure::Start(0)),
    ("__preinit_array_end", ".preinit_array", Measure::End),
    ("__init_array_start", ".init_array", Measure::Start(0)),
    ("__init_array_end", ".init_array", Measure::End),
    ("__fini_array_start", ".fini_array", Measure::Start(0)),
    ("__fini_array_end", ".fini_array", Measure::End),
    ("__dso_handle", NO_SECTION, Measure::Start(0)),
    ("__executable_start", NO_SECTION, Measure::Start(0)),
    // Indirect functions are refused, so their list of relocations is always empty.
    ("__rel_iplt_start", NO_SECTION, Measure::Start(0)),
    ("__rel_iplt_end", NO_SECTION, Measure::End),
    ("__rela_iplt_start", NO_SECTION, Measure::Start(0)),
    ("__rela_iplt_end", NO_SECTION, Measure::End),
];

/// `gp` points into the middle of the 4 KiB that a 12-bit offset reaches.
const GLOBAL_POINTER_OFFSET: u64 = 0x800;

/// The section that a symbol of this name measures, and how, and whether the section may be missing.
fn meaning_of(name: &[u8], dialect: Dialect, machine: Machine) -> Option<(&[u8], Measure, bool)> {
    let after = |prefix: &[u8], measure| Some((name.strip_prefix(prefix)?, measure, false));
    let own = || match (dialect, name) {
        (Dialect::Gnu, ..) => after(b".startof.", Measure::Start(0)).or_else(|| after(b".sizeof.", Measure::Size)),
        (Dialect::Lld, b"__exidx_start") if machine.abi().has_unwind_index => {
            Some((UNWIND_INDEX, Measure::Start(0), false))
        }
        (Dialect::Lld, b"__exidx_end") if machine.abi().has_unwind_index => Some((UNWIND_INDEX, Measure::End, false)),
        (Dialect::Lld, b"__global_pointer$") if machine.abi().has_global_pointer => {
            Some((&b".sdata"[..], Measure::Start(GLOBAL_POINTER_OFFSET), true))
        }
        (Dialect::Lld, ..) => {
            let &(_, section, measure) = OPTIONAL_IN_LLD.iter().find(|row| row.0.as_bytes() == name)?;
            Some((section.as_bytes(), measure, true))
        }
    };
    let bound =
        bounded_by(name).filter(|bound| dialect.bounds_may_start_with_a_digit() || !bound.0[0].is_ascii_digit());
    bound.map(|(section, measure)| (section, measure, false)).or_else(own)
}

impl<'a> Resolver<'a, '_> {
    /// Defines the linker's symbols that are referred to and still undefined. The result is sorted by section.
    pub(super) fn supply_symbols(
        &mut self,
        plan: &Plan<'a>,
        arch: Arch,
        slots: &mut IndexVec<SlotId, Slot>,
    ) -> Vec<Bound<'a>> {
        let options = self.options;
        let missing = self.symbols.iter().filter(|(_, symbol)| symbol.demand != Demand::None && !symbol.is_defined());
        let mut wanted: Vec<_> = missing
            .filter_map(|(id, symbol)| Some((id, meaning_of(symbol.name, options.dialect, arch.machine)?)))
            // A module takes its host's global pointer and handle.
            .filter(|(_, (section, _, is_optional))| !(options.pie && *is_optional && !section.ends_with(b"_array")))
            .collect();
        if wanted.is_empty() || options.relocatable {
            return Vec::new();
        }
        let mut absent: HashSet<_> = wanted.iter().filter(|(_, meaning)| !meaning.2).map(|own| own.1.0).collect();
        // lld always has an unwind index, if only an empty one.
        absent.remove(UNWIND_INDEX);
        let inputs = self.sections.iter().map(|section| section.name);
        for name in plan.outputs.iter().map(|output| output.name).chain(inputs) {
            if absent.is_empty() {
                break;
            }
            absent.remove(name);
        }
        wanted.retain(|(_, (section, _, is_optional))| *is_optional || !absent.contains(section));
        wanted.sort_by_key(|(_, (section, ..))| *section);
        let define = |(id, (section, measure, is_optional)): (SymbolId, (&'a [u8], Measure, bool))| {
            let slot =
                slots.push(Slot { symbol: id, first_assignment: None, reads_itself: false, keeps_section: false });
            let symbol = &mut self.symbols[id];
            symbol.slot = Some(slot);
            if !is_word(section) && measure != Measure::Start(GLOBAL_POINTER_OFFSET) {
                symbol.visibility = elf::STV_HIDDEN;
            }
            Bound { slot, section, measure, is_optional }
        };
        wanted.into_iter().map(define).collect()
    }
}
