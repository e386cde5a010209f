//! Watches a path's backward branches, for loops that can be skipped and loops that never end.

use std::ops::Range;

use firmld_isa::execute::{Cpu, Step};
use firmld_isa::instruction::Instruction;

use super::loops::{self, Executed};
use super::{Ending, Path, Rehearsal, memory};

/// A loop that writes so much of what is not RAM has the wrong bounds.
const RUNAWAY: u64 = 16 << 20;
/// The most instructions in a round of a loop that is skipped.
const LONGEST_ROUND: usize = 64;
/// A loop that ends sooner is not worth recording.
const FEWEST_ROUNDS: u32 = 8;
/// How often a state must recur for the path to count as hung. Guesses may leave a loop that has not changed it.
const HUNG_AFTER: u32 = 4;

/// What is known of the loop that the path may be in.
#[derive(Default)]
pub(super) struct Watch {
    /// The target of the latest backward branch, and how many in a row have gone there.
    head: (u64, u32),
    /// The recorded instructions and rounds.
    pub steps: Vec<Executed>,
    rounds: u32,
    /// An earlier state, how often it has recurred, and the backward branches so far. It is renewed whenever their
    /// number has doubled, so that a cycle of any length is found (Brent's method).
    earlier: Option<(Cpu, memory::Mark)>,
    earlier_loads: usize,
    recurrences: u32,
    branches: u64,
}

impl Rehearsal<'_> {
    /// Notes the state before an instruction of a loop that may be skipped.
    #[cold]
    pub(super) fn record(&mut self, instruction: Instruction) {
        let first = self.system.recording.as_ref().map_or(0, Vec::len);
        self.watch.steps.push(Executed {
            instruction,
            step: Step::Next,
            before: self.path.cpu.clone(),
            accesses: first..first,
        });
        self.system.recording.take_if(|_| self.watch.steps.len() > 3 * LONGEST_ROUND);
    }

    /// A branch has gone backwards. Skips rounds if this is a loop that allows it, and notices if the path hangs.
    pub(super) fn go_round(&mut self) -> Result<(), Ending> {
        let Self { path: Path { cpu, .. }, system, watch, .. } = self;
        watch.branches += 1;
        if watch.earlier.as_ref().is_some_and(|(earlier, mark)| *mark == system.memory.mark() && earlier == cpu) {
            watch.recurrences += 1;
            if watch.recurrences == HUNG_AFTER && !system.forget_polled_variables(watch.earlier_loads) {
                return Err(Ending::Hung);
            }
        } else if watch.branches.is_power_of_two() {
            (watch.earlier, watch.recurrences) = (Some((cpu.clone(), system.memory.mark())), 0);
            watch.earlier_loads = system.trace.loads.len();
        }

        if watch.head.0 != cpu.pc {
            (watch.head, system.recording) = ((cpu.pc, 0), None);
        }
        watch.head.1 += 1;
        watch.rounds += 1;
        if let Some(accesses) = system.recording.take_if(|_| watch.rounds == 3) {
            let Some(written) = loops::skip(cpu, system, &watch.steps, &accesses) else { return Ok(()) };
            watch.head.1 = 0;
            let in_ram = |range: &Range<u64>| range.end.min(written.end).saturating_sub(range.start.max(written.start));
            let mapped = system.device.ram.iter().map(in_ram).fold(0, u64::saturating_add);
            if mapped != 0 && (written.end - written.start).saturating_sub(mapped) > RUNAWAY {
                self.path.last_pc = system.context.pc;
                return Err(Ending::RanAway(written));
            }
        } else if system.recording.is_none() && watch.head.1 >= FEWEST_ROUNDS && watch.head.1.is_power_of_two() {
            // A loop that cannot be skipped is tried less and less often.
            watch.steps.clear();
            (watch.rounds, system.recording) = (0, Some(Vec::new()));
        }
        Ok(())
    }
}
