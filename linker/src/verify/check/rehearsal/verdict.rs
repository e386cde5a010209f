//! Weighs the paths of a rehearsal against each other.
//!
//! A guess may be wrong, so one path can acquit the image but not convict it. A fault stands only if every path to
//! `main` has it. If no path gets there, the longest speaks, and only of what it has seen happen.

use firmld_analysis::rehearsal::{Ending, Trace};
use firmld_analysis::report::RehearsalOutcome;

use super::scene::{Fault, Scene};
use super::{accesses, constructors, heap, registers, variables};

/// What the paths so far agree on.
#[derive(Default)]
pub(super) struct Verdict {
    /// How far the best path came.
    pub outcome: RehearsalOutcome,
    /// The faults that every path to `main` has, or else those of the longest path.
    faults: Vec<Fault>,
    /// The fault that has ended a path, with the length of that path.
    fatal: Option<(Fault, u64)>,
    /// Whether a path has ended in another way than that or a hang, and so may be the one that the device takes.
    has_dissent: bool,
    /// The length of the longest path that hangs.
    longest_hang: u64,
}

impl Verdict {
    /// Takes the end of one more path into account.
    pub(super) fn hear(&mut self, scene: &Scene, ending: &Ending, has_main: bool) {
        let (rehearsal, length) = (scene.rehearsal, scene.rehearsal.path_length());
        if self.outcome.reached_main {
            if *ending == Ending::Arrived {
                let found = faults(scene, ending, has_main);
                self.faults.retain(|known| found.iter().any(|fault| fault.is_like(known)));
            }
            return;
        }
        if *ending == Ending::Arrived || length >= self.outcome.instructions {
            self.faults = faults(scene, ending, has_main);
            self.outcome = RehearsalOutcome {
                reached_main: has_main && *ending == Ending::Arrived,
                address: rehearsal.last_pc(),
                reason: reason(ending, has_main).to_owned(),
                instructions: length,
                guesses: rehearsal.guesses() as u64,
            };
        }
        match (accesses::ending(scene, ending), &self.fatal) {
            (None, _) if *ending == Ending::Hung => self.longest_hang = self.longest_hang.max(length),
            (None, _) => self.has_dissent = true,
            (Some(fault), Some((known, _))) => self.has_dissent |= !fault.is_like(known),
            (Some(fault), None) => self.fatal = Some((fault, length)),
        }
    }

    /// Whether there is a fault that a further path could disprove.
    pub(super) fn is_accused(&self) -> bool {
        !self.faults.is_empty() || self.fatal.is_some() && !self.has_dissent
    }

    /// The faults that stand. `is_exhausted` says whether both sides of every guess were tried.
    pub(super) fn into_faults(mut self, trace: &Trace, is_exhausted: bool) -> Vec<Fault> {
        self.faults.retain(|fault| !(fault.is_omission && trace.was_written_on_another_path(fault.address)));
        let mut is_certain = self.outcome.reached_main || self.outcome.guesses == 0 && self.longest_hang != 0;
        if let Some((fatal, length)) = self.fatal.filter(|_| !self.has_dissent) {
            // A path that hangs sooner leads to an error handler. One that hangs later might be the real one.
            is_certain = self.longest_hang < length;
            self.faults.retain(|fault| fault.finding.code != fatal.finding.code);
            self.faults.push(fatal);
        }
        self.faults.iter_mut().for_each(|fault| fault.finding.is_error &= is_certain && is_exhausted);
        self.faults
    }
}

/// All that is wrong where a path has ended, as far as that place allows a judgement.
fn faults(scene: &Scene, ending: &Ending, has_main: bool) -> Vec<Fault> {
    let mut faults = variables::judge(scene);
    // A path that was cut off on its way has yet to do the rest of its work.
    let is_finished = matches!(ending, Ending::Arrived | Ending::Yielded) || !has_main && *ending != Ending::Paused;
    faults.retain(|fault| is_finished || !fault.is_omission);
    faults.extend(registers::stack_in_variables(scene).into_iter().chain(registers::early_use(scene)));
    if is_finished {
        faults.extend(accesses::judge(scene));
    }
    if has_main && *ending == Ending::Arrived {
        faults.extend(constructors::judge(scene).into_iter().chain(heap::judge(scene)));
        for fault in registers::judge(scene) {
            if !faults.iter().any(|known| known.is_like(&fault)) {
                faults.push(fault);
            }
        }
    }
    faults.retain(|fault| !scene.subject.layout.program.options.allows(fault.finding.code));
    faults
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
