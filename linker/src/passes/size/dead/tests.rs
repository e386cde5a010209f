//! Cuts that ignore what `split` found, and cuts that are damaged afterwards, to prove that `check` notices them.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use super::{check, cut, split};
use crate::base::diagnostic::Log;
use crate::base::store::FileStore;
use crate::config::board::Packing;
use crate::config::options::{Request, parse};
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::passes::size::Eligibility;
use crate::{load, passes};

/// Cuts `middle` out from between `first` and `last`, whatever `first` does. Returns why the check refuses that.
fn verdict(first: &str, damage: impl for<'a> Fn(&Program, &mut Contents<'a>, &'a FileStore)) -> Option<&'static str> {
    let function = |name: &str, code: &str| {
        format!(
            ".balign 4; .globl {name}; .thumb_func; {name}: .fnstart; {code}; .cantunwind; .fnend; .size {name}, . - {name}\n"
        )
    };
    let library = [
        ".ident \"a compiler\"; .syntax unified; .data; .globl variable; variable: .word 0; .text\n".to_owned(),
        function("first", first),
        function("middle", "movs r0, #0; bx lr"),
        function("last", ".Lreturn: bx lr; .balign 4; .Lzero: .word 0, variable"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).into_os_string();
    fs::write(path("library.s"), library.concat()).unwrap();
    fs::write(path("main.s"), ".globl start; .thumb_func; start: bl first; bl last").unwrap();
    fs::write(path("link.ld"), "SECTIONS { .text : { *(.text*) } .ARM.exidx : { *(.ARM.exidx*) } }").unwrap();
    for command in ["gcc -mcpu=cortex-m3 -mthumb -c library.s main.s", "ar rcs library.a library.o"] {
        let (tool, arguments) = command.split_once(' ').unwrap();
        let mut tool = Command::new(format!("arm-none-eabi-{tool}"));
        assert!(tool.args(arguments.split(' ')).current_dir(folder.path()).status().unwrap().success(), "{first}");
    }
    let options = ["--optimize-size", "--gc-sections", "-e", "start", "-T"].map(OsString::from);
    let files = ["link.ld", "main.o", "library.a"].map(path);
    let Ok(Request::Link(options)) = parse(options.into_iter().chain(files)) else { panic!("the options are wrong") };
    let (store, log) = (FileStore::default(), Log::default());
    let (mut plan, program, _) = load::load(&options, &store, &log, false, Packing::Never).ok().unwrap();
    let (sections, inputs, _) = passes::select(&mut plan, program, &store, &log).ok().unwrap();
    let eligibility = Eligibility::find(&plan, &sections, &inputs).unwrap();
    let (program, before) = (&sections.program, &sections.contents);

    let mut splits = split::split_all(program, before, &eligibility);
    let parts = &mut splits.get_mut(&program.section_defining("first").unwrap()).expect(first).parts;
    (parts[0].is_used, parts[2].is_used) = (true, true);
    let mut after = before.clone();
    cut::apply(program, &mut after, &splits, &store);
    damage(program, &mut after, &store);
    check::check(program, before, &after).err().map(|doubt| doubt.reason)
}

#[track_caller]
fn assert_mentions(found: Option<&str>, reason: &str, case: &str) {
    assert!(found.is_some_and(|found| found.contains(reason)), "{case}: {found:?}");
}

#[test]
fn a_function_that_is_needed_cannot_be_cut() {
    for harmless in ["bx lr", "b.w last", "ldr r0, 1f; bx lr; .balign 4; 1: .word 0", "tbb [pc, r0]; .byte 1, 1; bx lr"]
    {
        assert_eq!(verdict(harmless, |_, _, _| {}), None, "{harmless}");
    }
    for (first, reason) in [
        ("movs r0, #0", "runs on past"),
        ("cmp r0, #1; it eq; bxeq lr", "runs on past"),
        ("push {lr}; bl last; .word 1", "runs on past"),
        ("cbz r0, 1f; nop; bx lr; 1: nop", "from this padding"),
        ("b .Lreturn", "across a gap"),
        ("push {lr}; bl .Lreturn; pop {pc}", "across a gap"),
        ("ldr.w r0, .Lzero; bx lr", "across a gap"),
        ("ldrd r0, r1, 1f; bx lr; .balign 4; 1: .word 0", "across a gap"),
        ("tbb [pc, r0]; 1: .byte (.Lreturn - 1b) / 2, 0", "across a gap"),
        ("add r0, pc; bx lr", "computes an address"),
        ("b.w middle", "no longer leads"),
        ("ldr r0, =middle; bx lr; .ltorg", "no longer leads"),
    ] {
        assert_mentions(verdict(first, |_, _, _| {}), reason, first);
    }
}

#[test]
fn a_cut_that_is_made_wrongly_is_noticed() {
    let flipped = |is_index: bool| {
        verdict("bx lr", |program, after, store| {
            let code = program.section_defining("first");
            let section = if is_index { after.live().find(|&id| program.sections[id].parent == code) } else { code };
            let body = &mut after.bodies[section.unwrap()];
            let mut bytes = body.bytes.to_vec();
            bytes[4] ^= 1;
            body.bytes = store.keep(bytes);
        })
    };
    assert_mentions(flipped(false), "bytes differ", "code");
    assert_mentions(flipped(true), "bytes differ", "an unwind entry");
    let stale = verdict("bx lr", |program, after, _| {
        let call = after.indices_of(program.section_defining("start").unwrap()).end - 1;
        after.references[call].target.value += 4;
    });
    assert_mentions(stale, "no longer leads", "a call that did not follow");
    let lost = verdict("bx lr", |program, after, _| after.remove(program.section_defining("variable").unwrap()));
    assert_mentions(lost, "no longer leads", "a variable that is used");
    let rootless = verdict("bx lr", |program, after, _| after.remove(program.section_defining("start").unwrap()));
    assert_mentions(rootless, "keeps this section", "the entry point");
}
