//! The manual's links lead somewhere, its board files load, and the commands and options that it names exist.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// Options of other programs that the manual names on their own.
const FOREIGN: &[&str] = &["--ld-path", "--nocapture", "--unit-graph"];

/// What a Markdown file holds, apart from its prose.
#[derive(Default)]
struct Page {
    path: PathBuf,
    anchors: Vec<String>,
    links: Vec<String>,
    toml_blocks: Vec<String>,
    /// Code spans, and the commands of shell blocks.
    code: Vec<String>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let (source, mut text) = (fs::read_to_string(&path).unwrap(), String::new());
        let (mut page, mut language) = (Self { path, ..Self::default() }, String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, text) = (name.into_string(), String::new());
                }
                Event::Text(part) => text += &part,
                Event::Code(span) => {
                    text += &span;
                    page.code.push(span.into_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.add_block(&std::mem::take(&mut language), &text),
                _ => {}
            }
        }
        page
    }

    fn add_block(&mut self, language: &str, text: &str) {
        match language {
            "toml" => self.toml_blocks.push(text.into()),
            "sh" => self.code.extend(text.lines().map(String::from)),
            "console" => self.code.extend(text.lines().filter_map(|line| line.strip_prefix("$ ")).map(String::from)),
            _ => {}
        }
    }
}

/// The name that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

/// Checks the items of every page, and reports all faults together.
fn check_all(items: fn(&Page) -> &[String], check: impl Fn(&Page, &str) -> Result<(), String>) {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let paths = ["*.md", "docs/*.md", "examples/*.md"].map(|files| glob::glob(&format!("{root}/{files}")).unwrap());
    let pages: Vec<_> = paths.into_iter().flatten().map(|path| Page::read(path.unwrap())).collect();
    let all: Vec<_> = pages.iter().flat_map(|page| items(page).iter().map(move |item| (page, item))).collect();
    assert!(!all.is_empty());
    let describe = |(page, item): (&Page, &String)| {
        check(page, item).err().map(|fault| format!("{}: {item}: {fault}\n", page.path.file_name().unwrap().display()))
    };
    let faults: String = all.into_iter().filter_map(describe).collect();
    assert!(faults.is_empty(), "\n{faults}");
}

#[test]
fn links_resolve() {
    check_all(|page| &page.links, follow);
}

fn follow(page: &Page, link: &str) -> Result<(), String> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.parent().unwrap().join(file) };
    let found = path.exists() && (anchor.is_empty() || Page::read(path).anchors.iter().any(|known| known == anchor));
    if found || link.contains("://") { Ok(()) } else { Err("leads nowhere".into()) }
}

#[test]
fn board_files_load() {
    check_all(|page| &page.toml_blocks, |_, block| load_board(block));
}

fn load_board(block: &str) -> Result<(), String> {
    let table: toml::Table = block.parse().map_err(|error| format!("{error}"))?;
    // Cargo's files and the test suite's cases are TOML too.
    if ["package", "workspace", "dependencies", "about"].iter().any(|key| table.contains_key(*key)) {
        return Ok(());
    }
    // An excerpt goes with the chip that docs/boards.md starts from.
    let base = if table.contains_key("extends") { "" } else { "extends = 'STM32F407VG'\n" };
    let board = firmld_boards::load("board.toml", |_| Ok(format!("{base}{block}").into_bytes()));
    board.map(drop).map_err(|mistake| mistake.to_string())
}

#[test]
fn commands_and_options_exist() {
    let folder = tempfile::tempdir().unwrap();
    let tools = Tools::new(folder.path());
    check_all(|page| &page.code, |_, code| tools.check(code));
}

/// Asks the two executables what they take.
struct Tools<'a> {
    folder: &'a Path,
    /// Each subcommand of `cargo link` with its help. The first has no name.
    helps: Vec<(String, String)>,
}

