//! What start-up code does between reset and `main`, whatever its language.

use crate::design::{Area, Design, Loop};
use crate::fault::Fault;

pub enum Step<'a> {
    Call(&'a str),
    Initialise(&'a Area),
    /// Walks the table with this name, whose entries are all copied or all zeroed.
    Table {
        name: &'static str,
        is_copied: bool,
        style: Loop,
    },
    Constructors,
}

pub fn steps(design: &Design, fault: Option<Fault>) -> Vec<Step<'_>> {
    let clock =
        |is_first| design.clock_set_up.filter(|own| own.runs_first == is_first).map(|_| Step::Call("$set_clock"));
    let mut steps = Vec::from_iter(clock(true));
    steps.extend(design.function_in_ram().filter(|_| fault == Some(Fault::CalledBeforeCopy)).map(Step::Call));
    steps.extend((fault == Some(Fault::ConstructorsTooEarly)).then_some(Step::Constructors));
    if design.has_tables {
        for (name, is_copied) in [("$copies", true), ("$zeros", false)] {
            let area = design.early_areas(None).find(|area| area.is_copied == is_copied);
            steps.extend(area.map(|area| Step::Table { name, is_copied, style: area.style }));
        }
    } else {
        steps.extend(design.early_areas(fault).map(Step::Initialise));
    }
    steps.extend(clock(false));
    steps.extend(design.function_in_ram().filter(|_| design.calls_ram_early).map(Step::Call));
    steps.extend(design.sets_vtor().then_some(Step::Call("$move_vectors")));
    if design.has_constructors && !matches!(fault, Some(Fault::ConstructorsNotCalled | Fault::ConstructorsTooEarly)) {
        steps.push(Step::Constructors);
    }
    steps.push(Step::Call("main"));
    steps
}

impl Design {
    /// The areas that start-up code initialises.
    pub fn early_areas(&self, fault: Option<Fault>) -> impl Iterator<Item = &Area> {
        self.areas.iter().filter(move |area| !area.is_late && fault != Some(Fault::Forgotten(area.role)))
    }
}
