//! One row for each runtime.

use super::symbols::{Aliases, C_SYMBOLS, CORTEX_M_RT_DEFAULTS, QINGKE_RT_DEFAULTS, RISCV_RT_DEFAULTS, RUST_SYMBOLS};
use super::{CRATE_STACK_END, CRATE_STACK_TOP, Names, Value};

/// The code that runs before `main`, and what it expects of a link.
#[derive(Clone, Copy, Debug)]
pub struct Runtime {
    /// Its name on a command line.
    pub name: &'static str,
    /// For a crate, a text that only its `link.x` holds.
    pub script_mark: &'static str,
    /// Whether it is a Rust crate, which brings a `link.x` and has no C library.
    pub is_crate: bool,
    /// How the names of its Rust targets start. An export assumes this if the board has no `target`.
    pub target: &'static str,
    /// A symbol that is defined whenever it is linked.
    pub marker: Option<&'static str>,
    /// Its entry point, if that is the same in every program.
    pub entry: Option<&'static str>,
    /// Where its start-up code lets further banks be initialised. `None` means that the link supplies that code.
    pub hook: Option<Hook>,
    /// The scripts that come with it, and whose work a board does.
    pub scripts: Names,
    /// How the names of its libraries of system calls start. Their `_sbrk` does not know the heap's end.
    pub system_libraries: Names,
    /// The sections that follow the first word of its vector table, if its script puts the table together.
    pub vector_sections: Names,
    /// How the names of the sections start whose place it relies on.
    pub fixed_sections: Names,
    /// The sections that show an object to be its start-up code.
    pub marker_sections: Names,
    /// The symbols through which a program uses its heap.
    pub heap_symbols: Names,
    /// The symbol that holds the highest hart id, if several harts may run it.
    pub highest_hart: Option<&'static str>,
    /// The symbols for the start and end of the RAM that holds `.bss`.
    pub ram_bounds: Names,
    /// What a board defines for it on demand.
    pub symbols: Aliases,
    /// What a board always defines for it, since debuggers and flashing tools read these.
    pub tool_symbols: Aliases,
    /// The `EXTERN` of its own script, which an exported script repeats.
    pub roots: Names,
    /// The default handlers and settings of its own script, which an exported script repeats.
    pub defaults: Aliases,
    /// The symbols that are undefined if its own script is not read.
    pub script_symbols: Names,
}

/// How start-up code that knows of one bank of RAM comes to initialise the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// It reads CMSIS's copy and zero tables.
    Tables,
    /// It reads MCUXpresso's section tables.
    SectionTables,
    /// Its call of this function is wrapped.
    Before(&'static str),
    /// It runs `.preinit_array`.
    Preinit,
}

/// The hook of a start-up file is that of the first row whose symbols it all uses. libc's `_start` comes before
/// `.preinit_array`, because it uses its own variables before it runs that array.
pub const HOOKS: &[(Names, Hook)] = &[
    ("__copy_table_start__ __zero_table_start__", Hook::Tables),
    ("__data_section_table __bss_section_table_end", Hook::SectionTables),
    ("_start", Hook::Before("_start")),
    ("_mainCRTStartup", Hook::Before("_mainCRTStartup")),
    ("__libc_init_array", Hook::Preinit),
    ("__preinit_array_start", Hook::Preinit),
];

/// What a row has unless it says otherwise.
const C: Runtime = Runtime {
    name: "",
    script_mark: "",
    is_crate: false,
    target: "thumb",
    marker: None,
    entry: None,
    hook: None,
    scripts: "",
    system_libraries: "",
    vector_sections: "",
    fixed_sections: "",
    marker_sections: "",
    heap_symbols: "",
    highest_hart: None,
    ram_bounds: "",
    symbols: C_SYMBOLS,
    tool_symbols: &[],
    roots: "",
    defaults: &[],
    script_symbols: "",
};

/// What the rows of crates share.
const CRATE: Runtime = Runtime {
    is_crate: true,
    scripts: "link.x memory.x link-rp.x",
    heap_symbols: "__sheap _sheap",
    symbols: RUST_SYMBOLS,
    tool_symbols: &[(Value::Symbol("__stack"), CRATE_STACK_TOP), (Value::Symbol("__stack_limit"), CRATE_STACK_END)],
    ..C
};

