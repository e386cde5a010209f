//! Blinks with embassy-nrf.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embassy_nrf::gpio::{Level, Output, OutputDrive};
use embassy_nrf::interrupt;
use panic_halt as _;

static PERIOD: AtomicU32 = AtomicU32::new(100_000);
static mut DMA_BUFFER: [u8; 64] = [0; 64];

#[cortex_m_rt::entry]
fn main() -> ! {
    let peripherals = embassy_nrf::init(Default::default());
    let mut led = Output::new(peripherals.P0_13, Level::Low, OutputDrive::Standard);
    black_box(&raw mut DMA_BUFFER);
    loop {
        led.toggle();
        for round in 0..PERIOD.load(Relaxed) {
            black_box(round);
        }
    }
}

#[interrupt]
fn TIMER1() {
    PERIOD.store(50_000, Relaxed);
}
