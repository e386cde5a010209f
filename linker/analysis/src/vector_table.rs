//! The slots of a Cortex-M's vector table.

/// The most that a table can have.
pub const MOST: u64 = 512;
/// The index of the first that belongs to the chip rather than the core.
const FIRST_INTERRUPT: u64 = 16;

/// What erased flash reads as, with which some tables fill their reserved slots.
const ERASED: u64 = 0xffff_ffff;

#[rustfmt::skip]
const CORE: [&str; FIRST_INTERRUPT as usize] = [
    "stack pointer", "Reset", "NMI", "HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault",
    "", "", "", "SVCall", "DebugMonitor", "", "PendSV", "SysTick",
];

/// What a slot is for, unless it is reserved.
pub fn name(index: u64) -> Option<String> {
    match index.checked_sub(FIRST_INTERRUPT) {
        Some(interrupt) => Some(format!("IRQ {interrupt}")),
        None => Some(CORE[index as usize].to_owned()).filter(|name| !name.is_empty()),
    }
}

/// Looks for the table at the start of these sections, each an address and bytes. Its second word is a function's
/// address, and best of all the entry. Gives the section's position, and the index and word of each slot in use.
pub fn guess<'a>(
    sections: impl Iterator<Item = (u64, &'a [u8])>,
    entry: u64,
    is_function: impl Fn(u64) -> bool,
) -> Option<(usize, Vec<(u64, u64)>)> {
    let words = |bytes: &'a [u8]| bytes.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
    let tables = sections.enumerate().filter_map(|(position, (start, bytes))| {
        let (stack, reset) = words(bytes).zip(words(bytes).skip(1)).next()?;
        let is_table = stack % 4 == 0 && reset % 2 == 1 && (reset == entry || is_function(reset));
        is_table.then_some((reset != entry | 1, position, start, bytes))
    });
    let (_, position, start, bytes) = tables.min_by_key(|table| table.0)?;
    let mut slots: Vec<(u64, u64)> = Vec::new();
    for (index, word) in (0..MOST).zip(words(bytes)) {
        let is_listed = |word| slots.iter().skip(1).any(|earlier| earlier.1 == word);
        if index >= FIRST_INTERRUPT && word == ERASED {
            continue;
        }
        // A core's slot may hold anything: some chips keep a checksum in a reserved one.
        let is_plausible = index < FIRST_INTERRUPT || word == 0 || is_function(word) || is_listed(word);
        if !is_plausible || is_listed(start.wrapping_add(4 * index) | 1) {
            break;
        }
        slots.extend((index == 0 || word != 0).then_some((index, word)));
    }
    Some((position, slots))
}

#[cfg(test)]
mod tests {
    use super::guess;

    fn slots(tables: &[&[u32]]) -> Option<(usize, Vec<(u64, u64)>)> {
        let bytes: Vec<Vec<u8>> =
            tables.iter().map(|words| words.iter().flat_map(|w| w.to_le_bytes()).collect()).collect();
        guess(bytes.iter().map(|bytes| (0x100, &bytes[..])), 0x901, |word| [0x10d, 0x901, 0x911].contains(&word))
    }

    #[test]
    fn the_table_of_the_entry_wins_and_ends_at_the_first_stray_interrupt() {
        let table = [&[0x2000, 0x901, 0, 0, 0, 0, 0, 0xdead][..], &[0; 8], &[0x911, 0x1234, 0x911]].concat();
        let expected = vec![(0, 0x2000), (1, 0x901), (7, 0xdead), (16, 0x911)];
        assert_eq!(slots(&[&[0x2000, 0x911], &[1, 0x901], &table]), Some((2, expected)));
        assert_eq!(slots(&[&[0x2000], &[0x2000, 0x900]]), None);
    }

    #[test]
    fn a_short_table_ends_at_its_own_handler() {
        assert_eq!(slots(&[&[0x2000, 0x10d, 0, 0x911]]), Some((0, vec![(0, 0x2000), (1, 0x10d)])));
    }
}
