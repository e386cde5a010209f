//! What one entry point does: its frame, and how deep the stack is at each call.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::code::Code;
use super::declared::{Frames, Source};
use super::flow::{self, Flow};
use super::roots;
use super::walk::{Certainty, Point, Walk};

/// Why a depth is only a lower bound.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// A function can call itself.
    Recursion,
    /// A frame's size is known only at run time.
    DynamicFrame,
    /// The stack pointer gets a value that does not derive from its old one.
    StackSwitch,
    /// A call leaves the image.
    UnknownFrame,
    /// A call goes through a pointer whose targets are not known.
    IndirectCall,
    /// An instruction is not understood, and may move the stack pointer.
    UnknownInstruction,
}

/// A call or a tail call.
#[derive(Clone, Copy)]
pub struct Call {
    pub site: u64,
    /// Its target, unless it goes through a pointer.
    pub target: Option<u64>,
    /// The caller's bytes on the stack.
    pub depth: u64,
    pub is_tail: bool,
    /// Whether it is more likely a jump to one of the routine's own cases.
    pub may_be_switch: bool,
}

/// What one entry point does.
pub struct Routine {
    pub frame: u64,
    pub source: Source,
    pub calls: Vec<Call>,
    /// Each with its address and the depth there.
    pub doubts: Vec<(Doubt, u64, i64)>,
    /// What it sets the stack pointer to.
    pub top: Option<u64>,
    /// What it writes to the trap vector.
    pub traps: Vec<u64>,
    pub floats: bool,
    /// Whether it has a return of its own.
    pub returns: bool,
    pub flow: Flow,
}

/// Every routine, by its entry.
pub type Routines = BTreeMap<u64, Routine>;

/// Analyses routines.
pub struct Walker<'a> {
    code: &'a Code<'a>,
    frames: Frames,
    returns: HashMap<u64, bool>,
}

impl<'a> Walker<'a> {
    pub fn new(code: &'a Code<'a>, frames: Frames) -> Self {
        Self { code, frames, returns: HashMap::new() }
    }

    /// Analyses every function, these other entries, and all that they call. `stated` has the user's frames.
    pub fn routines(mut self, entries: impl Iterator<Item = u64>, stated: &BTreeMap<u64, u64>) -> Routines {
        let functions = self.code.functions.iter().filter(|(_, function)| function.is_called());
        let mut open: Vec<_> = functions.map(|(&entry, _)| entry).chain(entries).collect();
        open.extend(roots::trap_returners(self.code));
        let mut routines = Routines::new();
        while let Some(entry) = open.pop() {
            if let Entry::Vacant(vacant) = routines.entry(entry) {
                let routine = vacant.insert(self.routine(entry, stated.get(&entry).copied()));
                open.extend(routine.calls.iter().filter_map(|call| call.target));
                open.extend(
                    routine.traps.iter().flat_map(|&vector| roots::traps(self.code, vector)).map(|trap| trap.1),
                );
            }
        }
        let conventional = self.code.arguments().fold(0, |mask, register| mask | 1 << register);
        flow::prune(routines.iter_mut().map(|(&entry, routine)| (entry, &mut routine.flow)).collect(), conventional);
        routines
    }

    /// Analyses a routine, given the frame that the user may have declared for it.
    fn routine(&mut self, entry: u64, stated: Option<u64>) -> Routine {
        let (walk, has_cases) = Walk::follow(entry, self.code, &mut self.returns);
        let seen = walk.deepest as u64;
        let declared = self.frames.get(&entry).filter(|frame| frame.size >= seen && frame.is_whole);
        let (frame, source) = declared.map_or((seen, Source::Code), |frame| (frame.size, frame.source));
        let (frame, source) =
            stated.filter(|&size| size >= frame).map_or((frame, source), |size| (size, Source::Declared));
        let (top, floats, returns) = (walk.top, walk.floats, walk.findings.values().any(|found| found.returns));
        let flow = walk.nodes().map(|(nodes, first)| flow::trace(self.code, &nodes, first)).unwrap_or_default();
        let mut routine =
            Routine { frame, source, calls: vec![], doubts: vec![], top, traps: vec![], floats, returns, flow };
        for (&Point { address: site, .. }, found) in &walk.findings {
            // What the compiler states beyond what the code shows may be held at any call.
            let depth = (found.depth.max(0) as u64).saturating_add(frame - seen);
            let (is_tail, may_be_switch) = (!found.resumes, found.table == Some(Certainty::Guessed) && has_cases);
            let targets = found.callees.iter().copied().map(Some).chain(found.is_indirect.then_some(None));
            routine.calls.extend(targets.map(|target| Call { site, target, depth, is_tail, may_be_switch }));
            routine.doubts.extend(found.doubt.map(|doubt| (doubt, site, found.depth)));
            routine.traps.extend(found.trap);
        }
        routine.doubts.extend(walk.growing.map(|site| (Doubt::DynamicFrame, site, walk.deepest)));
        // A stated frame that is larger explains the adjustments that could not be followed.
        if frame > seen {
            routine.doubts.retain(|doubt| doubt.0 != Doubt::DynamicFrame);
        }
        if self.code.decode(entry).is_none() {
            routine.doubts.push((Doubt::UnknownFrame, entry, 0));
            routine.returns = true;
        }
        if source == Source::Declared {
            routine.doubts.clear();
        }
        routine
    }
}
