//! Sizes and addresses as people type them.

/// Reads `64K`, `64 KiB`, `64kb`, `1.5M`, `0x1_0000`, `256 bytes`, and sums such as `2M - 0x100`.
/// Every unit is a power of 1,024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let sum = text.split('+').try_fold(0i128, |sum, part| {
        let mut terms = part.split('-').map(|text| term(text).map(i128::from));
        let first = terms.next()??;
        terms.try_fold(sum + first, |sum, term| Some(sum - term?))
    });
    sum.and_then(|sum| u64::try_from(sum).ok()).ok_or_else(|| {
        format!("`{text}` is not a size or address; write whole bytes, such as \"64K\", \"1.5 MiB\" or 0x10000")
    })
}

fn term(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase().replace('_', "");
    let (radix, text) = text.strip_prefix("0x").map_or((10, &*text), |digits| (16, digits));
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_digit(radix) && c != '.').unwrap_or(text.len()));
    let unit = unit.trim_start();
    let scale = ["bytes", "byte", "b"].iter().find_map(|bytes| unit.strip_suffix(bytes)).unwrap_or(unit);
    let shift = match scale {
        "" => 0,
        "k" | "ki" => 10,
        "m" | "mi" => 20,
        "g" | "gi" => 30,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // In `64.000` the point may well separate thousands.
    if number.contains('.') && (shift == 0 || radix == 16) {
        return None;
    }
    let scaled = u128::from(u64::from_str_radix(&format!("{whole}{fraction}"), radix).ok()?) << shift;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    scaled.is_multiple_of(divisor).then(|| (scaled / divisor).try_into().ok())?
}

/// The shortest exact spelling of a size, which [`parse_size`] reads back.
pub fn format_size(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        20..64 => format!("{}M", bytes >> 20),
        10..20 => format!("{}K", bytes >> 10),
        _ => bytes.to_string(),
    }
}
