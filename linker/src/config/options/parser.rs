//! Walks the arguments, and keeps the state that options share.

use std::ffi::OsString;

use super::help;
use super::lookup::{self, Found};
use super::response::{self, Quoting};
use super::table::{Effect, Takes};
use super::value::Value;
use crate::base::dialect::Dialect;
use crate::model::options::{Input, InputMode, Options, Response, Signing};

/// What the arguments so far have said.
#[derive(Default)]
pub(super) struct Parser {
    pub options: Options,
    /// What to do instead of linking.
    pub request: Option<Request>,
    pub mode: InputMode,
    pub saved_modes: Vec<InputMode>,
    pub open_groups: usize,
    pub has_version_script: bool,
    pub exports_dynamic: bool,
    pub ignore_unresolved: bool,
    /// Whether the latest option is one of signing.
    is_secret: bool,
}

/// Reads a command line, without the program's name. An error is a whole message.
pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Request, String> {
    let args: Vec<OsString> = args.into_iter().collect();
    let quoting = quoting(&args)?;
    let expanded = response::expand(args, quoting)?;
    let mut parser = Parser::default();
    if has_flavor(&expanded) {
        parser.options.dialect = Dialect::Lld;
    }
    let mut args = expanded.iter().map(|arg| arg.as_encoded_bytes());
    let mut secrets = Vec::new();
    while let Some(arg) = args.next() {
        let start = expanded.len() - args.len() - 1;
        match arg {
            b"--" => args.by_ref().for_each(|path| parser.add_file(path)),
            [b'-', _, ..] => {
                for found in lookup::options(arg)? {
                    parser.apply(found, &mut args)?;
                }
            }
            _ => parser.add_file(arg),
        }
        if std::mem::take(&mut parser.is_secret) {
            secrets.push(start..expanded.len() - args.len());
        }
    }
    parser.options.arguments = expanded;
    secrets.into_iter().rev().for_each(|secret| drop(parser.options.arguments.drain(secret)));
    parser.finish()
}

fn has_flavor(args: &[OsString]) -> bool {
    args.first().is_some_and(|arg| arg == "-flavor")
}

/// The quoting must be known before the response files, and so the other options, are read.
fn quoting(args: &[OsString]) -> Result<Quoting, String> {
    let mut quoting = if cfg!(windows) && has_flavor(args) { Quoting::Windows } else { Quoting::Posix };
    let mut args = args.iter().map(|arg| arg.as_encoded_bytes());
    while let Some(arg) = args.next() {
        let name = match arg.strip_prefix(b"--rsp-quoting").or_else(|| arg.strip_prefix(b"-rsp-quoting")) {
            Some([]) => args.next(),
            Some([b'=', name @ ..]) => Some(name),
            _ => None,
        };
        if let Some(name) = name {
            quoting = Quoting::named(Value(name)).map_err(|problem| format!("`--rsp-quoting`: {problem}"))?;
        }
    }
    Ok(quoting)
}

