//! Blinks with embassy-rp, which brings the boot ROM's image definition. It has a name for picotool.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embassy_rp::gpio::{Level, Output};
use embassy_rp::{binary_info, interrupt};
use panic_halt as _;

static PERIOD: AtomicU32 = AtomicU32::new(100_000);
static mut DMA_BUFFER: [u8; 64] = [0; 64];
#[unsafe(link_section = ".bi_entries")]
#[used]
static ENTRIES: [binary_info::EntryAddr; 1] = [binary_info::rp_program_name!(c"blink")];

#[cortex_m_rt::entry]
fn main() -> ! {
    let peripherals = embassy_rp::init(Default::default());
    let mut led = Output::new(peripherals.PIN_25, Level::Low);
    black_box(&raw mut DMA_BUFFER);
    loop {
        led.toggle();
        for round in 0..PERIOD.load(Relaxed) {
            black_box(round);
        }
    }
}

#[interrupt]
fn UART1_IRQ() {
    PERIOD.store(50_000, Relaxed);
}
