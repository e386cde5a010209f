//! What one entry point does: its frame, and how deep the stack is at each call.

use std::collections::HashMap;

use serde::Serialize;

use super::code::Code;
use super::declared::{Frames, Source};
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
    /// A call goes through a pointer.
    IndirectCall,
}

/// A call or a tail call.
#[derive(Clone, Copy)]
pub struct Call {
    pub site: u64,
    pub target: u64,
    /// The caller's bytes on the stack.
    pub depth: u64,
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
}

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

    pub fn routine(&mut self, entry: u64) -> Routine {
        let (walk, has_cases) = Walk::follow(entry, self.code, &mut self.returns);
        let seen = walk.deepest as u64;
        let declared = self.frames.get(&entry).filter(|frame| frame.size >= seen && frame.is_whole);
        let (frame, source) = declared.map_or((seen, Source::Code), |frame| (frame.size, frame.source));
        let (top, floats) = (walk.top, walk.floats);
        let mut routine = Routine { frame, source, calls: vec![], doubts: vec![], top, traps: vec![], floats };
        for (&Point { address: site, .. }, found) in &walk.findings {
            // What the compiler states beyond what the code shows may be held at any call.
            let depth = (found.depth.max(0) as u64).saturating_add(frame - seen);
            routine.calls.extend(found.callees.iter().map(|&target| Call { site, target, depth }));
            let is_no_table = found.table == Some(Certainty::Guessed) && !has_cases;
            let doubt = found.doubt.or(is_no_table.then_some(Doubt::IndirectCall));
            routine.doubts.extend(doubt.map(|doubt| (doubt, site, found.depth)));
            routine.traps.extend(found.trap);
        }
        routine.doubts.extend(walk.growing.map(|site| (Doubt::DynamicFrame, site, walk.deepest)));
        // A stated frame that is larger explains the adjustments that could not be followed.
        if frame > seen {
            routine.doubts.retain(|doubt| doubt.0 != Doubt::DynamicFrame);
        }
        if self.code.decode(entry).is_none() {
            routine.doubts.push((Doubt::UnknownFrame, entry, 0));
        }
        routine
    }
}
