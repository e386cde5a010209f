//! What the inputs need of the layout.

use firmld_analysis::report::owners::file_name;
use firmld_boards::catalogue::Handler;
use firmld_boards::conventions::{self, FALLBACK_VECTOR_TABLE, HOOKS, Hook, KnownTo, RESET_SYMBOLS, Runtime};
use firmld_boards::{Board, Shape, routines};
use firmld_isa::{Arch, Machine, Tags};
use memchr::memmem;

use super::inputs;
use crate::base::diagnostic::Result;
use crate::base::ids::ObjectId;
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
    pub orphans: Vec<Orphan>,
    /// The bytes that `.data` takes, if it is compressed.
    pub packed_room: Option<u64>,
}

fn board_arch(board: &Board) -> Option<Arch> {
    let triple = board.target.as_ref().filter(|triple| !triple.ends_with(".json"))?;
    Some(Arch::of_triple(triple).expect("a valid board's target is one that firmld links for"))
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
        Self::on(board, runtime, arch.expect("each runtime is for a target that firmld links for"))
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
            uses_fpu: board.target.as_ref().is_some_and(|triple| has_fpu(triple)),
            uses_heap: !runtime.is_crate,
            replaces_sbrk: is_newlib,
            restores_stack: is_newlib,
            high_interrupts: Vec::new(),
            named_handlers: Vec::new(),
            chip_interrupts: 0,
            interrupt_set_up: Vec::new(),
            orphans: Vec::new(),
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
        if let Some(triple) = board.target.as_ref().filter(|_| board_arch(board).is_some_and(|own| own != target)) {
            return Err(loaded
                .error(triple.origin, format!("the board is {triple}, and the objects are for {target}"))
                .into());
        }
        let is_newlib =
            options.inputs.iter().any(|input| matches!(input, Input::Library(name, _) if is_system_library(name)));
        Ok(Self::on(board, rust.unwrap_or(if is_newlib { Runtime::NEWLIB } else { Runtime::PICOLIBC }), target))
    }

    /// What the resolved symbols show.
    pub(crate) fn revised(&self, program: &Program) -> Self {
        let is_wanted =
            |name: &str| program.symbols.find(name).is_some_and(|id| program.symbols[id].demand != Demand::None);
        if self.runtime.is_crate {
            return Self { uses_heap: self.runtime.heap_symbols.split(' ').any(is_wanted), ..self.clone() };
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
            packed_room: None,
            arch: program.arch,
            runtime: self.runtime,
            entry,
            hook,
            has_vectors: table.is_some(),
            uses_fpu: program.objects.iter().any(|object| uses_fpu(object, program.arch.machine)),
            uses_heap: Runtime::all(|runtime| runtime.heap_symbols).any(is_wanted),
            replaces_sbrk: can_replace && is_wanted("_sbrk") && object_of("_sbrk").is_none_or(is_from_system_library),
            restores_stack: can_replace && !skips_crt0 && object_of(routines::STACK).is_some_and(is_crt0),
            high_interrupts: interrupts.filter(|number| (USUAL_INTERRUPTS..MOST_INTERRUPTS).contains(number)).collect(),
            named_handlers: Vec::new(),
            chip_interrupts: 0,
            interrupt_set_up: Vec::new(),
            orphans: Vec::new(),
        }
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
    match machine {
        Machine::Arm => Tags::parse(object.attributes, machine).is_ok_and(|tags| tags.number(FP_ARCH) != 0),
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
    let fallback = program.definer(FALLBACK_VECTOR_TABLE);
    let table = program.sections.iter().find(|section| {
        section.size != 0
            && Some(section.object) != fallback
            && conventions::vector_sections(KnownTo::Boards).any(|name| name.as_bytes() == section.name)
    });
    (table.map(|section| section.object), RESET_SYMBOLS.iter().copied().find_map(defined))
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
