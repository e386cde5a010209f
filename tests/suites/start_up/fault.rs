//! The mistakes that turn a valid program into a twin. QEMU decides whether a twin is broken.

use crate::design::{Design, Vectors, pick};
use fastrand::Rng;
use firmld_tests::arch::Arch;

/// A mistake. Some are made in the area with the given role.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The end symbol comes before the section's last rule.
    EarlyEnd(&'static str),
    /// The start symbol comes after its first rule.
    LateStart(&'static str),
    /// The size is given in words where bytes are meant.
    SizeInWords(&'static str),
    /// The loop or the table entry is missing.
    Forgotten(&'static str),
    /// The last rule is missing, so its input is an orphan.
    Orphan(&'static str),
    /// The source is the end of the code, and constants lie there.
    SourceAtEndOfCode(&'static str),
    /// The source is `ADDR` and not `LOADADDR`.
    SourceInRam(&'static str),
    /// `AT>` is missing, so flash does not hold the values.
    NotStoredInFlash(&'static str),
    /// `NOLOAD` drops the values.
    NotLoaded(&'static str),
    /// The values are stored at an odd address, which Armv6-M cannot load words from.
    UnalignedSource,
    ZeroingWipesData,
    ConstructorsNotCalled,
    /// Constructors with a priority lie before the start symbol.
    ConstructorOutsideRange,
    /// They run before the variables are initialised, which undoes their work.
    ConstructorsTooEarly,
    CalledBeforeCopy,
    GlobalPointerNotLoaded,
    StackInVariables,
    UnalignedVectors,
}

impl Fault {
    /// One fault of each kind that a design allows, in a random order.
    pub fn choices(design: &Design, rng: &mut Rng) -> Vec<Self> {
        let all: Vec<_> = design.areas.iter().filter(|area| !area.is_late).collect();
        let copied: Vec<_> = all.iter().copied().filter(|area| area.is_copied).collect();
        let mut faults = vec![Self::StackInVariables];
        faults.extend([Self::EarlyEnd, Self::LateStart, Self::Forgotten].map(|kind| kind(pick(rng, &all).role)));
        let of_copies =
            [Self::Orphan, Self::SourceAtEndOfCode, Self::SourceInRam, Self::NotStoredInFlash, Self::NotLoaded];
        faults.extend(of_copies.map(|kind| kind(pick(rng, &copied).role)));
        let sized = all.iter().filter(|area| design.uses_size_symbol(area));
        faults.extend(rng.choice(sized.collect::<Vec<_>>()).map(|area| Self::SizeInWords(area.role)));
        let conditional = [
            (Self::UnalignedSource, design.arch == Arch::Thumbv6m),
            (Self::ZeroingWipesData, !design.bss_comes_first),
            (Self::ConstructorsNotCalled, design.has_constructors),
            (Self::ConstructorOutsideRange, design.has_constructors),
            (Self::ConstructorsTooEarly, design.has_constructors),
            (Self::CalledBeforeCopy, design.function_in_ram().is_some()),
            (Self::GlobalPointerNotLoaded, design.has_global_pointer),
            (Self::UnalignedVectors, design.vectors != Vectors::Unchanged),
        ];
        faults.extend(conditional.iter().filter(|(_, is_possible)| *is_possible).map(|(fault, _)| fault));
        rng.shuffle(&mut faults);
        faults
    }
}
