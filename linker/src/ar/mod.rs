//! `firmld ar` and `firmld ranlib`. `docs/archives.md` is the manual.

mod command;
mod format;
mod index;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path};

pub use self::command::Tool;
use self::command::{Command, Operation, Request};
use self::format::Member;
use crate::base::diagnostic::Diagnostic;
use crate::base::names::{os_string, printable, text};
use crate::base::output_file::write_whole;
use crate::base::store::FileStore;
use crate::config::options::version;

type Result<T> = std::result::Result<T, Diagnostic>;

fn error(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("archive", message)
}

/// Runs a command line, without the tool's name. Listings go to `out`, and remarks to `remarks`.
pub fn run(tool: Tool, args: Vec<OsString>, out: &mut dyn Write, remarks: &mut dyn Write) -> Result<()> {
    match command::parse(tool, args).map_err(error)? {
        Request::Help => print(out, command::HELP.as_bytes()),
        Request::Version => print(out, version().as_bytes()),
        Request::Run(commands) => commands.iter().try_for_each(|command| execute(command, out, remarks)),
    }
}

/// Prints bytes. A closed pipe, as `ar t | head` leaves it, is not an error.
fn print(out: &mut dyn Write, bytes: &[u8]) -> Result<()> {
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => Err(error(format!("cannot print: {why}"))),
        _ => Ok(()),
    }
}

fn print_name(out: &mut dyn Write, prefix: &str, name: &[u8]) -> Result<()> {
    print(out, format!("{prefix}{}\n", printable(&text(name))).as_bytes())
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |why| error(format!("cannot read {}: {why}", path.display()))
}

fn execute(command: &Command, out: &mut dyn Write, remarks: &mut dyn Write) -> Result<()> {
    let (store, path) = (FileStore::default(), &command.archive);
    let adds = matches!(command.operation, Operation::Replace | Operation::Append);
    let mut members = match store.open(path) {
        Ok(file) => format::read(file)?,
        Err(why) if adds && why.kind() == io::ErrorKind::NotFound => {
            if !command.creates_quietly {
                print_name(remarks, "firmld ar: creating ", path.as_os_str().as_encoded_bytes())?;
            }
            Vec::new()
        }
        Err(why) => return Err(unreadable(path)(why)),
    };
    match command.operation {
        Operation::List | Operation::Print | Operation::Extract => return read_members(command, &members, out),
        Operation::Replace | Operation::Append => add(command, &store, &mut members, out)?,
        Operation::Delete => delete(command, &mut members, out)?,
        Operation::Index => {}
    }
    let bytes = format::encode(&members, command.has_index)?;
    // Windows does not replace a file that is mapped.
    drop(store);
    // If the archive is named through a symbolic link, its target is replaced, and not the link.
    write_whole(&fs::canonicalize(path).unwrap_or_else(|_| path.clone()), &bytes)
}

fn member_name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or(path.as_os_str()).as_encoded_bytes()
}

/// For each file, the first member of its name that no earlier file took, or the one that `N` counts to.
fn find_members(command: &Command, members: &[Member]) -> Vec<Option<usize>> {
    let mut by_name: foldhash::HashMap<&[u8], Vec<usize>> = Default::default();
    for (position, member) in members.iter().enumerate().rev() {
        by_name.entry(member.name).or_default().push(position);
    }
    let take = |path: &Path| {
        let left = by_name.get_mut(member_name(path))?;
        Some(left.remove(left.len().checked_sub(command.instance)?))
    };
    command.files.iter().map(|path| path.as_path()).map(take).collect()
}

fn add<'a>(
    command: &'a Command,
    store: &'a FileStore,
    members: &mut Vec<Member<'a>>,
    out: &mut dyn Write,
) -> Result<()> {
    let replaceable = if command.operation == Operation::Replace { &members[..] } else { &[] };
    for (path, position) in command.files.iter().zip(find_members(command, replaceable)) {
        let member = Member { name: member_name(path), bytes: store.open(path).map_err(unreadable(path))?.bytes() };
        match position {
            Some(position) => members[position] = member,
            None => members.push(member),
        }
        if command.is_verbose {
            print_name(out, if position.is_some() { "r - " } else { "a - " }, path.as_os_str().as_encoded_bytes())?;
        }
    }
    Ok(())
}

fn delete(command: &Command, members: &mut Vec<Member>, out: &mut dyn Write) -> Result<()> {
    let mut is_kept = vec![true; members.len()];
    for (path, position) in command.files.iter().zip(find_members(command, members)) {
        if let Some(position) = position {
            is_kept[position] = false;
        }
        if command.is_verbose {
            print_name(out, if position.is_some() { "d - " } else { "no member is named " }, member_name(path))?;
        }
    }
    let mut is_kept = is_kept.into_iter();
    members.retain(|_| is_kept.next() == Some(true));
    Ok(())
}

/// Lists, prints or extracts the members that the command names, or all.
fn read_members(command: &Command, members: &[Member], out: &mut dyn Write) -> Result<()> {
    let named = command.files.iter().zip(find_members(command, members)).map(|(path, position)| {
        let missing = || error(format!("{} has no member {}", command.archive.display(), path.display()));
        position.map(|position| members[position]).ok_or_else(missing)
    });
    let chosen = if command.files.is_empty() { members.to_vec() } else { named.collect::<Result<_>>()? };
    if command.operation == Operation::Extract
        && let Some(member) = chosen.iter().find(|member| !is_plain_name(member.name))
    {
        let (archive, name) = (command.archive.display(), text(member.name));
        return Err(error(format!("{archive} has a member `{name}`, which is not the name of a file in this folder")));
    }
    for Member { name, bytes } in chosen {
        match (command.operation, command.is_verbose) {
            (Operation::List, false) => print_name(out, "", name)?,
            (Operation::List, true) => {
                print_name(out, &format!("rw-r--r-- 0/0 {:6} Jan  1 00:00 1970 ", bytes.len()), name)?
            }
            (Operation::Extract, true) => print_name(out, "x - ", name)?,
            (_, true) => print(out, format!("\n<{}>\n\n", printable(&text(name))).as_bytes())?,
            (_, false) => {}
        }
        match command.operation {
            Operation::Print => print(out, bytes)?,
            Operation::Extract => extract(Path::new(&os_string(name)), bytes)?,
            _ => {}
        }
    }
    Ok(())
}

fn is_plain_name(name: &[u8]) -> bool {
    let separators: &[u8] = if cfg!(windows) { b"/\\:\0" } else { b"/\\\0" };
    !name.iter().any(|byte| separators.contains(byte))
        && matches!(Path::new(&os_string(name)).components().next(), Some(Component::Normal(_)))
}

fn extract(path: &Path, bytes: &[u8]) -> Result<()> {
    // A link or a device of that name would lead out of the folder.
    if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Err(error(format!("cannot write {}: it exists, and is not a plain file", path.display())));
    }
    write_whole(path, bytes)
}
