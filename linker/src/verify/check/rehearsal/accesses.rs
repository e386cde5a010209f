//! `copy-alignment`, `bad-access` and `split-range`, and the faults that end a path.

use std::ops::Range;

use firmld_analysis::rehearsal::{BadAccess, Ending, Origin, Refusal, Write};
use firmld_isa::Machine;

use super::scene::{Fault, Scene};
use crate::layout::memory::{first_unmapped, region_at};
use crate::verify::check::finding;

/// The faults that the path has gone on from.
pub(super) fn judge(scene: &Scene) -> impl Iterator<Item = Fault> {
    let trace = scene.rehearsal.trace();
    let refused = trace.bad_accesses.iter().filter_map(|access| refused(scene, access));
    refused.chain(trace.writes.iter().filter(|write| write.is_loop).find_map(|write| split(scene, write)))
}

fn refused(scene: &Scene, &BadAccess { pc, address, kind }: &BadAccess) -> Option<Fault> {
    let subject = scene.subject;
    let found = match kind {
        Refusal::Unset(_) => return None,
        // Some chips ignore such a store, and others fault.
        Refusal::Flash => {
            let message = format!(
                "start-up stores to {address:#x}, which is in flash, in {}",
                subject.describe_address(address).0
            );
            let span = subject.outputs_at(address).next().map(|id| subject.layout.plan.outputs[id].span);
            finding(false, "bad-access", message)
                .at(span.unwrap_or_default())
                .help("give variables a region of RAM, with `> RAM AT> FLASH`")
        }
        Refusal::Unaligned => {
            let (is_certain, cores) = match subject.layout.program.arch.machine {
                Machine::Arm => (true, "this core"),
                Machine::RiscV => (false, "most small cores"),
            };
            let is_copy = |write: &Write| matches!(write.origin, Origin::Copied(distance) if write.range.contains(&address) || write.range.contains(&address.wrapping_sub(distance)));
            let code = if scene.rehearsal.trace().writes.iter().any(is_copy) { "copy-alignment" } else { "bad-access" };
            let found = finding(
                is_certain,
                code,
                format!("start-up makes an unaligned access to {address:#x}, which faults on {cores}"),
            );
            let bound = scene.bounds().last_used(address.saturating_sub(8)..=address);
            scene.blame(
                found.help(
                    "write ALIGN(4) after the colon of the section, and `. = ALIGN(4);` before each of its bounds",
                ),
                bound,
            )
        }
    };
    Some(Fault::new(address, found).showing(pc, "the access is"))
}

/// A loop has run from one region to a bound in another, through memory that the chip need not have.
fn split(scene: &Scene, write: &Write) -> Option<Fault> {
    let (layout, Range { start, end }) = (scene.subject.layout, write.range.clone());
    let [first, last] = [start, end - 1].map(|address| region_at(layout, address));
    let gap = first_unmapped(layout, start..end).filter(|_| first.is_some() && last.is_some())?;
    scene.bounds().last_used(end..=end)?;
    let [first, last] = [first?, last?].map(|id| layout.plan.regions[id].name());
    Some(
        runaway(
            scene,
            write.range.clone(),
            &format!("runs from {first} to {last}, through unmapped memory at {gap:#x}"),
        )
        .showing(write.pc, "the loop is"),
    )
}

fn runaway(scene: &Scene, range: Range<u64>, how: &str) -> Fault {
    let bounds = scene.bounds();
    // The end that was never met lies before the start, or less than one store after some address of the range.
    let limit = bounds
        .last_used(range.end..=range.end.saturating_add(64))
        .or_else(|| bounds.last_used(range.start.saturating_add(1)..=range.start.saturating_add(1 << 20)));
    let found = finding(true, "split-range", format!("a range that start-up initialises {how}"))
        .note(format!("the loop starts at {:#x}", range.start))
        .help("assign its end after its start, aligned like its start, and before any section in another region");
    Fault::new(range.start, scene.blame(found, limit))
}

/// The fault with which a path has ended, if it has.
pub(super) fn ending(scene: &Scene, ending: &Ending) -> Option<Fault> {
    let (subject, layout, rehearsal) = (scene.subject, scene.subject.layout, scene.rehearsal);
    let fault = match ending {
        Ending::RanAway(range) => {
            let write = rehearsal.trace().writes.iter().rfind(|write| write.range == *range)?;
            let beyond = first_unmapped(layout, range.clone())?;
            let past_the_end =
                || runaway(scene, range.clone(), &format!("never ends, and runs into unmapped memory at {beyond:#x}"));
            let to_a_bound = scene
                .bounds()
                .last_used(range.end..=range.end.saturating_add(64))
                .map(|bound| Write { range: range.start..bound.value, ..write.clone() });
            return Some(
                to_a_bound
                    .and_then(|write| split(scene, &write))
                    .unwrap_or_else(|| past_the_end().showing(write.pc, "the loop is")),
            );
        }
        Ending::RanUncopiedCode => {
            let address = rehearsal.cpu().pc;
            let output = subject.outputs_at(address).next()?;
            let message = format!(
                "start-up calls {} before anything has copied {} to RAM",
                subject.describe_address(address).0,
                subject.name(output)
            );
            let found = finding(true, "never-copied", message).at(layout.plan.outputs[output].span);
            Fault::new(address, found.help("copy that section first, or leave the function in flash"))
        }
        &Ending::LeftThumb(target) => {
            let found = finding(
                true,
                "thumb-bit",
                format!("start-up jumps to {target:#x}, which lacks the Thumb bit, so the core faults"),
            );
            let source = rehearsal
                .trace()
                .loads
                .last()
                .filter(|&&source| rehearsal.memory().read(source, 4).get() == Some(target));
            let found = source.into_iter().fold(found, |found, &source| {
                let found = found
                    .note(format!("it reads that address from {source:#x}, in {}", subject.describe_address(source).0));
                scene.blame_value(found, source)
            });
            Fault::new(target, found.help("align the bounds of a table of functions, and in assembly put `.thumb_func` before a function's label"))
        }
        Ending::Arrived
        | Ending::Yielded
        | Ending::Paused
        | Ending::Hung
        | Ending::Lost
        | Ending::UnknownInstruction => return None,
    };
    Some(fault.showing(rehearsal.last_pc(), "the jump is"))
}
