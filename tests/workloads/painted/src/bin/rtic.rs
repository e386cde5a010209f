//! RTIC, with two tasks at each of two priorities. Each level is preempted at its deepest point.
#![no_std]
#![no_main]

use core::fmt::{self, Write};
use core::hint::black_box;

use lm3s6965::Interrupt;

/// A console whose every write raises the next level.
struct Raising(Interrupt);

impl Write for Raising {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        black_box(text);
        rtic::pend(self.0);
        cortex_m::asm::isb();
        Ok(())
    }
}

#[inline(never)]
fn checksum<const SIZE: usize>(then: impl FnOnce()) -> u8 {
    let mut packet = [7u8; SIZE];
    black_box(&mut packet);
    then();
    packet.iter().fold(0, |sum, byte| sum ^ byte)
}

#[rtic::app(device = lm3s6965, dispatchers = [SSI0])]
mod app {
    use super::*;

    #[shared]
    struct Shared {
        total: u32,
    }

    #[local]
    struct Local {}

    #[init]
    fn init(_: init::Context) -> (Shared, Local) {
        painted::paint();
        (Shared { total: 0 }, Local {})
    }

    #[idle(shared = [total])]
    fn idle(mut context: idle::Context) -> ! {
        report::spawn(1).ok();
        let total = context.shared.total.lock(|total| *total);
        checksum::<300>(|| _ = write!(Raising(Interrupt::UART0), "total {total:8}"));
        painted::finish()
    }

    #[task(priority = 1)]
    async fn report(_: report::Context, round: u32) {
        checksum::<400>(|| _ = write!(Raising(Interrupt::GPIOA), "round {round:8}"));
    }

    #[task(binds = UART0, priority = 1, shared = [total])]
    fn receive(mut context: receive::Context) {
        let total = context.shared.total.lock(|total| *total);
        checksum::<640>(|| _ = write!(Raising(Interrupt::GPIOA), "received {total:8}"));
    }

    #[task(binds = GPIOA, priority = 2, shared = [total])]
    fn edge(mut context: edge::Context) {
        let sum = checksum::<256>(|| rtic::pend(Interrupt::GPIOB));
        context.shared.total.lock(|total| *total += u32::from(sum));
    }

    #[task(binds = GPIOB, priority = 2, shared = [total])]
    fn button(mut context: button::Context) {
        let sum = checksum::<200>(|| ());
        context.shared.total.lock(|total| *total += u32::from(sum));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(1)
}
