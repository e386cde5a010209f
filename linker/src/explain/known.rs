//! Why well-known symbols go missing.

use firmld_boards::conventions::Runtime;

use crate::model::program::Program;

/// A reason, and what to do about it.
pub(super) struct KnownCause {
    /// The symbols, with spaces between. A final `*` stands for any ending.
    names: &'static str,
    /// If set, the row applies only when this symbol shows that the library in question is linked.
    witness: Option<&'static str>,
    pub why: &'static str,
    pub fix: &'static str,
}

impl KnownCause {
    const fn new(names: &'static str, why: &'static str, fix: &'static str) -> Self {
        Self { names, witness: None, why, fix }
    }

    const fn beside(self, runtime: Runtime) -> Self {
        Self { witness: runtime.marker, ..self }
    }
}

/// The cause for a symbol that is used in a section of this name.
pub(super) fn cause(program: &Program, name: &[u8], section: &[u8]) -> Option<&'static KnownCause> {
    if section == b".vector_table.interrupts" {
        return Some(&NO_DEVICE_SCRIPT);
    }
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == pattern.as_bytes(),
    };
    let applies = |cause: &&KnownCause| cause.witness.is_none_or(|witness| program.defined(witness).is_some());
    CAUSES.iter().filter(applies).find(|cause| cause.names.split(' ').any(matches))
}

static NO_DEVICE_SCRIPT: KnownCause = KnownCause::new(
    "",
    "it is an interrupt handler, and the chip's device.x, which gives each a default, was not read",
    "turn on the `rt` feature of the chip's crate, and with it the `device` feature of cortex-m-rt",
);

