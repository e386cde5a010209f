//! The stack pointer, `gp`, `tp`, and the registers that point at the handlers.

use firmld_analysis::rehearsal::Refusal;
use firmld_isa::instruction::Register;
use firmld_isa::{Form, Use};

use super::scene::{Fault, Scene};
use crate::base::ids::{OutputId, SectionId};
use crate::layout::memory::{Kind, kind_at};
use crate::verify::check::{Subject, finding};

/// What a `double` among variable arguments needs of the stack. The ABIs ask for this much, or for more.
const STACK_ALIGNMENT: u64 = 8;
/// The `e_flags` bit of RISC-V's embedded ABI, whose stack is aligned to 4 bytes.
const EMBEDDED_ABI: u32 = object::elf::EF_RISCV_RVE.0;
/// A vector table has at most so many entries. Anything beyond is other data in the same section.
const MOST_VECTORS: u64 = 512;

/// What is judged only at `main`.
pub(super) fn judge(scene: &Scene) -> impl Iterator<Item = Fault> {
    let judges = [unaligned_stack, global_pointer, thread_pointer, vector_table, trap_vector];
    judges.into_iter().filter_map(|judge| judge(scene))
}

fn unaligned_stack(scene: &Scene) -> Option<Fault> {
    let layout = scene.subject.layout;
    let is_embedded =
        layout.program.arch.abi().has_global_pointer && layout.synthesized.attributes.flags & EMBEDDED_ABI != 0;
    let alignment = if is_embedded { 4 } else { STACK_ALIGNMENT };
    let (pointer, top) = (scene.rehearsal.cpu().stack_pointer().get()?, scene.rehearsal.stack_top()?);
    // A compiler lets a function that never returns call with less, so the stack's top must be wrong too.
    if pointer.is_multiple_of(alignment) || top.is_multiple_of(alignment) {
        return None;
    }
    let found = finding(
        false,
        "stack-pointer",
        format!("the stack pointer is {pointer:#x} at main, which is no multiple of {alignment}"),
    )
    .note("code that passes a 64-bit value on the stack, as to printf, relies on that alignment")
    .help("give the top of the stack as the address after its last byte, and align it");
    Some(Fault::new(top, scene.blame(found, scene.bounds().last_used(top..=top.saturating_add(3)))))
}

/// A stack that is an array is a variable itself, so this is a fault only if the script has chosen the address.
pub(super) fn stack_in_variables(scene: &Scene) -> Option<Fault> {
    let (subject, top) = (scene.subject, scene.rehearsal.stack_top()?);
    let pointer =
        scene.rehearsal.cpu().stack_pointer().get().filter(|&pointer| top.wrapping_sub(pointer) < 1024).unwrap_or(top);
    let mut addresses = (pointer.min(top.checked_sub(STACK_ALIGNMENT)?)..top).rev().step_by(4);
    let address = addresses.find(|&address| super::variables::is_variable_at(subject, address))?;
    let bound = scene.bounds().last_used(top..=top.saturating_add(15))?;
    let message = format!("the stack starts at {top:#x}, and overwrites {}", subject.describe_address(address).0);
    let found = finding(false, "stack-pointer", message)
        .help("put the top of the stack at the end of RAM, or reserve room below it");
    Some(Fault::new(top, scene.blame(found, Some(bound))))
}

fn global_pointer(scene: &Scene) -> Option<Fault> {
    let (subject, layout) = (scene.subject, scene.subject.layout);
    let (register, right) = (layout.program.arch.registers().global?, layout.relaxations.global_pointer?);
    let (value, is_unset) = (scene.rehearsal.cpu().get(register).get(), scene.rehearsal.is_unset(register));
    if !is_unset && value.is_none_or(|value| value == right) {
        return None;
    }
    let is_relaxed = |index: usize| {
        layout.relaxations.form(index) == Form::FromPointer
            && layout.program.arch.use_of(layout.contents.references[index].kind) != Use::ThreadPointer
    };
    let user = layout.contents.live().find(|&section| layout.contents.indices_of(section).any(is_relaxed))?;
    if may_yet_write(scene, register) {
        return None;
    }
    let state = value
        .map_or("nothing sets it".to_owned(), |value| format!("start-up sets it to {value:#x} and not to {right:#x}"));
    let found = finding(
        subject.boots_from_flash(),
        "global-pointer",
        format!("code reaches variables through gp, and {state}"),
    )
    .note(format!("{} does so, since __global_pointer$ is defined", layout.program.describe(user)))
    .help(SET_GLOBAL_POINTER);
    Some(Fault::new(0, found))
}

const SET_GLOBAL_POINTER: &str = "start with `la gp, __global_pointer$` under `.option norelax`, or pass --no-relax-gp";
const SET_THREAD_POINTER: &str = "point tp at a copy of .tdata and .tbss first";

