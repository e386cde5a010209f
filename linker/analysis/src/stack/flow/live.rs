//! Drops the facts and arguments that nothing depends on.
//!
//! A call seems to pass every register, and paths that meet seem to merge them all, but most hold leftovers. Those
//! would carry pointers to where they never go.

use std::collections::{BTreeMap, BTreeSet};

use super::{FIRST_STACK_PARAMETER, Fact, Flow, PARAMETERS, Transfer, Value};

/// Prunes the flows of all routines, by their entries. `conventional` is a mask of the registers for arguments.
pub fn prune(mut flows: BTreeMap<u64, &mut Flow>, conventional: u64) {
    let mut callers = BTreeMap::<u64, Vec<u64>>::new();
    for (&entry, flow) in &flows {
        flow.transfers
            .iter()
            .filter_map(|call| call.target)
            .for_each(|callee| callers.entry(callee).or_default().push(entry));
    }
    // Code that is not there to be read may use all that the convention passes.
    let anything = conventional | u64::MAX << FIRST_STACK_PARAMETER;
    let unread = |flow: &Flow| flow.variables == 0;
    let mut used: BTreeMap<_, _> =
        flows.iter().map(|(&entry, flow)| (entry, if unread(flow) { anything } else { 0 })).collect();
    let used_by = |used: &BTreeMap<u64, u64>, call: &Transfer| {
        call.target.and_then(|target| used.get(&target).copied()).unwrap_or(anything)
    };
    let mut open: BTreeSet<_> = flows.iter().filter(|(_, flow)| !unread(flow)).map(|(&entry, _)| entry).collect();
    while let Some(entry) = open.pop_last() {
        let live = live_variables(flows[&entry], |call| used_by(&used, call));
        let mask = (0..PARAMETERS).filter(|&parameter| live[parameter as usize]).fold(0, |mask, bit| mask | 1 << bit);
        if used.insert(entry, mask) != Some(mask) {
            open.extend(callers.get(&entry).into_iter().flatten());
        }
    }
    for flow in flows.values_mut() {
        let live = live_variables(flow, |call| used_by(&used, call));
        flow.facts.retain(|fact| match *fact {
            Fact::Copy(to, _) | Fact::Join(to, _) | Fact::Index(to, _, _) | Fact::Load(to, ..) | Fact::Unknown(to) => {
                live[to as usize]
            }
            _ => true,
        });
        for call in &mut flow.transfers {
            let mask = used_by(&used, call);
            // A number may be the length of a copy.
            call.arguments
                .retain(|&(parameter, value)| mask >> parameter & 1 != 0 || matches!(value, Value::Number(_)));
        }
    }
}

fn live_variables(flow: &Flow, used_by: impl Fn(&Transfer) -> u64) -> Vec<bool> {
    let (mut open, mut sources) = (Vec::new(), Vec::new());
    for fact in &flow.facts {
        match *fact {
            Fact::Copy(to, from) | Fact::Join(to, from) | Fact::Index(to, from, _) | Fact::Load(to, from, _) => {
                sources.extend(from.variable().map(|from| (to, from)))
            }
            Fact::Store(one, other, _) | Fact::Return([one, other]) => {
                open.extend([one, other].into_iter().filter_map(Value::variable))
            }
            Fact::Escape(value) => open.extend(value.variable()),
            Fact::Unknown(_) => {}
        }
    }
    for call in &flow.transfers {
        let mask = used_by(call);
        let arguments = call.arguments.iter().filter(|argument| mask >> argument.0 & 1 != 0).map(|argument| argument.1);
        open.extend(arguments.chain([call.pointer]).filter_map(Value::variable));
    }
    sources.sort_unstable();
    let mut live = vec![false; flow.variables as usize];
    while let Some(variable) = open.pop() {
        if !std::mem::replace(&mut live[variable as usize], true) {
            let own = sources[sources.partition_point(|source| source.0 < variable)..].iter();
            open.extend(own.take_while(|source| source.0 == variable).map(|source| source.1));
        }
    }
    live
}
