//! The incumbents' own faults that a generated link can meet, each known by its trace in their image.

use crate::image::{Image, Section};
use crate::linker::Dialect;

/// No generated thread block is this large.
const LARGEST_THREAD_BLOCK: u64 = 0x1_0000;

/// Whether the incumbent's image shows a fault that accounts for firmld's different one, or for its refusal.
pub fn explain(dialect: Dialect, script: &str, theirs: &Image, ours: Result<&Image, &str>) -> bool {
    match (dialect, ours) {
        (Dialect::Gnu, Ok(_)) => breaks_the_thread_block(theirs),
        (Dialect::Gnu, Err(_)) => false,
        (Dialect::Lld, Ok(ours)) => {
            splits_the_overlay(theirs)
                || takes_minus_one_for_the_end(theirs, ours)
                || forgets_a_load_address(script, theirs, ours)
        }
        (Dialect::Lld, Err(message)) => {
            message.contains("error[overlap]") && (splits_the_overlay(theirs) || overwrites_thread_data(theirs))
        }
    }
}

fn named<'i>(image: &'i Image, prefix: &'i str) -> impl Iterator<Item = &'i Section> {
    image.sections.iter().filter(move |section| section.name.starts_with(prefix))
}

/// Thread-local orphans put zeros ahead of initial values, or the two into different memories.
fn breaks_the_thread_block(image: &Image) -> bool {
    let is_apart = |zeros: &Section, values: &Section| {
        zeros.address.checked_sub(values.address).is_none_or(|distance| distance > LARGEST_THREAD_BLOCK)
            || zeros.address < values.address + values.size
    };
    named(image, ".tbss").any(|zeros| named(image, ".tdata").any(|values| is_apart(zeros, values)))
}

/// An orphan stands between the members of the overlay, and so shares their addresses.
fn splits_the_overlay(image: &Image) -> bool {
    let position = |name| image.sections.iter().position(|section| section.name == name);
    position(".bank1").zip(position(".bank2")).is_some_and(|(first, last)| last > first + 1)
}

/// lld's search for overlaps passes over thread-local sections.
fn overwrites_thread_data(image: &Image) -> bool {
    let stored = |section: &Section| section.load_address.map(|start| start..start + section.size);
    named(image, ".tdata").any(|values| {
        let others = image.sections.iter().filter(|other| other.name != values.name).filter_map(stored);
        stored(values).is_some_and(|own| others.into_iter().any(|other| own.start < other.end && other.start < own.end))
    })
}

/// After `.tbss` or an overlay, `.` can be before the last section. lld reads an offset of -1 as its end.
fn takes_minus_one_for_the_end(theirs: &Image, ours: &Image) -> bool {
    theirs.sections.iter().filter(|section| section.is_allocated).any(|last| {
        let mut at_end = theirs.symbols.iter().filter(|symbol| symbol.value == last.address + last.size);
        at_end.any(|symbol| ours.symbols.iter().any(|own| own.name == symbol.name && own.value + 1 == last.address))
    })
}

/// Data commands are written after an empty segment is dropped, so to them its section is stored where it runs.
fn forgets_a_load_address(script: &str, theirs: &Image, ours: &Image) -> bool {
    let commands = script.split("LONG(").skip(1).filter_map(|rest| rest.split([';', '}']).next());
    let mut asked =
        commands.flat_map(|command| command.split("LOADADDR(").skip(1)).filter_map(|rest| rest.split(')').next());
    asked.any(|name| theirs.section(name).is_ok_and(|section| section.size == 0))
        && ours.differences(theirs, &[]).iter().all(|difference| difference.starts_with("bytes "))
}
