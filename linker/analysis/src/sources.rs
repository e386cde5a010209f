//! Bills flash to the source code that it was compiled from.
//!
//! A symbol's owner is a poor answer where code is inlined: an executor's function holds the whole task, and after
//! link-time optimisation `main` holds half the program. So each instruction goes to the innermost function that it
//! was written in, passing over the standard library, whose helpers are the caller's choice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use firmld_boards::conventions::is_standard_library;

use crate::debug::{DebugInfo, Declaration, EntryId, FileId};
use crate::names::{demangle, text};
use crate::report::owners::{crate_of_symbol, file_name, is_made_up};
use crate::report::{Cost, Index, Part, Report, SourceUse, Symbol};

/// What stands for the function of bytes that have no name.
const UNNAMED: &str = "(unnamed)";

/// Flash by owner, file and function.
type Bills = BTreeMap<(String, String, String), u64>;

/// The image's flash by source, the largest first. The entries add up to the owners' flash.
pub fn attribute(report: &Report, debug: &DebugInfo) -> Vec<SourceUse> {
    let mut symbols = vec![Vec::new(); report.parts.len()];
    for symbol in report.distinct_symbols().into_iter().filter(|symbol| !is_made_up(symbol.name.as_bytes())) {
        symbols[symbol.part as usize].push(symbol);
    }
    // Where parts share bytes, as merged strings do, an owner's parts come to more than the owner has.
    let mut unbilled: Vec<_> = report.owners.iter().map(|owner| owner.flash).collect();
    let mut of_parts = Vec::new();
    for ((part, index), symbols) in report.parts.iter().zip(0..).zip(&symbols) {
        let left = &mut unbilled[part.owner as usize];
        let size = Cost::of(report, index, part.size).flash.min(part.size).min(*left);
        *left -= size;
        of_parts.push(Biller { report, debug, part, symbols }.bills(size));
    }
    let users = users_of_constants(report, &of_parts);
    let mut bills = Bills::new();
    for (own, user) in of_parts.iter().zip(users) {
        for ((owner, file, function), size) in own {
            let (owner, file) = user.unwrap_or((owner, file));
            *bills.entry((owner.clone(), file.clone(), function.clone())).or_default() += size;
        }
    }
    for (owner, size) in report.owners.iter().zip(unbilled).filter(|rest| rest.1 != 0) {
        *bills.entry((owner.name.clone(), String::new(), UNNAMED.to_owned())).or_default() += size;
    }
    let sources = bills.into_iter().map(|((owner, file, function), flash)| SourceUse { owner, file, function, flash });
    let mut sources: Vec<_> = sources.collect();
    sources.sort_by_key(|source| Reverse(source.flash));
    sources
}

/// DWARF does not describe strings and other unnamed constants. Each goes to the owner and file that have the most
/// bytes in the first part that refers to it.
fn users_of_constants<'a>(report: &Report, bills: &'a [Bills]) -> Vec<Option<(&'a String, &'a String)>> {
    let main_source = |bills: &'a Bills| {
        let mut sizes = BTreeMap::<_, u64>::new();
        for ((owner, file, _), size) in bills.iter().filter(|bill| !bill.0.1.is_empty()) {
            *sizes.entry((owner, file)).or_default() += size;
        }
        sizes.into_iter().max_by_key(|source| source.1).map(|source| source.0)
    };
    let is_constant = |part: usize| {
        let is_code = report.sections[report.parts[part].section as usize].executable && report.parts[part].root;
        !is_code && bills[part].keys().all(|(_, file, function)| file.is_empty() && function == UNNAMED)
    };
    let known = bills.iter().zip(0..).filter_map(|(bills, part): (_, Index)| Some((part, main_source(bills)?)));
    let (mut queue, mut users) = (VecDeque::from_iter(known), vec![None; bills.len()]);
    while let Some((from, source)) = queue.pop_front() {
        let edges = &report.edges[report.edges.partition_point(|edge| edge[0] < from)..];
        for &[_, to, _] in edges.iter().take_while(|edge| edge[0] == from) {
            if users[to as usize].is_none() && is_constant(to as usize) {
                users[to as usize] = Some(source);
                queue.push_back((to, source));
            }
        }
    }
    users
}

/// Divides one part.
struct Biller<'a> {
    report: &'a Report,
    debug: &'a DebugInfo<'a>,
    part: &'a Part,
    /// The part's symbols, by address.
    symbols: &'a [&'a Symbol],
}

/// Where some bytes come from: the symbol that holds them, their function or variable, and their file.
type Place = (Option<usize>, Option<EntryId>, Option<FileId>);

