//! The jump that a moved function leaves at its earlier address, so that its callers need not change.
//!
//! While a function has one, every call from another section goes through it, and nothing else does. So the next
//! link needs to know only where the jump lies, and the function has one address, which is that of its symbol.

use std::collections::{BTreeMap, BTreeSet};

use firmld_isa::instruction::Flow;
use firmld_isa::rewriting::Transfer;
use firmld_isa::{Arch, Usage, Use};
use foldhash::HashMap;
use object::elf;

use super::alternatives::Alternatives;
use super::pairing::Pairs;
use crate::base::ids::{RegionId, SectionId};
use crate::base::store::FileStore;
use crate::layout::Layout;
use crate::layout::memory::region_at;
use crate::model::contents::SyntheticSymbol;
use crate::model::input::InputSection;
use crate::model::reference::{Reference, Target};
use crate::passes::Sections;

/// What a jump's symbol and section add to the names of its function's.
pub(super) const SUFFIX: &str = ".jump";
pub(super) const SIZE: u64 = 4;
pub(super) const ALIGN: u64 = 2;

/// The functions that can have a jump.
pub(super) struct Jumps(BTreeMap<SectionId, Function>);

struct Function {
    name: String,
    /// The calls from other sections, each with its index and as its object has it.
    calls: Vec<(usize, Reference)>,
    /// The section of its jump, once it has needed one.
    jump: Option<SectionId>,
}

impl Jumps {
    pub(super) fn find(layout: &Layout, pairs: &Pairs, alternatives: &Alternatives) -> Self {
        let mut functions = BTreeMap::new();
        for from in layout.contents.live().filter(|&id| layout.is_allocated(id)) {
            for (index, call) in layout.contents.indices_of(from).zip(layout.contents.references_of(from)) {
                let to = call.target.section().filter(|&to| to != from && calls_the_start(layout.program.arch, call));
                if let Some((to, name)) = to.and_then(|to| Some((to, pairs.function_name(to)?))) {
                    let new = || Function { name: name.to_owned(), calls: Vec::new(), jump: None };
                    functions.entry(to).or_insert_with(new).calls.push((index, *call));
                }
            }
        }
        let ends = layout.addresses.regions.indices().map(|region| (region, layout.end_of_use(region))).collect();
        functions.retain(|&function, _| can_jump(layout, function, alternatives, &ends));
        Self(functions)
    }

    /// Whether a jump would serve this reference from another section.
    pub(super) fn would_serve(&self, arch: Arch, reference: &Reference) -> bool {
        reference.target.section().is_some_and(|to| self.is_possible(to)) && calls_the_start(arch, reference)
    }

    pub(super) fn is_possible(&self, function: SectionId) -> bool {
        self.0.contains_key(&function)
    }

    /// The section of a function's jump, if it has ever had one.
    pub(super) fn section(&self, function: SectionId) -> Option<SectionId> {
        self.0.get(&function)?.jump
    }

    /// Gives these functions a jump, and takes it from all others.
    pub(super) fn install<'a>(
        &mut self,
        wanted: &BTreeSet<SectionId>,
        sections: &mut Sections<'a>,
        store: &'a FileStore,
    ) {
        let arch = sections.program.arch;
        for (&id, function) in self.0.iter_mut().filter(|(id, own)| own.jump.is_some() || wanted.contains(id)) {
            let is_thumb = arch.abi().has_thumb_bit;
            let (code, reference) =
                Reference::of_transfer(arch, Transfer::Jump, Target::within(id, is_thumb.into()), 0);
            let jump = *function.jump.get_or_insert_with(|| {
                let own = sections.program.sections[id];
                let name = store.keep([own.name, SUFFIX.as_bytes()].concat());
                let section = InputSection::synthetic(own.object, name, own.shape.with(elf::SHF_GROUP, false), ALIGN);
                let jump = sections.add(section.with_bytes(code), [], Some(id));
                // The section is empty until the jump is installed below.
                sections.contents.rewrite(jump, &[], []);
                sections.contents.synthetic_symbols.extend([
                    SyntheticSymbol::start_of_code(arch, jump),
                    SyntheticSymbol::function(arch, function.name.clone() + SUFFIX, jump, 0..SIZE),
                ]);
                jump
            });
            if !wanted.contains(&id) {
                sections.contents.rewrite(jump, &[], []);
                function.calls.iter().for_each(|&(index, call)| sections.contents.references[index] = call);
            } else if !sections.contents.is_live(jump) {
                sections.contents.rewrite(jump, code, [reference]);
                for &(index, call) in &function.calls {
                    // An emitted relocation must not name the function, where the call no longer leads.
                    let symbol = if sections.program.options.emit_relocs { 0 } else { call.symbol };
                    sections.contents.references[index] =
                        Reference { target: Target::within(jump, call.target.value), symbol, ..call };
                }
            }
        }
    }
}

/// The target of the instruction that starts `bytes` and lies at `address`, if it is a direct jump.
pub(super) fn destination(arch: Arch, address: u64, bytes: &[u8]) -> Option<u64> {
    arch.decoder().decode(bytes).filter(|jump| jump.flow == Flow::Jump)?.target(address)
}

fn calls_the_start(arch: Arch, reference: &Reference) -> bool {
    matches!(arch.usage_of(reference.kind), Usage::Call | Usage::Near)
        && arch.use_of(reference.kind) == Use::Branch(reference.addend)
        && reference.target.value & !1 == 0
}

/// Whether the core has a jump that changes no register, and that reaches wherever the function may go.
/// `ends` has the last used address of each region, plus one.
fn can_jump(layout: &Layout, function: SectionId, alternatives: &Alternatives, ends: &HashMap<RegionId, u64>) -> bool {
    let (program, address) = (layout.program, layout.addresses.sections[function]);
    let Some(output) = layout.output_of[function].map(|output| layout.addresses.outputs[output]) else { return false };
    let mut start = output.address;
    let mut end = region_at(layout, address).map_or(0, |region| ends[&region]).max(output.end());
    for region in alternatives
        .of(function)
        .iter()
        .filter_map(|&rule| layout.section_map.outputs[layout.plan.rules[rule].output].region)
    {
        (start, end) = (start.min(layout.addresses.regions[region].origin), end.max(ends[&region]));
    }
    let attributes = layout.synthesized.attributes.of(program.sections[function].object);
    // A quarter of the reach is kept in reserve for the holes that later links leave.
    end.saturating_sub(start) < program.arch.abi().jump_reach / 4 * 3 && program.arch.has_long_jump(attributes)
}
