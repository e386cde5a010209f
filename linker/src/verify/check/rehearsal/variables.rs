//! `never-copied`, `copy-source` and `never-zeroed`: variables that do not hold their initial values.
//!
//! Start-up may assign to a variable after it has initialised it, as a constructor does, so a value that differs from
//! the image's proves nothing by itself. What counts is the last write to each byte. There is a fault if there was
//! none, or if the value is wrong and the write was not meant for that variable: a loop that ran on from another
//! section, or a copy from another place than the section's load address.

use std::ops::Range;

use firmld_analysis::rehearsal::{Origin, Write};
use firmld_boards::conventions::{ZEROED_PATTERNS, ZEROED_SECTIONS};

use super::scene::{Fault, Scene};
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::{is_in_family, text};
use crate::layout::PlacedOutput;
use crate::layout::memory::region_at;
use crate::verify::check::dropped_values::is_meant_to_keep;
use crate::verify::check::loader::ALIAS_STEP;
use crate::verify::check::{Subject, finding};

/// One loop may initialise sections that lie closer together than this.
const NEAR: u64 = 1024;

/// A byte of a variable that is not as it should be.
struct Suspect<'w> {
    output: OutputId,
    member: SectionId,
    /// From that byte to the end of the bytes that share its fate.
    range: Range<u64>,
    /// The last write to it.
    write: Option<&'w Write>,
    /// The addresses around it that a loop of its own could cover.
    room: Range<u64>,
}

/// The faults, at most one of a kind for each stretch of memory.
pub(super) fn judge(scene: &Scene) -> Vec<Fault> {
    let (mut faults, mut judged) = (Vec::new(), Vec::new());
    for suspect in suspects(scene) {
        let stretch = (suspect.room.start, initial_bytes(scene.subject, suspect.output).is_empty());
        if judged.contains(&stretch) || may_yet_be_initialised(scene, &suspect) {
            continue;
        }
        let fault = match suspect.write {
            None => omission(scene, &suspect),
            Some(write) => Some(wrong_write(scene, &suspect, write)),
        };
        judged.extend(fault.is_some().then_some(stretch));
        faults.extend(fault);
    }
    faults
}

/// Whether code that has yet to run is given what it needs to initialise a variable.
fn may_yet_be_initialised(scene: &Scene, Suspect { output, member, range, room, .. }: &Suspect) -> bool {
    let (subject, layout, bounds) = (scene.subject, scene.subject.layout, scene.bounds());
    let has_bytes = !initial_bytes(subject, *output).is_empty();
    let needs_no_source = !subject.has_values(*member) || layout.packed == Some(*output);
    has_bytes && bounds.may_copy(layout, range, room, shift(layout.addresses.outputs[*output]))
        || needs_no_source && bounds.may_enclose(range, room)
}

/// Whether nothing is left for any code to initialise.
pub(super) fn are_initialised(scene: &Scene) -> bool {
    suspects(scene).is_empty()
}

/// Whether an address lies in a variable that code uses and that has an initial value.
pub(super) fn is_variable_at(subject: &Subject, address: u64) -> bool {
    subject.outputs_at(address).filter(|&output| subject.layout.shape_of(output).is_writable()).any(|output| {
        let mut members = subject.members(output).filter(|member| member.1.contains(&address));
        members.any(|(member, _)| expects_values(subject, output, member) && subject.is_referenced(member))
    })
}

