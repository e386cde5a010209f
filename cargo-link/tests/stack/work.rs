//! The deepest path leads through a jump table, a large frame and generic code.
#![no_std]

use core::hint::black_box;
use core::mem::MaybeUninit;

unsafe extern "C" {
    safe fn interrupt();
}

fn holding<const SIZE: usize>(then: impl FnOnce()) {
    let mut buffer = MaybeUninit::<[u8; SIZE]>::uninit();
    black_box(&mut buffer);
    then();
    black_box(&mut buffer);
}

#[unsafe(no_mangle)]
extern "C" fn work() {
    match black_box(4u8) {
        0 => holding::<8>(|| ()),
        1 => holding::<100>(|| interrupt()),
        2 => holding::<300>(|| ()),
        3 => holding::<2000>(|| ()),
        4 => holding::<4500>(|| holding::<40>(|| interrupt())),
        5 => holding::<64>(|| ()),
        _ => {}
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
