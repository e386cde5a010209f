//! The symbols that runtimes and programs expect.

use firmld_boards::Point;

use super::{IMAGE_START, Lowering, identifier, quoted};
use crate::config::board::needs::Start;

/// A value, and the names by which it is known.
type Aliases = [(&'static str, &'static str)];

const DATA_SOURCE: &str = "LOADADDR(.data)";

/// Debuggers and flashing tools read these, so they are defined even if nothing refers to them.
const RUST_TOOLS: &Aliases = &[("__stack", "_stack_start"), ("__stack_limit", "_stack_end")];

const RUST: &Aliases = &[
    (DATA_SOURCE, "__sidata _sidata"),
    ("__firmld_data_start", "__sdata _sdata"),
    ("__firmld_data_end", "__edata _edata"),
    ("__firmld_bss_start", "__sbss _sbss"),
    ("__firmld_bss_end", "__ebss _ebss"),
    ("__firmld_uninit_start", "__suninit"),
    ("__firmld_uninit_end", "__euninit"),
    ("__firmld_text_start", "__stext _stext"),
    ("__firmld_text_end", "__etext"),
    ("__firmld_rodata_start", "__srodata"),
    ("__firmld_rodata_end", "__erodata"),
    ("__firmld_vectors", "__vector_table"),
    ("__heap_start", "__sheap _sheap"),
    ("__heap_end", "__eheap _eheap"),
    ("ABSOLUTE(__heap_end - __heap_start)", "_heap_size"),
    ("__stack", "__sstack"),
    ("__stack_limit", "__estack"),
];

/// For newlib, picolibc, and the start-up files of CMSIS, CubeMX, libopencm3, SiFive and WCH.
const C: &Aliases = &[
    (DATA_SOURCE, "_sidata __etext _etext __data_source _data_loadaddr _data_lma"),
    ("__firmld_data_start", "_sdata __data_start__ __data_start _data _data_vma"),
    ("__firmld_data_end", "_edata __data_end__ __data_end"),
    ("ABSOLUTE(__firmld_data_end - __firmld_data_start)", "__data_size"),
    ("__firmld_bss_start", "_sbss __bss_start__ __bss_start"),
    ("__firmld_bss_end", "_ebss __bss_end__ __bss_end"),
    ("ABSOLUTE(__firmld_bss_end - __firmld_bss_start)", "__bss_size"),
    ("__firmld_uninit_start", "__preserve_start__ __noinit_start"),
    ("__firmld_uninit_end", "__preserve_end__ __noinit_end"),
    ("__heap_start", "end _end __end __end__ __HeapBase"),
    ("__heap_end", "__HeapLimit _heap_end"),
    ("ABSOLUTE(__heap_end - __heap_start)", "__heap_size _Min_Heap_Size"),
    ("__stack", "_estack __StackTop _stack _sp _eusrstack"),
    ("__stack_limit", "__StackLimit _sstack"),
    // CubeMX's `_sbrk` ends the heap at `_estack - _Min_Stack_Size`, wherever the stack is.
    ("ABSOLUTE((ABSOLUTE(__stack) - ABSOLUTE(__heap_end)) & 0xffffffff)", "_Min_Stack_Size"),
    ("__firmld_tls_start", "__tls_base __tdata_start"),
    ("__firmld_tls_end", "__tls_end"),
    ("LOADADDR(.tdata)", "__tdata_source"),
    ("SIZEOF(.tdata)", "__tdata_size"),
    ("SIZEOF(.tbss)", "__tbss_size"),
    ("ABSOLUTE(__firmld_tbss_start - __firmld_tls_start)", "__tbss_offset"),
    ("ABSOLUTE(__firmld_tls_end - __firmld_tls_start)", "__tls_size"),
    ("MAX(ALIGNOF(.tdata), ALIGNOF(.tbss))", "__tls_align"),
    ("MAX(8, __tls_align)", "__arm32_tls_tcb_offset"),
];

impl Lowering<'_> {
    fn provide(&mut self, name: &str, value: impl std::fmt::Display) {
        self.command(format!("PROVIDE({name} = {value});"));
    }

    pub(super) fn symbols(&mut self) {
        let (board, needs) = (self.board, self.needs);
        for (value, names) in if needs.is_rust() { RUST } else { C } {
            // Rust's copy comes before the decoder, and reading RAM that was never written can fault.
            let is_skipped = needs.packed_room.is_some() && needs.is_rust() && *value == "__firmld_data_end";
            let value = if is_skipped { "__firmld_data_start" } else { value };
            names.split(' ').for_each(|name| self.provide(name, value));
        }
        for (value, name) in RUST_TOOLS.iter().filter(|_| needs.is_rust()) {
            self.command(format!("{name} = {value};"));
        }
        if needs.start == Start::CortexMRt {
            let ram = self.memory.pieces[self.memory.listed(&board.place.bss)[0]].range.clone();
            self.provide("_ram_start", format!("{:#x}", ram.start));
            self.provide("_ram_end", format!("{:#x}", ram.end));
        }
        self.command(format!("{IMAGE_START} = {:#x};", self.memory.pieces[self.memory.head].range.start));
        let regions = board.regions.iter().map(|region| ("region", &region.area));
        let reserved = board.reserved.iter().map(|area| ("reserved", area));
        for (kind, area) in regions.chain(reserved).chain(board.partitions.iter().map(|area| ("partition", area))) {
            let name = format!("__{kind}_{}", identifier(&area.name));
            self.provide(&format!("{name}_start"), format!("{:#x}", area.range().start));
            self.provide(&format!("{name}_end"), format!("{:#x}", area.range().end));
        }
        for point in board.stamps.iter().flat_map(|(_, stamp)| [&stamp.from, &stamp.to, &stamp.at]).flatten() {
            if let Point::Symbol(name) = &**point {
                self.command(format!("EXTERN({})", quoted(name)));
            }
        }
    }
}
