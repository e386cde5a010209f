//! Finds what a user would otherwise declare: the tasks of an RTOS, and RTIC's priorities.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use firmld_boards::conventions::{
    CURRENT_TASK, RTIC_MARK, TASK_CREATION_STEPS, TASK_CREATORS, TASK_SWITCHERS, THREAD_TRAMPOLINE, TaskCreator,
};
use firmld_isa::Machine;
use object::{FileFlags, Object, ObjectSymbol, elf};

use super::code::Code;
use super::constants::{Known, Runner};
use super::flow::{Fact, Value};
use super::routine::{Routine, Routines};
use super::{Root, Task};
use crate::vector_table;

/// The byte that holds the priority of vector 4, and that of vector 16, the first interrupt.
const HANDLER_PRIORITIES: u64 = 0xe000_ed18;
const INTERRUPT_PRIORITIES: u64 = 0xe000_e400;
const LONGEST_NAME: u64 = 64;

/// The tasks that an image creates.
#[derive(Default)]
pub struct Created {
    /// Those whose entry is a constant.
    pub tasks: Vec<Task>,
    /// The functions that may create others, or one whose stack size is no constant.
    pub unknown_in: BTreeSet<u64>,
}

/// Reads the arguments of every call that creates a task.
pub fn created(code: &Code) -> Created {
    // A compiler's copy, such as `xTaskCreate.constprop.0`, may take other arguments.
    let mut creators: HashMap<u64, Option<&TaskCreator>> = HashMap::new();
    for (&address, function) in &code.functions {
        let stem = stem(function.name);
        if let Some(creator) = TASK_CREATORS.iter().find(|creator| creator.function.as_bytes() == stem) {
            creators.insert(address, (stem == function.name).then_some(creator));
        }
    }
    let (runner, mut created) = (Runner::new(code), Created::default());
    if creators.is_empty() {
        return created;
    }
    // One creator may hand its arguments on to another.
    for (&address, function) in code.functions.iter().filter(|(address, _)| !creators.contains_key(address)) {
        if !runner.leads_to(&function.range, |target| creators.contains_key(&target)) {
            continue;
        }
        let mut are_constant = true;
        let is_whole = runner.explore(&function.range, |known| {
            let Some(creator) = creators.get(&known.cpu.pc) else { return false };
            let task = creator.and_then(|creator| task(code, &runner, known, creator));
            are_constant &= task.as_ref().is_some_and(|task| task.stack.is_some());
            created.tasks.extend(task.filter(|task| !created.tasks.contains(task)));
            true
        });
        created.unknown_in.extend((!is_whole || !are_constant).then_some(address));
    }
    created
}

/// A name without what a compiler adds to that of a copy.
fn stem(name: &[u8]) -> &[u8] {
    name.split(|&byte| byte == b'.').next().unwrap_or_default()
}

/// The functions into which a creator was inlined, as LTO does. Its arguments are gone, but not what it does: it calls
/// the kernel's next step, or else holds that step too, which makes the first task current or names the trampoline.
pub fn inlined_creators(code: &Code, routines: &Routines) -> Vec<u64> {
    let is_among = |entry: u64, names: &[&str]| {
        code.functions
            .get(&entry)
            .is_some_and(|function| names.iter().any(|name| name.as_bytes() == stem(function.name)))
    };
    let current = code.objects.iter().find(|object| stem(object.name) == CURRENT_TASK.as_bytes());
    let current = current.map(|object| Value::Address(object.range.start));
    let steps: Vec<_> = routines.keys().copied().filter(|&entry| is_among(entry, TASK_CREATION_STEPS)).collect();
    let trampoline = routines.keys().copied().find(|&entry| is_among(entry, &[THREAD_TRAMPOLINE]));
    let trampoline = trampoline.map(|entry| Value::Address(entry | u64::from(code.arch.abi().has_thumb_bit)));
    let creates = |routine: &Routine| {
        let sets_current = |fact: &Fact| matches!(*fact, Fact::Store(to, ..) if Some(to) == current);
        routine.calls.iter().any(|call| call.target.is_some_and(|target| steps.contains(&target)))
            || current.is_some() && routine.flow.facts.iter().any(sets_current)
            || trampoline.is_some_and(|trampoline| routine.flow.values().any(|value| value == trampoline))
    };
    let creators: Vec<_> = TASK_CREATORS.iter().map(|creator| creator.function).collect();
    let is_kernel = |entry| [&creators, TASK_CREATION_STEPS, TASK_SWITCHERS].iter().any(|names| is_among(entry, names));
    routines.iter().filter(|(entry, routine)| creates(routine) && !is_kernel(**entry)).map(|found| *found.0).collect()
}