fn suspects<'s>(scene: &Scene<'s, '_>) -> Vec<Suspect<'s>> {
    let (subject, layout) = (scene.subject, scene.subject.layout);
    let placed = &layout.addresses.outputs;
    let holds_variables = |&id: &OutputId| {
        let shape = layout.shape_of(id);
        // The thread-local sections are a template, which each thread may copy from flash.
        !shape.is_thread_local() && (shape.is_writable() || subject.is_copied(id))
    };
    let mut outputs: Vec<_> = subject.outputs().filter(holds_variables).collect();
    outputs.sort_by_key(|&id| placed[id].address);
    let mut suspects = Vec::new();
    for run in outputs.chunk_by(|&one, &next| placed[next].address.saturating_sub(placed[one].end()) < NEAR) {
        let whole = placed[run[0]].address..run.iter().map(|&id| placed[id].end()).max().unwrap_or(0);
        for (piece, write) in scene.rehearsal.trace().last_writes(whole.clone()) {
            // A loop may cover a whole region that nothing has touched.
            let region =
                region_at(layout, piece.start).map(|id| layout.addresses.regions[id]).filter(|_| piece == whole);
            let room =
                region.map_or(piece.clone(), |region| region.origin..region.origin.saturating_add(region.length));
            for &output in run.iter().filter(|&&id| placed[id].address < piece.end && piece.start < placed[id].end()) {
                if is_above_suspicion(scene, output, write) {
                    continue;
                }
                for (member, range) in subject.members(output) {
                    let range = range.start.max(piece.start)..range.end.min(piece.end);
                    if !range.is_empty()
                        && (expects_values(subject, output, member) || is_in_zeroed_bank(scene, output, member))
                        && let Some(start) = first_wrong_byte(scene, output, range.clone(), write)
                        && subject.is_referenced(member)
                        // Overlays take turns at their addresses.
                        && subject.outputs_at(start).count() == 1
                    {
                        suspects.push(Suspect { output, member, range: start..range.end, write, room: room.clone() });
                    }
                }
            }
        }
    }
    suspects
}

fn shift(placed: PlacedOutput) -> u64 {
    placed.load_address.wrapping_sub(placed.address)
}

/// The initial bytes of an output section. There are none if it is to hold zeros.
fn initial_bytes<'a>(subject: &Subject<'a>, output: OutputId) -> &'a [u8] {
    if subject.layout.packed == Some(output) { &subject.image.unpacked } else { &subject.image.sections[output] }
}

/// Whether the kind of the last write to a section's bytes is enough to trust them.
fn is_above_suspicion(scene: &Scene, output: OutputId, write: Option<&Write>) -> bool {
    let (subject, placed) = (scene.subject, scene.subject.layout.addresses.outputs[output]);
    let has_bytes = !initial_bytes(subject, output).is_empty();
    let Some(write) = write else { return has_bytes && !subject.is_copied(output) };
    let comes_from_outside = write.is_loop && (write.range.start < placed.address || placed.end() < write.range.end);
    match write.origin {
        Origin::Zeros => !has_bytes || !comes_from_outside,
        Origin::Copied(_) if subject.layout.packed == Some(output) => true,
        Origin::Copied(distance) if has_bytes && distance == shift(placed) => true,
        Origin::Copied(_) if comes_from_outside => false,
        Origin::Copied(_) => {
            let is_right = |earlier: &Write| {
                earlier.origin == Origin::Copied(shift(placed)) && earlier.range.contains(&write.range.start)
            };
            let was_initialised =
                !subject.is_copied(output) && shift(placed) == 0 && write.range.start != placed.address;
            !has_bytes || was_initialised || scene.rehearsal.trace().writes.iter().any(is_right)
        }
        Origin::Computed | Origin::Unseen => true,
    }
}

/// Whether an input section is meant to start with known values.
fn expects_values(subject: &Subject, output: OutputId, member: SectionId) -> bool {
    let (layout, found) = (subject.layout, subject.matches.sections.get(member));
    let section = &layout.program.sections[member];
    if section.shape.has_bytes() {
        return !initial_bytes(subject, output).is_empty();
    }
    let rule = found.and_then(|found| Some((layout.plan.rules[found.rule?].pattern?, usize::from(found.pattern))));
    let is_gathered = rule.is_none_or(|(rule, pattern)| {
        rule.file == "*"
            && rule.patterns.get(pattern).is_some_and(|own| ZEROED_PATTERNS.split(' ').any(|glob| glob == own.glob))
    });
    is_gathered && has_zeroed_name(subject, member)
}

fn has_zeroed_name(subject: &Subject, member: SectionId) -> bool {
    let name = subject.layout.program.sections[member].name;
    ZEROED_SECTIONS.split(' ').any(|family| is_in_family(name, &[family.as_bytes()]))
}

