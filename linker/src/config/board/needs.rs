//! What the inputs need of the layout.

use std::fmt;
use std::str::FromStr;

use firmld_boards::{Board, Shape};
use firmld_isa::{Arch, Machine, Tags};
use memchr::memmem;

use super::inputs;
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::ids::ObjectId;
use crate::base::names::text;
use crate::base::store::FileStore;
use crate::model::board::LoadedBoard;
use crate::model::input::Object;
use crate::model::options::{Input, Options};
use crate::model::program::Program;
use crate::model::symbols::{Definition, Demand};

/// The sections in which start-up files keep a Cortex-M vector table.
pub(crate) const VECTOR_SECTIONS: &[&str] =
    &[".vectors", ".isr_vector", ".isr_vectors", ".vector_table", ".intvec", ".intvecs", ".data.init.enter"];
/// The names that start-up files give their reset code.
pub(crate) const RESET_NAMES: &[&str] = &["Reset_Handler", "reset_handler", "ResetISR"];
/// A supplied vector table has at least this many interrupts, which is all that Armv6-M can have.
pub(crate) const USUAL_INTERRUPTS: u32 = 32;
const MOST_INTERRUPTS: u32 = 480;
const HEAP_USERS: &[&str] = &["_sbrk", "sbrk", "end", "_end", "__heap_start", "__HeapBase", "__sheap"];

/// What an exported script is for. A link finds this out from its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// Rust on cortex-m-rt.
    CortexMRt,
    /// Rust on riscv-rt.
    RiscvRt,
    /// C or C++ on newlib, with no start-up file.
    Newlib,
    /// C or C++ on picolibc, with no start-up file.
    Picolibc,
    /// A start-up file that reads CMSIS's copy and zero tables.
    Cmsis,
    /// A start-up file that copies and zeroes one range each, as CubeMX's do.
    CubeMx,
}

impl Runtime {
    /// Every runtime.
    pub const ALL: [Self; 6] =
        [Self::CortexMRt, Self::RiscvRt, Self::Newlib, Self::Picolibc, Self::Cmsis, Self::CubeMx];

