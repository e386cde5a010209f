//! The command lines of `ar` and `ranlib`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::config::options::expand_response_files;

pub(super) const HELP: &str = "\
Usage: firmld ar [-]OPERATION[MODIFIERS] [COUNT] ARCHIVE [FILE...]
       firmld ranlib [-D] ARCHIVE...

Operations:
  r    Replace or add files
  q    Append files
  d    Delete members
  t    List members
  p    Print members
  x    Extract members into the current folder
  s    Write the symbol index

Modifiers:
  [c]  Create the archive without a remark
  [v]  Say what is done
  [s]  Write the symbol index (default)
  [S]  Write no symbol index
  [N]  With d, p, t or x: take the COUNTth member of a name
  [D]  Store no dates, owners or modes (always so; u and U change nothing)

@<file> stands for the arguments in that file.
";

/// Which program firmld stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// `ar`
    Ar,
    /// `ranlib`
    Ranlib,
}

impl Tool {
    /// Each tool with its name.
    pub const ALL: [(Self, &str); 2] = [(Self::Ar, "ar"), (Self::Ranlib, "ranlib")];

    /// The tool that the program's name or its first argument asks for, and how many arguments to skip to reach its
    /// own.
    pub fn requested(program: &OsStr, first: Option<&OsStr>) -> Option<(Self, usize)> {
        let own = Path::new(program).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let own = own.strip_suffix(".exe").unwrap_or(&own);
        let by_name = Self::ALL.iter().find(|(_, name)| own.ends_with(name)).map(|&(tool, _)| (tool, 1));
        by_name.or_else(|| Self::ALL.iter().find(|(_, name)| first == Some(name.as_ref())).map(|&(tool, _)| (tool, 2)))
    }
}

pub(super) enum Request {
    Help,
    Version,
    Run(Vec<Command>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Replace,
    Append,
    Delete,
    List,
    Print,
    Extract,
    Index,
}

pub(super) struct Command {
    pub operation: Operation,
    pub archive: PathBuf,
    pub files: Vec<PathBuf>,
    /// Which of the members of one name is meant, from 1.
    pub instance: usize,
    pub creates_quietly: bool,
    pub is_verbose: bool,
    pub has_index: bool,
}

pub(super) fn parse(tool: Tool, args: Vec<OsString>) -> Result<Request, String> {
    let (mut letters, mut operands) = (String::new(), Vec::new());
    let mut args = expand_response_files(args)?.into_iter();
    while let Some(arg) = args.next() {
        match &*arg.to_string_lossy() {
            "--" => operands.extend(args.by_ref()),
            "-h" | "--help" => return Ok(Request::Help),
            "-V" | "--version" => return Ok(Request::Version),
            "-v" if tool == Tool::Ranlib => return Ok(Request::Version),
            // gcc-ar passes its LTO plugin. It is not needed, since `index` reads GCC's symbol tables itself.
            "--plugin" => drop(args.next().ok_or("`--plugin` needs a value")?),
            word if word.starts_with("--plugin=") => {}
            word if word.starts_with("--") => return Err(format!("`{word}` is not supported")),
            word if word.starts_with('-') => letters += &word[1..],
            word if tool == Tool::Ar && letters.is_empty() => letters += word,
            _ => operands.push(arg),
        }
    }
    if operands.is_empty() {
        return Err("no archive is named; --help shows the usage".to_owned());
    }
    let commands = match (tool, letters.chars().find(|letter| !"DUt".contains(*letter))) {
        (Tool::Ar, _) => vec![command(&letters, operands)?],
        (Tool::Ranlib, Some(letter)) => return Err(format!("`-{letter}` is not supported")),
        (Tool::Ranlib, None) => operands.into_iter().map(|path| command("s", vec![path])).collect::<Result<_, _>>()?,
    };
    Ok(Request::Run(commands))
}

fn command(letters: &str, operands: Vec<OsString>) -> Result<Command, String> {
    use Operation::*;
    let mut operation = None;
    for letter in letters.chars() {
        let named = match letter {
            'r' => Replace,
            'q' => Append,
            'd' => Delete,
            't' => List,
            'p' => Print,
            'x' => Extract,
            's' | 'S' | 'c' | 'v' | 'N' | 'D' | 'u' | 'U' => continue,
            'T' => return Err("`T` is not supported: thin archives are not written".to_owned()),
            _ => return Err(format!("`{letter}` is not supported; --help lists the operations and modifiers")),
        };
        if operation.replace(named).is_some_and(|earlier| earlier != named) {
            return Err(format!("`{letters}` names two operations"));
        }
    }
    let operation = operation.or(letters.contains('s').then_some(Index));
    let operation = operation.ok_or_else(|| format!("`{letters}` names no operation"))?;
    let mut operands = operands.into_iter();
    let instance = match (letters.contains('N'), operation) {
        (false, _) => 1,
        (true, Replace | Append | Index) => return Err("`N` goes with d, p, t or x".to_owned()),
        (true, _) => {
            let count = operands.next().and_then(|count| count.to_str()?.parse().ok());
            count.filter(|&count| count > 0).ok_or("`N` needs a count from 1 before the archive")?
        }
    };
    let archive = operands.next().ok_or("no archive is named")?.into();
    let files: Vec<PathBuf> = operands.map(PathBuf::from).collect();
    match operation {
        Index if !files.is_empty() => return Err("`s` alone takes only an archive".to_owned()),
        List | Print | Extract if letters.contains('s') => {
            return Err("`s` writes the archive, and p, t and x only read it".to_owned());
        }
        _ => {}
    }
    Ok(Command {
        operation,
        archive,
        files,
        instance,
        creates_quietly: letters.contains('c'),
        is_verbose: letters.contains('v'),
        has_index: letters.rfind('S') <= letters.rfind('s'),
    })
}
