//! What the inputs need of the layout.

use firmld_analysis::report::owners::file_name;
use firmld_boards::catalogue::Handler;
use firmld_boards::conventions::{self, FALLBACK_VECTOR_TABLE, HOOKS, Hook, KnownTo, RESET_SYMBOLS, Runtime};
use firmld_boards::conventions::{CRATE_DATA_START, CRATE_HEAP_START, CRATE_STACK_TOP, HIGH_CODE_SYMBOLS};
use firmld_boards::{Board, EMBASSY_BOOT_SYMBOLS, Shape, routines};
use firmld_isa::{Arch, Machine, Tags};
use memchr::memmem;

use super::{inputs, references};
use crate::base::diagnostic::Result;
use crate::base::ids::{ObjectId, SectionId};
use crate::base::names::text;
use crate::base::store::FileStore;
use crate::model::board::LoadedBoard;
use crate::model::input::Object;
use crate::model::options::{Input, Options};
use crate::model::program::Program;
use crate::model::symbols::Demand;

/// A supplied vector table has at least this many interrupts, which is all that Armv6-M can have.
pub(crate) const USUAL_INTERRUPTS: u32 = 32;
const MOST_INTERRUPTS: u32 = 480;

/// The input sections of one name that no standard pattern and no rule takes.
#[derive(Clone)]
pub(crate) struct Orphan {
    pub name: String,
    pub shape: Shape,
    /// Whether the name says that start-up code must leave them alone.
    pub is_kept: bool,
}

/// What a program assumes of the order of things in RAM.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RamOrder {
    Any,
    /// Reset code paints everything from the heap's start to the stack's top, as cortex-m-rt 0.7.5 does.
    StackAboveHeap,
    /// The program gives away all RAM below `.data`, as nrf-softdevice does.
    DataFirst,
    /// The vector table is copied to the start of RAM, as qingke-rt's feature `highcode` has it.
    VectorsFirst,
}

/// Everything apart from the board that decides the layout.
#[derive(Clone)]
pub(crate) struct Needs {
    pub arch: Arch,
    /// The runtime's row. For C it only gives the symbols, and the next three fields describe the start-up file.
    pub runtime: Runtime,
    pub entry: Option<&'static str>,
    /// Where the start-up code lets further banks be initialised. `None` means that the link supplies that code.
    pub hook: Option<Hook>,
    /// Whether an input brings a vector table.
    pub has_vectors: bool,
    /// The size of that table.
    pub(super) brought_table_size: u64,
    pub uses_fpu: bool,
    pub uses_heap: bool,
    /// newlib's `_sbrk` assumes a stack above the heap, or has no limit at all.
    pub replaces_sbrk: bool,
    /// newlib's `_start` may take its stack from a debugger.
    pub restores_stack: bool,
    /// The numbers of the handlers beyond [`USUAL_INTERRUPTS`].
    pub high_interrupts: Vec<u32>,
    /// The handlers that the program defines under the vendor's names.
    pub named_handlers: Vec<Handler>,
    /// The chip's number of interrupts, if there are such handlers.
    pub chip_interrupts: u32,
    /// The CSRs and their values that make a RISC-V core use a table of those handlers. Without them there is none.
    pub interrupt_set_up: Vec<(u32, u32)>,
    pub ram_order: RamOrder,
    pub orphans: Vec<Orphan>,
    /// Whether start-up code copies instructions to RAM.
    pub copies_code: bool,
    /// Whether any variable must survive a reset.
    pub has_kept_variables: bool,
    /// The rules that take such variables among others.
    pub keeping_rules: Vec<usize>,
    /// The bytes that `.data` takes, if it is compressed.
    pub packed_room: Option<u64>,
}

fn board_arch(board: &Board) -> Option<Arch> {
    let triple = board.target.as_ref().filter(|triple| !triple.ends_with(".json"))?;
    Some(Arch::of_triple(triple).expect("a valid board's target is one that firmld links for"))
}

pub(crate) fn refuse_other_arch(loaded: &LoadedBoard, arch: Arch) -> Result<()> {
    let board = &loaded.board;
    board.target.as_ref().filter(|_| board_arch(board).is_some_and(|own| own != arch)).map_or(Ok(()), |triple| {
        Err(loaded.error(triple.origin, format!("the board is {triple}, and the objects are for {arch}")).into())
    })
}

