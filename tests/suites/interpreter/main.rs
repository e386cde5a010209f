//! Compares the interpreter with QEMU on random sequences of instructions.
//!
//! Each seed gives one image for each core, with a few hundred sequences. A sequence loads its registers and flags from
//! memory and stores them at its end, so memory is all that has to be compared. `FIRMLD_SEEDS` chooses the seeds.

mod cores;
mod grammar;
mod run;

use anyhow::{Context, Result, ensure};
use cores::{Core, STACK};
use fastrand::Rng;
use firmld_isa::execute::Value;
use firmld_tests::folder::Folder;
use firmld_tests::{run_trials, seeds, trial};
use grammar::Grammar;
use run::{Memory, agree, run};
use std::collections::HashMap;
use std::ops::Range;
use std::process::ExitCode;

const SEQUENCES: usize = 400;
/// Few enough that most results are still there at the end.
const ITEMS: usize = 6;

fn main() -> Result<ExitCode> {
    let seeds = seeds(0..2)?;
    let trials = cores::all().map(|core| {
        let mut seeds = seeds.clone();
        trial(core.name, move || seeds.try_for_each(|seed| compare(core, seed).with_context(|| format!("seed {seed}"))))
    });
    Ok(run_trials(trials.into()))
}

/// Of the bytes that QEMU changed, how many there are and how many the interpreter knew.
#[derive(Default)]
struct Tally {
    changed: usize,
    known: usize,
}

fn compare(core: Core, seed: u64) -> Result<()> {
    let (folder, rng, size) = (Folder::new()?, &mut Rng::with_seed(seed), core.state_size());
    let mut grammar = Grammar::new(core.grammars);
    let sequences: Vec<_> = (0..SEQUENCES).map(|_| sequence(core, &mut grammar, rng)).collect();
    let framed = |(n, text)| format!("call read_state\nfrom{n}: begin\n{text}end\nto{n}: call write_state\n");
    let program: String = sequences.iter().enumerate().map(framed).collect();
    let word = core.word_size();
    let before: Vec<_> =
        (0..SEQUENCES * size / word).flat_map(|_| number(core, rng).to_le_bytes().into_iter().take(word)).collect();

    let mut image = core.build(&folder, &program, false)?;
    let after = core.emulate(&folder, &before)?;
    ensure!(after.len() == before.len(), "QEMU faults in\n{}", sequences[after.len() / size]);
    if !core.arch.is_arm() {
        image = core.build(&folder, &program, true)?;
    }
    let code = image.sections.iter().find(|section| section.name == ".text").context("there is no code")?;
    let labels: HashMap<_, _> = image.symbols.iter().map(|symbol| (&symbol.name, symbol.value)).collect();

    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    for (n, (before, after)) in before.chunks(size).zip(after.chunks(size)).enumerate() {
        let range = labels[&format!("from{n}")]..labels[&format!("to{n}")];
        let memory = Memory { core, code, state: Vec::new() };
        if let Err(error) = check(memory, range, [before, after], &mut tally, rng) {
            failures.push(format!("sequence {n}: {error:#}\n{}", sequences[n]));
        }
    }
    ensure!(failures.is_empty(), "{} sequences differ\n{}", failures.len(), failures[..failures.len().min(5)].concat());
    // To know nothing is never wrong. The sequences do read some things that are not modelled, such as the Q flag.
    let Tally { changed, known } = tally;
    ensure!(known * 100 > changed * 70, "only {known} of {changed} changed bytes are known");
    Ok(())
}

/// Runs a sequence on a known state, and then on states of which more and more is hidden.
fn check(mut memory: Memory, code: Range<u64>, states: [&[u8]; 2], tally: &mut Tally, rng: &mut Rng) -> Result<()> {
    let ([before, after], word) = (states, memory.core.word_size());
    let changed = || (0..before.len()).filter(|&index| before[index] != after[index]);
    tally.changed += changed().count();
    memory.state = before.iter().map(|&byte| Value::known(byte.into())).collect();
    let Some(guide) = run(&mut memory, code.clone(), None)? else { return Ok(()) };
    same_state(&memory, after)?;
    tally.known += changed().filter(|&index| memory.state[index].get().is_some()).count();

    for percent in [15, 50] {
        memory.state.clear();
        for bytes in before.chunks(word) {
            let masks = [!0, rng.u64(..), 1 << rng.usize(..8 * word), 0xf << 28];
            let hidden = if rng.u8(..100) < percent { masks[rng.usize(..masks.len())] } else { 0 };
            let bytes = bytes.iter().zip(hidden.to_le_bytes());
            memory.state.extend(bytes.map(|(&byte, hidden)| Value::partly(byte.into(), hidden.into())));
        }
        if run(&mut memory, code.clone(), Some(&guide)).context("with unknown values")?.is_some() {
            same_state(&memory, after).context("with unknown values")?;
        }
    }
    Ok(())
}

fn same_state(memory: &Memory, expected: &[u8]) -> Result<()> {
    let word = memory.core.word_size();
    for (index, (&value, &byte)) in memory.state.iter().zip(expected).enumerate() {
        ensure!(
            agree(value, Value::known(byte.into())),
            "byte {} of word {} from the first saved register is {value:x?}, and {byte:x} in QEMU",
            index % word,
            (index / word) as i64 - STACK as i64 / word as i64
        );
    }
    Ok(())
}

fn sequence(core: Core, grammar: &mut Grammar, rng: &mut Rng) -> String {
    let (prefix, narrow, all) = if core.arch.is_arm() { ("r", 0..8, 0..13) } else { ("x", 8..16, 3..32) };
    let mut text = String::new();
    grammar.bind("c", String::new());
    for _ in 0..ITEMS {
        for (names, numbers) in [(["a", "b", "d", "e"], narrow.clone()), (["A", "B", "D", "E"], all.clone())] {
            let mut numbers: Vec<u8> = numbers.collect();
            rng.shuffle(&mut numbers);
            names.iter().zip(numbers).for_each(|(name, number)| grammar.bind(name, format!("{prefix}{number}")));
        }
        text += &format!("    {}\n", grammar.expand("<item>", rng));
    }
    text
}

/// A random number, which is often one at which a carry, a sign or a shift changes its behaviour.
fn number(core: Core, rng: &mut Rng) -> u64 {
    let top = 1 << (8 * core.word_size() - 1);
    match rng.u8(..8) {
        0 => [0, 1, !0, top, top - 1, 1 << 31, !0 << 31][rng.usize(..7)],
        1 => [0, !0, top][rng.usize(..3)],
        2 => rng.i64(-4..70) as u64,
        3 => (1u64 << rng.usize(..8 * core.word_size())).wrapping_add_signed(rng.i64(-1..=1)),
        _ => rng.u64(..),
    }
}
