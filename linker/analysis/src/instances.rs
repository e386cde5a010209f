//! Tells the instances of a generic function apart, and counts them.
//!
//! Rust's older mangling leaves generic arguments out, so every async task is `TaskStorage<F>::poll`. DWARF has them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use firmld_boards::conventions::{TASK_POLL, task_of_future};
use foldhash::HashMap;

use crate::debug::DebugInfo;
use crate::names::{demangle, text, unnumbered};
use crate::report::{Cost, Generic, Report};

/// Gives each instance of a generic Rust function its arguments, and each task its name.
pub fn name(report: &mut Report, debug: &DebugInfo) {
    let declarations = debug.entries().map(|entry| debug.declaration(entry)).filter(|found| found.is_rust);
    let names: HashMap<_, _> = declarations.filter_map(|found| found.linkage_name.zip(found.name)).collect();
    for symbol in report.symbols.iter_mut().filter(|symbol| symbol.function) {
        let linkage_name = unnumbered(symbol.name.as_bytes(), &[]);
        let mut name = demangle(linkage_name);
        // `drop_in_place` and the newer mangling have the arguments already.
        if let Some((_, arguments)) = names.get(linkage_name).map(|name| text(name)).unwrap_or_default().split_once('<')
            && linkage_name.starts_with(b"_ZN")
            && !name.ends_with('>')
        {
            name += &format!("::<{arguments}");
            symbol.instance.clone_from(&name);
        }
        if let Some(task) = polls_task(&name).then(|| task_of_future(&name)).flatten() {
            symbol.instance = format!("task {task}");
        }
    }
}

/// Whether a demangled name is that of the function in which an executor runs one task.
pub(crate) fn polls_task(name: &str) -> bool {
    let plain = without_arguments(name).replace(['<', '>'], "");
    plain.strip_prefix(TASK_POLL.0) == Some(TASK_POLL.1)
}

/// Marks the Rust symbols that still share a name with the start of their hash.
pub fn mark_namesakes(report: &mut Report) {
    let mut namesakes = HashMap::<_, Vec<_>>::default();
    for (index, symbol) in report.symbols.iter().enumerate().filter(|found| hash(&found.1.name).is_some()) {
        namesakes.entry(symbol.shown()).or_default().push(index);
    }
    for index in namesakes.into_values().filter(|group| group.len() > 1).flatten() {
        let symbol = &mut report.symbols[index];
        symbol.mark = format!("#{}", &hash(&symbol.name).unwrap_or_default()[..6]);
    }
}

fn hash(symbol: &str) -> Option<&str> {
    let (_, end) = symbol.strip_prefix("_ZN")?.rsplit_once("17h")?;
    end.get(..17)?.strip_suffix('E').filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The generic functions and templates of which the image has several copies, the largest first.
pub fn generics(report: &Report) -> Vec<Generic> {
    let mut generics = BTreeMap::<_, Generic>::new();
    for symbol in report.distinct_symbols().into_iter().filter(|symbol| symbol.function) {
        let Some(name) = generic_name(&symbol.name) else { continue };
        let generic = generics.entry(name).or_default();
        generic.copies += 1;
        generic.flash = generic.flash.saturating_add(Cost::of(report, symbol.part, symbol.size).flash);
    }
    let copied = generics.into_iter().filter(|(_, generic)| generic.copies > 1);
    let mut generics: Vec<_> = copied.map(|(name, generic)| Generic { name, ..generic }).collect();
    generics.sort_by_key(|generic| Reverse(generic.flash));
    generics
}

/// What the instances of a function have in common. C has none, and overloads in C++ are not instances.
fn generic_name(symbol: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        // A function's closures are different functions, which the older mangling does not number.
        return Some(without_arguments(&format!("{rust:#}"))).filter(|name| !name.ends_with("{{closure}}"));
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let name = cpp_demangle::Symbol::new(symbol.as_bytes()).ok()?.demangle_with_options(&options).ok()?;
    Some(without_arguments(&name)).filter(|plain| *plain != name)
}

/// A name without its lists of generic arguments. The brackets of `<T as Trait>` and of operators stay.
fn without_arguments(name: &str) -> String {
    let (mut plain, mut depth, mut previous) = (String::new(), 0, ' ');
    for letter in name.chars() {
        let follows_name = previous.is_alphanumeric() || previous == '_' || previous == ':';
        match letter {
            '<' if depth > 0 || follows_name && !plain.ends_with("operator") => depth += 1,
            '>' if depth > 0 && previous != '-' => depth -= 1,
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
        previous = letter;
    }
    plain.replace("::::", "::").trim_end_matches("::").to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_go_and_other_brackets_stay() {
        for (name, expected) in [
            ("core::ptr::drop_in_place::<app::Led<3>>", "core::ptr::drop_in_place"),
            ("<app::Queue<fn() -> u8> as core::ops::Drop>::drop", "<app::Queue as core::ops::Drop>::drop"),
            ("std::basic_ostream<char, std::char_traits<char> >::operator<<", "std::basic_ostream::operator<<"),
            ("app::run::<u8>::{closure#0}", "app::run::{closure#0}"),
        ] {
            assert_eq!(super::without_arguments(name), expected);
        }
    }
}