/// A rule may pick `.bss.NAME` to spare it from zeroing, or to put it into another bank. It is the second if it has an
/// output section to itself, and start-up has set about zeroing that.
fn is_in_zeroed_bank(scene: &Scene, output: OutputId, member: SectionId) -> bool {
    let (subject, placed) = (scene.subject, scene.subject.layout.addresses.outputs[output]);
    let is_zeroing = |write: &Write| {
        write.origin == Origin::Zeros
            && (placed.address..placed.end()).contains(&write.range.start)
            && scene.bounds().last_used(write.range.start..=write.range.start).is_some()
    };
    has_zeroed_name(subject, member)
        && !is_meant_to_keep(subject.layout.program.sections[member].name)
        && scene.rehearsal.trace().writes.iter().any(is_zeroing)
        && !subject.members(output).any(|(other, _)| expects_values(subject, output, other))
}

fn first_wrong_byte(scene: &Scene, output: OutputId, mut range: Range<u64>, write: Option<&Write>) -> Option<u64> {
    let placed = scene.subject.layout.addresses.outputs[output];
    let bytes = initial_bytes(scene.subject, output);
    let expected = |address: u64| bytes.get((address - placed.address) as usize).map_or(0, |&byte| u64::from(byte));
    let found = |address| scene.rehearsal.memory().read(address, 1).get();
    match write.map(|write| write.origin) {
        // A stack may lie among the variables, and its stores are not traced.
        None => range.find(|&address| found(address).is_none()),
        Some(Origin::Copied(distance)) => {
            let may_be_alias = distance != 0 && distance.wrapping_sub(shift(placed)).is_multiple_of(ALIAS_STEP);
            // What comes from a peripheral or from other RAM is unknown, and is no failed copy from flash.
            let moved = shift(placed).wrapping_sub(scene.subject.entry_shift().unwrap_or(0));
            let is_near = distance == 0
                || [shift(placed), moved]
                    .iter()
                    .any(|right| (distance.wrapping_sub(*right) as i64).unsigned_abs() < ALIAS_STEP);
            let is_unknown_wrong = !may_be_alias && (is_near || bytes.is_empty());
            range.find(|&address| found(address).map_or(is_unknown_wrong, |byte| byte != expected(address)))
        }
        Some(_) => range.find(|&address| expected(address) != 0),
    }
}

/// The loop of a kind that ends nearest below an address, or else any of that kind.
fn nearest_loop<'s>(scene: &Scene<'s, '_>, address: u64, copies: bool) -> Option<&'s Write> {
    let is_of_kind = |write: &&Write| match write.origin {
        Origin::Copied(_) => copies,
        Origin::Zeros => !copies,
        Origin::Computed | Origin::Unseen => false,
    };
    let is_in_section = |write: &&Write| scene.subject.outputs_at(write.range.start).next().is_some();
    let writes = scene.rehearsal.trace().writes.iter().filter(is_of_kind).filter(is_in_section);
    writes.min_by_key(|write| (!write.is_loop, address.wrapping_sub(write.range.end)))
}

