//! Link-time optimisation, compared with GNU ld's.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::image::{Image, require_none};
use firmld_tests::linker::Dialect;
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::Project;

const MAIN: &str = "
int inlined(int), from_archive(void), plain(void), wrapped(void), aliased(void);
extern int absent(void) __attribute__((weak));
__attribute__((weak)) int overridden(void) { return 1; }
int (*volatile hook)(void) = absent;
int shared[2];
volatile long long wide;
int start(void) {
  wide /= wide + 3;
  return inlined(shared[1]) + from_archive() + plain() + wrapped() + aliased() + overridden() + hook();
}";
const SECOND: &str = "
int __real_wrapped(void);
int inlined(int x) { return x + 1; }
int __wrap_wrapped(void) { return __real_wrapped() + 2; }
int for_plain(void) { return 3; }
int for_script(void) { return 4; }
int for_option(void) { return 5; }
int for_defsym(void) { return 6; }
int assigned = 7;
int unused(void) { return 8; }";
const PLAIN: &str = "
int for_plain(void);
int shared[8];
__attribute__((weak)) int for_option(void) { return 9; }
int overridden(void) { return 10; }
int wrapped(void) { return 11; }
int plain(void) { return for_plain() + shared[7]; }";

fn project(arch: Arch, flags: &str) -> Result<Project> {
    let files = [
        ("main.c", MAIN),
        ("second.c", SECOND),
        ("plain.c", PLAIN),
        ("first.c", "int first(void) { return 12; }"),
        ("member.c", "int from_archive(void) { return 13; }"),
        ("more.ld", "copied = for_script; assigned = 0x40;"),
    ];
    let project = Project::new(arch, &files)?;
    project.gcc("-Os -fcommon -c plain.c first.c")?.success()?;
    project.gcc(&format!("-Os -fcommon -flto {flags} -c main.c second.c member.c"))?.success()?;
    project.tool("gcc-ar", "rcs libmember.a member.o")?;
    Ok(project)
}

const LINK: &str = "-Os -nostdlib -T link.ld more.ld first.o main.o plain.o second.o libmember.a -lgcc \
                    -u for_option -Wl,--wrap=wrapped,--defsym=aliased=for_defsym";

fn same_as_gnu(project: &Project, link: &str) -> Result<Image> {
    project.gcc(&format!("{link} -o gnu.elf"))?.success()?;
    // The programs never run, so they have no start-up code.
    let allowed = "-Wl,--allow=never-copied,--allow=never-zeroed";
    project.gcc(&format!("{link} {} {allowed} -o out.elf", project.switch()?))?.silent_success()?;
    let [image, wanted] = ["out.elf", "gnu.elf"].map(|name| Image::read(&project.folder.join(name)));
    let image = image?;
    require_none(&image.differences(&wanted?, &[]))?;
    leaves_nothing(project)?;
    Ok(image)
}

fn leaves_nothing(project: &Project) -> Result<()> {
    let left: Vec<_> = project.folder.join("tmp").read_dir()?.collect();
    ensure!(left.is_empty(), "temporary files remain: {left:?}");
    Ok(())
}

fn optimises(arch: Arch, compile: &str, link: &str) -> Result<()> {
    let image = same_as_gnu(&project(arch, compile)?, &format!("{LINK} {link}"))?;
    ensure!(image.symbol("unused").is_err(), "nothing was optimised");
    Ok(())
}

fn shares_comdat() -> Result<()> {
    let inline = "inline int& counter() { static int n; return n; } template<int N> [[gnu::noinline]] int add() { return counter() += N; }";
    let a = format!("{inline} int other(); extern \"C\" int start() {{ return add<1>() + other(); }}");
    let b = format!("{inline} int other() {{ return add<1>(); }}");
    let project = Project::new(Arch::Thumbv7m, &[("a.cpp", &a), ("b.cpp", &b)])?;
    project.gcc("-Os -fno-exceptions -flto -c a.cpp")?.success()?;
    project.gcc("-Os -fno-exceptions -c b.cpp")?.success()?;
    same_as_gnu(&project, "-nostdlib -T link.ld b.o a.o")?;
    // Here either copy of the group will do.
    project.gcc(&format!("{} -nostdlib -T link.ld a.o b.o", project.switch()?))?.silent_success()
}