fn task(code: &Code, runner: &Runner, known: &Known, creator: &TaskCreator) -> Option<Task> {
    let value = |index: u64| {
        if creator.takes_structure {
            runner.word(known, runner.argument(known, 0).get()?.wrapping_add(index * code.word)).get()
        } else {
            runner.argument(known, index).get()
        }
    };
    let entry = Some(value(creator.entry)? & !1).filter(|entry| code.functions.contains_key(entry))?;
    let stack = value(creator.size).and_then(|size| size.checked_mul(if creator.counts_words { code.word } else { 1 }));
    let name = creator.name.and_then(value).and_then(|address| text(code, address));
    Some(Task { name: name.unwrap_or_else(|| code.name(entry)), entry: format!("{entry:#x}"), stack })
}

/// The constant C string at an address, if it is a plausible name.
fn text(code: &Code, address: u64) -> Option<String> {
    let bytes = (0..LONGEST_NAME).map_while(|offset| code.read(address.checked_add(offset)?, 1));
    let text: String = bytes.take_while(|&byte| byte != 0).map(|byte| char::from(byte as u8)).collect();
    let is_plain = !text.is_empty() && text.chars().all(|letter| matches!(letter, ' '..='~'));
    (address != 0 && code.is_constant(address) && is_plain).then_some(text)
}

/// Adds to a task's depth what an RTOS may save on its stack when it switches away: the registers that are not in the
/// exception frame, and a few words of its own.
pub fn add_saved_context(code: &Code, root: &mut Root) {
    let bytes = match (code.arch.machine, code.file.flags()) {
        // r4 to r11, and with the FPU, s16 to s31.
        (Machine::Arm, _) if root.exception_frame > super::BASIC_EXCEPTION_FRAME => (8 + 16 + 4) * 4,
        (Machine::Arm, _) => (8 + 4) * 4,
        (Machine::RiscV, FileFlags::Elf { e_flags, .. }) if e_flags.0 & elf::EF_RISCV_FLOAT_ABI != 0 => {
            (32 + 4) * code.word + 33 * 8
        }
        (Machine::RiscV, _) => (32 + 4) * code.word,
    };
    root.exception_frame += bytes;
    root.depth = root.depth.saturating_add(bytes);
}

/// The priorities that RTIC's `main` writes to the interrupt controller, by vector. Other firmware may change its
/// priorities at any time, so it has none here.
pub fn priorities(code: &Code) -> BTreeMap<String, i32> {
    let is_mark = |name: &[u8]| memchr::memmem::find(name, RTIC_MARK.as_bytes()).is_some();
    let is_rtic = || code.file.symbols().any(|symbol| symbol.name_bytes().is_ok_and(is_mark));
    let main = code.file.symbol_by_name("main").and_then(|main| code.functions.get(&(main.address() & !1)));
    let Some(main) = main.filter(|_| code.arch.abi().has_vector_table && is_rtic()) else { return BTreeMap::new() };
    let mut written: BTreeMap<u64, BTreeSet<u8>> = BTreeMap::new();
    Runner::new(code).explore(&main.range, |known| {
        for (start, vectors) in [(HANDLER_PRIORITIES, 4..16), (INTERRUPT_PRIORITIES, 16..512)] {
            for (address, &priority) in known.bytes.range(start..start + (vectors.end - vectors.start)) {
                written.entry(vectors.start + (address - start)).or_default().insert(priority);
            }
        }
        false
    });
    let fixed = written.into_iter().filter(|(_, values)| values.len() == 1);
    fixed.filter_map(|(vector, values)| Some((vector_table::name(vector)?, i32::from(*values.first()?)))).collect()
}
