//! Intel hex and S-records, line for line as objcopy writes them.

use super::Flat;

const BYTES_PER_LINE: usize = 16;

/// Appends a line of hexadecimal fields and a checksum, which `finish` computes from the sum of their bytes.
fn line(file: &mut Vec<u8>, prefix: &[u8], fields: &[&[u8]], finish: fn(u8) -> u8) {
    let bytes = || fields.iter().copied().flatten().copied();
    let checksum = finish(bytes().fold(0, u8::wrapping_add));
    file.extend(prefix);
    file.extend(
        bytes()
            .chain([checksum])
            .flat_map(|byte| [byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)])),
    );
    file.extend(b"\r\n");
}

pub(super) fn intel_hex(flat: &Flat) -> Vec<u8> {
    const DATA: u8 = 0;
    const END: u8 = 1;
    const SEGMENT: u8 = 2;
    const SEGMENTED_ENTRY: u8 = 3;
    const UPPER_HALF: u8 = 4;
    const ENTRY: u8 = 5;
    let mut file = Vec::new();
    let mut record = |kind: u8, offset: u32, data: &[u8]| {
        line(&mut file, b":", &[&[data.len() as u8], &(offset as u16).to_be_bytes(), &[kind], data], u8::wrapping_neg)
    };
    let mut base = 0;
    for &(address, mut bytes) in &flat.runs {
        let mut address = address as u32;
        while !bytes.is_empty() {
            if address >> 16 != base >> 16 {
                // The first MiB is addressed by segment, for the oldest readers.
                if address < 1 << 20 {
                    record(SEGMENT, 0, &[(address >> 12) as u8 & 0xf0, 0]);
                } else {
                    if (1..1 << 20).contains(&base) {
                        record(SEGMENT, 0, &[0, 0]);
                    }
                    record(UPPER_HALF, 0, &address.to_be_bytes()[..2]);
                }
                base = address & !0xffff;
            }
            let (data, rest) =
                bytes.split_at(bytes.len().min(BYTES_PER_LINE).min(0x1_0000 - (address - base) as usize));
            record(DATA, address, data);
            (address, bytes) = (address.wrapping_add(data.len() as u32), rest);
        }
    }
    match (flat.entry as u32).to_be_bytes() {
        [0, 0, 0, 0] => {}
        [0, segment @ 0..16, high, low] => record(SEGMENTED_ENTRY, 0, &[segment << 4, 0, high, low]),
        entry => record(ENTRY, 0, &entry),
    }
    record(END, 0, &[]);
    file
}

pub(super) fn s_records(flat: &Flat, name: &str) -> Vec<u8> {
    const LONGEST_NAME: usize = 40;
    let width = match flat.end().saturating_sub(1).max(flat.entry) {
        ..0x1_0000 => 2,
        0x1_0000..0x100_0000 => 3,
        _ => 4,
    };
    let mut file = Vec::new();
    let mut record = |kind: u8, width: u8, address: u64, data: &[u8]| {
        let address = &address.to_be_bytes()[8 - usize::from(width)..];
        line(&mut file, &[b'S', b'0' + kind], &[&[width + data.len() as u8 + 1], address, data], |sum| !sum)
    };
    record(0, 2, 0, &name.as_bytes()[..name.len().min(LONGEST_NAME)]);
    for &(start, bytes) in &flat.runs {
        for (data, address) in bytes.chunks(BYTES_PER_LINE).zip((start..).step_by(BYTES_PER_LINE)) {
            record(width - 1, width, address, data);
        }
    }
    record(11 - width, width, flat.entry, &[]);
    file
}