/// The first row that matches is used.
static CAUSES: &[KnownCause] = &[
    KnownCause::new(
        "_defmt_acquire _defmt_release _defmt_write _defmt_flush",
        "defmt has no global logger",
        "depend on one and name it, as in `use defmt_rtt as _;`, or write one with `#[defmt::global_logger]`",
    ),
    KnownCause::new(
        "_defmt_timestamp",
        "defmt.x, which gives defmt a default timestamp, was not read",
        "pass `-C link-arg=-Tdefmt.x`; `defmt::timestamp!` defines a timestamp of your own",
    ),
    KnownCause::new(
        "_defmt_panic",
        "defmt.x, which gives defmt a default panic handler, was not read",
        "pass `-C link-arg=-Tdefmt.x`; `#[defmt::panic_handler]` defines a handler of your own",
    ),
    KnownCause::new("__DEFMT_MARKER_*", "defmt.x, which defines it, was not read", "pass `-C link-arg=-Tdefmt.x`"),
    KnownCause::new(
        "_critical_section_*",
        "no crate implements critical-section",
        "on one core, turn on the `critical-section-single-core` feature of cortex-m or `critical-section-single-hart` \
         of riscv, or else the HAL's own; a crate that nothing uses also needs `use cortex_m as _;` or the like",
    ),
    KnownCause::new(
        "_embassy_time_*",
        "embassy-time has no time driver, or no timer queue",
        "turn on the HAL's time driver, such as `time-driver-any` of embassy-stm32 or `time-driver-rtc1` of \
         embassy-nrf, and check that `cargo tree -d` shows one version of embassy-time-driver",
    ),
    KnownCause::new(
        "__embassy_time_queue_*",
        "embassy-time's timer queue needs embassy-executor",
        "use a matching version of embassy-executor, or turn on a `generic-queue-N` feature of embassy-time",
    ),
    KnownCause::new(
        "__bootloader_active_* __bootloader_dfu_* __bootloader_state_*",
        "embassy-boot reads the bounds of its partitions from it",
        "give the board partitions called `active`, `dfu` and `state`, or name others under [embassy-boot]; without a \
         board, define it in memory.x",
    ),
    KnownCause::new(
        "__pender",
        "embassy-executor has no platform",
        "turn on its feature for your processor, and `executor-thread` or `executor-interrupt`",
    ),
    KnownCause::new("main", "cortex-m-rt finds no entry point", "mark one function `#[cortex_m_rt::entry]`")
        .beside(Runtime::CORTEX_M_RT),
    KnownCause::new("main", "riscv-rt finds no entry point", "mark one function `#[riscv_rt::entry]`")
        .beside(Runtime::RISCV_RT),
    KnownCause::new(
        "main",
        "the start-up code calls `main`",
        "link the file that defines it or, with start-up code of your own, pass `-nostartfiles` to the compiler",
    ),
    KnownCause::new(
        Runtime::CORTEX_M_RT.script_symbols,
        "cortex-m-rt's link.x, which defines it, was not read",
        "pass `-C link-arg=-Tlink.x`; RUSTFLAGS in the environment replaces the flags in .cargo/config.toml",
    )
    .beside(Runtime::CORTEX_M_RT),
    KnownCause::new(
        Runtime::RISCV_RT.script_symbols,
        "riscv-rt's link.x, which defines it, was not read",
        "pass `-C link-arg=-Tmemory.x -C link-arg=-Tlink.x`; RUSTFLAGS in the environment replaces the flags in \
         .cargo/config.toml",
    )
    .beside(Runtime::RISCV_RT),
    KnownCause::new(
        "__INTERRUPTS __EXTERNAL_INTERRUPTS __CORE_INTERRUPTS",
        "no crate supplies the chip's interrupt table",
        "turn on the `rt` feature of the chip's crate, and name that crate, as in `use stm32f4 as _;`",
    ),
    KnownCause::new(
        "_exit",
        "the C library leaves it to the firmware to stop",
        "define `void _exit(int)`, or link with `--specs=nosys.specs` for newlib or `--oslib=semihost` for picolibc",
    ),
    KnownCause::new(
        "_sbrk _write _read _close _lseek _fstat _isatty _kill _getpid _open _stat _link _unlink _times \
         _gettimeofday _fork _execve _wait _fcntl _getentropy",
        "it is a system call, which newlib leaves to the firmware",
        "define it, or link with `--specs=nosys.specs` for stubs or `--specs=rdimon.specs` for semihosting",
    ),
    KnownCause::new(
        "stdin stdout stderr __iob",
        "picolibc leaves the standard streams to the firmware",
        "define them with `FDEV_SETUP_STREAM`, or link with `--oslib=semihost` or `--oslib=dummyhost`",
    ),
    KnownCause::new(
        "write read open close lseek fstat stat isatty kill getpid unlink times gettimeofday getentropy",
        "it is a system call, which picolibc leaves to the firmware",
        "define it, or link with `--oslib=semihost`",
    ),
    KnownCause::new(
        "__dso_handle",
        "a C++ static has a destructor, and crtbegin.o, which defines this, is not linked",
        "drop `-nostartfiles`, compile with `-fno-use-cxa-atexit`, or define `void *__dso_handle;`",
    ),
    KnownCause::new(
        "_init _fini",
        "the C library calls it around constructors, and crti.o, which defines it, is not linked",
        "drop `-nostartfiles`, or define it as an empty function",
    ),
    KnownCause::new(
        "end _end __end__",
        "`_sbrk` starts the heap there, and the script does not define it",
        "after the last section in RAM, add `PROVIDE(end = .); PROVIDE(_end = .); PROVIDE(__end__ = .);`",
    ),
    KnownCause::new(
        "__heap_start __heap_end",
        "picolibc's `sbrk` takes the heap's bounds from the script",
        "define `__heap_start` and `__heap_end` in the script, or use picolibc.ld",
    ),
    KnownCause::new(
        "__bss_start__ __bss_end__",
        "newlib's crt0.o takes the bounds of .bss from the script",
        "define both in the script or, with start-up code of your own, pass `-nostartfiles` to the compiler",
    ),
    KnownCause::new(
        "__exidx_start __exidx_end",
        "the unwinder takes the bounds of its index from the script",
        "add `.ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }` to the script",
    ),
    KnownCause::new(
        "__atomic_* __sync_*",
        "the processor has no instruction for this atomic operation, and bare-metal toolchains have no library for it",
        "check `-mcpu` or `-march`, use a narrower type, or define it with interrupts masked",
    ),
    KnownCause::new(
        "__aeabi_read_tp",
        "thread-local variables need a function that returns the thread pointer",
        "link picolibc or an RTOS that has one, or define it",
    ),
    KnownCause::new(
        "memcpy memmove memset memcmp strlen __aeabi_mem* __errno __assert_func",
        "it is in the C library, and compilers call some of its functions even in freestanding code",
        "add `-lc`, or define it",
    ),
    KnownCause::new(
        "__cxa_* __gxx_personality_* __dynamic_cast __aeabi_atexit _Znw* _Zna* _Zdl* _Zda* _ZSt* _ZNSt* _ZNKSt* \
         _ZTVN10__cxxabiv1* _ZTISt* _ZTVSt*",
        "it is in the C++ library",
        "link with g++ rather than gcc, or add `-lstdc++`",
    ),
    KnownCause::new(
        "__aeabi_* __gnu_thumb1_case_* _Unwind_* __riscv_save_* __riscv_restore_* __adds* __addd* __addt* __subs* \
         __subd* __subt* __muls* __muld* __mult* __divs* __divd* __divt* __udiv* __mods* __modd* __modt* __umod* \
         __ashl* __ashr* __lshr* __clz* __ctz* __ffs* __popcount* __parity* __bswap* __float* __fix* __extend* \
         __trunc* __unord* __eqsf2 __eqdf2 __nesf2 __nedf2 __ltsf2 __ltdf2 __lesf2 __ledf2 __gtsf2 __gtdf2 __gesf2 \
         __gedf2",
        "it is a helper that the compiler calls, and is in libgcc",
        "add `-lgcc` after the objects; `-nostdlib` leaves it out",
    ),
    KnownCause::new(
        "sin sinf cos cosf tan tanf asin asinf acos acosf atan atanf atan2 atan2f sinh sinhf cosh coshf tanh tanhf \
         exp expf exp2 exp2f log logf log2 log2f log10 log10f pow powf sqrt sqrtf cbrt cbrtf hypot hypotf floor \
         floorf ceil ceilf round roundf lround lroundf trunc truncf rint rintf lrint lrintf fmod fmodf fmin fminf \
         fmax fmaxf fma fmaf fabs fabsf",
        "it is in the maths library",
        "add `-lm` after the objects",
    ),
];
