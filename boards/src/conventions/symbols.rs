//! The names of symbols.

use self::Value::{Distance, LoadAddress, Size, Symbol};
use super::Names;

/// What start-up files call their reset code. The first is CMSIS's name.
pub const RESET_SYMBOLS: &[&str] = &["Reset_Handler", "reset_handler", "ResetISR", "ResetHandler"];

/// What start-up code calls the initial stack pointer, in order of preference.
pub const STACK_TOP_SYMBOLS: &[&str] =
    &["_stack_start", "__stack", "_estack", "__StackTop", "_stack_top", "__stack_top"];

/// cortex-m-rt's reset handler.
pub const CRATE_RESET: &str = "Reset";
/// The start and the end of a crate's `.data`, and where its initial values are stored.
pub const CRATE_DATA_BOUNDS: [&str; 3] = ["__sdata", "__edata", "__sidata"];
/// The initial stack pointer of a crate.
pub const CRATE_STACK_TOP: &str = "_stack_start";
/// The lowest address of a crate's stack.
pub const CRATE_STACK_END: &str = "_stack_end";
/// The address at which a crate's script starts the code.
pub const CRATE_TEXT_START: &str = "_stext";
/// The size of riscv-rt's heap.
pub const CRATE_HEAP_SIZE: &str = "_heap_size";
/// The start of a crate's heap.
pub const CRATE_HEAP_START: &str = "__sheap";
/// The start of a crate's `.data`, which nrf-softdevice takes for the start of the application's RAM.
pub const CRATE_DATA_START: &str = "__sdata";
/// The bounds of what qingke-rt copies to the start of RAM, and where that is stored.
pub const HIGH_CODE_SYMBOLS: [&str; 3] = ["_highcode_vma_start", "_highcode_vma_end", "_highcode_lma"];
/// The word of NXP's vector tables that makes the first eight add up to zero.
pub const LPC_CHECKSUM: &str = "__valid_user_code_checksum";
/// The regions that a crate's script puts the stack in, in order of preference.
pub const CRATE_STACK_REGIONS: [&str; 2] = ["REGION_STACK", "RAM"];

/// riscv-rt's aliases of regions, each with the table and key of a board that say the same.
pub const REGION_ALIASES: &[(&str, &str, &str)] = &[
    ("REGION_TEXT", "place", "code"),
    ("REGION_RODATA", "place", "rodata"),
    ("REGION_DATA", "place", "data"),
    ("REGION_BSS", "place", "bss"),
    ("REGION_STACK", "stack", "region"),
    ("REGION_HEAP", "heap", "region"),
];

/// picolibc's vector table, which is only a fallback and does not know CMSIS's names.
pub const FALLBACK_VECTOR_TABLE: &str = "__weak_interrupt_vector";

/// The handlers from the vector after reset up to the first interrupt, by CMSIS's names and by picolibc's.
/// A reserved vector has none.
pub const EXCEPTION_HANDLERS: [Names; 14] = [
    "NMI_Handler arm_nmi_isr",
    "HardFault_Handler arm_hardfault_isr",
    "MemManage_Handler arm_memmanage_isr",
    "BusFault_Handler arm_busfault_isr",
    "UsageFault_Handler arm_usagefault_isr",
    "SecureFault_Handler arm_securefault_isr",
    "",
    "",
    "",
    "SVC_Handler arm_svc_isr",
    "DebugMon_Handler arm_debugmon_isr",
    "",
    "PendSV_Handler arm_pendsv_isr",
    "SysTick_Handler arm_systick_isr",
];

