//! Runs the image from reset to `main`, and judges the state of the machine there.
//!
//! `firmld_analysis::rehearsal` follows one path at a time, and guesses where the code depends on the hardware. A guess
//! may be wrong, so one path can acquit the image but not convict it. The first path that arrives with no fault ends
//! the rehearsal, which is the usual case. Otherwise the other side of every guess is tried, and only what is wrong on
//! all paths is reported.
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
mod variables;

use firmld_analysis::rehearsal::{Ending, Rehearsal};
use firmld_analysis::report::RehearsalOutcome;

use self::scene::{Fault, Scene};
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

/// What the paths so far agree on.
#[derive(Default)]
struct Verdict {
    /// The faults that every path to `main` has. Without a `main`, those of the longest path.
    at_goal: Option<Vec<Fault>>,
    /// The fault that ends every other path, with the length of the shortest.
    fatal: Option<(Fault, u64)>,
    /// Whether a path has ended in another way, and so may be the one that the device takes.
    has_dissent: bool,
    /// The length of the longest path that hangs. A shorter one than a faulty one only leads to an error handler.
    longest_hang: u64,
    /// How far the best path came.
    outcome: RehearsalOutcome,
}

pub(super) fn check(subject: &Subject, findings: &mut Findings) -> Option<RehearsalOutcome> {
    let (layout, options) = (subject.layout, subject.layout.program.options);
    let main = layout.symbol_named("main").map(|main| main & !1);
    // A module has no start-up code, and neither has an image that a loader enters at `main`.
    let device = device::describe(subject).filter(|_| !options.pie)?;
    if subject.any_vector_table.is_none() && main == Some(device.entry & !1) {
        return None;
    }
    let (mut rehearsal, mut verdict) = (Rehearsal::new(&device), Verdict::default());
    let mut is_exhausted = false;
    for _ in 0..MOST_PATHS {
        let ending = follow(subject, &mut rehearsal, main);
        verdict.hear(&Scene::new(subject, &rehearsal), &ending, main.is_some());
        let is_acquitted = verdict.at_goal.as_ref().is_some_and(Vec::is_empty);
        if is_acquitted && matches!(ending, Ending::Arrived | Ending::Yielded) {
            return Some(verdict.outcome);
        }
        let is_accused = verdict.at_goal.as_ref().is_some_and(|faults| !faults.is_empty())
            || verdict.fatal.is_some() && !verdict.has_dissent;
        let budget = if is_accused {
            BUDGET_OF_APPEAL
        } else if main.is_some() {
            BUDGET
        } else {
            BUDGET_WITHOUT_MAIN
        };
        is_exhausted = !rehearsal.backtrack(ending != Ending::Arrived);
        if is_exhausted || rehearsal.instructions() >= budget {
            break;
        }
    }
    let Verdict { at_goal, fatal, has_dissent, longest_hang, outcome } = verdict;
    let fatal =
        fatal.filter(|fatal| !outcome.reached_main && !has_dissent && longest_hang < fatal.1).map(|fatal| fatal.0);
    let is_disproved =
        |fault: &Fault| fault.is_omission && rehearsal.trace().was_written_on_another_path(fault.address);
    let is_certain =
        is_exhausted && (outcome.reached_main || fatal.is_some() || outcome.guesses == 0 && longest_hang != 0);
    let faults = if fatal.is_some() { Vec::from_iter(fatal) } else { at_goal.unwrap_or_default() };
    for fault in faults.into_iter().filter(|fault| !is_disproved(fault)) {
        let finding = fault.into_finding(subject);
        findings.push(if is_certain { finding } else { finding.lenient() });
    }
    Some(outcome)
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

impl Verdict {
    fn hear(&mut self, scene: &Scene, ending: &Ending, has_main: bool) {
        let (rehearsal, length) = (scene.rehearsal, scene.rehearsal.path_length());
        let had_reached_main = self.outcome.reached_main;
        let is_best = !self.outcome.reached_main && (*ending == Ending::Arrived || length >= self.outcome.instructions);
        if is_best {
            self.outcome = RehearsalOutcome {
                reached_main: has_main && *ending == Ending::Arrived,
                address: rehearsal.last_pc(),
                reason: reason(ending, has_main).to_owned(),
                instructions: length,
                guesses: rehearsal.guesses() as u64,
            };
        }
        let is_same =
            |one: &Fault, other: &Fault| (one.finding.code, one.address) == (other.finding.code, other.address);
        if *ending == Ending::Arrived || is_best && (!has_main || *ending == Ending::Yielded) {
            let mut faults: Vec<_> = registers::early_use(scene).chain(accesses::judge(scene)).collect();
            // A path that was cut off may be in the middle of a loop.
            if *ending != Ending::Paused {
                faults.extend(variables::judge(scene));
            }
            if self.outcome.reached_main {
                faults.extend(constructors::judge(scene).into_iter().chain(heap::judge(scene)));
                for fault in registers::judge(scene) {
                    if !faults.iter().any(|known| is_same(known, &fault)) {
                        faults.push(fault);
                    }
                }
            }
            faults.retain(|fault| !scene.subject.layout.program.options.allows(fault.finding.code));
            match self.at_goal.as_mut().filter(|_| had_reached_main) {
                Some(common) => common.retain(|known| faults.iter().any(|fault| is_same(known, fault))),
                None => self.at_goal = Some(faults),
            }
        }
        match (accesses::ending(scene, ending), &mut self.fatal) {
            (None, _) if *ending == Ending::Hung => self.longest_hang = self.longest_hang.max(length),
            (None, _) => self.has_dissent = true,
            (Some(fault), Some((known, _))) => self.has_dissent |= !is_same(known, &fault),
            (Some(fault), None) => self.fatal = Some((fault, length)),
        }
    }
}

fn reason(ending: &Ending, has_main: bool) -> &'static str {
    match ending {
        Ending::Arrived if has_main => "it calls main",
        Ending::Arrived => "its variables are initialised",
        Ending::Paused => "it has run for too long",
        Ending::Yielded => "it leaves the rest to an exception handler",
        Ending::Hung => "it waits or stops",
        Ending::Lost => "it jumps to an address that is unknown or outside the image",
        Ending::UnknownInstruction => "it meets an instruction that is not modelled",
        Ending::LeftThumb(_) | Ending::RanUncopiedCode | Ending::RanAway(_) => "it faults",
    }
}
