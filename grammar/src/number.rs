//! Number and string literals.

/// A number's low 64 bits, and whether it has more.
pub(crate) struct Literal {
    pub value: u64,
    pub too_wide: bool,
}

/// The value of a number in any form that either linker knows.
pub(crate) fn parse(text: &str, leading_zero_is_octal: bool) -> Option<Literal> {
    let (body, suffix) = text.split_at(text.len() - 1);
    let suffix = suffix.as_bytes()[0].to_ascii_lowercase();
    let (unscaled, scale) = match suffix {
        b'k' => (body, 1 << 10),
        b'm' => (body, 1 << 20),
        _ => (text, 1),
    };
    let hex = hex_digits(unscaled).or_else(|| unscaled.strip_prefix('$'));
    let (digits, radix, alphabet) = match (hex, suffix) {
        (Some(digits), _) if !digits.is_empty() => (digits, 16, 16),
        (_, b'h' | b'x') => (body, 16, 16),
        (_, b'd') => (body, 10, 16),
        (_, b'o') => (body, 8, 16),
        (_, b'b') => (body, 2, 16),
        _ if leading_zero_is_octal && text.starts_with('0') => (unscaled, 8, 10),
        _ => (unscaled, 10, 10),
    };
    if !digits.bytes().all(|digit| char::from(digit).is_digit(alphabet)) {
        return None;
    }
    // GNU ld stops at the first digit that the radix lacks: `16B` is 1.
    let digits = digits.bytes().map_while(|digit| char::from(digit).to_digit(radix));
    let steps = digits.map(|digit| (radix, digit)).chain([(scale, 0)]);
    let mut literal = Literal { value: 0, too_wide: false };
    for (factor, digit) in steps {
        let wide = u128::from(literal.value) * u128::from(factor) + u128::from(digit);
        literal.value = wide as u64;
        literal.too_wide |= wide >> 64 != 0;
    }
    Some(literal)
}

fn hex_digits(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// The big-endian bytes of a plain `0x` literal of any length.
pub(crate) fn hex_bytes(text: &str) -> Option<Vec<u8>> {
    let digits = hex_digits(text).filter(|digits| !digits.is_empty())?;
    let nibbles: Vec<u32> = digits.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let byte = |pair: &[u32]| pair.iter().fold(0, |byte, nibble| byte << 4 | *nibble as u8);
    Some(nibbles.rchunks(2).rev().map(byte).collect())
}

/// The bytes of `ASCIZ`, which knows `\n`, `\r`, `\t` and octal escapes.
pub(crate) fn zero_terminated(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = text.bytes().peekable();
    while let Some(byte) = rest.next() {
        let escape = if byte == b'\\' { rest.next() } else { None };
        bytes.push(match escape {
            None => byte,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(first @ b'0'..=b'7') => {
                let mut value = first - b'0';
                for _ in 0..2 {
                    match rest.next_if(|digit| matches!(digit, b'0'..=b'7') && value < 32) {
                        Some(digit) => value = value * 8 + (digit - b'0'),
                        None => break,
                    }
                }
                value
            }
            Some(other) => other,
        });
    }
    bytes.push(0);
    bytes
}
