//! Blinks with rp235x-hal on a RISC-V core. It has a name for picotool.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embedded_hal::digital::StatefulOutputPin;
use panic_halt as _;
use rp235x_hal::block::ImageDef;
use rp235x_hal::{Sio, binary_info, gpio, pac};

static PERIOD: AtomicU32 = AtomicU32::new(100_000);
static mut DMA_BUFFER: [u8; 64] = [0; 64];
#[unsafe(link_section = ".start_block")]
#[used]
static IMAGE_DEF: ImageDef = ImageDef::secure_exe();
#[unsafe(link_section = ".bi_entries")]
#[used]
static ENTRIES: [binary_info::EntryAddr; 1] = [binary_info::rp_program_name!(c"blink")];

#[rp235x_hal::entry]
fn main() -> ! {
    let mut chip = pac::Peripherals::take().unwrap();
    let pins = gpio::Pins::new(chip.IO_BANK0, chip.PADS_BANK0, Sio::new(chip.SIO).gpio_bank0, &mut chip.RESETS);
    let mut led = pins.gpio25.into_push_pull_output();
    black_box(&raw mut DMA_BUFFER);
    loop {
        led.toggle().unwrap();
        for round in 0..PERIOD.load(Relaxed) {
            black_box(round);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn UART1_IRQ() {
    PERIOD.store(50_000, Relaxed);
}
