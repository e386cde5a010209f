//! Blinks with embassy-stm32, and has a buffer in each of two banks.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embassy_stm32::gpio::{Level, Output, Speed};
use embassy_stm32::interrupt;
use panic_halt as _;

static PERIOD: AtomicU32 = AtomicU32::new(100_000);
static mut DMA_BUFFER: [u8; 64] = [0; 64];
#[unsafe(link_section = ".sram4")]
static mut BDMA_BUFFER: [u8; 64] = [0; 64];

#[cortex_m_rt::entry]
fn main() -> ! {
    let peripherals = embassy_stm32::init(Default::default());
    let mut led = Output::new(peripherals.PB14, Level::Low, Speed::Low);
    black_box(&raw mut DMA_BUFFER);
    black_box(&raw mut BDMA_BUFFER);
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