    /// Its name on a command line.
    pub fn name(self) -> &'static str {
        ["cortex-m-rt", "riscv-rt", "newlib", "picolibc", "cmsis", "cubemx"][self as usize]
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for Runtime {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let found = Self::ALL.into_iter().find(|runtime| runtime.name() == name);
        found.ok_or_else(|| format!("the runtimes are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// Who runs first after a reset.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    CortexMRt,
    RiscvRt,
    /// Code that the link supplies.
    Supplied,
    /// A start-up file.
    File {
        entry: Option<&'static str>,
        hook: Hook,
        has_vectors: bool,
    },
}

/// How further banks are initialised by start-up code that knows of only one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hook {
    /// It reads CMSIS's tables.
    Tables,
    /// Its call of this function takes a detour.
    Before(&'static str),
    /// It runs `.preinit_array`.
    Preinit,
}

/// Sections that no standard name and no rule covers.
#[derive(Clone)]
pub(crate) struct Stray {
    pub name: String,
    pub shape: Shape,
}

/// Everything apart from the board that decides the layout.
#[derive(Clone)]
pub(crate) struct Needs {
    pub arch: Arch,
    pub start: Start,
    pub uses_fpu: bool,
    pub uses_heap: bool,
    /// newlib's `_sbrk` assumes a stack above the heap, or has no limit at all.
    pub replaces_sbrk: bool,
    /// newlib's `_start` may take its stack from a debugger.
    pub restores_stack: bool,
    /// The numbers of the handlers beyond [`USUAL_INTERRUPTS`].
    pub high_interrupts: Vec<u32>,
    pub strays: Vec<Stray>,
    /// The bytes that `.data` takes, if it is compressed.
    pub packed_room: Option<u64>,
}

fn target_address(board: &Board) -> Option<Arch> {
    let triple = board.target.as_ref().filter(|triple| !triple.ends_with(".json"))?;
    let machine = if triple.starts_with("riscv") { Machine::RiscV } else { Machine::Arm };
    Some(Arch { machine, is_64: triple.starts_with("riscv64") })
}

impl Needs {
    /// The needs of the usual program on a runtime.
    pub(crate) fn typical(board: &Board, runtime: Runtime) -> Self {
        let machine = if runtime == Runtime::RiscvRt { Machine::RiscV } else { Machine::Arm };
        Self::on(board, runtime, target_address(board).unwrap_or(Arch { machine, is_64: false }))
    }

    fn on(board: &Board, runtime: Runtime, arch: Arch) -> Self {
        let is_arm = arch.machine == Machine::Arm;
        let entry = Some(if is_arm { RESET_NAMES[0] } else { "_start" });
        let start = match runtime {
            Runtime::CortexMRt => Start::CortexMRt,
            Runtime::RiscvRt => Start::RiscvRt,
            Runtime::Newlib | Runtime::Picolibc => Start::Supplied,
            Runtime::Cmsis => Start::File { entry, hook: Hook::Tables, has_vectors: true },
            Runtime::CubeMx => Start::File { entry, hook: Hook::Preinit, has_vectors: true },
        };
        let has_fpu = |triple: &str| {
            let letters = triple.split('-').next().and_then(|arch| arch.strip_prefix("riscv"));
            triple.ends_with("hf") || letters.is_some_and(|letters| letters.contains(['f', 'g']))
        };
        let is_newlib = is_arm && runtime == Runtime::Newlib;
        Self {
            arch,
            start,
            uses_fpu: board.target.as_ref().is_some_and(|triple| has_fpu(triple)),
            uses_heap: !matches!(start, Start::CortexMRt | Start::RiscvRt),
            replaces_sbrk: is_newlib,
            restores_stack: is_newlib,
            high_interrupts: Vec::new(),
            strays: Vec::new(),
            packed_room: None,
        }
    }

    /// What the command line suggests.
    pub(crate) fn guess(
        loaded: &LoadedBoard,
        options: &Options,
        store: &FileStore,
        rust: Option<Runtime>,
    ) -> Result<Self> {
        let board = &loaded.board;
        let found = inputs::files(options, store).find_map(|file| Arch::of_elf(file.bytes()).ok());
        let target = found.or(options.emulation.as_deref().and_then(Arch::of_emulation)).or(target_address(board));
        let target = target.unwrap_or(Arch { machine: Machine::Arm, is_64: false });
        if let Some(triple) = board.target.as_ref().filter(|_| target_address(board).is_some_and(|own| own != target)) {
            return Err(loaded
                .error(triple.origin, format!("the board is {triple}, and the objects are for {target}"))
                .into());
        }
        let is_newlib = options.inputs.iter().any(|input| matches!(input, Input::Library(name, _) if is_gloss(name)));
        Ok(Self::on(board, rust.unwrap_or(if is_newlib { Runtime::Newlib } else { Runtime::Picolibc }), target))
    }

    /// What resolution shows.
    pub(crate) fn revised(&self, program: &Program) -> Self {
        let is_wanted =
            |name: &&str| program.symbols.find(name).is_some_and(|id| program.symbols[id].demand != Demand::None);
        if self.start != Start::Supplied {
            return Self { uses_heap: is_wanted(&"__sheap"), ..self.clone() };
        }
        let is_arm = program.arch.machine == Machine::Arm;
        let path_of = |name| definer(program, name).map(|id| &program.objects[id]);
        let interrupts = program.symbols.iter().filter_map(|(_, symbol)| {
            text(symbol.name.strip_prefix(b"Interrupt")?.strip_suffix(b"_Handler")?).parse().ok()
        });
        let start = find_start(program);
        let skips_crt0 = matches!(start, Start::File { hook: Hook::Preinit | Hook::Before("main"), .. });
        Self {
            packed_room: None,
            arch: program.arch,
            start,
            uses_fpu: program.objects.iter().any(|object| uses_fpu(object, program.arch.machine)),
            uses_heap: HEAP_USERS.iter().any(is_wanted),
            replaces_sbrk: is_arm && is_wanted(&"_sbrk") && path_of("_sbrk").is_none_or(is_from_gloss),
            restores_stack: is_arm && !skips_crt0 && path_of(firmld_boards::routines::STACK).is_some_and(is_crt0),
            high_interrupts: interrupts.filter(|number| (USUAL_INTERRUPTS..MOST_INTERRUPTS).contains(number)).collect(),
            strays: Vec::new(),
        }
    }

    pub(crate) fn is_arm(&self) -> bool {
        self.arch.machine == Machine::Arm
    }

    pub(crate) fn is_rust(&self) -> bool {
        matches!(self.start, Start::CortexMRt | Start::RiscvRt)
    }

    pub(crate) fn supplies_vectors(&self) -> bool {
        self.is_arm() && matches!(self.start, Start::Supplied | Start::File { has_vectors: false, .. })
    }

    /// A board does not know its chip's interrupts by name.
    pub(crate) fn warn_of_lost_handlers(&self, program: &Program, log: &Log) {
        let mut symbols = program.symbols.iter().map(|(_, symbol)| symbol).take_while(|_| self.supplies_vectors());
        if let Some(lost) = symbols.find(|symbol| symbol.is_defined() && symbol.name.ends_with(b"_IRQHandler")) {
            let message = format!("the supplied vector table has no place for `{}`", text(lost.name));
            let help = "link the vendor's start-up file, or name the handler by its number, as in Interrupt5_Handler";
            log.warn(Diagnostic::warning("board", message).help(help));
        }
    }
}

/// Whether a library is one of newlib's sets of system calls.
fn is_gloss(name: &str) -> bool {
    name.starts_with("rdimon") || name.starts_with("nosys")
}

pub(crate) fn is_from_gloss(object: &Object) -> bool {
    object.name.member.is_some() && file_name(object.name.path).strip_prefix("lib").is_some_and(is_gloss)
}

fn is_crt0(object: &Object) -> bool {
    file_name(object.name.path).contains("crt0")
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The object that defines a symbol.
pub(crate) fn definer(program: &Program, name: &str) -> Option<ObjectId> {
    let symbol = &program.symbols[program.symbols.find(name)?];
    symbol.object.filter(|_| symbol.definition != Definition::None)
}

fn uses_fpu(object: &Object, machine: Machine) -> bool {
    const FP_ARCH: u64 = 10;
    match machine {
        Machine::Arm => Tags::parse(object.attributes, machine).is_ok_and(|tags| tags.number(FP_ARCH) != 0),
        Machine::RiscV => memmem::find(object.attributes, b"_f2p").is_some(),
    }
}

/// The objects that hold a start-up file's vector table and its reset code, and the name of that.
fn start_up_parts(program: &Program) -> (Option<ObjectId>, Option<(&'static str, ObjectId)>) {
    let defined = |name: &'static str| Some((name, definer(program, name)?));
    if program.arch.machine == Machine::RiscV {
        let own_start = defined("_start").filter(|found| !is_crt0(&program.objects[found.1]));
        return (None, own_start.or(defined(RESET_NAMES[0])));
    }
    // picolibc's table is only a fallback, and does not know CMSIS's names.
    let fallback = definer(program, "__weak_interrupt_vector");
    let table = program.sections.iter().find(|section| {
        section.size != 0
            && Some(section.object) != fallback
            && VECTOR_SECTIONS.iter().any(|name| name.as_bytes() == section.name)
    });
    (table.map(|section| section.object), RESET_NAMES.iter().copied().find_map(defined))
}

/// The objects whose calls take a detour.
pub(crate) fn start_up_objects(program: &Program) -> Vec<ObjectId> {
    let (table, reset) = start_up_parts(program);
    table.into_iter().chain(reset.map(|reset| reset.1)).chain(definer(program, "Reset")).collect()
}

fn find_start(program: &Program) -> Start {
    let (table, reset) = start_up_parts(program);
    if table.is_none() && reset.is_none() {
        return Start::Supplied;
    }
    let objects = start_up_objects(program);
    let uses = |name| {
        let symbol =
            program.symbols.find(name).filter(|_| definer(program, name).is_none_or(|id| !objects.contains(&id)));
        symbol.is_some_and(|symbol| objects.iter().any(|&id| program.objects[id].globals.contains(&symbol)))
    };
    // libc's `_start` uses its own variables before it runs `.preinit_array`.
    let hook = match () {
        _ if uses("__copy_table_start__") && uses("__zero_table_start__") => Hook::Tables,
        _ if uses("_start") => Hook::Before("_start"),
        _ if uses("_mainCRTStartup") => Hook::Before("_mainCRTStartup"),
        _ if uses("__libc_init_array") || uses("__preinit_array_start") => Hook::Preinit,
        _ => Hook::Before("main"),
    };
    let entry = reset.map(|reset| reset.0).or(definer(program, "_start").map(|_| "_start"));
    Start::File { entry, hook, has_vectors: table.is_some() }
}