/// Refuses a program that needs embassy-boot's symbols from partitions that break its rules.
pub(crate) fn refuse_broken_embassy_boot(loaded: &LoadedBoard, program: &Program) -> Result<()> {
    let is_lacking = |name: &&str| {
        let symbol = program.symbols.find(name).map(|id| &program.symbols[id]);
        symbol.is_some_and(|symbol| symbol.demand != Demand::None && !symbol.is_defined())
    };
    match &loaded.board.embassy_boot {
        Some(Err(mistake)) if EMBASSY_BOOT_SYMBOLS.iter().any(is_lacking) => {
            Err(super::diagnose(mistake.clone(), loaded.first_source).into())
        }
        _ => Ok(()),
    }
}

/// Whether there are routines to replace newlib's `_sbrk` and `_stack_init`.
fn has_newlib_routines(arch: Arch) -> bool {
    match arch.machine {
        Machine::Arm => true,
        Machine::RiscV => false,
    }
}

impl Needs {
    /// The needs of the usual program on a runtime.
    pub(crate) fn typical(board: &Board, runtime: Runtime) -> Self {
        let arch = board_arch(board).or(Arch::of_triple(runtime.target));
        let usual = Self::on(board, runtime, arch.expect("each runtime is for a target that firmld links for"));
        Self { copies_code: true, ..usual }
    }

    fn on(board: &Board, runtime: Runtime, arch: Arch) -> Self {
        let usual_entry = match arch.machine {
            _ if runtime.hook.is_none() => routines::RESET,
            Machine::Arm => RESET_SYMBOLS[0],
            Machine::RiscV => "_start",
        };
        let has_fpu = |triple: &str| {
            let letters = triple.split('-').next().and_then(|arch| arch.strip_prefix("riscv"));
            triple.ends_with("hf") || letters.is_some_and(|letters| letters.contains(['f', 'g']))
        };
        let is_newlib = has_newlib_routines(arch) && !runtime.system_libraries.is_empty();
        Self {
            arch,
            runtime,
            entry: runtime.entry.or(Some(usual_entry)),
            hook: runtime.hook,
            has_vectors: runtime.hook.is_some(),
            brought_table_size: 0,
            uses_fpu: board.target.as_ref().is_some_and(|triple| has_fpu(triple)),
            uses_heap: !runtime.is_crate,
            replaces_sbrk: is_newlib,
            restores_stack: is_newlib,
            high_interrupts: Vec::new(),
            named_handlers: Vec::new(),
            chip_interrupts: 0,
            interrupt_set_up: Vec::new(),
            ram_order: RamOrder::Any,
            orphans: Vec::new(),
            copies_code: false,
            has_kept_variables: false,
            keeping_rules: Vec::new(),
            packed_room: None,
        }
    }

    /// What the command line suggests, before any symbol is resolved.
    pub(crate) fn guess(
        loaded: &LoadedBoard,
        options: &Options,
        store: &FileStore,
        rust: Option<Runtime>,
    ) -> Result<Self> {
        let board = &loaded.board;
        let found = inputs::files(options, store).find_map(|file| Arch::of_elf(file.bytes()).ok());
        let target = found.or(options.emulation.as_deref().and_then(Arch::of_emulation)).or(board_arch(board));
        let target = target.unwrap_or(Arch { machine: Machine::Arm, is_64: false });
        refuse_other_arch(loaded, target)?;
        let is_newlib =
            options.inputs.iter().any(|input| matches!(input, Input::Library(name, _) if is_system_library(name)));
        Ok(Self::on(board, rust.unwrap_or(if is_newlib { Runtime::NEWLIB } else { Runtime::PICOLIBC }), target))
    }

