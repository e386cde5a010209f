//! Copies an input section to the output, and applies its relocations.
//!
//! A relocation names a *place* P, a symbol whose address is S and an addend A, and its type says which function of
//! those is stored in which bits. The types are defined under "Relocation codes" in AAELF32 and under "Relocations" in
//! the RISC-V psABI. That arithmetic lives in `firmld_isa`, which knows nothing of layouts. This file gives it P, S and
//! A as a `Site`, and answers its rarer questions through `Surroundings`: where the veneer, the GOT or the thread-local
//! block lies, and which `auipc` a `%pcrel_lo` belongs to ("PC-Relative Symbol Addresses" in the psABI).
//!
//! By now every decision has been made: addresses are final, and the layout has chosen the veneers and the relaxed form
//! of each instruction. So nothing here changes a size, and a value that does not fit is an error. A reference's offset
//! counts from before relaxation. References and the ranges that relaxation deletes are both sorted by offset, so one
//! pass over the two translates them.
//!
//! Debug sections have far more relocations, of fewer kinds, and take the faster path in `write/debug_relocations.rs`.

use firmld_isa::arm::gateway;
use firmld_isa::{Fault, Habits, Site, Surroundings, Tags, TargetKind, ThreadBlock};
use object::elf;

use crate::base::diagnostic::{Cause, Diagnostic};
use crate::base::ids::SectionId;
use crate::base::names::{grouped, text};
use crate::layout::Layout;
use crate::load::resolve::gateways::entry_functions;
use crate::model::reference::{Reference, Referent};
use crate::model::synthetic::Gateways;

/// Writes a live section's final bytes.
pub(crate) fn write_section(layout: &Layout, section: SectionId, out: &mut [u8]) -> Result<(), Diagnostic> {
    if let Some(gateways) = layout.program.synthetic.gateways.filter(|gateways| gateways.section == section) {
        return write_gateways(gateways, layout, out);
    }
    let (contents, cuts) = (layout.contents, layout.relaxations.cuts_of(section));
    let input = contents.bodies[section].bytes;
    // Copy the bytes between the ranges that relaxation deleted.
    let (mut from, mut to) = (0, 0);
    for (start, end) in cuts.iter().map(|cut| (cut.start as usize, cut.end as usize)).chain([(input.len(), 0)]) {
        out[to..to + start - from].copy_from_slice(&input[from..start]);
        (from, to) = (end, to + start - from);
    }
    let (mut cuts, mut removed) = (cuts.iter().peekable(), 0);
    for index in contents.indices_of(section) {
        let reference = &contents.references[index];
        while let Some(cut) = cuts.next_if(|cut| cut.end <= reference.offset) {
            removed = cut.total;
        }
        let offset = (reference.offset - removed) as usize;
        let context = Context { layout, section, index, reference };
        let site = context.site(layout.addresses.sections[section].wrapping_add(offset as u64));
        let applied = site.apply(out.get_mut(offset..).unwrap_or_default());
        applied.map_err(|fault| explain(layout, section, reference, fault))?;
    }
    Ok(())
}

/// A reference together with the layout, from which the architecture's questions about it are answered.
#[derive(Clone, Copy)]
struct Context<'l> {
    layout: &'l Layout<'l>,
    section: SectionId,
    index: usize,
    reference: &'l Reference,
}

impl Context<'_> {
    #[inline]
    fn site(self, place: u64) -> Site<Self> {
        let Self { layout, reference, .. } = self;
        let target_kind = match reference.target.referent {
            Referent::Section(_) => TargetKind::InSection,
            Referent::Assigned(_) | Referent::Absolute => TargetKind::Fixed,
            Referent::Missing if reference.target.value == 0 => TargetKind::Absent,
            Referent::Missing | Referent::Undefined(_) => TargetKind::Undefined,
        };
        Site {
            arch: layout.program.arch,
            kind: reference.kind,
            form: layout.relaxations.form(self.index),
            place,
            address: layout.target_address(reference),
            addend: reference.addend,
            target_kind,
            link: self,
        }
    }

    fn site_of(self, section: SectionId, index: usize) -> Site<Self> {
        let reference = &self.layout.contents.references[index];
        Self { section, index, reference, ..self }.site(self.layout.address_in(section, reference.offset.into()))
    }
}

