//! The daily loop: `new`, `test`, Cargo's configuration, and `diff --base`.

use serde_json::Value;

use crate::project::{Printed, Project, TARGET, manifest, memory, program};

const SUITE: &str = r#"
#![no_std]
#![no_main]
#![allow(unexpected_cfgs)]
use {cortex_m as _, cortex_m_rt as _, defmt_semihosting as _};

#[embedded_test::tests]
mod tests {
    #[test] fn passes() { defmt::info!("quiet unless asked") }
    #[test] fn fails() { defmt::info!("seen on failure"); assert_eq!(core::hint::black_box(1), 2) }
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] #[should_panic] fn fails_to_panic() {}
    #[test] #[ignore] fn is_ignored() {}
    #[test] #[timeout(1)] fn fails_to_end() { loop {} }
}
"#;

const DEFMT_SUITE: &str = r#"
#![no_std]
#![no_main]
use {cortex_m as _, cortex_m_rt as _, defmt_semihosting as _};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { semihosting::process::abort() }

#[defmt_test::tests]
mod tests {
    #[test] fn adds() { defmt::assert_eq!(core::hint::black_box(1) + 1, 2) }
}
"#;

#[test]
fn a_new_package_runs_and_tests() {
    let mut project = Project::empty();
    project.link_exits(1, "new hello --board STM32F4O7").says("STM32F4O7");
    assert!(!project.path("hello").exists());
    project.link("new hello --board STM32F407VG");
    project.link_exits(1, "new hello --board STM32F407VG").says("already exists");
    project.enter("hello");

    project.cargo("run").shows("INFO  Hello from hello\n");
    let checked = project.cargo("check --all-targets");
    assert!(!checked.err.contains("warning"), "{}", checked.err);
    project.cargo("test").shows("1 passed");

    project.write("tests/on_target.rs", SUITE);
    let all = project.link_exits(101, "test");
    all.shows("2 passed; 3 failed; 1 ignored").shows("INFO  seen on failure").shows("did not end within 1 s");
    assert!(all.shows("did not panic").out.find("quiet unless asked").is_none());
    project.link("test passes -- --nocapture").shows("quiet unless asked").shows("1 passed");
    project.cargo("test -- --list").shows("tests::panics: test");
    project.link("test --no-run");

    let dependency = "[dev-dependencies]\ndefmt-test = '0.5'";
    let suite = "\n[[test]]\nname = 'older'\nharness = false\n";
    project.write("Cargo.toml", &(project.read("Cargo.toml").replace("[dev-dependencies]", dependency) + suite));
    project.write("tests/older.rs", DEFMT_SUITE);
    project.link("test --test older").shows("all tests passed");
    project.write("tests/older.rs", &DEFMT_SUITE.replace("+ 1, 2", "+ 1, 3"));
    project.link_exits(101, "test passes --no-fail-fast").says("the suite older failed").shows("1 passed");
    project.link("test --config target.thumbv7em-none-eabihf.runner='echo' passes").shows(" passes\n");
}

#[test]
fn a_new_package_runs_on_risc_v() {
    let mut project = Project::empty();
    project.link("new hello --board qemu-virt-rv32");
    project.enter("hello");
    project.link("run").shows("INFO  Hello from hello\n");
}

#[test]
fn the_runner_is_the_one_that_cargo_would_use() {
    let project = Project::new();
    let agrees = |flags: &str, expected: &str| {
        project.cargo(&format!("run {flags}")).shows(expected);
        project.link(&format!("run {flags}")).shows(expected);
    };
    let runner = |table: &str, word: &str| format!("[target.'{table}']\nrunner = 'echo {word}'\n");
    let own = project.read(".cargo/config.toml");
    project.write(".cargo/first.toml", &runner(TARGET, "first"));
    project.write(".cargo/more/second.toml", "include = ['third.toml']");
    project.write(".cargo/more/third.toml", &runner(TARGET, "third"));
    project.write(".cargo/cfg.toml", &(runner("cfg(target_arch = \"arm\")", "arm") + &runner("cfg(unix)", "unix")));
    let include = |list: &str| project.write(".cargo/config.toml", &format!("include = [{list}]\n{own}"));

    agrees("--config target.'cfg(target_os=\"none\")'.runner=['echo','given']", "given ");
    include("'cfg.toml', { path = 'absent.toml', optional = true }");
    agrees("", "arm ");
    include("'cfg.toml', 'first.toml', 'more/second.toml'");
    agrees("", "third ");
    agrees("--config .cargo/first.toml", "first ");
    project.write(".cargo/config.toml", &(project.read(".cargo/config.toml") + "runner = 'echo own'"));
    agrees("", "own ");
    let mut command = project.link_command("run");
    Printed::by(command.env("CARGO_TARGET_THUMBV7M_NONE_EABI_RUNNER", "echo variable"), 0).shows("variable ");

    project.write(".cargo/first.toml", "include = ['more/../first.toml']");
    project.link_exits(1, "run").says("first.toml: it includes itself");
}

fn git(project: &Project, arguments: &str) -> String {
    let mut git = project.command("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]);
    Printed::by(git.args(arguments.split(' ')), 0).out
}

fn with_table(bytes: usize) -> String {
    program("0")
        .replace("0x20026, STATUS", &format!("STATUS, core::hint::black_box(&[7u8; {bytes}]).as_ptr() as usize"))
}

#[test]
fn diff_builds_the_base_aside() {
    let project = Project::new();
    project.write(".gitignore", "target\n");
    project.write("Cargo.toml", &manifest("my-app", "[workspace]\nmembers = ['boot']"));
    project.write("boot/Cargo.toml", &manifest("boot", ""));
    project.write("boot/src/main.rs", &program("0"));
    project.write("src/main.rs", &with_table(1000));
    project.write("src/bin/old.rs", &program("0"));
    project.link_exits(1, "diff --base HEAD").says("needs a Git repository");
    project.cargo("generate-lockfile");
    ["init -q", "add .", "commit -qm first"].into_iter().for_each(|arguments| drop(git(&project, arguments)));

    project.write("src/main.rs", &with_table(1200));
    git(&project, "mv src/bin/old.rs src/bin/added.rs");
    let status = git(&project, "status --porcelain");
    let json: Value = serde_json::from_str(&project.link("diff --base HEAD --workspace --format json").out).unwrap();
    let growth = |image: &Value| Some(image["flash"]["new"].as_i64()? - image["flash"]["old"].as_i64()?);
    let images = json["images"].as_array().unwrap().iter();
    let found =
        Vec::from_iter(images.map(|image| (image["image"].as_str().unwrap().rsplit('/').next(), growth(image))));
    assert_eq!(
        found,
        [(Some("added"), None), (Some("boot"), Some(0)), (Some("my-app"), Some(200)), (Some("old"), None)]
    );
    assert_eq!(git(&project, "status --porcelain"), status);

    project.link("diff --base HEAD --max-growth 200").shows("flash +200").shows("old: gone, flash -");
    project.link_exits(1, "diff --base HEAD --max-growth 199").says("my-app: flash grew by 200 bytes").shows("+200");
    project.link_exits(1, "diff --base nowhere").says("no revision `nowhere`");
    project.write("memory.x", &memory("1K"));
    project.link_exits(101, "diff --base HEAD --bin my-app").shows("my-app (not linked): flash +200");
}
