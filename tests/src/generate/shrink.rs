//! Reduces a program to the parts that its disagreement needs.

use super::inputs::Item;
use super::tree::remove_nth;
use super::{Program, Verdict};
use anyhow::Result;
use std::mem::discriminant;

impl Program {
    /// Removes parts for as long as the verdict stays of the same kind.
    pub fn shrink(mut self, mut verdict: Verdict) -> Result<(Self, Verdict)> {
        loop {
            let (mut part, mut has_shrunk) = (0, false);
            while let Some(smaller) = self.without(part) {
                let found = smaller.judge()?;
                if discriminant(&found) == discriminant(&verdict) {
                    (self, verdict, has_shrunk) = (smaller, found, true);
                } else {
                    part += 1;
                }
            }
            if !has_shrunk {
                return Ok((self, verdict));
            }
        }
    }

    /// The program less one part, with large parts numbered first.
    fn without(&self, mut part: usize) -> Option<Self> {
        let (mut program, skip) = (self.clone(), &mut part);
        let units = &mut program.units;
        let is_removed = remove_nth(&mut program.options, skip, |_| true)
            || remove_nth(units, skip, |unit| !unit.defines("_start"))
            || units.iter_mut().any(|unit| remove_nth(&mut unit.sections, skip, |section| section.symbol != "_start"))
            || units.iter_mut().any(|unit| remove_nth(&mut unit.commons, skip, |_| true))
            || program.script.remove(skip)
            || (units.iter_mut().flat_map(|unit| &mut unit.sections))
                .filter(|section| !section.kind.is_thread_local())
                .any(|section| remove_nth(&mut section.items, skip, |_| true));
        program.drop_dangling_references(self);
        is_removed.then_some(program)
    }

    /// Lets a definition go even though something refers to it.
    fn drop_dangling_references(&mut self, before: &Self) {
        let defines = |program: &Self, name: &str| program.units.iter().any(|unit| unit.defines(name));
        let after = self.clone();
        for section in self.units.iter_mut().flat_map(|unit| &mut unit.sections) {
            section.items.retain(|item| match item {
                Item::Address(name, _) | Item::Call(name) => defines(&after, name) || !defines(before, name),
                _ => true,
            });
        }
    }
}
