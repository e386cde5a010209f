//! Reads Intel hex and S-records. A line that is not understood is an error, since it may hold bytes of the image.

use crate::emit::formats::Format;

/// What a file of records holds.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Records {
    /// Addresses and bytes, in the file's order. Records that follow one another make one run.
    pub runs: Vec<(u64, Vec<u8>)>,
    pub entry: u64,
}

#[derive(Default)]
struct Reader {
    records: Records,
    /// What Intel hex adds to each address.
    base: u64,
    /// Whether that is a segment, within which addresses would wrap around.
    is_segmented: bool,
    /// How many data records there have been.
    count: u64,
    has_ended: bool,
}

/// Reads a file. An error has the number of its line.
pub(super) fn read(file: &[u8], format: Format) -> Result<Records, (usize, &'static str)> {
    let (mut reader, mut last) = (Reader::default(), 1);
    let text = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file);
    // Old tools end a text with Ctrl-Z.
    let lines = text.strip_suffix(b"\x1a").unwrap_or(text).split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    for (line, number) in lines.zip(1..).filter(|(line, _)| !line.is_empty()) {
        let outcome = match (line, format) {
            _ if reader.has_ended => Err("this comes after the record that ends the file"),
            ([b':', digits @ ..], Format::Ihex) => decode(digits).and_then(|bytes| reader.intel_hex(&bytes)),
            ([b'S', kind, digits @ ..], Format::Srec) => {
                decode(digits).and_then(|bytes| reader.s_record(*kind, &bytes))
            }
            (_, Format::Ihex) => Err("this is no Intel hex record"),
            _ => Err("this is no S-record"),
        };
        outcome.map_err(|why| (number, why))?;
        last = number;
    }
    // S-records that have no entry address may lack the last record.
    if format == Format::Ihex && !reader.has_ended {
        return Err((last, "the file is cut short: it has no end-of-file record"));
    }
    Ok(reader.records)
}

fn decode(digits: &[u8]) -> Result<Vec<u8>, &'static str> {
    let (pairs, []) = digits.as_chunks::<2>() else { return Err(WRONG_LENGTH) };
    let value = |digit: u8| char::from(digit).to_digit(16).ok_or("the record has a letter that is no hex digit");
    pairs.iter().map(|&[high, low]| Ok((value(high)? << 4 | value(low)?) as u8)).collect()
}

const WRONG_LENGTH: &str = "the record is not as long as it says";

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Checks a record whose count leaves out so many of its bytes, and whose bytes add up to `sum`.
fn verify(record: &[u8], uncounted: usize, sum: u8) -> Result<(), &'static str> {
    if record.first().is_none_or(|&count| usize::from(count) + uncounted != record.len()) {
        return Err(WRONG_LENGTH);
    }
    if record.iter().copied().fold(0, u8::wrapping_add) == sum { Ok(()) } else { Err("the record's checksum is wrong") }
}

impl Reader {
    fn intel_hex(&mut self, record: &[u8]) -> Result<(), &'static str> {
        verify(record, 5, 0)?;
        let (offset, kind, data) = (big_endian(&record[1..3]), record[3], &record[4..record.len() - 1]);
        match (kind, data.len()) {
            (0, length) if self.is_segmented && offset + length as u64 > 0x1_0000 => {
                return Err("the record runs past the end of its segment");
            }
            (0, _) => self.add(self.base + offset, data),
            (1, 0) => self.has_ended = true,
            (2, 2) => (self.base, self.is_segmented) = (big_endian(data) << 4, true),
            (3, 4) => self.records.entry = (big_endian(&data[..2]) << 4) + big_endian(&data[2..]),
            (4, 2) => (self.base, self.is_segmented) = (big_endian(data) << 16, false),
            (5, 4) => self.records.entry = big_endian(data),
            _ => return Err("there is no record of this type and length"),
        }
        Ok(())
    }

    fn s_record(&mut self, kind: u8, record: &[u8]) -> Result<(), &'static str> {
        verify(record, 1, 0xff)?;
        let width = match kind {
            b'0' | b'1' | b'5' | b'9' => 2,
            b'2' | b'6' | b'8' => 3,
            b'3' | b'7' => 4,
            _ => return Err("there is no record of this type"),
        };
        let fields = record.get(1..record.len() - 1).and_then(|fields| fields.split_at_checked(width));
        let (address, data) = fields.ok_or("the record is too short for its address")?;
        match (kind, big_endian(address)) {
            (b'1'..=b'3', address) => self.add(address, data),
            (b'5' | b'6', count) if count != self.count => return Err("the file has not as many records as this says"),
            (b'7'..=b'9', entry) => (self.records.entry, self.has_ended) = (entry, true),
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, address: u64, data: &[u8]) {
        self.count += 1;
        match self.records.runs.last_mut() {
            Some((start, bytes)) if *start + bytes.len() as u64 == address => bytes.extend(data),
            _ => self.records.runs.push((address, data.to_vec())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emit::formats::Flat;

    #[test]
    fn what_is_written_is_read_back() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut runs, mut address) = (Vec::new(), 0);
            for _ in 0..random.usize(1..5) {
                // Each run starts near a multiple of 64 KiB, where the address records change.
                address = ((address + (1 << random.u32(16..30))) | 0xffff) - random.u64(0..100);
                runs.push((address, (0..random.usize(1..200)).map(|_| random.u8(..)).collect::<Vec<_>>()));
                address += 200;
            }
            let records = Records { entry: runs[0].0, runs };
            let runs = records.runs.iter().map(|(address, bytes)| (*address, &bytes[..])).collect();
            let flat = Flat { runs, entry: records.entry, ..Flat::default() };
            for format in [Format::Ihex, Format::Srec] {
                assert_eq!(read(&flat.encode(format, "name").unwrap(), format).as_ref(), Ok(&records), "seed {seed}");
            }
        }
    }

    #[test]
    fn damage_is_found_with_its_line() {
        for (format, text, line, complaint) in [
            (Format::Ihex, ":0100000001FE\n\n:0100010001FE\n:00000001FF", 3, "checksum"),
            (Format::Ihex, ":0100000001FE\n", 1, "cut short"),
            (Format::Ihex, ":00000001FF\n:0100000001FE", 2, "comes after"),
            (Format::Ihex, ":0200000001FD", 1, "not as long"),
            (Format::Ihex, ":", 1, "not as long"),
            (Format::Ihex, ":01000000G1FE", 1, "no hex digit"),
            (Format::Ihex, ":00000006FA", 1, "no record of this type"),
            (Format::Ihex, ":020000021000EC\n:02FFFF000102FD", 2, "end of its segment"),
            (Format::Ihex, "S104000001FA", 1, "no Intel hex"),
            (Format::Srec, "S104000001FA\nS5030002FA", 2, "not as many"),
            (Format::Srec, "S301FE", 1, "too short"),
            (Format::Srec, "S404000001FA", 1, "no record of this type"),
        ] {
            let (found, why) = read(text.as_bytes(), format).unwrap_err();
            assert!(found == line && why.contains(complaint), "{text}: {found}: {why}");
        }
    }
}