/// Nothing has written a variable.
fn omission(scene: &Scene, Suspect { output, member, range, room, .. }: &Suspect) -> Option<Fault> {
    let (subject, layout, bounds) = (scene.subject, scene.subject.layout, scene.bounds());
    let (placed, has_bytes) = (layout.addresses.outputs[*output], !initial_bytes(subject, *output).is_empty());
    let has_values = subject.has_values(*member);
    // A section of its own, which holds only zeros and which start-up assigns to or another core shares, is initialised by hand.
    let is_assigned = |write: &Write| !write.is_loop && (placed.address..placed.end()).contains(&write.range.start);
    if has_bytes
        && !has_values
        && (scene.rehearsal.trace().writes.iter().any(is_assigned)
            || is_meant_to_keep(layout.plan.outputs[*output].name))
    {
        return None;
    }
    let sweep = nearest_loop(scene, range.start, has_bytes);
    // The bound at which the loop has stopped, even if it has had nothing to do.
    let limit = bounds.last_used(room.start.saturating_sub(3)..=range.start);
    let has_own_bound = bounds.last_used(placed.address..=placed.end() - 1).is_some();
    let is_tried = sweep.is_some_and(|sweep| sweep.is_loop) || has_own_bound || has_bytes && limit.is_some();
    // An image that does none of this work leaves it to a loader, unless the core itself starts it.
    let is_on_its_own = subject.has_no_loader() || has_bytes && subject.any_vector_table.is_some();
    if !is_tried && !is_on_its_own {
        return None;
    }
    let (variable, _) = subject.describe_address(range.start);
    let (name, input) = (subject.name(*output), text(layout.program.sections[*member].name));
    let limit = limit.or_else(|| bounds.last_used(sweep?.range.end..=sweep?.range.end));
    let before = scene.name_of(limit).map(|limit| format!(", before {limit}")).unwrap_or_default();
    let found = if has_bytes {
        let message =
            format!("nothing copies {name} from {:#x} to {:#x}", range.start.wrapping_add(shift(placed)), range.start);
        finding(is_tried && has_values, "never-copied", message)
            .note(format!("so {variable} {}", if has_values { "loses its initial value" } else { "does not start as zeros" }))
            .help(format!("place {input} in the range that is copied{before}, copy it too, or mark it (NOLOAD) if it needs no value"))
    } else {
        finding(is_tried, "never-zeroed", format!("nothing zeroes {variable}"))
            .note(format!("it lies at {:#x}, in {name}", range.start))
            .help(format!("place {input} in the range that is zeroed{before}"))
    };
    let found = sweep.into_iter().fold(found.at(layout.plan.outputs[*output].span), |found, Write { range, .. }| {
        found.note(format!(
            "start-up {} {:#x} to {:#x}",
            if has_bytes { "copies to" } else { "zeroes" },
            range.start,
            range.end
        ))
    });
    let fault = Fault { is_omission: true, ..Fault::new(range.start, scene.blame(found, limit)) };
    Some(fault.showing_loop(sweep, "the loop that misses it is"))
}

/// A loop has left the wrong value in a variable.
fn wrong_write(scene: &Scene, Suspect { output, range, .. }: &Suspect, write: &Write) -> Fault {
    let (subject, layout) = (scene.subject, scene.subject.layout);
    let (placed, name) = (layout.addresses.outputs[*output], subject.name(*output));
    let (variable, _) = subject.describe_address(range.start);
    let (span, Range { start, end }) = (layout.plan.outputs[*output].span, write.range.clone());
    let found = match write.origin {
        Origin::Copied(distance) if !initial_bytes(subject, *output).is_empty() => {
            let source = start.wrapping_add(distance);
            let bound = scene.bounds().last_used(source..=source);
            // Start-up code that is shared with RAM builds, or that a loader has moved, may find the values anywhere.
            let found = finding(subject.is_copied(*output), "copy-source", format!("start-up copies {name} from the wrong address"))
                .note(format!("{name} is stored at {:#x}, and is read from {:#x}", placed.load_address, placed.address.wrapping_add(distance)))
                .note(format!("so {variable} gets a wrong value"))
                .help(match placed.address <= start {
                    true => format!("set {} = LOADADDR({name})", scene.name_of(bound).unwrap_or("the source".to_owned())),
                    false => format!("give {name} the same padding in both memories, with ALIGN_WITH_INPUT or by aligning the end of the section before it"),
                });
            scene.blame(found.at(span), bound)
        }
        origin => {
            let (code, verb) =
                if origin == Origin::Zeros { ("never-copied", "zeroes") } else { ("never-zeroed", "copies over") };
            let found = finding(true, code, format!("start-up {verb} {variable}, which so loses its initial value"))
                .note(format!("it lies at {:#x}, and the loop writes {start:#x} to {end:#x}", range.start))
                .help(format!("move the loop's bound out of {name}, and align it to the size of the loop's stores"));
            scene.blame_value(found.at(span), if start < placed.address { end } else { start })
        }
    };
    Fault::new(range.start, found).showing(write.pc, "the loop is")
}
