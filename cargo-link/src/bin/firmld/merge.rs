//! The command line of `firmld merge`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use firmld_linker::diagnostic::{Diagnostic, Log};
use firmld_linker::formats::Format;
use firmld_linker::merge::{ALLOWABLE, Product, Settings, Source};
use firmld_linker::options::Options;
use firmld_linker::store::FileStore;

use crate::console;

pub fn describe(command: Command) -> Command {
    let option = |name, value| Arg::new(name).long(name).value_name(value);
    let inputs = Arg::new("inputs").value_name("INPUT").num_args(1..).action(ArgAction::Append).required(true);
    let output = option("output", "FILE").short('o').action(ArgAction::Append).required(true);
    command.about("Merge the images of one product into a flat image").args([
        inputs
            .value_parser(value_parser!(OsString))
            .help("An ELF, .hex or .srec file, or raw bytes as FILE@ADDRESS or FILE@PARTITION"),
        output.value_parser(value_parser!(PathBuf)).help("Write a .bin, .hex, .srec or .uf2 image; may be repeated"),
        option("oformat", "FORMAT").value_parser(Format::NAMES).help("Write this format, whatever the extension"),
        option("board", "NAME|FILE").value_parser(value_parser!(PathBuf)).help("Check the inputs against this board"),
        option("gap-fill", "BYTE")
            .value_parser(number::<u8>)
            .help("Fill the gaps of a raw or UF2 image with this [default: the board's, or 0xff]"),
        option("uf2-family", "NUMBER").value_parser(number::<u32>).help("Mark a UF2 image with this family id"),
        option("allow", "CHECK")
            .value_parser(ALLOWABLE)
            .action(ArgAction::Append)
            .help("Accept nothing where the chip starts, or boards of different chips"),
    ])
}

fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let number = firmld_boards::parse_size(text).map_err(|_| "it is not a number")?;
    T::try_from(number).map_err(|_| format!("it has more than {} bits", 8 * size_of::<T>()))
}

pub fn run(matches: &ArgMatches) -> ExitCode {
    let (store, log) = (FileStore::default(), Log::default());
    let error = merge(matches, &store, &log).err();
    console::show(&Options::default(), &store, &log, error.as_slice());
    ExitCode::from(u8::from(error.is_some()))
}

fn merge(matches: &ArgMatches, store: &FileStore, log: &Log) -> Result<(), Diagnostic> {
    let named = matches.get_one::<String>("oformat").and_then(|name| Format::named(name));
    let mut outputs = Vec::new();
    for path in matches.get_many::<PathBuf>("output").into_iter().flatten() {
        outputs.push((path.as_path(), named.map_or_else(|| Format::of_file(path), Ok)?));
    }
    let inputs = matches.get_many::<OsString>("inputs").into_iter().flatten();
    let sources: Vec<_> = inputs.map(|input| Source::parse(input)).collect();
    let is_allowed = |name: &&str| matches.get_many::<String>("allow").into_iter().flatten().any(|given| given == name);
    let settings = Settings {
        board: matches.get_one("board").cloned(),
        gap_fill: matches.get_one("gap-fill").copied(),
        uf2_family: matches.get_one("uf2-family").copied(),
        allowed: ALLOWABLE.into_iter().filter(is_allowed).collect(),
    };
    Product::merge(&sources, &settings, store, log)?.write(&outputs, log)
}