    /// What the resolved symbols show.
    pub(crate) fn revised(&self, program: &Program) -> Self {
        let is_wanted =
            |name: &str| program.symbols.find(name).is_some_and(|id| program.symbols[id].demand != Demand::None);
        if self.runtime.is_crate {
            return self.revised_for_crate(program);
        }
        let can_replace = has_newlib_routines(program.arch);
        let object_of = |name| program.definer(name).map(|id| &program.objects[id]);
        let interrupts = program.symbols.iter().filter_map(|(_, symbol)| {
            text(symbol.name.strip_prefix(b"Interrupt")?.strip_suffix(b"_Handler")?).parse().ok()
        });
        let (table, reset) = start_up_parts(program);
        let hook = (table.is_some() || reset.is_some()).then(|| find_hook(program));
        let entry = match hook {
            Some(_) => reset.map(|reset| reset.0).or(program.definer("_start").map(|_| "_start")),
            None => Some(routines::RESET),
        };
        let skips_crt0 = matches!(hook, Some(Hook::Preinit | Hook::Before("main")));
        Self {
            arch: program.arch,
            entry,
            hook,
            has_vectors: table.is_some(),
            brought_table_size: brought_table_size(program, self.runtime),
            uses_fpu: program.objects.iter().any(|object| uses_fpu(object, program.arch.machine)),
            uses_heap: Runtime::all(|runtime| runtime.heap_symbols).any(is_wanted),
            replaces_sbrk: can_replace && is_wanted("_sbrk") && object_of("_sbrk").is_none_or(is_from_system_library),
            restores_stack: can_replace && !skips_crt0 && object_of(routines::STACK).is_some_and(is_crt0),
            high_interrupts: interrupts.filter(|number| (USUAL_INTERRUPTS..MOST_INTERRUPTS).contains(number)).collect(),
            ..self.clone()
        }
    }

    fn revised_for_crate(&self, program: &Program) -> Self {
        let reset = self.entry.and_then(|entry| program.section_defining(entry));
        let users = |name| references::uses(program, name).into_iter().map(|found| found.0);
        let reset_uses = |name| users(name).any(|user| Some(user) == reset);
        let paints = reset_uses(CRATE_HEAP_START) && reset_uses(CRATE_STACK_TOP);
        let is_program = |user: SectionId| Some(user) != reset;
        let is_code = |user: &SectionId| program.sections[*user].shape.is_executable();
        let ram_order = if users(HIGH_CODE_SYMBOLS[0]).next().is_some() {
            RamOrder::VectorsFirst
        } else if program.arch.abi().has_vector_table && users(CRATE_DATA_START).filter(is_code).any(is_program) {
            RamOrder::DataFirst
        } else if paints {
            RamOrder::StackAboveHeap
        } else {
            RamOrder::Any
        };
        let is_heap_user = |user| !paints || is_program(user);
        let uses_heap = self.runtime.heap_symbols.split(' ').flat_map(users).any(is_heap_user);
        let brought_table_size = brought_table_size(program, self.runtime);
        Self { arch: program.arch, ram_order, uses_heap, brought_table_size, ..self.clone() }
    }

    pub(crate) fn supplies_reset(&self) -> bool {
        self.hook.is_none()
    }

    pub(crate) fn has_start_up_file(&self) -> bool {
        self.hook.is_some() && !self.runtime.is_crate
    }

    pub(crate) fn supplies_vectors(&self) -> bool {
        self.arch.abi().has_vector_table && !self.has_vectors
    }

    /// The number of interrupts in a vector table that the link supplies.
    pub(crate) fn supplied_interrupts(&self) -> u32 {
        self.high_interrupts.iter().max().map_or(USUAL_INTERRUPTS, |last| last + 1).max(self.chip_interrupts)
    }

    /// The bytes of Arm's vector table.
    pub(crate) fn vector_table_size(&self) -> u64 {
        if self.supplies_vectors() { 4 * (16 + u64::from(self.supplied_interrupts())) } else { self.brought_table_size }
    }
}

/// Whether a library is a set of system calls, such as newlib's `nosys`.
fn is_system_library(name: &str) -> bool {
    Runtime::all(|runtime| runtime.system_libraries).any(|start| name.starts_with(start))
}

fn is_from_system_library(object: &Object) -> bool {
    object.name.member.is_some() && file_name(object.name.path).strip_prefix("lib").is_some_and(is_system_library)
}

fn is_crt0(object: &Object) -> bool {
    file_name(object.name.path).contains("crt0")
}

