//! What a build keeps of an analysis, and how that is held against a budget.

use serde::{Deserialize, Serialize};

use super::{Analysis, Assumption, Declarations, Doubt, Place, Root};
use crate::names::grouped;
use crate::report::budget::excess;

const LINES_SHOWN: usize = 8;

/// The figures that a build shows and checks.
#[derive(Deserialize, Serialize)]
pub struct Summary {
    /// The main stack.
    pub main: Need,
    /// Each task's name and stack.
    pub tasks: Vec<(String, Need)>,
    /// The kind and the text of each assumption.
    pub assumptions: Vec<(String, String)>,
    /// For each doubt, the line that would settle it.
    pub remedies: Vec<String>,
}

/// The use of one stack.
#[derive(Deserialize, Serialize)]
pub struct Need {
    /// The worst depth.
    pub depth: u64,
    /// The depth of the deepest path that certainly exists.
    pub certain: u64,
    /// Whether the stack can get deeper than `depth`.
    pub lower_bound: bool,
    /// The size of the stack, if it is known.
    pub room: Option<u64>,
}

/// Why a stack budget does not pass.
pub struct Fault {
    /// What is wrong.
    pub message: String,
    /// What to do next.
    pub help: String,
}

impl Place {
    /// The line of `[stack-depth]` that would settle this doubt. Words in capitals are for the user to replace.
    pub fn remedy(&self) -> String {
        let function = quoted(&self.function);
        match self.kind {
            Doubt::Recursion => format!("recursion.{function} = TIMES"),
            Doubt::IndirectCall => format!("calls.{function} = [\"FUNCTION\"]"),
            Doubt::DynamicFrame | Doubt::StackSwitch | Doubt::UnknownFrame | Doubt::UnknownInstruction => {
                format!("frame.{function} = BYTES")
            }
        }
    }
}

impl Assumption {
    /// Its kind, as a user writes it in `accept`.
    pub fn kind_name(&self) -> String {
        serde_json::json!(self.kind).as_str().unwrap_or_default().to_owned()
    }
}

/// JSON's strings are also TOML's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Summary {
    /// Drops the paths.
    pub fn of(analysis: &Analysis) -> Self {
        let main = Need {
            depth: analysis.total,
            certain: analysis.roots.iter().map(|root| root.certain).max().unwrap_or(0),
            lower_bound: analysis.lower_bound,
            room: analysis.room.as_ref().map(|room| room.size),
        };
        let need = |root: &Root, stack| Need {
            depth: root.depth,
            certain: root.certain,
            lower_bound: !root.doubts.is_empty(),
            room: stack,
        };
        let roots = analysis.roots.iter().chain(analysis.tasks.iter().map(|task| &task.root));
        let mut remedies: Vec<_> = roots.flat_map(|root| &root.doubts).map(Place::remedy).collect();
        remedies.extend(analysis.unknown_tasks.iter().map(|creator| {
            format!("task.NAME = {{ entry = \"FUNCTION\", stack = BYTES, created-in = {} }}", quoted(creator))
        }));
        remedies.sort();
        remedies.dedup();
        Self {
            main,
            tasks: analysis.tasks.iter().map(|task| (task.name.clone(), need(&task.root, task.stack))).collect(),
            assumptions: analysis.assumptions.iter().map(|each| (each.kind_name(), each.text.clone())).collect(),
            remedies,
        }
    }

    /// The line of `[stack-depth]` that accepts every assumption.
    pub fn acceptance(&self) -> String {
        let mut kinds: Vec<_> = self.assumptions.iter().map(|(kind, _)| quoted(kind)).collect();
        kinds.sort();
        kinds.dedup();
        format!("accept = [{}]", kinds.join(", "))
    }

    /// All that keeps a budget of `limit` bytes from passing. `table` is where this user writes declarations, and
    /// `command` shows the analysis.
    pub fn faults(&self, limit: u64, declarations: &Declarations, table: &str, command: &str) -> Vec<Fault> {
        let over = |message| Fault { message, help: format!("{command} shows the deepest paths") };
        let mut faults = Vec::from_iter(excess("the stack", self.main.depth, limit).map(over));
        for (name, Need { depth, room, .. }) in &self.tasks {
            faults.extend(room.filter(|room| room < depth).map(|room| {
                over(format!("the task `{name}` needs {} bytes, and its stack has {}", grouped(*depth), grouped(room)))
            }));
        }
        if !self.remedies.is_empty() {
            faults.push(Fault {
                message: "the stack's budget cannot be checked, since the figure is incomplete".to_owned(),
                help: format!("declare what is missing under {table}:{}", listed(self.remedies.iter(), command)),
            });
        }
        let unaccepted = self.assumptions.iter().filter(|(kind, _)| !declarations.accepted.contains(kind));
        let unaccepted: Vec<_> = unaccepted.map(|(kind, text)| format!("{kind}: {text}")).collect();
        if !unaccepted.is_empty() {
            faults.push(Fault {
                message: format!(
                    "the stack's budget rests on assumptions that are not accepted:{}",
                    listed(unaccepted.iter(), command)
                ),
                help: format!("if they hold, write under {table}:\n    {}", self.acceptance()),
            });
        }
        faults
    }
}

fn listed<'a>(lines: impl ExactSizeIterator<Item = &'a String>, command: &str) -> String {
    let rest = lines.len().saturating_sub(LINES_SHOWN);
    let shown: String = lines.take(LINES_SHOWN).map(|line| format!("\n    {line}")).collect();
    if rest == 0 { shown } else { format!("{shown}\n    # and {rest} more: {command} lists them") }
}
