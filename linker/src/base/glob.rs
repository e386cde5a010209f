//! Shell-style patterns on bytes. Unlike a path glob's, `*` and `?` match a slash too.

/// The start of a pattern that has no wildcard.
pub(crate) fn literal_prefix(pattern: &[u8]) -> &[u8] {
    let wildcard = pattern.iter().position(|byte| matches!(byte, b'*' | b'?' | b'[' | b'\\'));
    &pattern[..wildcard.unwrap_or(pattern.len())]
}

/// Literal parts of a pattern, which every name that matches it must contain. They are also split at colons, since one
/// may separate an archive from its member.
pub(crate) fn plain_parts(pattern: &[u8]) -> impl Iterator<Item = &[u8]> {
    let before_classes = pattern.split(|&byte| byte == b'[').next();
    let after_classes = pattern.iter().rposition(|&byte| byte == b']').map(|end| &pattern[end + 1..]);
    let parts =
        before_classes.into_iter().chain(after_classes).flat_map(|part| part.split(|byte| b"*?\\:".contains(byte)));
    parts.filter(|part| !part.is_empty())
}

/// Whether the whole name matches. Only the latest `*` is ever retried, so the time is at most
/// the product of the lengths.
pub(crate) fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (mut at, mut position) = (0, 0);
    let mut retry = None;
    loop {
        if pattern.get(at) == Some(&b'*') {
            at += 1;
            let rest = &pattern[at..];
            if literal_prefix(rest).len() == rest.len() {
                return name[position..].ends_with(rest);
            }
            retry = Some((at, position));
            continue;
        }
        let Some(&byte) = name.get(position) else { return at == pattern.len() };
        if let Some(length) = match_one(&pattern[at..], byte) {
            (at, position) = (at + length, position + 1);
            continue;
        }
        let Some((after_star, start)) = retry else { return false };
        (at, position) = (after_star, start + 1);
        retry = Some((at, position));
    }
}

/// The length of the pattern's first element, if it matches the byte.
fn match_one(pattern: &[u8], byte: u8) -> Option<usize> {
    match *pattern {
        [] => None,
        [b'?', ..] => Some(1),
        [b'\\', escaped, ..] => (escaped == byte).then_some(2),
        [b'[', ..] => {
            let start = 1 + usize::from(matches!(pattern.get(1), Some(b'!' | b'^')));
            // A `]` straight after the opening is a member, and an unclosed `[` is a plain character.
            let Some(end) = pattern.iter().skip(start + 1).position(|&next| next == b']') else {
                return (byte == b'[').then_some(1);
            };
            let is_member = in_class(&pattern[start..start + 1 + end], byte);
            (is_member == (start == 1)).then_some(start + end + 2)
        }
        [literal, ..] => (literal == byte).then_some(1),
    }
}

fn in_class(mut class: &[u8], byte: u8) -> bool {
    loop {
        class = match *class {
            [] => return false,
            [low, b'-', high, ..] if (low..=high).contains(&byte) => return true,
            [_, b'-', _, ref rest @ ..] => rest,
            [member, ..] if member == byte => return true,
            [_, ref rest @ ..] => rest,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn wildcards_classes_and_escapes() {
        let cases = [
            ("*", "", true),
            (".text.*", ".text", false),
            ("*crt?.o", "lib/crti.o", true),
            ("a*b*c", "abbbcc", true),
            ("a*b*c", "abbbcd", false),
            (".k[!1]", ".k1", false),
            (".k[^1]", ".k2", true),
            ("[a-c0]x", "bx", true),
            ("[a-c0]x", "-x", false),
            ("[]]", "]", true),
            ("[a", "[a", true),
            ("\\*", "*", true),
            ("\\*", "a", false),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(super::matches(pattern.as_bytes(), name.as_bytes()), expected, "{pattern} on {name}");
        }
    }
}