fn thread_pointer(scene: &Scene) -> Option<Fault> {
    let layout = scene.subject.layout;
    let register = layout.program.arch.registers().thread.filter(|&register| scene.rehearsal.is_unset(register))?;
    layout.thread_block().ok()?;
    let uses_it = |&section: &SectionId| {
        layout.is_allocated(section)
            && layout
                .contents
                .references_of(section)
                .iter()
                .any(|own| layout.program.arch.use_of(own.kind) == Use::ThreadPointer)
    };
    let user = layout.contents.live().find(uses_it).filter(|_| !may_yet_write(scene, register))?;
    // A C library's `errno` is often thread-local and never set.
    let found = finding(false, "thread-pointer", "code uses thread-local variables, and nothing sets tp".into())
        .note(format!("{} does so", layout.program.describe(user)))
        .help(SET_THREAD_POINTER);
    Some(Fault::new(0, found))
}

/// Start-up has counted from `gp` or `tp` before it has set it.
pub(super) fn early_use(scene: &Scene) -> impl Iterator<Item = Fault> {
    let subject = scene.subject;
    scene.rehearsal.trace().bad_accesses.iter().filter_map(move |access| {
        let Refusal::Unset(register) = access.kind else { return None };
        let (code, name, help) = match Some(register) == subject.layout.program.arch.registers().global {
            true => ("global-pointer", "gp", SET_GLOBAL_POINTER),
            false => ("thread-pointer", "tp", SET_THREAD_POINTER),
        };
        let found =
            finding(subject.boots_from_flash(), code, format!("start-up uses {name} before anything has set it"));
        Some(Fault::new(0, found.help(help)).showing(access.pc, "the first use is"))
    })
}

/// Whether an instruction that has not run sets a register to a fixed address or from another. Data among the code may
/// be taken for one, which only makes the check silent.
fn may_yet_write(scene: &Scene, register: Register) -> bool {
    let (subject, layout) = (scene.subject, scene.subject.layout);
    let decoder = layout.program.arch.decoder_for(&layout.synthesized.attributes.bytes);
    let has_run = |address: u64| scene.rehearsal.trace().blocks.iter().any(|block| block.contains(&address));
    let writes_it = |subject: &Subject, output: OutputId, range: std::ops::Range<u64>| {
        let (mut address, start) = (range.start, layout.addresses.outputs[output].address);
        let bytes =
            |address: u64| subject.image.sections[output].get((address - start) as usize..(range.end - start) as usize);
        while let Some(instruction) = bytes(address).and_then(|bytes| decoder.decode(bytes)) {
            if instruction.writes >> register & 1 != 0 && !has_run(address) {
                return true;
            }
            address += u64::from(instruction.length);
        }
        false
    };
    subject.outputs().any(|output| {
        let mut code = subject.members(output).filter(|member| layout.program.sections[member.0].shape.is_executable());
        code.any(|(_, range)| writes_it(subject, output, range))
    })
}

/// The table in use is the one that VTOR points at, or else the image's own.
fn vector_table(scene: &Scene) -> Option<Fault> {
    let (subject, layout) = (scene.subject, scene.subject.layout);
    let table = subject.any_vector_table.as_ref()?;
    let address = scene.rehearsal.vector_table().map_or(Some(table.address), |written| written.get())?;
    let last = table.entries(layout).map(|entry| entry.0).filter(|&index| index < MOST_VECTORS).max();
    // Another table may be shorter.
    let needed =
        last.filter(|_| address == table.address).map_or(0, |last| (4 * (last + 1)).next_power_of_two()).max(128);
    // Behind a bootloader's header the table cannot be aligned, and `main` may yet copy it to room that is set aside.
    let is_room_for_copy = |id: OutputId| {
        let placed = layout.addresses.outputs[id];
        let fits =
            (table.size..=2 * needed.max(table.size)).contains(&placed.size) && placed.address.is_multiple_of(needed);
        fits && address == table.address
            && subject.members(id).next().is_none()
            && kind_at(layout, placed.address) == Some(Kind::Ram)
    };
    if address.is_multiple_of(needed) || subject.outputs().any(is_room_for_copy) {
        return None;
    }
    let output = subject.outputs_at(address).next()?;
    let message = format!("the vector table lies at {address:#x}, and the core needs it aligned to {needed} bytes");
    Some(Fault::new(address, finding(false, "vectors-alignment", message).at(layout.plan.outputs[output].span)))
}

/// The low two bits of `mtvec` are a mode. Vendors give modes 2 and 3 meanings of their own, so those are a fault only
/// if the handler's own address has put the bit there.
fn trap_vector(scene: &Scene) -> Option<Fault> {
    let layout = scene.subject.layout;
    let values =
        layout.program.arch.registers().trap_vectors.iter().filter_map(|&csr| scene.rehearsal.cpu().special(csr).get());
    let is_target = |address: u64| {
        let mut references = layout.contents.references.iter();
        references.any(|own| {
            own.addend == 0
                && layout.program.arch.width_of(own.kind) != Some(0)
                && layout.address_of(own.target) == address
        })
    };
    let handler = values
        .map(|value| value & !1)
        .find(|&handler| handler % 4 == 2 && is_target(handler) && !is_target(handler - 2))?;
    let message = format!(
        "the trap handler {} lies at {handler:#x}, which is no multiple of 4",
        scene.subject.describe_address(handler).0
    );
    let found = finding(false, "trap-vector", message)
        .note("the low bits of mtvec select a mode, so a trap misses the handler")
        .help("put `.balign 4` before the handler, or give it `__attribute__((aligned(4)))`");
    Some(Fault::new(handler, found))
}
