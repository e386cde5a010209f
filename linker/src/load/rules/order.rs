//! The order of the sections that one rule takes.

use std::cmp::Ordering;

use firmld_grammar::{InputRule, Order, Sort};

use super::Matches;
use crate::base::dialect::Dialect;
use crate::base::ids::SectionId;
use crate::model::input::InputSection;
use crate::model::program::Program;

/// Sorts a rule's members, which come in load order.
pub(crate) fn sort(members: &mut [SectionId], rule: &InputRule, program: &Program, matches: &Matches) {
    let orders: Vec<_> = rule.patterns.iter().map(|p| effective(p.order, &p.glob, program)).collect();
    let by_file = rule.file_order.first == Some(Sort::Name) || rule.file_order.reverse;
    if members.len() < 2 || (!by_file && orders.iter().all(|order| *order == Order::default())) {
        return;
    }
    let dialect = program.options.dialect;
    let pattern = |section: SectionId| usize::from(matches.sections[section].pattern);
    let compare = |left: SectionId, right: SectionId| {
        let order = orders[pattern(left)];
        let ties = if order.reverse && dialect.reverse_only_reverses() { left.cmp(&right) } else { Ordering::Equal };
        let (left, right) = (&program.sections[left], &program.sections[right]);
        let file = |section: &InputSection| {
            let name = program.objects[section.object].name;
            (name.path, name.member)
        };
        let files = if by_file { reversed(file(left).cmp(&file(right)), rule.file_order) } else { Ordering::Equal };
        let by_key = |key| by(key, left, right, dialect);
        files.then_with(|| reversed(by_key(order.first).then_with(|| by_key(order.second)).then(ties), order))
    };
    if dialect.sorts_patterns_apart() {
        let batches: Vec<_> = (0..orders.len())
            .scan(0, |batch, index| {
                *batch += usize::from(starts_batch(rule, index));
                Some(*batch)
            })
            .collect();
        members.sort_by(|&a, &b| batches[pattern(a)].cmp(&batches[pattern(b)]).then_with(|| compare(a, b)));
    } else if members.iter().all(|&member| orders[pattern(member)] == orders[pattern(members[0])]) {
        members.sort_by(|&a, &b| compare(a, b));
    } else {
        sort_by_insertion(members, |new, old| compare(new, old).is_lt());
    }
}

/// Whether a pattern starts a new *batch* in its rule. lld places a rule's sections batch by batch: each `SORT(...)` is
/// a batch, and so is each run of unsorted patterns.
pub(crate) fn starts_batch(rule: &InputRule, index: usize) -> bool {
    let is_sorted = |index: usize| rule.patterns[index].order != Order::default();
    index > 0 && !rule.patterns[index].continues_sort && (is_sorted(index) || is_sorted(index - 1))
}

/// Sorts the sections of a rule whose patterns have different sort keys, which together are no total order. GNU ld
/// inserts each section into a binary search tree, comparing by the keys of that section's own pattern, and reads the
/// tree in order. Only doing the same gives the same result.
fn sort_by_insertion(members: &mut [SectionId], precedes: impl Fn(SectionId, SectionId) -> bool) {
    let mut children = vec![[None::<usize>; 2]; members.len()];
    for new in 1..members.len() {
        let mut node = 0;
        while node != new {
            let side = usize::from(!precedes(members[new], members[node]));
            node = *children[node][side].get_or_insert(new);
        }
    }
    let unsorted = members.to_vec();
    let (mut above, mut next) = (Vec::new(), Some(0));
    for place in members {
        above.extend(std::iter::successors(next, |&node| children[node][0]));
        let node = above.pop().expect("the tree holds every member");
        (*place, next) = (unsorted[node], children[node][1]);
    }
}

/// A pattern's sort, together with `--sort-section`.
fn effective(order: Order, glob: &str, program: &Program) -> Order {
    let fallback = program.options.sort_section.filter(|_| glob != ".init" && glob != ".fini");
    match order.first {
        Some(Sort::Never) => Order::default(),
        Some(Sort::InitPriority) => order,
        Some(_) => Order { second: order.second.filter(|_| order.second != order.first).or(fallback), ..order },
        None if order.reverse && !program.options.dialect.reverse_only_reverses() => {
            Order { first: Some(Sort::Name), ..order }
        }
        None => Order { first: fallback, ..order },
    }
}

fn reversed(ordering: Ordering, order: Order) -> Ordering {
    if order.reverse { ordering.reverse() } else { ordering }
}

fn by(key: Option<Sort>, left: &InputSection, right: &InputSection, dialect: Dialect) -> Ordering {
    match key {
        None | Some(Sort::Never) => Ordering::Equal,
        Some(Sort::Name) => left.name.cmp(right.name),
        Some(Sort::Alignment) => right.align_log.cmp(&left.align_log),
        // By name, `.init_array` comes before `.init_array.101`. GNU ld's own script keeps them in separate rules.
        Some(Sort::InitPriority) if dialect.unnumbered_constructors_sort_by_name() => {
            (priority(left.name), left.name).cmp(&(priority(right.name), right.name))
        }
        Some(Sort::InitPriority) => {
            let [left, right] = [left, right].map(|section| priority(section.name).unwrap_or(65536));
            left.cmp(&right)
        }
    }
}

/// The priority at the end of a constructor table's name. `.ctors` and `.dtors` run backwards, so their number is 65535
/// minus the priority.
fn priority(name: &[u8]) -> Option<i64> {
    let suffix = name.rsplit(|&byte| byte == b'.').next()?;
    let number = i64::from(str::from_utf8(suffix).ok()?.parse::<u32>().ok()?);
    Some(if name.starts_with(b".ctors.") || name.starts_with(b".dtors.") { 65535 - number } else { number })
}