impl Biller<'_> {
    fn bills(&self, size: u64) -> Bills {
        let (mut address, end) = (self.part.address, self.part.address.saturating_add(size));
        let mut places = BTreeMap::<Place, u64>::new();
        while address < end {
            let (symbol, symbol_end) = self.symbol_at(address);
            let next = end.min(symbol_end).min(self.debug.next_change(address));
            *places.entry(self.place_of(address, symbol)).or_default() += next - address;
            address = next;
        }
        let mut bills = Bills::new();
        places.into_iter().for_each(|(place, size)| *bills.entry(self.describe(place)).or_default() += size);
        bills
    }

    /// The symbol that holds an address, and up to where that answer holds.
    fn symbol_at(&self, address: u64) -> (Option<usize>, u64) {
        let following = self.symbols.partition_point(|symbol| symbol.address <= address);
        let next = self.symbols.get(following).map_or(u64::MAX, |symbol| symbol.address);
        let end_of = |index: usize| match self.symbols[index] {
            // A function in assembly may have no size.
            Symbol { size: 0, .. } => next,
            Symbol { address, size, .. } => address.saturating_add(*size).min(next),
        };
        let holder = following.checked_sub(1).filter(|&index| address < end_of(index));
        (holder, holder.map_or(next, end_of))
    }

    fn place_of(&self, address: u64, symbol: Option<usize>) -> Place {
        if let Some(variable) = symbol.and_then(|index| self.debug.variable_at(self.symbols[index].address)) {
            return (symbol, Some(variable), self.debug.declaration(variable).file);
        }
        let frames = self.debug.frames_at(address);
        let is_own = |file: Option<FileId>| file.is_some_and(|file| !is_standard_library(&self.debug.files[file]));
        let &(function, file) = frames.iter().find(|frame| is_own(frame.1)).unwrap_or(&frames[frames.len() - 1]);
        // A function's literal pool may have no line.
        (symbol, function, file.or_else(|| self.debug.declaration(function?).file))
    }

    fn describe(&self, (symbol, entry, file): Place) -> (String, String, String) {
        let declaration = entry.map(|entry| self.debug.declaration(entry)).unwrap_or_default();
        let file = file.map_or("", |file| &self.debug.files[file]);
        let function = (declaration.linkage_name.map(demangle))
            .or_else(|| Some(text(declaration.name?).into_owned()))
            .or_else(|| Some(demangle(self.symbols[symbol?].name.as_bytes())));
        (self.owner(&declaration, file), file.to_owned(), function.unwrap_or_else(|| UNNAMED.to_owned()))
    }

    fn owner(&self, declaration: &Declaration, file: &str) -> String {
        let owner = &self.report.owners[self.part.owner as usize].name;
        if declaration.is_rust {
            // The compiler's own namespaces, such as `{impl#0}`, are no crates.
            let krate = declaration.krate.filter(|name| !name.starts_with(b"{")).map(|name| text(name).into_owned());
            let of_symbol = || Some(crate_of_symbol(declaration.linkage_name?)?.0.to_owned());
            return krate.or_else(of_symbol).or_else(|| crate_of_file(file)).unwrap_or_else(|| owner.clone());
        }
        // After link-time optimisation of C, one part holds code from many objects.
        match text(declaration.unit) {
            unit if (self.part.approximate || owner.starts_with('(')) && !unit.is_empty() => {
                file_name(&unit).to_owned()
            }
            _ => owner.clone(),
        }
    }
}

/// Line tables alone name no crate, but Cargo keeps one in the folder `NAME/src` or `NAME-VERSION/src`.
fn crate_of_file(path: &str) -> Option<String> {
    let folder = path.rsplit(['/', '\\']).skip_while(|step| *step != "src").nth(1)?;
    let is_version = |rest: &str| rest.trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with('.');
    let end = folder.match_indices('-').map(|dash| dash.0).find(|&dash| is_version(&folder[dash + 1..]));
    Some(folder[..end.unwrap_or(folder.len())].replace('-', "_"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn folders_name_their_crates() {
        for (path, expected) in [
            ("/registry/src/index/embassy-net-0.7.1/src/tcp.rs", Some("embassy_net")),
            ("C:\\work\\mpu-6050-1.0.0-rc.1\\src\\bus/spi.rs", Some("mpu_6050")),
            ("/work/app/src/bin/main.rs", Some("app")),
            ("/work/app/build.rs", None),
        ] {
            assert_eq!(super::crate_of_file(path).as_deref(), expected);
        }
    }
}