fn uses_fpu(object: &Object, machine: Machine) -> bool {
    const FP_ARCH: u64 = 10;
    // The vector instructions are gated by the same bits of CPACR, even those that only handle integers.
    const MVE_ARCH: u64 = 48;
    match machine {
        Machine::Arm => Tags::parse(object.attributes, machine)
            .is_ok_and(|tags| tags.number(FP_ARCH) != 0 || tags.number(MVE_ARCH) != 0),
        Machine::RiscV => memmem::find(object.attributes, b"_f2p").is_some(),
    }
}

/// The objects that hold a start-up file's vector table and its reset code, and the name of that code.
fn start_up_parts(program: &Program) -> (Option<ObjectId>, Option<(&'static str, ObjectId)>) {
    let defined = |name: &'static str| Some((name, program.definer(name)?));
    if !program.arch.abi().has_vector_table {
        let own_start = defined("_start").filter(|found| !is_crt0(&program.objects[found.1]));
        return (None, own_start.or(defined(RESET_SYMBOLS[0])));
    }
    let table = named_vector_table(program).or_else(|| unnamed_vector_table(program));
    (table.map(|id| program.sections[id].object), RESET_SYMBOLS.iter().copied().find_map(defined))
}

/// The size of the vector table that the inputs bring. Only the header before an image for MCUboot depends on it.
fn brought_table_size(program: &Program, runtime: Runtime) -> u64 {
    if program.options.slot().is_none() {
        return 0;
    }
    let size = |id: SectionId| u64::from(program.sections[id].size);
    let total = |names: Vec<&str>| -> u64 {
        let is_part = |&id: &SectionId| names.iter().any(|name| name.as_bytes() == program.sections[id].name);
        program.sections.indices().filter(is_part).map(size).sum()
    };
    if runtime.vector_sections.is_empty() {
        unnamed_vector_table(program)
            .map_or_else(|| total(conventions::vector_sections(KnownTo::Boards).collect()), size)
    } else {
        // The script writes the stack's top itself.
        4 + total(runtime.vector_sections.split(' ').collect())
    }
}

pub(crate) fn named_vector_table(program: &Program) -> Option<SectionId> {
    let fallback = program.definer(FALLBACK_VECTOR_TABLE);
    program.sections.position(|section| {
        section.size != 0
            && Some(section.object) != fallback
            && conventions::vector_sections(KnownTo::Boards).any(|name| name.as_bytes() == section.name)
    })
}

/// The vector table, if no section has a usual name for one: the section whose second word is the reset code's address.
pub(crate) fn unnamed_vector_table(program: &Program) -> Option<SectionId> {
    if !program.arch.abi().has_vector_table || named_vector_table(program).is_some() {
        return None;
    }
    let mut uses = RESET_SYMBOLS.iter().flat_map(|name| references::uses(program, name));
    let found = uses.find(|(_, own)| own.offset == 4 && own.kind == program.arch.address_relocation());
    found.map(|found| found.0)
}

/// The objects of the start-up code, whose call of a [`Hook::Before`] function is wrapped.
pub(crate) fn start_up_objects(program: &Program) -> Vec<ObjectId> {
    let (table, reset) = start_up_parts(program);
    // libc defines `_start` too, so that name counts only where `start_up_parts` has found it.
    let entries = Runtime::all(|runtime| runtime.entry.unwrap_or("")).filter(|entry| *entry != "_start");
    table
        .into_iter()
        .chain(reset.map(|reset| reset.1))
        .chain(entries.filter_map(|name| program.definer(name)))
        .collect()
}

/// The hook of a start-up file, judged by the symbols that it uses and does not define.
fn find_hook(program: &Program) -> Hook {
    let objects = start_up_objects(program);
    let uses = |name| {
        let symbol =
            program.symbols.find(name).filter(|_| program.definer(name).is_none_or(|id| !objects.contains(&id)));
        symbol.is_some_and(|symbol| objects.iter().any(|&id| program.objects[id].globals.contains(&symbol)))
    };
    HOOKS.iter().find(|(symbols, _)| symbols.split(' ').all(uses)).map_or(Hook::Before("main"), |row| row.1)
}
