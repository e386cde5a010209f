//! Declarations, the tasks that need none, and the budget of a plain link.

use firmld_tests::arch::Arch::{Rv32, Rv64, Thumbv6m, Thumbv7m};
use firmld_tests::process::Outcome;

use super::Firmware;

impl Firmware {
    /// Links again into a new file, with this text as the `--stack-file`.
    fn link_with(&self, text: &str, options: &[&str]) -> Outcome {
        self.folder.write("stack.toml", text).unwrap();
        _ = std::fs::remove_file(self.folder.join("new"));
        let outcome = self
            .folder
            .run(self.linker().args(["--stack-file=stack.toml", "--allow=loaded-into-ram", "-o", "new"]).args(options))
            .unwrap();
        assert_eq!(self.folder.join("new").exists(), outcome.status.success(), "{outcome}");
        outcome
    }

    #[track_caller]
    fn refuses(&self, text: &str, options: &[&str], words: &str) {
        let outcome = self.link_with(text, options);
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(words), "{outcome}");
    }

    #[track_caller]
    fn accepts(&self, text: &str, options: &[&str]) {
        self.link_with(text, options).silent_success().unwrap();
    }
}

#[test]
fn tasks_with_constant_arguments_are_found() {
    for (arch, word) in [(Thumbv6m, 4), (Thumbv7m, 4), (Rv32, 4), (Rv64, 8)] {
        for level in ["-O0", "-Os", "-O2"] {
            let analysis = Firmware::build(arch, "rtos.c", &format!("gcc {level} -DLOG_WORDS=256")).analysis("out.elf");
            let tasks = analysis["tasks"].as_array().unwrap();
            let mut found: Vec<_> =
                tasks.iter().map(|task| (task["name"].as_str().unwrap(), task["stack"].as_u64().unwrap())).collect();
            found.sort();
            let expected = [
                ("LED", 64 * word),
                ("idle", 96 * word),
                ("log", 256 * word),
                ("radio0", 512),
                ("shell0", 768),
                ("worker", 320),
            ];
            assert_eq!(found, expected, "{arch:?} {level}");
            assert_eq!(analysis["unknown_tasks"], serde_json::json!([]), "{arch:?} {level}");
            let logger = tasks.iter().find(|task| task["name"] == "log").unwrap();
            assert!((600 + 16 * word..1000).contains(&logger["root"]["depth"].as_u64().unwrap()), "{logger}");
        }
    }
}

#[test]
fn a_budget_covers_every_task() {
    let budget = "budget.stack = '1K'\n";
    Firmware::build(Thumbv7m, "rtos.c", "gcc -Os -DLOG_WORDS=128").refuses(budget, &[], "the task `log` needs ");

    let firmware = Firmware::build(Thumbv7m, "rtos.c", "gcc -Os -DLOG_WORDS=256 -DVARIES");
    let remedy = "task.NAME = { entry = \"FUNCTION\", stack = BYTES, created-in = \"start_late\" }";
    firmware.refuses(budget, &[], remedy);
    let text = firmware.stack("out.elf");
    assert!(text.contains(remedy) && text.contains("task late: "), "{text}");
    let filled = |bytes| remedy.replace("NAME", "slow").replace("FUNCTION", "late").replace("BYTES", bytes);
    firmware.refuses(&format!("{budget}[stack-depth]\n{}", filled("32")), &[], "the task `slow` needs ");
    firmware.accepts(&format!("{budget}[stack-depth]\n{}", filled("'1K'")), &[]);
    let text = firmware.stack("out.elf --stack-file stack.toml");
    assert!(text.contains("task slow: ") && !text.contains("created-in"), "{text}");
}

#[test]
fn a_task_whose_creator_was_inlined_is_a_doubt() {
    let budget = "budget.stack = '1K'\n";
    let task = "[stack-depth]\ntask.blink = { entry = 'blink', stack = 256, created-in = 'start' }";
    for arch in [Thumbv7m, Rv32] {
        for flags in ["-DSTEP=noipa", "-DSTEP=always_inline", "-DSTEP=noipa -DZEPHYR", "-DSTEP=always_inline -DZEPHYR"]
        {
            let firmware = Firmware::build(arch, "inlined.c", &format!("gcc -Os {flags}"));
            assert_eq!(firmware.analysis("out.elf")["unknown_tasks"], serde_json::json!(["start"]), "{arch:?} {flags}");
            firmware.refuses(budget, &[], "created-in = \"start\"");
            firmware.accepts(&format!("{budget}{task}"), &[]);
        }
    }
}

