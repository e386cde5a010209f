//! Embassy again, with a pool of tasks, a mutex, `select`, and a future behind `dyn`.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::pin::{Pin, pin};

use embassy_executor::Spawner;
use embassy_futures::{select::select, yield_now};
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, mutex::Mutex, signal::Signal};

static SENT: Mutex<CriticalSectionRawMutex, u32> = Mutex::new(0);
static DONE: Signal<CriticalSectionRawMutex, ()> = Signal::new();

#[inline(never)]
fn scramble<const SIZE: usize>(key: u8) -> u8 {
    let mut block = [key; SIZE];
    black_box(&mut block);
    painted::interrupt();
    block.iter().fold(0, |sum, byte| sum.rotate_left(1) ^ byte)
}

async fn transmit<const SIZE: usize>(key: u8) {
    yield_now().await;
    *SENT.lock().await += u32::from(scramble::<SIZE>(key));
}

async fn with_timeout(work: Pin<&mut dyn Future<Output = ()>>) {
    let timeout = async {
        for _ in 0..20 {
            yield_now().await;
        }
    };
    select(black_box(work), timeout).await;
}

#[embassy_executor::task(pool_size = 2)]
async fn link(channel: u8) {
    with_timeout(pin!(transmit::<200>(channel))).await;
    with_timeout(pin!(transmit::<900>(channel))).await;
    DONE.signal(());
}

#[embassy_executor::task]
async fn beacon() {
    transmit::<500>(9).await;
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    painted::paint();
    spawner.spawn(beacon().unwrap());
    for channel in 0..2 {
        spawner.spawn(link(channel).unwrap());
    }
    DONE.wait().await;
    painted::finish()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(1)
}
