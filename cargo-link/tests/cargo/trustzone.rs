//! A workspace with a secure and a non-secure package.

use std::fs;

use crate::project::{Printed, Project};

const SECURE: &str = "target/thumbv8m.main-none-eabihf/debug/secure";
const APP: &str = "target/thumbv8m.main-none-eabihf/debug/app";
const FILES: &str = "Cargo.toml Cargo.lock board.toml app/Cargo.toml app/src/main.rs secure/Cargo.toml \
    secure/src/main.rs secure/src/an505.rs";
const OUTPUT: &str = "secure: starting the app at 0x40000\napp: balance=42\n";

/// One test, so that the example's dependencies are compiled once.
#[test]
fn the_trustzone_example() {
    let project = Project::example("trustzone", &Vec::from_iter(FILES.split(' ')));
    builds_the_secure_image_first(&project);
    makes_one_product(&project);
    relinks_only_when_the_gateways_change(&project);
    gives_each_side_its_own_flags(&project);
    keeps_the_projects_own_import_library(&project);
    refuses_to_guess_the_secure_image(&project);
}

fn edit(project: &Project, file: &str, from: &str, to: &str) {
    let text = project.read(file);
    assert!(text.contains(from), "{file} has no {from:?}");
    project.write(file, &text.replace(from, to));
}

fn boot(project: &Project) -> String {
    let mut qemu = project.command("timeout");
    qemu.args("60 qemu-system-arm -M mps2-an505 -nographic -semihosting -kernel".split(' '));
    Printed::by(qemu.args([SECURE, "-device", &format!("loader,file={APP}")]), 0).out
}

fn builds_the_secure_image_first(project: &Project) {
    let first = project.link("-p app --locked");
    assert!(first.rebuilt().ends_with(&["secure", "app"]) && !first.err.contains("warning"), "{}", first.err);
    assert_eq!(first.tables(), ["app"]);
    assert_eq!(project.symbol(APP, "deposit"), project.symbol(SECURE, "deposit"));
    assert_eq!(boot(project), OUTPUT);
    let again = project.link("--workspace");
    assert_eq!((again.rebuilt(), again.tables()), (vec![], vec!["app", "secure"]));
    assert_eq!(project.link("--message-format json").out.matches("build-finished").count(), 1);
}

fn makes_one_product(project: &Project) {
    assert_eq!(project.link("run --workspace").out, OUTPUT);
    project.link("--workspace --oformat binary -o factory.bin");
    assert!(fs::metadata(project.path("factory.bin")).unwrap().len() < 512 << 10);
    project
        .link_exits(1, "--workspace --exclude secure --oformat ihex -o factory.hex")
        .says("nothing is at 0x10000000");
}

fn relinks_only_when_the_gateways_change(project: &Project) {
    edit(project, "secure/src/main.rs", "new(30)", "new(31)");
    assert_eq!(project.link("-p app").rebuilt(), ["secure"]);
    assert_eq!(boot(project), OUTPUT.replace("42", "43"));

    let (before, source) = (project.symbol(APP, "deposit"), project.read("secure/src/main.rs"));
    edit(project, "secure/src/main.rs", "deposit", "renamed");
    project.link_exits(101, "-p app").says("`deposit` is not defined");
    project.write("secure/src/main.rs", "broken");
    assert_eq!(project.link_exits(101, "-p app").rebuilt(), ["secure"]);

    project.write("secure/src/main.rs", &source.replace("new(31)", "new(30)"));
    edit(project, "board.toml", "\"255K\"", "\"254K\"");
    edit(project, "board.toml", "\"1K\"", "\"2K\"");
    assert_eq!(project.link("-p app").rebuilt(), ["secure", "app"]);
    assert_eq!(project.symbol(APP, "deposit"), before - 1024);
    assert_eq!(boot(project), OUTPUT);
}

fn gives_each_side_its_own_flags(project: &Project) {
    for (package, feature) in [("secure", "locked"), ("app", "chatty")] {
        edit(
            project,
            &format!("{package}/Cargo.toml"),
            "[dependencies]",
            &format!("[features]\n{feature} = []\n[dependencies]"),
        );
    }
    project.link("");
    assert_eq!(project.link("--features chatty").rebuilt(), ["app"]);
    assert_eq!(project.link("--features chatty,secure/locked").rebuilt(), ["secure", "app"]);
    project.link_exits(101, "--features chaty").says("chaty");
    project.link_exits(101, "-p app -p ap").says("`ap`");
    assert_eq!(project.link("--bin app").tables(), ["app"]);
    assert_eq!(project.link("--bin secure --bin app").tables(), ["app", "secure"]);
}

fn keeps_the_projects_own_import_library(project: &Project) {
    edit(project, "secure/Cargo.toml", "[features]", "link-arg = '--out-implib=release.o'\n[features]");
    project.link("-p app");
    assert_eq!(project.symbol("release.o", "deposit"), project.symbol(APP, "deposit"));
    fs::remove_file(project.path("release.o")).unwrap();
    assert!(project.link("-p app").rebuilt().iter().all(|name| *name == "secure"));
    assert!(project.path("release.o").exists());
}

fn refuses_to_guess_the_secure_image(project: &Project) {
    project.write("twin/Cargo.toml", &project.read("secure/Cargo.toml").replace("name = \"secure\"", "name = 'twin'"));
    project.write("twin/src/main.rs", "");
    edit(project, "Cargo.toml", "\"app\"]", "\"app\", \"twin\"]");
    project.link_exits(1, "-p app").says("both for the secure partition secure");
    project.link("-p app -p secure");
}