#[test]
fn a_plain_link_enforces_the_budget_in_any_format() {
    for arch in [Thumbv7m, Rv32] {
        let firmware = Firmware::build(arch, "work.c", "gcc -Os -g");
        let total = firmware.analysis("out.elf")["total"].as_u64().unwrap();
        for options in [&[][..], &["-s"], &["--oformat=ihex"]] {
            firmware.accepts(&format!("budget.stack = {total}"), options);
            firmware.refuses(&format!("budget.stack = {}", total - 1), options, "the stack is 1 byte over its budget");
        }
        firmware.refuses("budget.stack = 8", &[], "are those of `large` (");
        firmware.accepts("budget.stack = 8", &["--no-stack-check"]);
        assert_eq!(firmware.folder.read("new").unwrap(), firmware.folder.read("out.elf").unwrap());
    }
}

#[test]
fn a_declaration_that_names_nothing_is_an_error() {
    let firmware = Firmware::build(Thumbv7m, "work.c", "gcc -Os");
    for (line, words) in [
        ("recursion.absent = 2", "`absent`"),
        ("recursion.0x30000000 = 2", "`0x30000000`"),
        ("recursion.work = 0", "nonzero"),
        ("calls.absent = []", "`absent`"),
        ("calls.work = 'absent'", "`absent`"),
        ("frame.absent = 8", "`absent`"),
        ("priority.'IRQ 3' = 1", "`IRQ 3`"),
        ("priority.work = 1", "`work`"),
        ("task.one = { entry = 'absent', stack = 64 }", "`absent`"),
        ("task.one = { entry = 'work', stack = 64, created-in = 'absent' }", "`absent`"),
        ("accept = 'anything'", "`anything`, expected one of"),
        ("frames.work = 8", "did you mean `frame`?"),
    ] {
        firmware.refuses(&format!("[stack-depth]\n{line}"), &[], words);
        let outcome = firmware.folder.run(&mut Firmware::command("out.elf --stack-file stack.toml")).unwrap();
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(words), "{line}: {outcome}");
    }
    firmware.accepts("[stack-depth]\npriority.SVCall = 1", &[]);
    firmware.accepts("[stack-depth]\npriority.handler = 1", &[]);
}

#[test]
fn the_printed_lines_settle_every_doubt() {
    for arch in [Thumbv7m, Rv32] {
        let firmware = Firmware::build(arch, "doubts.c", "gcc -O2 -g");
        firmware.refuses("budget.stack = '8K'", &[], "the figure is incomplete");
        let text = firmware.stack("out.elf");
        let lines = text.lines().skip_while(|line| line.trim() != "[stack-depth]").take_while(|line| !line.is_empty());
        let table = Vec::from_iter(lines).join("\n").replace("FUNCTION", "pointed_to").replace("TIMES", "3");
        let file = |bytes| format!("budget.stack = '8K'\n{}", table.replace("BYTES", bytes));
        firmware.accepts(&file("100"), &[]);
        firmware.refuses(&file("'8K'"), &[], "over its budget");
    }
}

#[test]
fn a_budget_needs_its_assumptions_accepted() {
    let firmware = Firmware::build(Thumbv7m, "chain.c", "gcc -O1");
    let acceptance = "accept = [\"pointer-cycle\", \"pointer-flow\"]";
    firmware.refuses("budget.stack = '8K'", &[], acceptance);
    firmware.refuses("budget.stack = '8K'\nstack-depth.accept = 'panic'", &[], acceptance);
    firmware.accepts(&format!("budget.stack = '8K'\n[stack-depth]\n{acceptance}"), &[]);
    let text = firmware.stack("out.elf --stack-file stack.toml");
    assert!(text.contains("pointer-cycle (accepted): ") && !text.contains('…'), "{text}");
}
