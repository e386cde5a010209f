//! The proof that a decoder which the linker has put into a runtime's start-up code does its work.

use firmld_analysis::rehearsal::{Ending, Rehearsal};

use super::{BUDGET, Subject, device};

/// Whether the first path arrives at `main` with every byte of `.data` as the plain copy would have left it.
pub(in crate::verify::check) fn holds_initial_values(subject: &Subject) -> bool {
    let (layout, device) = (subject.layout, device::describe(subject));
    let (Some(device), Some(main), Some(data)) = (device, layout.symbol_named("main"), layout.packed) else {
        return false;
    };
    let mut rehearsal = Rehearsal::new(&device);
    let mut expected = subject.image.unpacked.iter().zip(layout.addresses.outputs[data].address..);
    rehearsal.run(Some(main & !1), BUDGET) == Ending::Arrived
        && expected.all(|(&byte, address)| rehearsal.memory().read(address, 1).get() == Some(byte.into()))
}
