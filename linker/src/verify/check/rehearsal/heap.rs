//! `heap-overlap`: a heap that starts among the variables.
//!
//! No allocator runs before `main`, so only its name shows which of the script's symbols starts the heap.

use firmld_boards::conventions::HEAP_START_SYMBOLS;

use super::scene::{Fault, Scene};
use crate::verify::check::finding;

/// The bytes that the first allocation is taken to need.
const FIRST_BLOCK: u64 = 16;

pub(super) fn judge(scene: &Scene) -> Option<Fault> {
    let (subject, layout, program) = (scene.subject, scene.subject.layout, scene.subject.layout.program);
    HEAP_START_SYMBOLS.split(' ').find_map(|name| {
        let slot = program.symbols[program.symbols.find(name)?].slot?;
        let start = layout.addresses.slots[slot]?.address();
        let is_variable = |&address: &u64| {
            subject
                .member_at(address)
                .is_some_and(|(id, _)| program.sections[id].shape.is_writable() && subject.is_referenced(id))
        };
        let address = (start..start.checked_add(FIRST_BLOCK)?).step_by(4).find(is_variable)?;
        // Start-up code may use the same name for the end of what it zeroes.
        scene.bounds().within(start..=start).find(|bound| bound.slot == Some(slot) && !bound.is_spent)?;
        let message = format!("the heap starts at {name}, and overwrites {}", subject.describe_address(address).0);
        let found = finding(false, "heap-overlap", message)
            .labelled(subject.assignment_of(slot), format!("this is {start:#x}"));
        Some(Fault::new(
            start,
            found.help(format!("assign {name} after {}", subject.name(subject.outputs_at(address).next()?))),
        ))
    })
}
