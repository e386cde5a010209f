//! Finds a defmt frame at the end of a run of bytes.
//!
//! A frame in rzCOBS ends with a zero, but nothing marks its start, so text that the firmware
//! printed before it is part of the same run. defmt-decoder's stream decoder loses both. The
//! encoding is read from the end, in groups, and each group's boundary is a possible start.

use defmt_decoder::{Frame, Table};

/// The most zeros that pad the last group.
const PADDING: usize = 7;

/// The longest frame that ends `run`, and where it starts. `run` holds no zero.
pub fn last_frame<'t>(table: &'t Table, run: &[u8]) -> Option<(usize, Frame<'t>)> {
    let mut decoded = Vec::new();
    let mut starts = Vec::new();
    let mut rest = run;
    while let Some(before) = decode_last_group(rest, &mut decoded) {
        rest = before;
        starts.push((rest.len(), decoded.len()));
    }
    decoded.reverse();
    starts.into_iter().rev().find_map(|(start, length)| {
        let bytes = &decoded[decoded.len() - length..];
        let (frame, consumed) = table.decode(bytes).ok()?;
        let padding = &bytes[consumed..];
        (padding.len() <= PADDING && padding.iter().all(|&byte| byte == 0)).then_some((start, frame))
    })
}

/// Appends the last group's bytes to `reversed`, last first, and returns what precedes the group.
fn decode_last_group<'a>(run: &'a [u8], reversed: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (&code, body) = run.split_last()?;
    let count = match code {
        // Seven bytes, of which those with a set bit are zero and left out.
        ..0x80 => 7 - code.count_ones() as usize,
        // This many bytes and then a zero, or with 0xff no zero.
        _ => usize::from(code - 0x80) + 7,
    };
    let (before, literals) = body.split_at(body.len().checked_sub(count)?);
    let mut literals = literals.iter().rev().copied();
    match code {
        ..0x80 => reversed.extend((0..7).rev().filter_map(|bit| match code >> bit & 1 {
            0 => literals.next(),
            _ => Some(0),
        })),
        0xff => reversed.extend(literals),
        _ => reversed.extend([0].into_iter().chain(literals)),
    }
    Some(before)
}
