//! The compression of initialised data. Its decoder is part of the image, so the format is tiny.
//!
//! A step starts with a byte: twice its length, plus one if it copies. A copy then has a byte that says from how
//! far back, and any other step has its own bytes. A zero ends the stream.

const LONGEST_STEP: usize = 127;
const FARTHEST_COPY: usize = 255;

/// The shortest stream for these bytes.
pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    // From each position on: the cost, and the first step's length and distance, which is 0 unless it copies.
    let mut best = vec![(1, 0, 0); bytes.len() + 1];
    let mut matching = [0; FARTHEST_COPY + 1];
    for at in (0..bytes.len()).rev() {
        let mut longest = (0, 0);
        for distance in 1..=FARTHEST_COPY.min(at) {
            matching[distance] = if bytes[at] == bytes[at - distance] { matching[distance] + 1 } else { 0 };
            longest = longest.max((LONGEST_STEP.min(matching[distance]), distance));
        }
        let steps = (1..=LONGEST_STEP.min(bytes.len() - at)).map(|length| match length <= longest.0 {
            true => (2 + best[at + length].0, length, longest.1),
            false => (1 + length + best[at + length].0, length, 0),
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
