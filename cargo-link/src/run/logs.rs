//! Shows a firmware's output: defmt frames decoded, and text as it is.

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use defmt_decoder::{DecodeError, Encoding};

use super::decoder::{Decoder, Reading};
use crate::terminal::{ERROR, GOOD, WARNING};

/// How long bytes that look like text are held, in case they begin a frame.
const PATIENCE: Duration = Duration::from_millis(100);
/// How much of the text already shown is kept, in case it began a frame after all.
const LOOK_BACK: usize = 256;

/// Copies `input` to `out` until it ends.
pub fn show(decoder: &Decoder, mut input: impl Read + Send + 'static, out: impl Write) -> io::Result<()> {
    let (sender, chunks) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = input.read(&mut buffer)
            && sender.send(buffer[..count].to_vec()).is_ok()
        {}
    });
    let mut printer = Printer {
        decoder,
        out,
        color: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        held: Vec::new(),
        shown: 0,
        aged: 0,
    };
    let mut last_release = Instant::now();
    loop {
        match chunks.recv_timeout(PATIENCE) {
            Ok(chunk) => printer.receive(&chunk)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return printer.pass_through(printer.held.len()),
        }
        if last_release.elapsed() >= PATIENCE {
            printer.release_text()?;
            last_release = Instant::now();
        }
    }
}

struct Printer<'t, W> {
    decoder: &'t Decoder,
    out: W,
    color: bool,
    /// What has come since the last frame.
    held: Vec<u8>,
    /// How much of `held` has been shown as text.
    shown: usize,
    /// How much of `held` was there at the last release.
    aged: usize,
}

impl<W: Write> Printer<'_, W> {
    fn receive(&mut self, chunk: &[u8]) -> io::Result<()> {
        if self.decoder.encoding == Encoding::Raw {
            self.held.extend(chunk);
            return self.decode_raw();
        }
        for &byte in chunk {
            if byte != 0 {
                self.held.push(byte);
                continue;
            }
            match self.decoder.last_frame(&self.held) {
                Some((start, readings)) => {
                    self.pass_through(start)?;
                    readings.iter().try_for_each(|reading| self.print(reading))?;
                }
                None => self.pass_through(self.held.len())?,
            }
            self.forget(self.held.len());
        }
        Ok(())
    }

    /// Raw frames have no delimiter, so a byte is text if no frame starts with it.
    fn decode_raw(&mut self) -> io::Result<()> {
        let mut start = 0;
        loop {
            match self.decoder.first_frame(&self.held[start..]) {
                Ok((readings, length)) => {
                    self.pass_through(start)?;
                    readings.iter().try_for_each(|reading| self.print(reading))?;
                    self.forget(start + length);
                    start = 0;
                }
                Err(DecodeError::Malformed) => start += 1,
                Err(DecodeError::UnexpectedEof) => break,
            }
        }
        self.pass_through(start)?;
        self.forget(start);
        Ok(())
    }

    /// Shows the text that has waited since the last call.
    fn release_text(&mut self) -> io::Result<()> {
        let is_text = |byte: &&u8| !byte.is_ascii_control() || b"\t\n\r\x07\x08\x1b".contains(byte);
        let length = self.held[self.shown..self.aged].iter().take_while(is_text).count();
        self.pass_through(self.shown + length)?;
        self.forget(self.shown.saturating_sub(LOOK_BACK));
        self.aged = self.held.len();
        Ok(())
    }

    fn pass_through(&mut self, end: usize) -> io::Result<()> {
        if end > self.shown {
            self.out.write_all(&self.held[self.shown..end])?;
            self.shown = end;
            self.aged = self.aged.max(end);
        }
        self.out.flush()
    }

    fn forget(&mut self, count: usize) {
        self.held.drain(..count);
        self.shown = self.shown.saturating_sub(count);
        self.aged = self.aged.saturating_sub(count);
    }

    fn print(&mut self, Reading { label, frame }: &Reading) -> io::Result<()> {
        self.out.write_all(label.as_bytes())?;
        if let Some(timestamp) = frame.display_timestamp() {
            write!(self.out, "{timestamp} ")?;
        }
        if let Some(level) = frame.level() {
            let style = match level.as_str() {
                "error" if self.color => ERROR,
                "warn" if self.color => WARNING,
                "info" if self.color => GOOD,
                _ => Style::new(),
            };
            write!(self.out, "{style}{:5}{style:#} ", level.as_str().to_uppercase())?;
        }
        writeln!(self.out, "{}", frame.display_message())
    }
}
