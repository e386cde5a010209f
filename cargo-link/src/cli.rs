//! The command line of `cargo link`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use firmld_front::boards;
use firmld_front::inspect::{self, Inspection};
use firmld_linker::merge::Source;

use crate::flags::CargoFlags;
use crate::image::ImageOptions;
use crate::init::InitOptions;
use crate::measure::base;
use crate::new::NewOptions;
use crate::options::LinkOptions;
use crate::run::RunOptions;
use crate::script::ScriptOptions;
use crate::signing::Signing;
use crate::test::TestOptions;
use crate::{product, stable};

/// What was asked for.
pub enum Action {
    /// Build, and perhaps boot.
    Build(Box<BuildOptions>),
    /// Boot an ELF that Cargo has built.
    Boot(PathBuf, RunOptions),
    /// List the catalogue.
    Boards(ArgMatches),
    /// Make a package.
    New(Box<NewOptions>),
    /// Set a package up.
    Init(Box<InitOptions>),
    /// Print a board as a script.
    Script(Box<ScriptOptions>),
    /// Print the JSON Schema of board files.
    Schema,
    /// Print a shell's completions.
    Completions(Shell),
}

/// The options of a subcommand that builds.
pub struct BuildOptions {
    /// How to link.
    pub link: LinkOptions,
    /// The earlier image whose addresses are kept.
    pub stable_from: Option<PathBuf>,
    /// How to sign, if at all.
    pub signing: Option<Signing>,
    /// The flat image to write.
    pub image: Option<ImageOptions>,
    /// Files that join the executables in the image that is written or booted.
    pub merge: Vec<Source>,
    /// How to boot the firmware, if at all.
    pub run: Option<RunOptions>,
    /// What to explain about the firmware, if anything.
    pub inspect: Option<Inspection>,
    /// The revision that `diff` compares with.
    pub base: Option<String>,
    /// How to run the tests, if at all.
    pub test: Option<TestOptions>,
    /// The flags that make this build, for the commands that a message recommends.
    pub same_build: Vec<String>,
}

/// Parses what follows `cargo link`. Exits on a mistake or a request for help.
pub fn parse(arguments: &[OsString]) -> Result<(Action, CargoFlags)> {
    let all = command().get_matches_from(arguments);
    let (name, matches) = all.subcommand().unwrap_or(("", &all));
    let action = match name {
        "boot" => Action::Boot(value(matches, "elf"), run_options(matches)),
        "boards" => Action::Boards(matches.clone()),
        "new" => Action::New(Box::new(NewOptions::from_matches(matches))),
        "init" => Action::Init(Box::new(InitOptions::from_matches(matches))),
        "script" => Action::Script(Box::new(ScriptOptions::from_matches(matches))),
        "schema" => Action::Schema,
        "completions" => Action::Completions(value(matches, "shell")),
        _ => Action::Build(Box::new(BuildOptions {
            link: LinkOptions::from_matches(matches),
            stable_from: matches.get_one("stable-from").cloned(),
            signing: Signing::from_matches(matches),
            image: if matches!(name, "" | "run") { ImageOptions::from_matches(matches)? } else { None },
            merge: if matches!(name, "" | "run") { product::further_files(matches) } else { Vec::new() },
            run: (name == "run").then(|| run_options(matches)),
            inspect: Inspection::from_matches(name, matches),
            base: (name == "diff").then(|| matches.get_one("base").cloned()).flatten(),
            test: (name == "test").then(|| TestOptions::from_matches(matches, run_options(matches))),
            same_build: same_build(matches),
        })),
    };
    Ok((action, CargoFlags::from_matches(matches)))
}

fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> T {
    matches.get_one(name).cloned().expect("the argument is required or has a default")
}

fn run_options(matches: &ArgMatches) -> RunOptions {
    RunOptions {
        machine: matches.get_one("machine").cloned(),
        arguments: matches.get_many("arguments").into_iter().flatten().cloned().collect(),
    }
}

/// The script that makes a shell complete `cargo-link`, and in bash and zsh `cargo link` too.
pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "cargo-link", &mut script);
    if shell == Shell::Bash {
        script.extend(include_bytes!("completions.bash"));
    }
    // In bash, the library spells a command's hyphen in two ways, and then finds no subcommand.
    String::from_utf8_lossy(&script).replace("cargo__subcmd__link", "cargo__link")
}

