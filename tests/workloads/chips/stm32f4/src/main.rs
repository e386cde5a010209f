//! Blinks with embassy-stm32. One buffer must stay out of the core-coupled RAM, and one must be in it.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embassy_stm32::gpio::{Level, Output, Speed};
use embassy_stm32::interrupt;
use panic_halt as _;

static PERIOD: AtomicU32 = AtomicU32::new(100_000);
static mut DMA_BUFFER: [u8; 64] = [0; 64];
#[unsafe(link_section = ".ccmram")]
static mut SCRATCH: [u8; 64] = [0; 64];

#[cortex_m_rt::entry]
fn main() -> ! {
    let peripherals = embassy_stm32::init(Default::default());
    let mut led = Output::new(peripherals.PD12, Level::Low, Speed::Low);
    black_box(&raw mut DMA_BUFFER);
    black_box(&raw mut SCRATCH);
    loop {
        led.toggle();
        for round in 0..PERIOD.load(Relaxed) {
            black_box(round);
        }
    }
}

#[interrupt]
fn USART2() {
    PERIOD.store(50_000, Relaxed);
}
