//! Blinks with atsamd-hal.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use atsamd_hal::ehal::digital::StatefulOutputPin;
use atsamd_hal::gpio::Pins;
use atsamd_hal::pac::{Peripherals, interrupt};
use cortex_m as _;
use panic_halt as _;

static PERIOD: AtomicU32 = AtomicU32::new(100_000);
static mut DMA_BUFFER: [u8; 64] = [0; 64];

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut led = Pins::new(Peripherals::take().unwrap().port).pa17.into_push_pull_output();
    black_box(&raw mut DMA_BUFFER);
    loop {
        led.toggle().unwrap();
        for round in 0..PERIOD.load(Relaxed) {
            black_box(round);
        }
    }
}

#[interrupt]
fn TC3() {
    PERIOD.store(50_000, Relaxed);
}
