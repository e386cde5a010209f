//! The options that shape a link, from the command line and from the manifests.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use firmld_boards::{Budget, List, StackDepth};
use firmld_linker::options::Technique;
use serde::Deserialize;

use crate::terminal;

/// The keys of `[package.metadata.link]`, each of which is also a flag.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LinkOptions {
    /// A name from the catalogue, or a path.
    pub board: Option<PathBuf>,
    /// The board's partition to link into.
    pub partition: Option<String>,
    /// The stamps and `[mcuboot]` of a package that keeps its scripts.
    pub stamp_file: Option<PathBuf>,
    /// Whether the stack goes below the statics.
    pub stack_guard: Option<bool>,
    /// Whether the link spends time to save flash.
    pub optimize_size: Option<bool>,
    /// The techniques that it leaves out.
    #[serde(deserialize_with = "one_or_many")]
    pub size_without: Vec<String>,
    /// The checks that are switched off.
    #[serde(deserialize_with = "one_or_many")]
    pub allow: Vec<String>,
    /// Further arguments for firmld.
    #[serde(deserialize_with = "one_or_many")]
    pub link_arg: Vec<String>,
    /// The limits that fail a build. They have no flag.
    pub budget: Budget,
    /// What the user declares about the depth of the stack. It has no flag either.
    pub stack_depth: StackDepth,
    /// The folder that a board's path starts from.
    #[serde(skip)]
    pub folder: PathBuf,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(List::<String>::deserialize(deserializer)?.0.into_iter().map(|item| item.value).collect())
}

/// The two tables of a manifest that can hold options.
#[derive(Clone, Copy)]
pub enum Table {
    /// `[package.metadata.link]`
    Package,
    /// `[workspace.metadata.link]`
    Workspace,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    package: Owner,
    workspace: Owner,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    metadata: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tools {
    link: LinkOptions,
}

/// The heading of these options in the help.
pub const HEADING: &str = "Options of the link";

impl LinkOptions {
    /// The flags that choose a board.
    pub fn board_arguments() -> [Arg; 2] {
        let board = Arg::new("board").long("board").value_name("NAME|FILE").value_parser(value_parser!(PathBuf));
        let partition = Arg::new("partition").long("partition").value_name("NAME");
        [
            board.help("Use this chip, built-in board or board file in place of memory.x"),
            partition.help("Link into this partition of the board"),
        ]
        .map(|flag| flag.help_heading(HEADING))
    }

    /// Every flag.
    pub fn arguments() -> impl Iterator<Item = Arg> {
        let flag = |name, action| Arg::new(name).long(name).action(action).help_heading(HEADING);
        Self::board_arguments().into_iter().chain([
            flag("stamp-file", ArgAction::Set)
                .value_name("FILE")
                .value_parser(value_parser!(PathBuf))
                .help("Read stamps and [mcuboot] for a package that keeps its scripts"),
            flag("stack-guard", ArgAction::SetTrue).help("Put the stack below the statics, so that an overflow faults"),
            flag("optimize-size", ArgAction::SetTrue).help("Fold, order and outline code, to use less flash"),
            flag("size-without", ArgAction::Append)
                .value_name("NAME")
                .value_delimiter(',')
                .value_parser(PossibleValuesParser::new(Technique::ALL.iter().map(|(name, _)| name)))
                .hide_possible_values(true)
                .help("Leave out a technique of --optimize-size, such as outlining"),
            flag("allow", ArgAction::Append)
                .value_name("CHECK")
                .value_parser(PossibleValuesParser::new(firmld_linker::advice::names()))
                .hide_possible_values(true)
                .help("Drop the findings of a check"),
            flag("link-arg", ArgAction::Append)
                .value_name("ARG")
                .allow_hyphen_values(true)
                .help("Pass a further argument to firmld"),
        ])
    }

    /// Collects the flags that [`Self::board_arguments`] matched.
    pub fn from_board_matches(matches: &ArgMatches) -> Self {
        Self {
            board: matches.get_one("board").cloned(),
            partition: matches.get_one("partition").cloned(),
            ..Self::default()
        }
    }

    /// Collects the flags that [`Self::arguments`] matched.
    pub fn from_matches(matches: &ArgMatches) -> Self {
        let all = |name| matches.get_many(name).into_iter().flatten().cloned().collect();
        Self {
            stamp_file: matches.get_one("stamp-file").cloned(),
            stack_guard: matches.get_flag("stack-guard").then_some(true),
            optimize_size: matches.get_flag("optimize-size").then_some(true),
            size_without: all("size-without"),
            allow: all("allow"),
            link_arg: all("link-arg"),
            ..Self::from_board_matches(matches)
        }
    }

    /// Reads a table from the manifest itself, since Cargo's copy of it has no line numbers.
    pub fn from_manifest(path: &Path, table: Table) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let manifest: Manifest = toml::from_str(&text).map_err(|error| {
            let place = terminal::line_of(path, &text, error.span().map_or(0, |span| span.start));
            anyhow!("{place}: {}", explain(error.message()))
        })?;
        let owner = match table {
            Table::Package => manifest.package,
            Table::Workspace => manifest.workspace,
        };
        let (folder, link) = (path.with_file_name(""), owner.metadata.link);
        Ok(Self { stamp_file: link.stamp_file.as_ref().map(|file| folder.join(file)), folder, ..link })
    }

    /// Lays these options over `base`: a value replaces, and a list adds.
    pub fn over(self, base: Self) -> Self {
        let (board, folder) = if self.board.is_some() { (self.board, self.folder) } else { (base.board, base.folder) };
        Self {
            board,
            folder,
            partition: self.partition.or(base.partition),
            stamp_file: self.stamp_file.or(base.stamp_file),
            stack_guard: self.stack_guard.or(base.stack_guard),
            optimize_size: self.optimize_size.or(base.optimize_size),
            size_without: [base.size_without, self.size_without].concat(),
            allow: [base.allow, self.allow].concat(),
            link_arg: [base.link_arg, self.link_arg].concat(),
            budget: if self.budget == Budget::default() { base.budget } else { self.budget },
            stack_depth: if self.stack_depth == StackDepth::default() { base.stack_depth } else { self.stack_depth },
        }
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
fn explain(message: &str) -> String {
    let unknown = message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected one of "));
    let Some((key, known)) = unknown else { return message.to_owned() };
    let distances = known.split('`').skip(1).step_by(2).map(|name| (strsim::osa_distance(key, name), name));
    let help = match distances.min().filter(|&(distance, _)| distance <= key.len().div_ceil(3)) {
        Some((_, name)) => format!("did you mean `{name}`?"),
        None => format!("the keys are {known}"),
    };
    format!("unknown key `{key}` under `metadata.link`\nhelp: {help}")
}
