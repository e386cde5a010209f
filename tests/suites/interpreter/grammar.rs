//! Expands a grammar of assembly text at random.
//!
//! A rule is a name with a colon, followed by its alternatives on indented lines. A rule that is given twice has the
//! alternatives of both. Text is copied, except for what stands in angle brackets:
//!
//! | Form | Gives |
//! |---|---|
//! | `<name>` | what is bound to the name, or else one of the rule's alternatives |
//! | `<one\|other>` | one of the texts |
//! | `<1..31>` | a number in that range, with both ends |
//! | `<name=text>` | nothing, but binds the expanded text to the name |

use fastrand::Rng;
use std::collections::HashMap;

pub struct Grammar {
    rules: HashMap<&'static str, Vec<&'static str>>,
    bound: HashMap<String, String>,
}

impl Grammar {
    pub fn new(texts: &[&'static str]) -> Self {
        let (mut rules, mut name) = (HashMap::<_, Vec<_>>::new(), "");
        for line in texts.iter().flat_map(|text| text.lines()) {
            if let Some(alternative) = line.strip_prefix("    ") {
                rules.entry(name).or_default().push(alternative);
            } else if !line.starts_with('#') {
                name = line.trim_end_matches(':');
            }
        }
        Self { rules, bound: HashMap::new() }
    }

    pub fn bind(&mut self, name: &str, text: String) {
        self.bound.insert(name.into(), text);
    }

    pub fn expand(&mut self, mut text: &str, rng: &mut Rng) -> String {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once('<') {
            let inside = split_outside_brackets(rest, '>')[0];
            out += before;
            out += &self.replace(inside, rng);
            text = &rest[inside.len() + 1..];
        }
        out + text
    }

    fn replace(&mut self, inside: &str, rng: &mut Rng) -> String {
        if let [name, text] = split_outside_brackets(inside, '=')[..] {
            let text = self.expand(text, rng);
            self.bind(name, text);
            return String::new();
        }
        let mut choices = split_outside_brackets(inside, '|');
        if choices.len() == 1 {
            if let Some((Ok(low), Ok(high))) = inside.split_once("..").map(|(low, high)| (low.parse(), high.parse())) {
                // Mistakes gather at the ends of a range.
                return [low, high].get(rng.usize(..10)).copied().unwrap_or_else(|| rng.i64(low..=high)).to_string();
            }
            if let Some(text) = self.bound.get(inside) {
                return text.clone();
            }
            choices.clone_from(self.rules.get(inside).unwrap_or_else(|| panic!("no rule is named `{inside}`")));
        }
        self.expand(choices[rng.usize(..choices.len())], rng)
    }
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let separates = |letter| {
        let is_outside = depth == 0;
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        is_outside && letter == separator
    };
    text.split(separates).collect()
}
