//! Runs the image from reset to `main`, and judges the state of the machine there.
//!
//! `firmld_analysis::rehearsal` follows one path at a time, and guesses where the code depends on the hardware. The first
//! path that arrives with no fault ends the rehearsal, which is the usual case. Otherwise the other side of every guess
//! is tried, and `verdict.rs` weighs the paths.
//!
//! A program that has no `main` is followed until its variables are initialised, or as far as it goes. So is
//! a kernel that starts `main` from an exception handler.

mod accesses;
mod bounds;
mod constructors;
mod device;
mod heap;
mod registers;
mod scene;
pub(super) mod unpacked;
mod variables;
mod verdict;

use firmld_analysis::rehearsal::{Device, Ending, Rehearsal};
use firmld_analysis::report::RehearsalOutcome;

use self::scene::{Fault, Scene};
use self::verdict::Verdict;
use super::{Findings, Subject};

/// The instructions that a path may take, and that all may take while none has shown a fault.
const BUDGET: u64 = 100_000;
/// The same for a program without `main`, which may well be running its own work by then.
const BUDGET_WITHOUT_MAIN: u64 = 16_000;
/// After so many instructions such a program is first looked at.
const FIRST_LOOK: u64 = 250;
/// The instructions that may go into clearing an image of a fault, and the paths.
const BUDGET_OF_APPEAL: u64 = 2_000_000;
const MOST_PATHS: usize = 500;

pub(super) fn check(subject: &Subject, findings: &mut Findings) -> Option<RehearsalOutcome> {
    let (layout, options) = (subject.layout, subject.layout.program.options);
    let main = layout.symbol_named("main").map(|main| main & !1);
    // A module has no start-up code, and neither has an image that a loader enters at `main`.
    let device = device::describe(subject).filter(|_| !options.pie)?;
    if subject.any_vector_table.is_none() && main == Some(device.entry & !1) {
        return None;
    }
    let mut rehearsal = Rehearsal::new(&device);
    let (mut outcome, mut faults) = try_paths(subject, &mut rehearsal, main);
    // A core with no vector table starts at a fixed address, and never reads the ELF's entry point. So where the first
    // code of the image runs into the entry point, that code is part of start-up.
    let first = device::first_code(subject).filter(|&first| first != device.entry && !faults.is_empty());
    if let Some(earlier) = first.map(|entry| Device { entry, ..device.clone() }) {
        let mut rehearsal = Rehearsal::new(&earlier);
        let result = try_paths(subject, &mut rehearsal, main);
        if rehearsal.trace().blocks.iter().any(|block| block.contains(&device.entry)) {
            (outcome, faults) = result;
        }
    }
    findings.extend(faults.into_iter().map(|fault| fault.into_finding(subject)));
    Some(outcome)
}

/// Follows paths until one acquits the image, or none is left, or the budget is spent.
fn try_paths(subject: &Subject, rehearsal: &mut Rehearsal, main: Option<u64>) -> (RehearsalOutcome, Vec<Fault>) {
    let mut verdict = Verdict::default();
    let mut is_exhausted = false;
    for _ in 0..MOST_PATHS {
        let ending = follow(subject, rehearsal, main);
        verdict.hear(&Scene::new(subject, rehearsal), &ending, main.is_some());
        if !verdict.is_accused() && matches!(ending, Ending::Arrived | Ending::Yielded) {
            break;
        }
        let usual = if main.is_some() { BUDGET } else { BUDGET_WITHOUT_MAIN };
        is_exhausted = !rehearsal.backtrack(ending != Ending::Arrived);
        if is_exhausted || rehearsal.instructions() >= if verdict.is_accused() { BUDGET_OF_APPEAL } else { usual } {
            break;
        }
    }
    (verdict.outcome.clone(), verdict.into_faults(rehearsal.trace(), is_exhausted))
}

/// Follows the current path to its end. Without a `main`, it has arrived once its variables are initialised.
fn follow(subject: &Subject, rehearsal: &mut Rehearsal, main: Option<u64>) -> Ending {
    if main.is_some() {
        return rehearsal.run(main, BUDGET);
    }
    let mut length = FIRST_LOOK;
    loop {
        let ending = rehearsal.run(None, length);
        let is_faulty = matches!(ending, Ending::LeftThumb(_) | Ending::RanUncopiedCode | Ending::RanAway(_));
        if !is_faulty && variables::are_initialised(&Scene::new(subject, rehearsal)) {
            return Ending::Arrived;
        }
        if ending != Ending::Paused || rehearsal.path_length() >= BUDGET_WITHOUT_MAIN {
            return ending;
        }
        length = rehearsal.path_length();
    }
}
