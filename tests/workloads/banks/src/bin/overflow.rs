//! Overflows its stack, and says whether the fault came before the statics were harmed.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cfg(target_arch = "arm")]
use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
use riscv_rt::entry;

static CANARY: [AtomicU32; 64] = [const { AtomicU32::new(42) }; _];

#[cfg(target_arch = "arm")]
core::arch::global_asm!(".global HardFault; .thumb_func; HardFault: ldr r0, =_stack_start; mov sp, r0; bl {}", sym report);
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".global _start_trap; .balign 4; _start_trap: la sp, _stack_start; call {}", sym report);
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".global __pre_init; __pre_init: ret");

fn is_intact() -> bool {
    black_box(&CANARY).iter().all(|word| word.load(Relaxed) == 42)
}

extern "C" fn report() -> ! {
    // Printing would need the statics.
    semihosting::process::exit(if is_intact() { 0 } else { 1 })
}

fn descend(depth: u32) -> u32 {
    let frame = black_box([depth; 8]);
    if is_intact() { descend(depth + 1) + black_box(&frame)[0] } else { report() }
}

#[entry]
fn main() -> ! {
    semihosting::process::exit(2 + descend(0) as i32)
}