impl Surroundings for Context<'_> {
    fn habits(&self) -> Habits {
        let options = self.layout.program.options;
        Habits {
            replaces_missing_calls: options.dialect.replaces_missing_calls(),
            missing_targets_lie_at_the_place: options.dialect.missing_targets_lie_at_the_place(),
            thumb_bit_is_a_property: options.dialect.thumb_bit_is_a_property(),
            reaches_low_sections_from_zero: options.dialect.reaches_low_sections_from_zero() && !options.pie,
        }
    }

    fn attributes(&self) -> &Tags {
        self.layout.synthesized.attributes.of(self.layout.program.sections[self.section].object)
    }

    fn original(&self) -> &[u8] {
        &self.layout.contents.bodies[self.section].bytes[self.reference.offset as usize..]
    }

    fn is_allocated(&self) -> bool {
        self.layout.is_allocated(self.section)
    }

    fn function(&self) -> Option<u64> {
        let program = self.layout.program;
        let (_, kind) = program.target_in(program.object_of(self.section), self.reference.symbol)?;
        (kind == elf::STT_FUNC).then(|| self.layout.address_of(self.reference.target))
    }

    fn veneer(&self) -> Option<u64> {
        self.layout.veneers.address_for(self.layout, self.index)
    }

    fn got_origin(&self) -> u64 {
        self.layout.got_origin()
    }

    fn static_base(&self) -> u64 {
        self.layout.static_base(self.reference.target)
    }

    fn global_pointer(&self) -> Option<u64> {
        self.layout.relaxations.global_pointer.or_else(|| self.layout.symbol_named("__global_pointer$"))
    }

    fn thread_block(&self) -> Result<ThreadBlock, Fault> {
        self.layout.thread_block()
    }

    fn upper_half(&self) -> Option<Site<Self>> {
        self.layout.contents.upper_half_of(self.reference).map(|(section, index)| self.site_of(section, index))
    }

    fn first_at_place(&self) -> Site<Self> {
        let earlier =
            self.layout.contents.references_of(self.section).partition_point(|r| r.offset < self.reference.offset);
        self.site_of(self.section, self.layout.contents.indices_of(self.section).start + earlier)
    }
}

/// Writes the secure gateway veneers, and points the branch in each at the body of its entry function.
fn write_gateways(gateways: Gateways, layout: &Layout, out: &mut [u8]) -> Result<(), Diagnostic> {
    let (symbols, start) = (&layout.program.symbols, layout.addresses.sections[gateways.section]);
    if let Some(promised) = gateways.promised_start.filter(|&promised| promised != start) {
        let message = format!("the gateways start at {start:#x}, and --in-implib has them at {promised:#x}");
        return Err(Diagnostic::error("gateway", message).help(format!("give {} that address", gateway::SECTION)));
    }
    out.copy_from_slice(layout.contents.bodies[gateways.section].bytes);
    for function in entry_functions(symbols) {
        let entry = function.entry.map(|entry| &symbols[entry]);
        let Some(entry) = entry.filter(|entry| entry.section() == Some(gateways.section)) else { continue };
        let say = |why| format!("the entry function `{}` {why}", text(entry.name));
        let body = layout.symbol(function.body);
        let body = body.ok_or_else(|| Diagnostic::error("discarded-section", say("is discarded")))?;
        // The symbol's value has the Thumb bit, and the branch follows a 4-byte `sg`.
        let branch = entry.value - 1 + 4;
        let distance = layout.program.arch.signed(body.wrapping_sub(start + branch + 4));
        gateway::aim(&mut out[branch as usize..], distance)
            .map_err(|_| Diagnostic::of(Cause::OutOfRange, say("lies more than 16 MiB from its gateway")))?;
    }
    Ok(())
}

#[cold]
fn explain(layout: &Layout, section: SectionId, reference: &Reference, fault: Fault) -> Diagnostic {
    let program = layout.program;
    let name = program.spell(program.name_of_target(section, reference));
    let kind = program.arch.relocation_name(reference.kind);
    let signed = |number: i64| format!("{}{}", if number < 0 { "-" } else { "" }, grouped(number.unsigned_abs()));
    let error = match fault {
        Fault::Range { value, min, max } => {
            let [value, min, max] = [value, min, max].map(signed);
            let mut error = Diagnostic::of(Cause::OutOfRange, format!("`{name}` is out of range of {kind}"))
                .note(format!("the value is {value}, and the field holds {min} to {max}"));
            error.help = program.arch.longer_reach(reference.kind).map(Into::into);
            error
        }
        Fault::Alignment(align) => {
            Diagnostic::of(Cause::OutOfRange, format!("{kind} needs `{name}` aligned to {align} bytes"))
        }
        Fault::Other(why) => Diagnostic::error("bad-relocation", format!("cannot apply {kind} to `{name}`: {why}")),
    };
    let (from, to) = (layout.address_in(section, reference.offset.into()), layout.address_of(reference.target));
    error.note(format!(
        "{} at offset {:#x} refers from {from:#x} to {to:#x}",
        program.describe(section),
        reference.offset
    ))
}

/// For `--emit-relocs`: the relocation type that describes a reference after relaxation, and the reference that holds
/// its target. Returns `None` if relaxation deleted the instruction.
///
/// A `%pcrel_lo` names the label of its `auipc`. Once it is relaxed to a form that needs no `auipc`, it has to name
/// that instruction's target instead.
pub(crate) fn as_written<'l>(layout: &'l Layout, index: usize) -> Option<(elf::RelocationType, &'l Reference)> {
    let (arch, references) = (layout.program.arch, &layout.contents.references);
    let kind = arch.as_written(references[index].kind, layout.relaxations.form(index))?;
    let has_lost_its_label = arch.names_upper_half(references[index].kind) && !arch.names_upper_half(kind);
    let holder = if has_lost_its_label { layout.contents.upper_half_of(&references[index])?.1 } else { index };
    Some((kind, &references[holder]))
}
