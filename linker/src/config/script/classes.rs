//! lld's section classes: `CLASS(name) { ... }` takes its inputs where it stands, and `CLASS(name)` places them.
//!
//! A class's rules get their ids, and so their priority, at its definition, and the first reference takes them into
//! its output section. Each later reference gets copies. Those match nothing at first, since the originals come
//! before them, and so they only serve as places to spill to.

use firmld_grammar::{ClassReference, InputRule, Name, SectionClass};
use foldhash::HashMap;

use super::Loader;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::{OutputId, RuleId};
use crate::model::plan::{Item, Rule};

/// The classes so far, by name.
pub(super) type Classes<'a> = HashMap<&'a str, Class<'a>>;

pub(super) struct Class<'a> {
    definition: &'a SectionClass,
    /// Its rules, until a reference takes them.
    unplaced: Option<Vec<RuleId>>,
}

fn refuse<T>(name: &Name, problem: &str) -> Result<T> {
    Err(Diagnostic::error("script", format!("the class `{}` {problem}", name.text)).at(name.span).into())
}

impl<'a> Loader<'a> {
    pub(super) fn define_class(&mut self, definition: &'a SectionClass) -> Result<()> {
        // The first reference supplies the output section and the pattern.
        let reserve = |_| self.plan.rules.push(Rule { output: OutputId::new(0), pattern: None });
        let unplaced = Some(definition.rules.iter().map(reserve).collect());
        match self.classes.insert(&definition.name.text, Class { definition, unplaced }) {
            Some(_) => refuse(&definition.name, "is defined twice"),
            None => Ok(()),
        }
    }

    pub(super) fn place_class(&mut self, output: OutputId, reference: &'a ClassReference) -> Result<()> {
        let Some(class) = self.classes.get_mut(reference.name.text.as_str()) else {
            return refuse(&reference.name, "is not defined before it is used");
        };
        if reference.with_flags | reference.without_flags != 0 {
            return refuse(&reference.name, "takes INPUT_SECTION_FLAGS only where it is defined");
        }
        let mut reserved = class.unplaced.take().into_iter().flatten();
        for pattern in &class.definition.rules {
            let pattern =
                if reference.keep { self.store.keep(InputRule { keep: true, ..pattern.clone() }) } else { pattern };
            let rule = Rule { output, pattern: Some(pattern) };
            let id = match reserved.next() {
                Some(id) => {
                    self.plan.rules[id] = rule;
                    id
                }
                None => self.plan.rules.push(rule),
            };
            self.plan.classes.insert(id, &reference.name.text);
            self.plan.outputs[output].items.push(Item::Rule(id));
        }
        Ok(())
    }

    /// The inputs of a class that nothing refers to would have no place.
    pub(super) fn refuse_unplaced_classes(&self) -> Result<()> {
        let unplaced =
            self.classes.values().filter(|class| class.unplaced.is_some()).map(|class| &class.definition.name);
        unplaced
            .min_by_key(|name| (name.span.source, name.span.start))
            .map_or(Ok(()), |name| refuse(name, "is never placed"))
    }
}