/// The flags that say what is built, and how it is linked.
fn build_arguments() -> impl Iterator<Item = Arg> {
    let link = LinkOptions::arguments().chain([stable::argument()]).chain(Signing::arguments());
    link.chain(CargoFlags::arguments(|_| true))
}

fn building(command: Command) -> Command {
    command.args(ImageOptions::arguments()).arg(product::argument()).args(build_arguments())
}

/// One of the commands that explain an image, which here takes a build in place of its file.
fn inspection(name: &'static str) -> Command {
    let exclusive = |flag: Arg| if flag.get_id() == "color" { flag } else { flag.conflicts_with("file") };
    let command = inspect::describe(Command::new(name)).args(build_arguments().map(exclusive));
    let command = command.mut_args(|argument| match argument.get_id().as_str() {
        "file" => argument.required(false).help("A report or an ELF, in place of the current build"),
        "old" => argument.required(false).required_unless_present("base").conflicts_with("base"),
        _ => argument,
    });
    command.args((name == "diff").then(base::argument))
}

/// The given flags that another command needs to make the same build.
fn same_build(matches: &ArgMatches) -> Vec<String> {
    let mut flags = Vec::new();
    for argument in build_arguments() {
        let (id, Some(long)) = (argument.get_id().as_str(), argument.get_long()) else { continue };
        let only_shows = ["quiet", "verbose", "color", "message-format", "timings"].contains(&id);
        if only_shows || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values = matches.get_raw(id).into_iter().flatten();
        match argument.get_action().takes_values() {
            true => flags.extend(values.map(|value| format!("--{long}={}", value.display()))),
            false => flags.push(format!("--{long}")),
        }
    }
    flags
}

fn command() -> Command {
    let machine = Arg::new("machine").long("machine").value_name("NAME").help("Boot on this QEMU machine");
    let further = Arg::new("arguments").value_name("ARGS").num_args(0..).value_parser(value_parser!(OsString));
    let run = Command::new("run")
        .about("Build, then boot with the project's runner or QEMU and decode defmt logs")
        .arg(machine.clone())
        .arg(further.clone().last(true).help("Further arguments for the runner or QEMU"));
    let test = Command::new("test")
        .about("Build the tests, and run them with the project's runner or QEMU")
        .arg(machine.clone())
        .args(TestOptions::arguments())
        .arg(further.clone().last(true).help("Further arguments for the test harness or the runner"))
        .args(build_arguments());
    let boot = Command::new("boot")
        .about("Boot an ELF on QEMU and decode defmt logs, as the runner of `cargo run`")
        .arg(machine)
        .arg(Arg::new("elf").value_name("ELF").required(true).value_parser(value_parser!(PathBuf)))
        .arg(further.allow_hyphen_values(true).help("Further arguments for QEMU, or for embedded-test's harness"));
    let new = Command::new("new").about("Make a package that builds, logs and runs").args(NewOptions::arguments());
    let init = Command::new("init")
        .about("Set a package up, so that `cargo build` and `cargo run` use firmld")
        .args(InitOptions::arguments());
    let script = Command::new("script")
        .about("Print the board as a GNU linker script")
        .args(ScriptOptions::arguments())
        .args(CargoFlags::arguments(|name| matches!(name, "package" | "manifest-path" | "color")));
    let completions = Command::new("completions")
        .about("Print a shell's completions")
        .arg(Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell)));
    let main = Command::new("cargo-link")
        .bin_name("cargo link")
        .no_binary_name(true)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Build firmware with firmld and show each memory region's use")
        .args_conflicts_with_subcommands(true);
    building(main)
        .mut_arg("merge", |merge| merge.requires("output"))
        .subcommands([building(run), test])
        .subcommands(inspect::COMMANDS.map(inspection))
        .subcommands([
            boards::describe(Command::new("boards")),
            new,
            init,
            script,
            Command::new("schema").about("Print the JSON Schema of board files, for an editor"),
            boot,
            completions,
        ])
}
