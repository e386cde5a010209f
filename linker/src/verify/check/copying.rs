//! `never-copied`, `copy-source` and `copy-alignment`: initial values that do not reach RAM.

use firmld_isa::Machine;
use firmld_isa::arm::Core;
use firmld_isa::instruction::{Data, Operation, Sign};

use super::start_up::{Bound, Loop};
use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::OutputId;
use crate::layout::PlacedOutput;
use crate::layout::memory::{Kind, kind_at};

/// Two views of one memory, such as cached and uncached or secure and non-secure, lie a multiple of this apart.
const ALIAS_STEP: u64 = 1 << 20;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let loaded = || subject.outputs().filter(|&id| layout.shape_of(id).has_bytes());
    for (copy, source) in subject.start_up.copies() {
        let is_copied = |&id: &OutputId| subject.members(id).any(|member| copy.covers(&member.1));
        findings.extend(loaded().filter(is_copied).find_map(|id| wrong_source(subject, copy, source, id)));
        findings.extend(unaligned_source(subject, copy, source));
    }
    // Without any sign of start-up code, this is a part that something else loads.
    if subject.start_up.loops.is_empty() && subject.vector_table.is_none() {
        return;
    }
    let mut run_start: Option<(PlacedOutput, u64)> = None;
    for id in loaded() {
        let placed = layout.addresses.outputs[id];
        // One loop can copy a run of sections that follow each other in both memories.
        let continues = |&(first, end): &(PlacedOutput, u64)| {
            shift(first) == shift(placed) && placed.address.wrapping_sub(end) < 1024
        };
        let first = run_start.filter(continues).map_or(placed, |run| run.0);
        run_start = Some((first, placed.end()));
        if shift(placed) != 0 {
            findings.extend(never_copied(subject, id, first.address));
        }
    }
}

fn shift(placed: PlacedOutput) -> u64 {
    placed.load_address.wrapping_sub(placed.address)
}

fn never_copied(subject: &Subject, id: OutputId, run_start: u64) -> Option<Diagnostic> {
    let (layout, start_up) = (subject.layout, &subject.start_up);
    let placed = layout.addresses.outputs[id];
    let stored = |address: u64| address.wrapping_add(shift(placed));
    let missed: Vec<_> = (subject.members(id))
        .filter(|(member, range)| {
            let is_handled = start_up.copies().any(|(copy, _)| copy.covers(range))
                || start_up.mentions(run_start..range.end)
                || start_up.mentions(stored(run_start)..stored(range.end))
                || (start_up.zeroings().any(|zeroing| zeroing.covers(range)) && !subject.has_values(*member));
            !is_handled && subject.is_referenced(*member)
        })
        .map(|member| member.0)
        .collect();
    let valued = missed.iter().copied().find(|&member| subject.has_values(member));
    let example = valued.or(missed.first().copied())?;
    // The same memory can appear at two addresses, as flash does at 0 on many chips.
    let is_alias = !layout.shape_of(id).is_writable() && kind_at(layout, placed.address) != Some(Kind::Ram);
    // Where a loader has put the code into RAM, it has put the data there too.
    if is_alias || subject.entry_shift().is_some() || subject.is_written_by_host(id) {
        return None;
    }
    let copy = start_up.copies().next().map(|(copy, _)| copy);
    let message =
        format!("nothing copies {} from {:#x} to {:#x}", subject.name(id), placed.load_address, placed.address);
    let consequence = if valued.is_some() { "loses its initial value" } else { "does not start as zeros" };
    let span = Some(layout.plan.outputs[id].span)
        .filter(|span| *span != Default::default())
        .or(copy.map(|copy| copy.limit.span));
    let found = finding(valued.is_some() && copy.is_some(), "never-copied", message)
        .at(span.unwrap_or_default())
        .note(format!("so {} {consequence}", layout.program.describe(example)))
        .help("place it inside the range that start-up copies, copy it too, or mark it (NOLOAD) if it needs no value");
    Some(
        copy.into_iter()
            .fold(found, |found, copy| found.note(format!("start-up copies one range: {}", copy.describe()))),
    )
}

fn wrong_source(subject: &Subject, copy: &Loop, source: Bound, id: OutputId) -> Option<Diagnostic> {
    let placed = subject.layout.addresses.outputs[id];
    let right = copy.range.start.wrapping_add(shift(placed));
    let destination = placed.address.min(copy.range.start)..placed.end();
    let is_known = |address: u64| subject.start_up.may_copy(address, destination.clone());
    if source.value == right || is_known(right) || (is_known(placed.load_address) && shift(placed) != 0) {
        return None;
    }
    let is_in_place = source.value == copy.range.start;
    let is_alias = shift(placed) != 0 && !is_in_place && source.value.abs_diff(right).is_multiple_of(ALIAS_STEP);
    // A loader either moves the image in one piece, with the initial values behind the code, or moves each section.
    let entry_shift = subject.entry_shift();
    if is_alias || entry_shift.is_some_and(|shift| source.value.wrapping_add(shift) == right || is_in_place) {
        return None;
    }
    let name = subject.name(id);
    let read_from = source.value.wrapping_add(placed.address.wrapping_sub(copy.range.start));
    // Start-up code that is shared with RAM builds may skip the copy when it runs, and a loader may leave the values
    // anywhere.
    let is_certain = shift(placed) != 0 && entry_shift.is_none();
    let found = finding(is_certain, "copy-source", format!("start-up copies {name} from the wrong address"))
        .labelled(source.span, format!("{} is {:#x}", source.name, source.value))
        .note(format!("{name} is stored at {:#x}, and is read from {read_from:#x}", placed.load_address));
    Some(found.help(match placed.address <= copy.range.start {
        true => format!("set {} = LOADADDR({name})", source.name),
        false => format!("give {name} the same padding in both memories, with ALIGN_WITH_INPUT or by aligning the end of the section before it"),
    }))
}

fn unaligned_source(subject: &Subject, copy: &Loop, source: Bound) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    if copy.range.is_empty() || source.value.is_multiple_of(4) {
        return None;
    }
    let user = &program.sections[source.user];
    let calls_memcpy = (layout.contents.references_of(source.user).iter()).any(|reference| {
        let name = program.name_of(user.object, reference.symbol);
        name.ends_with(b"memcpy") || name.ends_with(b"memmove")
    });
    // The code may hold data, so an instruction is tried at every halfword.
    let mut byte_loads = (0..user.bytes.len()).step_by(2).filter_map(|at| {
        let found = program.arch.decoder().decode(&user.bytes[at..])?;
        if let Operation::Load(Data::One(_, 1, sign), _) = found.operation { Some((found.length, sign)) } else { None }
    });
    let may_work = match program.arch.machine {
        // Only the cores without Thumb-2 fault on every unaligned load.
        Machine::Arm => {
            Core::of(&layout.synthesized.attributes.merged).has_thumb2()
                || byte_loads.any(|load| load == (2, Sign::Unsigned))
        }
        Machine::RiscV => byte_loads.any(|(length, _)| length == 4),
    };
    (!calls_memcpy && !may_work).then(|| {
        finding(
            false,
            "copy-alignment",
            format!("{} is not aligned to a word, and copying words from it faults on this core", source.name),
        )
        .labelled(source.span, format!("this is {:#x}", source.value))
        .help("write ALIGN(4) after the colon of the section that is copied")
    })
}
