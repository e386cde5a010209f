//! Gathers the pieces of output sections into whole, aligned blocks of the file.
//!
//! Linux caches such a block as one unit, which takes a third of the time of writes that start anywhere.

use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{IndexVec, OutputId};

const BLOCK: usize = 64 << 10;

type Put<'s> = dyn Fn(OutputId, u64, &[u8]) -> Result<(), Diagnostic> + Sync + 's;

/// Where the bytes of output sections go.
#[derive(Clone, Copy)]
pub(super) struct Sink<'s> {
    /// The position of each section's first byte.
    pub origins: &'s IndexVec<OutputId, u64>,
    /// Takes a section's bytes for a position.
    pub put: &'s Put<'s>,
}

/// One thread's buffers, one for each output section, which hold bytes until their block is complete.
pub(super) struct Streams<'s> {
    sink: Sink<'s>,
    open: Vec<Stream>,
}

struct Stream {
    output: OutputId,
    position: u64,
    waiting: Vec<u8>,
}

impl<'s> Streams<'s> {
    pub(super) fn new(sink: Sink<'s>) -> Self {
        Self { sink, open: Vec::new() }
    }

    /// Takes bytes for an offset in an output section, and lets `edit` change its copy of them.
    pub(super) fn write(
        &mut self,
        (output, offset): (OutputId, u64),
        bytes: &[u8],
        edit: impl FnOnce(&mut [u8]) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let position = self.sink.origins[output] + offset;
        let stream = match self.open.iter().position(|stream| stream.output == output) {
            Some(known) => &mut self.open[known],
            None => self.open.push_mut(Stream { output, position, waiting: Vec::new() }),
        };
        if stream.end() != position {
            stream.flush(self.sink, stream.end())?;
            stream.position = position;
        }
        let start = stream.waiting.len();
        // A buffer that is much used grows in one step to hold a block and a piece. Doubling would copy more.
        if start + bytes.len() > stream.waiting.capacity().max(BLOCK / 2) {
            stream.waiting.reserve_exact(bytes.len().max((BLOCK * 3 / 2).saturating_sub(start)));
        }
        stream.waiting.extend_from_slice(bytes);
        edit(&mut stream.waiting[start..])?;
        stream.flush(self.sink, stream.end() / BLOCK as u64 * BLOCK as u64)
    }

    /// Writes what still waits.
    pub(super) fn finish(mut self) -> Result<(), Diagnostic> {
        self.open.iter_mut().try_for_each(|stream| stream.flush(self.sink, stream.end()))
    }
}

impl Stream {
    fn end(&self) -> u64 {
        self.position + self.waiting.len() as u64
    }

    /// Writes what waits before a position.
    #[inline]
    fn flush(&mut self, sink: Sink, until: u64) -> Result<(), Diagnostic> {
        if until > self.position {
            let count = (until - self.position) as usize;
            (sink.put)(self.output, self.position, &self.waiting[..count])?;
            self.waiting.drain(..count);
            self.position = until;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::base::ids::index_vec;

    #[test]
    fn pieces_of_any_size_arrive_whole_and_in_aligned_blocks() {
        let source: Vec<u8> = (0..5 * BLOCK + 77).map(|index| (index % 251) as u8).collect();
        for (origin, piece) in [(0, 1), (13, 1000), (0, BLOCK), (BLOCK - 1, BLOCK + 1), (7, 3 * BLOCK)] {
            let writes = Mutex::new(Vec::new());
            let put = |_, position, bytes: &[u8]| {
                writes.lock().unwrap().push((position as usize, bytes.to_vec()));
                Ok(())
            };
            let origins = index_vec![origin as u64];
            let mut streams = Streams::new(Sink { origins: &origins, put: &put });
            for (index, bytes) in source.chunks(piece).enumerate() {
                assert!(streams.write((OutputId::new(0), (index * piece) as u64), bytes, |_| Ok(())).is_ok());
            }
            assert!(streams.finish().is_ok());
            let mut written = Vec::new();
            for (position, bytes) in writes.into_inner().unwrap() {
                assert_eq!(position, origin + written.len());
                assert!(written.is_empty() || position % BLOCK == 0);
                written.extend(bytes);
            }
            assert!(written == source, "pieces of {piece} from {origin}");
        }
    }
}
