//! Starts in dirty RAM, and exits 0 only if every bank was initialised, each at its time.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cfg(target_arch = "arm")]
use cortex_m_rt::entry;
use firmld_device::{heap, init_bank, region, reserved, stack};
#[cfg(target_arch = "riscv32")]
use riscv_rt::entry;

const DIRT: u32 = 0xa5a5_a5a5;
type Block = [AtomicU32; 2500];

static VALUES_1: Block = [const { AtomicU32::new(1) }; _];
static VALUES_2: Block = [const { AtomicU32::new(2) }; _];
static ZEROS_1: Block = [const { AtomicU32::new(0) }; _];
static ZEROS_2: Block = [const { AtomicU32::new(0) }; _];
static LATE_VALUE: AtomicU32 = AtomicU32::new(7);
static LATE_ZERO: AtomicU32 = AtomicU32::new(0);
static KEPT: AtomicU32 = AtomicU32::new(0);
#[unsafe(link_section = "unlisted")]
static UNLISTED: AtomicU32 = AtomicU32::new(9);

// The firmware's own hook must still run, and before the banks are initialised. It saves a word of the second one.
#[cfg(target_arch = "arm")]
core::arch::global_asm!(
    ".global __pre_init; .thumb_func; __pre_init:",
    "ldr r0, =__region_RAM2_start; ldr r1, [r0]; adds r1, #1; ldr r0, =__reserved_mailbox_start; str r1, [r0]; bx lr",
);
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(
    ".global __pre_init; __pre_init:",
    "lw t1, __region_RAM2_start; addi t1, t1, 1; sw t1, __reserved_mailbox_start, t0; ret",
);

#[inline(never)]
fn fast(value: u32) -> u32 {
    black_box(value) + 1
}

fn read(word: &AtomicU32) -> u32 {
    black_box(word).load(Relaxed)
}

#[entry]
fn main() -> ! {
    let blocks = [(&VALUES_1, 1), (&VALUES_2, 2), (&ZEROS_1, 0), (&ZEROS_2, 0)];
    assert!(blocks.iter().all(|(block, value)| block.iter().all(|word| read(word) == *value)));
    for pair in blocks.chunks(2) {
        assert!(pair.iter().any(|(block, _)| region!(RAM2).contains(&(block.as_ptr() as usize))));
    }
    assert!(region!(RAM2).contains(&(fast as *const () as usize)) && fast(1) == 2);
    assert_eq!((read(&KEPT), read(&UNLISTED)), (DIRT, 9));
    // SAFETY: the mailbox is RAM that only the hook writes.
    assert_eq!(unsafe { *(reserved!(mailbox).start as *const u32) }, DIRT + 1);

    assert_eq!((read(&LATE_VALUE), read(&LATE_ZERO)), (DIRT, DIRT));
    // SAFETY: the bank works from the start, and its statics are atomic.
    unsafe { init_bank!(LATE) };
    assert_eq!((read(&LATE_VALUE), read(&LATE_ZERO)), (7, 0));

    assert!(stack().start == region!(RAM).start && stack().end < heap().start && !heap().is_empty());
    semihosting::println!("initialised");
    semihosting::process::exit(0)
}