fn fails(source: &str, link: &str, phrases: &[&str]) -> Result<()> {
    let project = Project::new(Arch::Thumbv7m, &[("a.c", source)])?;
    project.gcc("-Os -flto -c a.c")?.success()?;
    let outcome = project.gcc(&format!("{} -nostdlib -T link.ld a.o {link}", project.switch()?))?;
    ensure!(!outcome.status.success() && phrases.iter().all(|phrase| outcome.stderr.contains(phrase)), "{outcome}");
    ensure!(!project.folder.join("a.out").exists(), "there is an output");
    leaves_nothing(&project)
}

fn loads_the_plugin_only_when_needed() -> Result<()> {
    let project = Project::new(Arch::Thumbv7m, &[("a.c", "void start(void) {}")])?;
    let link = || project.run(Dialect::Gnu.firmld(project.arch), "-plugin ./missing.so -T link.ld a.o");
    project.gcc("-c a.c")?.success()?;
    link()?.silent_success()?;
    project.gcc("-flto -c a.c")?.success()?;
    let outcome = link()?;
    ensure!(outcome.stderr.contains("of a.o") && outcome.stderr.contains("cannot load ./missing.so"), "{outcome}");
    Ok(())
}

fn compiles_bitcode(kind: &str, dialect: Dialect) -> Result<()> {
    let a = "int twice(int); volatile int cell; void start(void) { cell = twice(cell); }";
    let b = "int twice(int x) { return 2 * x; } int unused(void) { return 1; }";
    let project = Project::new(Arch::Thumbv7m, &[("a.c", a), ("b.c", b)])?;
    let clang = |arguments: &str| project.run(project.arch.compiler("clang"), arguments)?.success();
    clang(&format!("-O2 -flto={kind} -c a.c b.c"))?;
    let plugin = std::path::Path::new(clang("-print-resource-dir")?.text().trim()).join("../../LLVMgold.so");
    let link = format!("-plugin {} -plugin-opt=O2 -T link.ld a.o b.o", plugin.display());
    project.run(dialect.firmld(project.arch), &link)?.silent_success()?;
    let image = Image::read(&project.folder.join("a.out"))?;
    ensure!(image.symbol("start")? == image.entry && image.symbol("unused").is_err());
    leaves_nothing(&project)
}

pub fn trials() -> Vec<Trial> {
    let undefined = "void missing(void); void start(void) { missing(); }";
    let unassemblable = "void start(void) { __asm__(\"nonsense\"); }";
    vec![
        trial("lto/slim", || optimises(Arch::Thumbv7m, "-g", "-flto")),
        trial("lto/fat", || optimises(Arch::Thumbv6m, "-ffat-lto-objects", "")),
        trial("lto/partitions", || optimises(Arch::Rv32, "", "-flto=2 -flto-partition=1to1")),
        trial("lto/fat-without-plugin", || {
            same_as_gnu(&project(Arch::Rv64, "-ffat-lto-objects")?, &format!("{LINK} -fno-lto")).map(drop)
        }),
        trial("lto/comdat", shares_comdat),
        trial("lto/undefined", || fails(undefined, "", &["`missing` is not defined"])),
        trial("lto/duplicate", || fails(undefined, "./a.o", &["`start` is defined twice", "again in ./a.o"])),
        trial("lto/compiler-fails", || fails(unassemblable, "", &["intermediate code of a.o", "lto-wrapper failed"])),
        trial("lto/no-plugin", || fails(undefined, "-fno-lto", &["a.o holds a compiler's intermediate code"])),
        trial("lto/partial", || fails(undefined, "-r", &["-flinker-output=nolto-rel"])),
        trial("lto/lazy-plugin", loads_the_plugin_only_when_needed),
        trial("lto/llvm-full", || compiles_bitcode("full", Dialect::Gnu)),
        trial("lto/llvm-thin", || compiles_bitcode("thin", Dialect::Lld)),
    ]
}