impl Parser {
    fn apply<'a>(&mut self, found: Found<'a>, rest: &mut dyn Iterator<Item = &'a [u8]>) -> Result<(), String> {
        let Found { row, name, value } = found;
        let mut value = || match (row.takes, value) {
            (Takes::Nothing, Some(_)) => Err(format!("`{name}` takes no value")),
            (Takes::Value(what), None) => rest
                .next()
                .filter(|_| !name.starts_with("-z "))
                .ok_or_else(|| format!("`{name}` needs a value: {what}")),
            (_, value) => Ok(value.unwrap_or_default()),
        };
        match row.effect {
            Effect::Refused(reason) => Err(format!("`{name}` is not supported: {reason}")),
            Effect::Harmless => value().map(drop),
            Effect::Apply(_, apply) => apply(self, Value(value()?)).map_err(|problem| format!("`{name}`: {problem}")),
            Effect::Keyword => {
                let keyword = lookup::keyword(value()?)?;
                self.apply(keyword, rest)
            }
        }
    }

    fn add_file(&mut self, path: &[u8]) {
        self.options.inputs.push(Input::File(Value(path).path(), self.mode));
    }

    /// The options of signing, for one of them to set. That argument is left out of [`Options::arguments`].
    pub(super) fn signing(&mut self) -> &mut Signing {
        self.is_secret = true;
        &mut self.options.signing
    }

    pub(super) fn start_group(&mut self) {
        self.open_groups += 1;
        self.options.inputs.push(Input::StartGroup);
    }

    pub(super) fn end_group(&mut self) -> Result<(), String> {
        self.open_groups = self.open_groups.checked_sub(1).ok_or("no group is open")?;
        self.options.inputs.push(Input::EndGroup);
        Ok(())
    }

    /// Each object after `--start-lib` is treated as an archive with one member. They form a group, so that they can
    /// refer to one another as the members of one archive can.
    pub(super) fn start_lib(&mut self) -> Result<(), String> {
        if std::mem::replace(&mut self.mode.is_lazy, true) {
            return Err("one is open already".to_owned());
        }
        self.start_group();
        Ok(())
    }

    pub(super) fn end_lib(&mut self) -> Result<(), String> {
        if !std::mem::take(&mut self.mode.is_lazy) {
            return Err("no `--start-lib` is open".to_owned());
        }
        self.end_group()
    }

    fn finish(self) -> Result<Request, String> {
        if let Some(request) = self.request {
            return Ok(request);
        }
        let mut options = self.options;
        let has_script = options.has_script();
        let default_script = options.default_script.take_if(|_| !has_script);
        let mut inputs = std::mem::take(&mut options.inputs);
        inputs.extend(std::iter::repeat_n(Input::EndGroup, self.open_groups));
        inputs.extend(default_script.map(Input::Script));
        if inputs.iter().all(|input| matches!(input, Input::StartGroup | Input::EndGroup | Input::Defsym(_))) {
            return match options.print_version || options.trace_files {
                true => Ok(Request::Print(help::version())),
                false => Err("no input files".to_owned()),
            };
        }
        // `--sysroot` also governs the arguments before it.
        for input in &mut inputs {
            if let Input::File(path, _) = input {
                *path = options.in_sysroot(path);
            }
        }
        options.search_dirs = options.search_dirs.iter().map(|folder| options.in_sysroot(folder)).collect();
        options.inputs = inputs;
        if self.ignore_unresolved {
            options.unresolved = Response::Ignore;
        }
        // Without `-pie` there are no dynamic symbols, so GNU ld and lld both ignore `--export-dynamic`.
        options.keep_exported |= self.exports_dynamic && options.pie;
        let exports_symbols = options.pie || options.keep_exported || (options.out_implib.is_some() && !options.cmse);
        if self.has_version_script && exports_symbols {
            return Err("`--version-script` is not supported where it would limit the symbols that are exported: \
                        with `-pie`, `--gc-keep-exported` or `--out-implib`"
                .to_owned());
        }
        if options.pie {
            // With no loader, nothing would supply a routine that is missing by mistake.
            options.no_imports |= options.no_loader && !self.ignore_unresolved;
            apply_pie(&mut options)?;
        }
        Ok(Request::Link(Box::new(options)))
    }
}

/// Refuses the options that need fixed addresses, and sets those that `-pie` implies.
fn apply_pie(options: &mut Options) -> Result<(), String> {
    /// The smallest region of a Cortex-M MPU.
    const PAGE_SIZE: u64 = 32;
    /// GNU ld's page size. With it, sections lie as far apart in the file as in memory, so the file can be run in
    /// place.
    const GNU_PAGE_SIZE: u64 = 0x1000;
    let conflicts = [
        ("-r", options.relocatable),
        ("--board", options.board.is_some()),
        ("-Ttext-segment` or `--image-base", options.image_base.is_some()),
        ("--stack-guard", options.stack_guard),
        ("--relax-gp", options.relax_gp == Some(true)),
        ("--cmse-implib", options.cmse),
        ("--out-implib", options.out_implib.is_some()),
    ];
    if let Some((name, _)) = conflicts.iter().find(|(_, is_given)| *is_given) {
        return Err(format!("`{name}` does not go with `-pie`"));
    }
    // A module must not use `gp`, which belongs to its host, or veneers with absolute addresses.
    (options.relax_gp, options.pic_veneers) = (Some(false), true);
    let page_size = if options.may_run_in_its_file() { GNU_PAGE_SIZE } else { PAGE_SIZE };
    options.max_page_size.get_or_insert(page_size);
    options.text_relocations.get_or_insert(options.no_loader && options.dialect.relocates_read_only_sections());
    options.allowed.extend(crate::base::advice::IDLE_CHECKS);
    Ok(())
}

/// What to do.
#[derive(Debug)]
pub enum Request {
    /// Link.
    Link(Box<Options>),
    /// Print this text and stop, as for `--help` and `--version`.
    Print(String),
    /// Print a folder for gcc's `-B`.
    GccDir,
}
