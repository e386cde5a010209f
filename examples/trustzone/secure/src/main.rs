//! The secure image. It opens the board's non-secure partitions, starts the application, and keeps a balance for it.

#![no_std]
#![no_main]

mod an505;

use core::arch::{asm, global_asm};
use core::sync::atomic::{AtomicU32, Ordering};

static BALANCE: AtomicU32 = AtomicU32::new(30);

extern "C" fn add_to_balance(amount: u32) -> u32 {
    BALANCE.fetch_add(amount, Ordering::Relaxed).wrapping_add(amount)
}

// Stable Rust has no attribute for entry functions. The second name asks the linker for a gateway, and the code after
// the call keeps secure values out of the registers. A function that used floats would have to clear theirs too.
global_asm!(
    ".section .text.deposit, \"ax\"",
    ".global deposit, __acle_se_deposit",
    ".type deposit, %function",
    ".type __acle_se_deposit, %function",
    "deposit:",
    "__acle_se_deposit:",
    "push {{r4, lr}}",
    "bl {body}",
    "pop {{r4, lr}}",
    "mov r1, lr",
    "mov r2, lr",
    "mov r3, lr",
    "mov r12, lr",
    "msr APSR_nzcvq, lr",
    "bxns lr",
    ".size __acle_se_deposit, . - __acle_se_deposit",
    body = sym add_to_balance,
);

// The board defines these, each at the alias of its own partition.
unsafe extern "C" {
    static __partition_gateways_start: u8;
    static __partition_gateways_end: u8;
    static __partition_app_start: u8;
    static __partition_app_end: u8;
    static __partition_app_ram_start: u8;
    static __partition_app_ram_end: u8;
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let gateways = &raw const __partition_gateways_start as u32..&raw const __partition_gateways_end as u32;
    let app = &raw const __partition_app_start as u32..&raw const __partition_app_end as u32;
    let app_ram = &raw const __partition_app_ram_start as u32..&raw const __partition_app_ram_end as u32;
    semihosting::println!("secure: starting the app at {:#x}", app.start);
    // SAFETY: this image has nothing in the memory that it gives away, and the application starts with its vectors.
    unsafe {
        an505::open(&gateways, &app, &app_ram);
        let [stack, reset] = (app.start as *const [u32; 2]).read_volatile();
        asm!("dsb", "isb", "msr MSP_NS, {}", "bxns {}", in(reg) stack, in(reg) reset & !1, options(noreturn))
    }
}
