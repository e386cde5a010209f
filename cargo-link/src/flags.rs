//! The flags of `cargo build`, which are handed on to Cargo.

use clap::{Arg, ArgAction, ArgMatches};

use Takes::{Count, Nothing, OptionalValue, Value};

#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    Count,
    Value(&'static str),
    /// Given no value, Cargo lists the choices.
    OptionalValue(&'static str),
}

/// The flags that choose among a package's targets.
pub const TARGETS: [&str; 10] =
    ["lib", "bin", "bins", "example", "examples", "test", "tests", "bench", "benches", "all-targets"];

/// Cargo's one flag that has no long form.
const UNSTABLE: &str = "Z";

#[rustfmt::skip]
const FLAGS: &[(&str, Option<char>, Takes, &str)] = &[
    ("package", Some('p'), OptionalValue("SPEC"), "Build this package"),
    ("workspace", None, Nothing, "Build every package of the workspace"),
    ("all", None, Nothing, "The same as --workspace"),
    ("exclude", None, Value("SPEC"), "Leave this package out"),
    ("lib", None, Nothing, "Build the library"),
    ("bin", None, OptionalValue("NAME"), "Build this binary"),
    ("bins", None, Nothing, "Build every binary"),
    ("example", None, OptionalValue("NAME"), "Build this example"),
    ("examples", None, Nothing, "Build every example"),
    ("test", None, OptionalValue("NAME"), "Build this test"),
    ("tests", None, Nothing, "Build every test"),
    ("bench", None, OptionalValue("NAME"), "Build this benchmark"),
    ("benches", None, Nothing, "Build every benchmark"),
    ("all-targets", None, Nothing, "Build all of the above"),
    ("features", Some('F'), Value("FEATURES"), "Turn these features on"),
    ("all-features", None, Nothing, "Turn every feature on"),
    ("no-default-features", None, Nothing, "Leave the default features off"),
    ("release", Some('r'), Nothing, "Use the release profile"),
    ("profile", None, Value("NAME"), "Use this profile"),
    ("target", None, OptionalValue("TRIPLE"), "Build for this target"),
    ("target-dir", None, Value("DIR"), "Put the output in this folder"),
    ("artifact-dir", None, Value("DIR"), "Copy the executables to this folder (unstable)"),
    ("manifest-path", None, Value("PATH"), "Use this Cargo.toml"),
    ("jobs", Some('j'), Value("N"), "Run this many jobs at once"),
    ("keep-going", None, Nothing, "Build as much as possible after an error"),
    ("timings", None, Nothing, "Write Cargo's timing report"),
    ("future-incompat-report", None, Nothing, "Show what a later Rust will reject"),
    ("ignore-rust-version", None, Nothing, "Disregard each package's rust-version"),
    ("locked", None, Nothing, "Fail if Cargo.lock would change"),
    ("offline", None, Nothing, "Stay off the network"),
    ("frozen", None, Nothing, "Both --locked and --offline"),
    ("message-format", None, Value("FORMAT"), "Print diagnostics as human, short or json"),
    ("verbose", Some('v'), Count, "Have Cargo say more"),
    ("quiet", Some('q'), Nothing, "Hide Cargo's progress"),
    ("color", None, Value("WHEN"), "Use colour: auto, always or never"),
    ("config", None, Value("KEY=VALUE|PATH"), "Override Cargo's configuration"),
    (UNSTABLE, Some('Z'), Value("FLAG"), "Pass an unstable flag"),
];

/// The flags that were given, by their long names. Cargo is left to judge them.
#[derive(Clone, Default)]
pub struct CargoFlags(Vec<(&'static str, Option<String>)>);

impl CargoFlags {
    /// The definitions of the flags whose names pass `keep`.
    pub fn arguments(keep: fn(&str) -> bool) -> impl Iterator<Item = Arg> {
        FLAGS.iter().filter(move |flag| keep(flag.0)).map(|&(name, short, takes, help)| {
            let flag = Arg::new(name)
                .long((name != UNSTABLE).then_some(name))
                .short(short)
                .help(help)
                .help_heading("Options of `cargo build`");
            let with_value = |flag: Arg, value: &'static str| {
                flag.value_name(value).action(ArgAction::Append).allow_negative_numbers(true)
            };
            match takes {
                Nothing => flag.action(ArgAction::SetTrue),
                Count => flag.action(ArgAction::Count),
                Value(value) => with_value(flag, value),
                OptionalValue(value) => with_value(flag, value).num_args(0..=1),
            }
        })
    }

    /// Collects the flags that [`Self::arguments`] matched.
    pub fn from_matches(matches: &ArgMatches) -> Self {
        let mut given = Vec::new();
        for &(name, _, takes, _) in FLAGS.iter().filter(|flag| matches.ids().any(|id| id == flag.0)) {
            let values: Vec<Option<String>> = match takes {
                Nothing => vec![None; matches.get_flag(name).into()],
                Count => vec![None; matches.get_count(name).into()],
                Value(_) | OptionalValue(_) => {
                    let uses = matches.get_occurrences::<String>(name).into_iter().flatten();
                    uses.map(|mut values| values.next().cloned()).collect()
                }
            };
            given.extend(values.into_iter().map(|value| (name, value)));
        }
        Self(given)
    }

    /// Adds a flag as if it had been given.
    pub fn add(&mut self, name: &'static str, value: &str) {
        self.0.push((name, Some(value.to_owned())));
    }

    /// The same for one that takes no value.
    pub fn switch_on(&mut self, name: &'static str) {
        self.0.push((name, None));
    }

    /// The flags whose names pass `keep`.
    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| keep(name)).cloned().collect())
    }

    /// Whether this flag was given.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, _)| *given == name)
    }

    /// Whether the flags name executables, so that no `default-run` applies.
    pub fn selects_executables(&self) -> bool {
        ["bin", "example", "test", "bench"].iter().any(|flag| self.has(flag))
    }

    /// The values given for this flag, in order.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let uses = self.0.iter().filter(move |(given, _)| *given == name);
        uses.filter_map(|(_, value)| value.as_deref())
    }

    /// Whether Cargo's JSON messages were asked for.
    pub fn wants_json(&self) -> bool {
        self.values("message-format").any(|format| format.to_lowercase().starts_with("json"))
    }

    /// Spells out the flags whose names pass `keep`.
    pub fn spell(&self, keep: impl Fn(&str) -> bool) -> Vec<String> {
        let kept = self.0.iter().filter(|(name, _)| keep(name));
        kept.map(|(name, value)| match (*name, value) {
            (UNSTABLE, Some(value)) => format!("-Z{value}"),
            (_, Some(value)) => format!("--{name}={value}"),
            (_, None) => format!("--{name}"),
        })
        .collect()
    }
}