/// What a runtime's symbol stands for, in terms of the symbols and output sections of a board's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The number 0.
    Zero,
    /// Another symbol.
    Symbol(&'static str),
    /// The bytes from the first symbol to the second.
    Distance(&'static str, &'static str),
    /// Where an output section is stored.
    LoadAddress(&'static str),
    /// The size of an output section.
    Size(&'static str),
    /// The bytes from the heap's end to the stack's top, modulo 4 GiB, since the stack may lie below the heap.
    HeapEndToStackTop,
    /// The alignment of the thread-local block.
    TlsAlign,
    /// The bytes from Arm's thread pointer to that block.
    TlsOffset,
    /// The stack's size divided among the harts, given the symbol that holds the highest hart id.
    StackPerHart(&'static str),
}

/// Values, each with the names by which it is known.
pub type Aliases = &'static [(Value, Names)];

pub(super) const RUST_SYMBOLS: Aliases = &[
    (LoadAddress(".data"), "__sidata _sidata _data_lma"),
    (Symbol("__firmld_data_start"), "__sdata _sdata _data_vma"),
    (Symbol("__firmld_data_end"), "__edata _edata"),
    (Symbol("__firmld_bss_start"), "__sbss _sbss"),
    (Symbol("__firmld_bss_end"), "__ebss _ebss"),
    (Symbol("__firmld_uninit_start"), "__suninit"),
    (Symbol("__firmld_uninit_end"), "__euninit"),
    (Symbol("__firmld_text_start"), "__stext _stext"),
    (Symbol("__firmld_text_end"), "__etext"),
    (Symbol("__firmld_rodata_start"), "__srodata"),
    (Symbol("__firmld_rodata_end"), "__erodata"),
    (Symbol("__firmld_vectors"), "__vector_table"),
    (Symbol("__heap_start"), "__sheap _sheap"),
    (Symbol("__heap_end"), "__eheap _eheap"),
    (Distance("__heap_start", "__heap_end"), "_heap_size"),
    (Symbol("__stack"), "__sstack _sstack _stack_top"),
    (Symbol("__stack_limit"), "__estack _estack"),
];

/// For newlib, picolibc, and the start-up files of CMSIS, CubeMX, Infineon, libopencm3, Microchip, Nordic, Nuclei, NXP,
/// SiFive, TI and WCH.
pub(super) const C_SYMBOLS: Aliases = &[
    (
        LoadAddress(".data"),
        "_sidata __etext _etext __data_source _data_loadaddr _data_lma __data_load_start __data_load __data_load__",
    ),
    (Symbol("__firmld_data_start"), "_sdata __data_start__ __data_start _data _data_vma _srelocate"),
    (Symbol("__firmld_data_end"), "_edata __data_end__ __data_end _erelocate"),
    (Distance("__firmld_data_start", "__firmld_data_end"), "__data_size"),
    (Symbol("__firmld_bss_start"), "_sbss __bss_start__ __bss_start _szero"),
    (Symbol("__firmld_bss_end"), "_ebss __bss_end__ __bss_end _ezero"),
    (Distance("__firmld_bss_start", "__firmld_bss_end"), "__bss_size"),
    (Symbol("__firmld_uninit_start"), "__preserve_start__ __noinit_start"),
    (Symbol("__firmld_uninit_end"), "__preserve_end__ __noinit_end"),
    (Symbol("__heap_start"), "end _end __end __end__ __HeapBase __heap_start__ _pvHeapStart Heap_Bank1_Start"),
    (Symbol("__heap_end"), "__HeapLimit _heap_end __heap_end__ Heap_Bank1_End"),
    (Distance("__heap_start", "__heap_end"), "__heap_size _Min_Heap_Size"),
    (Symbol("__stack"), "_estack __StackTop _stack _sp _eusrstack __initial_sp _vStackTop"),
    (Symbol("__firmld_vectors"), "_sfixed"),
    (Symbol("__stack_limit"), "__StackLimit _sstack"),
    // CubeMX's `_sbrk` ends the heap at `_estack - _Min_Stack_Size`, wherever the stack is.
    (Value::HeapEndToStackTop, "_Min_Stack_Size"),
    (Symbol("__firmld_tls_start"), "__tls_base __tdata_start"),
    (Symbol("__firmld_tls_end"), "__tls_end __tbss_end __tbss_end__"),
    (Symbol("__firmld_data_end"), "__tdata_end"),
    (Symbol("__firmld_tbss_start"), "__tbss_start __tbss_start__"),
    (LoadAddress(".tdata"), "__tdata_source __tdata_load_start"),
    (Size(".tdata"), "__tdata_size"),
    (Size(".tbss"), "__tbss_size"),
    (Distance("__firmld_tls_start", "__firmld_tbss_start"), "__tbss_offset"),
    (Distance("__firmld_tls_start", "__firmld_tls_end"), "__tls_size"),
    (Value::TlsAlign, "__tls_align"),
    (Value::TlsOffset, "__arm32_tls_tcb_offset"),
    // Further ranges that start-up files copy or zero. They are empty, since what they would hold is part of `.data`
    // or `.bss`, or is initialised with the further banks.
    (
        Symbol("__firmld_data_start"),
        "__sdata_start __sdata_end __sdata_load_start __sbss_start __sbss_end __fast_start __fast_end \
         __fast_load_start __ramfunct_start__ __ramfunct_end__ __ramfunct_load__ __ram_code_start __ram_code_end \
         __ram_code_load __data2_start __data2_load __data3_start __data3_load __bss2_start __bss3_start \
         USB_RAM_start ETH_RAM_start _text _text_lma __sbss_start__ __sbss_end__ __ram_function_start__ \
         __ram_function_end__ __noncachedata_start__ __noncachedata_init_end__ __noncachedata_end__",
    ),
    (Value::Zero, "__ram_code_size __data2_size __data3_size __bss2_size __bss3_size USB_RAM_size ETH_RAM_size"),
];

pub(super) const CORTEX_M_RT_DEFAULTS: Aliases = &[
    (
        Symbol("DefaultHandler"),
        "NonMaskableInt MemoryManagement BusFault UsageFault SecureFault SVCall DebugMonitor PendSV SysTick",
    ),
    (Symbol("DefaultHandler_"), "DefaultHandler"),
    (Symbol("HardFault_"), "HardFault"),
    (Symbol("DefaultPreInit"), "__pre_init"),
];

pub(super) const RISCV_RT_DEFAULTS: Aliases = &[
    (Symbol("_default_abort"), "abort _pre_init_trap"),
    (Symbol("_default_mp_hook"), "_mp_hook"),
    (Symbol("_default_start_trap"), "_start_trap"),
    (Symbol("_default_setup_interrupts"), "_setup_interrupts"),
    (Symbol("main"), "hal_main"),
    (Symbol("abort"), "ExceptionHandler DefaultHandler"),
    (Symbol("_start_trap"), "_start_DefaultHandler_trap"),
    (
        Symbol("ExceptionHandler"),
        "InstructionMisaligned InstructionFault IllegalInstruction Breakpoint LoadMisaligned LoadFault StoreMisaligned \
         StoreFault UserEnvCall SupervisorEnvCall MachineEnvCall InstructionPageFault LoadPageFault StorePageFault",
    ),
    (
        Symbol("DefaultHandler"),
        "SupervisorSoft MachineSoft SupervisorTimer MachineTimer SupervisorExternal MachineExternal",
    ),
    (
        Symbol("_start_DefaultHandler_trap"),
        "_start_SupervisorSoft_trap _start_MachineSoft_trap _start_SupervisorTimer_trap _start_MachineTimer_trap \
         _start_SupervisorExternal_trap _start_MachineExternal_trap",
    ),
    (Value::Zero, "_max_hart_id"),
    (Value::StackPerHart("_max_hart_id"), "_hart_stack_size"),
];

pub(super) const QINGKE_RT_DEFAULTS: Aliases = &[
    (
        Symbol("ExceptionHandler"),
        "InstructionMisaligned InstructionFault IllegalInstruction Breakpoint LoadMisaligned LoadFault StoreMisaligned \
         StoreFault UserEnvCall MachineEnvCall",
    ),
    (Symbol("DefaultHandler"), "NonMaskableInt SysTick Software"),
    (Symbol("_exception_handler"), "Exception"),
    (Symbol("DefaultInterruptHandler"), "DefaultHandler"),
    (Symbol("DefaultExceptionHandler"), "ExceptionHandler"),
];
