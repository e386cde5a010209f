//! Compresses initialised data. The decoder is part of the image, so the format is a minimal LZ77.
//!
//! The stream is a list of steps. Each starts with a byte that holds twice its length, plus one if it is a copy. A copy
//! is followed by one byte, the distance back into the output. Any other step is followed by its literal bytes. A zero
//! byte ends the stream.

const LONGEST_STEP: usize = 127;
const FARTHEST_COPY: usize = 255;

/// The shortest stream for these bytes, found by dynamic programming from the end.
pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    // For the bytes from each position on: the size of their best encoding, and the length and distance of its first
    // step. The distance is 0 for literal bytes.
    let mut best = vec![(1, 0, 0); bytes.len() + 1];
    let mut matching = [0; FARTHEST_COPY + 1];
    for at in (0..bytes.len()).rev() {
        let mut longest = (0, 0);
        for distance in 1..=FARTHEST_COPY.min(at) {
            matching[distance] = if bytes[at] == bytes[at - distance] { matching[distance] + 1 } else { 0 };
            longest = longest.max((LONGEST_STEP.min(matching[distance]), distance));
        }
        let steps = (1..=LONGEST_STEP.min(bytes.len() - at)).map(|length| {
            let (size, distance) = if length <= longest.0 { (2, longest.1) } else { (1 + length, 0) };
            (size + best[at + length].0, length, distance)
        });
        best[at] = steps.min().expect("a byte is left");
    }
    let (mut stream, mut at) = (Vec::new(), 0);
    while at < bytes.len() {
        let (_, length, distance) = best[at];
        match distance {
            0 => stream.extend([2 * length as u8].iter().chain(&bytes[at..at + length])),
            _ => stream.extend([2 * length as u8 + 1, distance as u8]),
        }
        at += length;
    }
    stream.push(0);
    stream
}
