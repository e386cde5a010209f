//! Embassy's executor, with three tasks that talk over a channel and log through `core::fmt`.
#![no_std]
#![no_main]

use core::fmt::Write;
use core::hint::black_box;

use embassy_executor::Spawner;
use embassy_futures::{join::join, yield_now};
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel, signal::Signal};
use painted::Console;

#[derive(Debug)]
#[expect(dead_code)]
struct Reading {
    sequence: u32,
    source: Source,
    samples: [i16; 3],
}

#[derive(Debug)]
#[expect(dead_code)]
struct Source {
    bus: u8,
    label: Option<Label>,
}

#[derive(Debug)]
#[expect(dead_code)]
struct Label {
    text: &'static str,
}

static READINGS: Channel<CriticalSectionRawMutex, Reading, 2> = Channel::new();
static FILTERED: Signal<CriticalSectionRawMutex, i32> = Signal::new();

#[embassy_executor::task]
async fn sample() {
    for (sequence, text) in (0..).zip(["inlet", "outlet", "case", "~"]) {
        let source = Source { bus: 1, label: Some(Label { text }) };
        READINGS.send(Reading { sequence, source, samples: black_box([-3, 200, 7]) }).await;
        yield_now().await;
    }
}

#[inline(never)]
fn median(seed: i32) -> i32 {
    let mut window = [seed; 96];
    black_box(&mut window)[48]
}

#[embassy_executor::task]
async fn filter() {
    for seed in 0..8 {
        FILTERED.signal(median(seed));
        yield_now().await;
    }
}

#[embassy_executor::task]
async fn log() {
    loop {
        let (reading, level) = join(READINGS.receive(), FILTERED.wait()).await;
        let mut line = heapless::String::<200>::new();
        _ = write!(line, "level {level:>6}");
        _ = writeln!(Console, "{line} {reading:#?}");
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    painted::paint();
    spawner.spawn(sample().unwrap());
    spawner.spawn(filter().unwrap());
    spawner.spawn(log().unwrap());
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Console, "{info}");
    painted::finish()
}
