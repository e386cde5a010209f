//! Tells the core and the AN505's memory controllers what is non-secure.

use core::ops::Range;

const NSACR: u32 = 0xe000_ed8c;
const SAU_CTRL: u32 = 0xe000_edd0;
const SAU_RNR: u32 = 0xe000_edd8;
const SAU_RBAR: u32 = 0xe000_eddc;
const SAU_RLAR: u32 = 0xe000_ede0;
const VTOR_NS: u32 = 0xe002_ed08;
/// Bit 0 lets the SAU make secure code memory callable.
const NSCCFG: u32 = 0x5008_0014;
/// The protection controllers of FLASH and RAM, each with its memory's non-secure address.
const CONTROLLERS: [(u32, u32); 2] = [(0x5800_7000, 0), (0x5800_8000, 0x2800_0000)];
/// A controller has a bit for each 1K, which this code sets a word at a time.
const BYTES_PER_WORD: u32 = 32 * 1024;

unsafe fn write(register: u32, value: u32) {
    unsafe { (register as *mut u32).write_volatile(value) }
}

/// Gives the non-secure state its flash, its RAM and the FPU, and lets it call the gateways.
pub unsafe fn open(gateways: &Range<u32>, flash: &Range<u32>, ram: &Range<u32>) {
    unsafe {
        for ((controller, base), range) in CONTROLLERS.into_iter().zip([flash, ram]) {
            for word in (range.start - base) / BYTES_PER_WORD..(range.end - base) / BYTES_PER_WORD {
                write(controller + 0x18, word);
                write(controller + 0x1c, u32::MAX);
            }
        }
        for (number, range, callable) in [(0, gateways, 2), (1, flash, 0), (2, ram, 0)] {
            write(SAU_RNR, number);
            write(SAU_RBAR, range.start);
            write(SAU_RLAR, (range.end - 32) | callable | 1);
        }
        write(NSCCFG, 1);
        write(SAU_CTRL, 1);
        write(NSACR, 3 << 10);
        write(VTOR_NS, flash.start);
        core::arch::asm!("dsb", "isb");
    }
}
