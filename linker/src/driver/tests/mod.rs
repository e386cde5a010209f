//! Whole links into which bugs are injected, to prove that the check of rewritten code notices them.

mod mutations;
mod rewritings;

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs;
use std::process::Command;

use crate::base::diagnostic::{Diagnostic, Log};
use crate::base::store::FileStore;
use crate::config::options::{Request, parse};
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::passes::Sections;
use crate::verify::equivalence::Originals;

/// What a test does to the link that runs on its thread.
#[derive(Clone, Copy, Default)]
struct Sabotage {
    /// Changes the rewriter's result.
    sections: Option<fn(&mut Sections)>,
    /// Changes the final bytes.
    image: Option<fn(&Originals, &Layout, &mut Image)>,
}

thread_local!(static SABOTAGE: RefCell<Sabotage> = RefCell::default());

pub(super) fn after_rewriting(sections: &mut Sections) {
    SABOTAGE.with_borrow(|sabotage| sabotage.sections.into_iter().for_each(|change| change(sections)));
}

pub(super) fn after_relocating(originals: Option<&Originals>, layout: &Layout, image: &mut Image) {
    if let (Some(change), Some(originals)) = (SABOTAGE.with_borrow(|sabotage| sabotage.image), originals) {
        change(originals, layout, image);
    }
}

const ARM: &str = "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfloat-abi=hard";
const RISC_V: &str = "riscv64-unknown-elf-gcc -march=rv32imac_zicsr -mabi=ilp32";

const SCRIPT: &str = "SECTIONS {
    .text 0x10000 : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) *(.probes) }
    .data 0x20000000 : { __global_pointer$ = . + 0x800; *(.sdata .sdata.* .sbss .sbss.* .data .data.* .bss .bss.*) }
    .far 0x30000000 : { *(.far) }
}";

/// What a link gave.
struct Linked {
    /// The warning that rewriting was undone.
    doubt: Option<Diagnostic>,
    file: Vec<u8>,
}

/// Compiles one file, and links it with `--optimize-size`.
fn link(compiler: &str, (name, source): (&str, &str), sabotage: Sabotage) -> Linked {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path(name), source).unwrap();
    fs::write(path("link.ld"), SCRIPT).unwrap();
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let compiled = command.args(words).args(["-c", name, "-o", "in.o"]).current_dir(folder.path()).output().unwrap();
    assert!(compiled.status.success(), "{}\n{source}", String::from_utf8_lossy(&compiled.stderr));

    let options = ["--optimize-size", "--threads=1", "-e", "start"].map(OsString::from);
    let files = ["-T".into(), path("link.ld").into(), path("in.o").into(), "-o".into(), path("out").into()];
    let Ok(Request::Link(options)) = parse(options.into_iter().chain(files)) else { panic!("the options are wrong") };
    let (store, log) = (FileStore::default(), Log::default());
    SABOTAGE.set(sabotage);
    let result = super::link(&options, &store, &log, &|| {});
    SABOTAGE.take();
    if let Err(failure) = result {
        panic!("{:?}\n{source}", failure.0.iter().map(|error| &error.message).collect::<Vec<_>>());
    }
    let doubt = log.warnings().into_iter().find(|warning| warning.code == "rewriting-undone");
    Linked { doubt, file: fs::read(path("out")).unwrap() }
}