impl Runtime {
    /// Every runtime.
    pub const ALL: &[Self] =
        &[Self::CORTEX_M_RT, Self::RISCV_RT, Self::QINGKE_RT, Self::NEWLIB, Self::PICOLIBC, Self::CMSIS, Self::CUBEMX];

    /// Rust on Cortex-M.
    pub const CORTEX_M_RT: Self = Self {
        name: "cortex-m-rt",
        script_mark: "(cortex-m-rt)",
        marker: Some("__RESET_VECTOR"),
        entry: Some("Reset"),
        hook: Some(Hook::Before("main")),
        vector_sections: ".vector_table.reset_vector .vector_table.exceptions .vector_table.interrupts",
        fixed_sections: ".vector_table .PreResetTrampoline .Reset .HardFault",
        ram_bounds: "_ram_start _ram_end",
        roots: "Reset __RESET_VECTOR __EXCEPTIONS __INTERRUPTS DefaultHandler HardFaultTrampoline",
        defaults: CORTEX_M_RT_DEFAULTS,
        script_symbols: "__sbss __ebss __sdata __edata __sidata __sheap __pre_init _stack_start _stack_end _ram_start \
            _ram_end __vector_table DefaultHandler HardFault NonMaskableInt MemoryManagement BusFault UsageFault \
            SecureFault SVCall DebugMonitor PendSV SysTick",
        ..CRATE
    };

    /// Rust on RISC-V.
    pub const RISCV_RT: Self = Self {
        name: "riscv-rt",
        script_mark: "(riscv-rt)",
        target: "riscv",
        marker: Some("_start_rust"),
        entry: Some("_start"),
        hook: Some(Hook::Before("_start_rust")),
        fixed_sections: ".text.init .trap",
        marker_sections: ".init.rust .trap",
        highest_hart: Some("_max_hart_id"),
        roots: "_default_abort _default_start_trap",
        defaults: RISCV_RT_DEFAULTS,
        script_symbols: "__sbss __ebss __sdata __edata __sidata _sbss _ebss _sdata _edata _sidata __pre_init \
            _stack_start _max_hart_id _hart_stack_size _mp_hook _setup_interrupts _start_trap _pre_init_trap \
            __global_pointer$ hal_main DefaultHandler ExceptionHandler",
        ..CRATE
    };

    /// Rust on WCH's QingKe cores.
    pub const QINGKE_RT: Self = Self {
        name: "qingke-rt",
        script_mark: "(.handle_reset)",
        target: "riscv",
        marker: Some("handle_reset"),
        entry: Some("_start"),
        hook: Some(Hook::Before("main")),
        vector_sections: ".vector_table.core_interrupts .vector_table.external_interrupts .vector_table.exceptions",
        fixed_sections: ".handle_reset .highcode",
        roots: "__CORE_INTERRUPTS __EXTERNAL_INTERRUPTS",
        defaults: QINGKE_RT_DEFAULTS,
        ..CRATE
    };

    /// C or C++ on newlib, with no start-up file.
    pub const NEWLIB: Self =
        Self { name: "newlib", system_libraries: "rdimon nosys", heap_symbols: "_sbrk end _end", ..C };

    /// C or C++ on picolibc, with no start-up file.
    pub const PICOLIBC: Self =
        Self { name: "picolibc", scripts: "picolibc.ld picolibcpp.ld", heap_symbols: "sbrk __heap_start", ..C };

    /// A start-up file that reads CMSIS's copy and zero tables.
    pub const CMSIS: Self = Self { name: "cmsis", hook: Some(Hook::Tables), heap_symbols: "__HeapBase", ..C };

    /// A start-up file that copies and zeroes one range each, as CubeMX's do.
    pub const CUBEMX: Self = Self { name: "cubemx", hook: Some(Hook::Preinit), ..C };

    /// The names that any runtime has in one column.
    pub fn all(column: fn(&Self) -> Names) -> impl Iterator<Item = &'static str> + Clone {
        Self::ALL.iter().flat_map(move |runtime| column(runtime).split_whitespace())
    }
}

impl std::str::FromStr for Runtime {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|runtime| runtime.name == name).copied();
        found.ok_or_else(|| format!("the runtimes are {}", Vec::from_iter(Self::all(|own| own.name)).join(", ")))
    }
}
