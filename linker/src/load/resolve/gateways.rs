//! TrustZone's secure gateways.
//!
//! A compiler gives a secure entry function `f` the second name `__acle_se_f`. The linker moves the
//! name `f` to a gateway, `sg; b.w __acle_se_f`, which is all that non-secure code may call. If the
//! two names differ in address, `f` has its own `sg` and needs none.

use firmld_isa::arm::gateway::{ALIGN, CODE, SECTION, SECURE_PREFIX};
use foldhash::HashMap;
use object::elf;

use crate::base::diagnostic::{Diagnostic, Log};
use crate::base::dialect::Dialect;
use crate::base::ids::{SectionId, SymbolId};
use crate::base::names::text;
use crate::load::rules::Matches;
use crate::model::input::{Object, SymbolSection};
use crate::model::options::Options;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::symbols::{Definition, SymbolTable};
use crate::model::synthetic::Gateways;

/// Gateways further apart than a branch reaches did not come from one link.
const LARGEST_TABLE: u64 = 16 << 20;

/// A secure entry function.
#[derive(Clone, Copy)]
pub(crate) struct EntryFunction {
    /// `__acle_se_f`
    pub body: SymbolId,
    /// `f`
    pub entry: Option<SymbolId>,
}

/// The secure entry functions that objects define.
pub(crate) fn entry_functions(symbols: &SymbolTable) -> impl Iterator<Item = EntryFunction> {
    symbols.iter().filter(|(_, symbol)| symbol.section().is_some()).filter_map(|(body, symbol)| {
        Some(EntryFunction { body, entry: symbols.find(symbol.name.strip_prefix(SECURE_PREFIX)?) })
    })
}

/// Moves each entry function's name to its gateway in `section`, and returns that section's bytes.
/// The gateways that the `earlier` import library lists keep their places, and new ones follow.
pub(crate) fn assign(
    symbols: &mut SymbolTable,
    (functions, section): (&[EntryFunction], SectionId),
    earlier: Option<&Object>,
    options: &Options,
    log: &Log,
) -> Result<(Vec<u8>, Gateways), Diagnostic> {
    let mut listed = earlier.map(listed_addresses).transpose()?.unwrap_or_default();
    let mut entries = Vec::new();
    for (position, function) in functions.iter().enumerate() {
        let body = &symbols[function.body];
        let name = &body.name[SECURE_PREFIX.len()..];
        let is_function = |&id: &SymbolId| symbols[id].kind == elf::STT_FUNC && symbols[id].value & 1 != 0;
        let entry = function.entry.filter(|&entry| symbols[entry].section().is_some() && is_function(&entry));
        let Some(entry) = entry.filter(|_| is_function(&function.body)) else {
            let message = format!("`{}` and `{}` must both be global Thumb functions", text(body.name), text(name));
            return Err(Diagnostic::error("gateway", message));
        };
        let address = listed.remove(name);
        if address.is_none() && earlier.is_some() && options.out_implib.is_none() {
            let message = format!("the entry function `{}` is new, and no import library will list it", text(name));
            log.warn(Diagnostic::warning("gateway", message).help("pass --out-implib"));
        }
        if (symbols[entry].definition, symbols[entry].value) == (body.definition, body.value) {
            entries.push((address.unwrap_or(u64::MAX), rank(name, position, options.dialect), name, entry));
        }
    }
    if let (Some(name), Some(library)) = (listed.keys().min(), earlier) {
        let message = format!("{} lists the entry function `{}`, which no longer exists", library.name, text(name));
        return Err(Diagnostic::error("gateway", message).help("non-secure code may still call it, so keep a stub"));
    }
    entries.sort_unstable();
    let promised_start = entries.first().filter(|first| first.0 != u64::MAX).map(|first| first.0 & !(ALIGN - 1));
    let mut bytes = Vec::new();
    for (address, _, name, entry) in entries {
        let offset = promised_start.filter(|_| address != u64::MAX).map_or(bytes.len() as u64, |start| address - start);
        if let Some(library) = earlier.filter(|_| !(bytes.len() as u64..LARGEST_TABLE).contains(&offset)) {
            return Err(library.name.damaged(format!("the gateway of `{}` cannot lie at {address:#x}", text(name))));
        }
        bytes.resize(offset as usize, 0);
        bytes.extend(CODE);
        let symbol = &mut symbols[entry];
        (symbol.definition, symbol.value, symbol.size) = (Definition::Section(section), offset | 1, CODE.len() as u32);
    }
    if options.dialect == Dialect::Gnu {
        // The section is padded to the granule of secure memory attribution. Other bytes in that granule would be
        // callable from non-secure code if they looked like `sg`.
        bytes.resize(bytes.len().next_multiple_of(ALIGN as usize), 0);
    }
    Ok((bytes, Gateways { section, promised_start }))
}

/// The sort key of a gateway that no import library lists. `position` counts the functions in the order of first
/// mention.
///
/// Non-secure code may have been linked against an image from GNU ld or lld, so their orders are reproduced. lld uses
/// the order of first mention. GNU ld uses the order of its symbol hash table, in whose chains the latest symbol comes
/// first.
fn rank(name: &[u8], position: usize, dialect: Dialect) -> (u64, usize) {
    const BUCKETS: u64 = 4051;
    let mix = |hash: u64, value: u64| {
        let sum = hash.wrapping_add(value + (value << 17));
        sum ^ sum >> 2
    };
    match dialect {
        Dialect::Lld => (0, position),
        Dialect::Gnu => {
            let hash = name.iter().map(|&byte| byte.into()).chain([name.len() as u64]).fold(0, mix);
            (hash % BUCKETS, usize::MAX - position)
        }
    }
}

/// Refuses gateways that nothing places. As an orphan they would lie outside non-secure callable memory.
pub(crate) fn require_place(plan: &Plan, program: &Program, matches: &Matches) -> Result<(), Diagnostic> {
    let is_orphan =
        program.synthetic.gateways.is_some_and(|gateways| matches.sections[gateways.section].rule.is_none());
    let is_described = || plan.outputs.iter().any(|output| output.name == SECTION.as_bytes() && !output.is_orphan);
    if !is_orphan || program.options.section_starts.contains_key(SECTION.as_bytes()) || is_described() {
        return Ok(());
    }
    Err(Diagnostic::error("gateway", format!("nothing gives the secure gateways in {SECTION} an address")).help(format!(
        "put `{SECTION} : {{ *({SECTION}*) }}` into non-secure callable memory, or pass --section-start={SECTION}=ADDRESS"
    )))
}

/// The address of each gateway in an import library.
fn listed_addresses<'a>(library: &Object<'a>) -> Result<HashMap<&'a [u8], u64>, Diagnostic> {
    let address_of = |raw: crate::model::input::RawSymbol| {
        let name = library.symbol_name(&raw).unwrap_or_default();
        if raw.section == SymbolSection::Absolute && raw.kind() == elf::STT_FUNC && raw.value & 1 != 0 {
            return Ok((name, raw.value - 1));
        }
        let error = Diagnostic::error("gateway", format!("{} is not an import library of gateways", library.name));
        Err(error.note(format!("`{}` is not a Thumb function at a fixed address", text(name))))
    };
    library.global_symbols().map(address_of).collect()
}
