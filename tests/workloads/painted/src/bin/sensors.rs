//! Sensors and buses behind `dyn Trait`, which log through defmt.
#![no_std]
#![no_main]

use core::hint::black_box;

#[derive(defmt::Format)]
enum Fault {
    Nack { address: u8 },
    Range(Sample),
}

#[derive(defmt::Format)]
struct Sample {
    channel: u8,
    values: [i16; 3],
}

trait Bus {
    fn transfer(&mut self, address: u8, bytes: &mut [u8]) -> Result<(), Fault>;
}

trait Sensor {
    fn name(&self) -> &'static str;
    fn read(&mut self, bus: &mut dyn Bus) -> Result<Sample, Fault>;
}

struct I2c;
struct Spi(u8);

impl Bus for I2c {
    fn transfer(&mut self, address: u8, bytes: &mut [u8]) -> Result<(), Fault> {
        bytes.fill(address);
        if address > 0x70 { Err(Fault::Nack { address }) } else { Ok(()) }
    }
}

impl Bus for Spi {
    fn transfer(&mut self, address: u8, bytes: &mut [u8]) -> Result<(), Fault> {
        let mut dma = [self.0; 256];
        black_box(&mut dma);
        bytes.iter_mut().zip(dma).for_each(|(byte, received)| *byte = received ^ address);
        let last = Fault::Range(Sample { channel: address, values: [dma[0].into(); 3] });
        defmt::info!("spi {=[u8]} after {}", bytes, Some(last));
        Ok(())
    }
}

struct Thermometer;
struct Accelerometer(i16);

impl Sensor for Thermometer {
    fn name(&self) -> &'static str {
        "thermometer"
    }

    fn read(&mut self, bus: &mut dyn Bus) -> Result<Sample, Fault> {
        let mut bytes = [0; 2];
        bus.transfer(0x77, &mut bytes)?;
        Ok(Sample { channel: 0, values: [i16::from_le_bytes(bytes), 0, 0] })
    }
}

impl Sensor for Accelerometer {
    fn name(&self) -> &'static str {
        "accelerometer"
    }

    fn read(&mut self, bus: &mut dyn Bus) -> Result<Sample, Fault> {
        let mut fifo = [0; 384];
        bus.transfer(0x1d, &mut fifo)?;
        let sample = Sample { channel: 1, values: [0, 2, 4].map(|index| i16::from(fifo[index]) + self.0) };
        if sample.values[0] > 200 { Err(Fault::Range(sample)) } else { Ok(sample) }
    }
}

#[painted::entry]
fn main() -> ! {
    painted::paint();
    let sensors: &mut [&mut dyn Sensor] = &mut [&mut Thermometer, &mut Accelerometer(3)];
    let buses: &mut [&mut dyn Bus] = &mut [&mut I2c, &mut Spi(0xf0)];
    for sensor in black_box(sensors) {
        for bus in black_box(&mut *buses) {
            match sensor.read(*bus) {
                Ok(sample) => defmt::info!("{}: {}", sensor.name(), sample),
                Err(fault) => defmt::warn!("{}: {}", sensor.name(), fault),
            }
        }
    }
    painted::finish()
}

#[defmt::global_logger]
struct Logger;

static mut ENCODER: defmt::Encoder = defmt::Encoder::new();

fn encoder() -> &'static mut defmt::Encoder {
    unsafe { &mut *black_box(&raw mut ENCODER) }
}

fn send(bytes: &[u8]) {
    black_box(bytes);
    painted::interrupt();
}

unsafe impl defmt::Logger for Logger {
    fn acquire() {
        encoder().start_frame(send);
    }

    unsafe fn flush() {}

    unsafe fn release() {
        encoder().end_frame(send);
    }

    unsafe fn write(bytes: &[u8]) {
        encoder().write(bytes, send);
    }
}

defmt::timestamp!("{=u32}", 0);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(1)
}
