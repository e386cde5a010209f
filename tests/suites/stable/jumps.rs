//! A function with callers in many pages, and what its moving leaves behind.

use std::fmt::Write;

use anyhow::Result;
use firmld_tests::arch::Arch;
use firmld_tests::linker::Dialect;

use crate::{FROM_ITSELF, PAGE, Project, address, flash};

const CALLERS: u32 = 24;

/// `hot` has so many steps, and its neighbour `f0` as many callers. Its address in code is compared with that in data.
fn source(steps: u32) -> String {
    let function = |name: &str, steps: u32, result: &str| {
        format!(
            "__attribute__((noipa)) unsigned {name}(unsigned x) {{
                __asm__ volatile(\".rept {steps}\\n nop\\n .endr\"); return {result}; }}\n"
        )
    };
    let mut source =
        function("first", 2, "x") + &function("hot", steps, "first(x) + 1") + &function("f0", 200, "hot(x) + 1");
    for index in 1..CALLERS {
        source += &function(&format!("f{index}"), 64, &format!("f0(0), hot(f{}(x)) + 1", index - 1));
    }
    let _ = writeln!(
        source,
        "unsigned (*volatile pointer)(unsigned) = hot; const unsigned expected = 2 * {CALLERS} + 1;
        unsigned program(void) {{ return pointer == hot ? pointer(f{}(0)) : 0; }}",
        CALLERS - 1
    );
    source
}

fn project(arch: Arch, dialect: Dialect) -> Result<Project> {
    let discard = |script: String| script.replace("*(.ARM.exidx*)", "").replace(".eh_frame", ".eh_frame .ARM.exidx*");
    let project = Project::new(arch, dialect, discard)?;
    project.compile("app.c", &source(4))?;
    project.link("")?.silent_success()?;
    Ok(project)
}

fn callers_stay(arch: Arch, dialect: Dialect) -> Result<()> {
    let project = project(arch, dialect)?;
    let first = project.image()?;
    let callers = address(&first, "f0").expect("f0")..address(&first, "program").expect("program") & !1;
    let mut places = vec![address(&first, "hot")];
    // The last edit makes the initial values grow over the start of the spare section.
    let ballast =
        "volatile char ballast[400] = {1}; __attribute__((constructor(103))) void use(void) { ballast[1]++; }";
    for source in [source(40), source(50), source(50) + ballast] {
        project.compile("app.c", &source)?;
        project.link(FROM_ITSELF)?.silent_success()?;
        project.boot()?;
        let image = project.image()?;
        let (old, new) = (flash(&first), flash(&image));
        assert_eq!(callers.clone().find(|at| old.get(at) != new.get(at)), None, "in {callers:?}");
        let jumps = image.symbols.iter().filter(|symbol| symbol.name.starts_with("hot.jump"));
        assert_eq!(jumps.map(|symbol| Some(symbol.value)).collect::<Vec<_>>(), [places[0]]);
        places.push(address(&image, "hot"));
    }
    assert!(places[0] != places[1] && places[1] == places[2] && places[2] != places[3], "{places:?}");
    project.link(FROM_ITSELF)?.silent_success()?;
    assert_eq!(project.figure("changed_bytes")?, 0);
    project.link("")?.silent_success()?;
    assert_eq!(address(&project.image()?, "hot.jump"), None);
    Ok(())
}

#[test]
fn arm_callers_stay() -> Result<()> {
    callers_stay(Arch::Thumbv7m, Dialect::Lld)
}

#[test]
fn risc_v_callers_stay() -> Result<()> {
    callers_stay(Arch::Rv32, Dialect::Gnu)
}

#[test]
fn a_function_that_needs_more_alignment_leaves_a_jump() -> Result<()> {
    let project = project(Arch::Thumbv7m, Dialect::Gnu)?;
    let earlier = address(&project.image()?, "hot");
    project.compile("app.c", &format!("unsigned hot(unsigned) __attribute__((aligned(4)));\n{}", source(4)))?;
    project.link(FROM_ITSELF)?.silent_success()?;
    assert_eq!(address(&project.image()?, "hot.jump"), earlier);
    project.boot()
}

#[test]
fn a_hole_is_cleared_only_in_a_page_that_changes_anyway() -> Result<()> {
    let project = project(Arch::Thumbv7m, Dialect::Gnu)?;
    project.compile("app.c", &source(300))?;
    project.link("")?.silent_success()?;
    let before = project.image()?;
    let hot = address(&before, "hot").expect("hot");
    project.compile("app.c", &source(1))?;
    project.link(FROM_ITSELF)?.silent_success()?;
    let (old, new) = (flash(&before), flash(&project.image()?));
    let next_page = (hot + 16).next_multiple_of(PAGE);
    assert!(new.range(hot + 16..next_page).map(|(_, byte)| byte).max() == Some(&0));
    assert!(old.range(next_page..).eq(new.range(next_page..)));
    project.boot()
}