impl<'a> Tools<'a> {
    fn new(folder: &'a Path) -> Self {
        let help = |name: &str| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-link"));
            let output = command.args(name.split_whitespace()).arg("--help").output().unwrap();
            (name.to_owned(), String::from_utf8(output.stdout).unwrap())
        };
        let (_, main) = help("");
        let rows = main.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = rows.map_while(|row| row.split_whitespace().next());
        Self { folder, helps: [""].into_iter().chain(names).map(help).collect() }
    }

    fn check(&self, code: &str) -> Result<(), String> {
        let command =
            code.split(" #").next().unwrap().split(" -- ").next().unwrap().replace("cargo link", "cargo-link");
        let words: Vec<_> = command.split_whitespace().map(|word| word.trim_matches(['[', ']', '"', ')'])).collect();
        let mut through_gcc = words.iter().filter_map(|word| word.strip_prefix("-Wl,"));
        through_gcc.try_for_each(|list| self.firmld(&list.split(',').collect::<Vec<_>>()))?;
        match words[..] {
            // The crate, in a chain of dependencies.
            ["cargo-link", "->", ..] => Ok(()),
            ["cargo-link", ref rest @ ..] => self.cargo_link(rest),
            ["firmld", "ar" | "ranlib", ..] => Ok(()),
            // The package, after `cargo test -p`.
            ["firmld", "--test", ..] => Ok(()),
            ["firmld", tool @ ("merge" | "report" | "why" | "diff" | "stack" | "boards"), ref rest @ ..] => {
                let help = Command::new(env!("CARGO_BIN_EXE_firmld")).args([tool, "--help"]).output().unwrap();
                lists_all(&String::from_utf8_lossy(&help.stdout), rest)
            }
            ["firmld", ref rest @ ..] => self.firmld(rest),
            [option, ..] if option.starts_with("--") && option != "--" && !FOREIGN.contains(&name(option)) => {
                if self.helps.iter().any(|(_, help)| lists(help, option)) { Ok(()) } else { self.firmld(&[option]) }
            }
            _ => Ok(()),
        }
    }

    fn cargo_link(&self, words: &[&str]) -> Result<(), String> {
        let subcommand = words.first().copied().filter(|word| !word.starts_with('-')).unwrap_or_default();
        let (_, help) = self.helps.iter().find(|(name, _)| name == subcommand).ok_or("no such subcommand")?;
        lists_all(help, words)
    }

    /// Tries each option alone, since firmld stops at the first mistake, which may be a placeholder for a value.
    fn firmld(&self, words: &[&str]) -> Result<(), String> {
        for (index, option) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
            let mut command = Command::new(env!("CARGO_BIN_EXE_firmld"));
            // `--help` keeps `--gcc-dir` from writing to the user's cache.
            command.current_dir(self.folder).arg(option).args(words.get(index + 1).filter(|_| *option == "-z"));
            if String::from_utf8_lossy(&command.arg("--help").output().unwrap().stderr).contains("unknown option") {
                return Err(format!("no option {option}"));
            }
        }
        Ok(())
    }
}

/// An option without its value.
fn name(option: &str) -> &str {
    option.split(['=', '[']).next().unwrap()
}

fn lists_all(help: &str, words: &[&str]) -> Result<(), String> {
    let unknown = words.iter().find(|word| word.starts_with('-') && **word != "--" && !lists(help, word));
    unknown.map_or(Ok(()), |flag| Err(format!("no flag {flag}")))
}

/// Whether a help text has a row for this flag.
fn lists(help: &str, flag: &str) -> bool {
    let rows = help.lines().map(|row| row.split([' ', ',', '.', '[']).filter(|word| !word.is_empty()));
    rows.flat_map(|row| row.take_while(|word| word.starts_with('-'))).any(|word| word == name(flag))
}

#[test]
fn mistakes_are_caught() {
    let folder = tempfile::tempdir().unwrap();
    let tools = Tools::new(folder.path());
    for code in ["cargo link nope", "cargo link init --workspace", "firmld -z nope", "cc -Wl,-s,--nope=1", "--nope"] {
        assert!(tools.check(code).is_err(), "{code}");
    }
    assert!(load_board("[stack]\nregion = 'NOPE'").is_err());
    let page = Page::read(concat!(env!("CARGO_MANIFEST_DIR"), "/README.md").into());
    assert!(follow(&page, "nope.md").is_err() && follow(&page, "#nope").is_err());
}
