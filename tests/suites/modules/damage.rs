//! The loader's answer to damaged and oversized modules.

use anyhow::Result;
use firmld_device::loader::{Error, Export, Loader, Module};
use firmld_tests::arch::Arch;
use firmld_tests::linker::Dialect;

use crate::{compiled, counter, link};

const ADDRESS: usize = 0x2000_0000;
const UNTOUCHED: u8 = 0xa5;
const ROOM: usize = 2048;

static EXPORTS: &[Export] = &[
    Export::new(c"host_write", 0x101 as _),
    Export::new(c"host_report", 0x201 as _),
    Export::new(c"__tls_get_addr", 0x301 as _),
    Export::new(c"host_calls", 0x400 as _),
];

fn module(arch: Arch) -> Result<Vec<u8>> {
    link(&compiled(arch, "gcc", &counter()?)?, arch, Dialect::Gnu, "-z relro -z stack-size=512 --strip-all")
}

/// Loads a file, and checks what must hold whatever the file is. Returns the memory that the copy takes.
fn load(file: &[u8], address: usize, room: usize) -> Result<Vec<u8>, Error<'_>> {
    let module = Module::parse(file)?;
    let mut memory = vec![UNTOUCHED; room];
    let outcome = Loader::new(&[EXPORTS]).load_at(&module, &mut memory, address).map(|loaded| {
        let own = &loaded.memory;
        assert!(own.start >= address && own.end <= address + room && own.len() == module.size());
        assert!(own.start.is_multiple_of(module.align()) && own.contains(&loaded.entry().addr()));
        assert!(loaded.relro.iter().all(|relro| own.start <= relro.start && relro.end <= own.end));
        assert!(loaded.tls.iter().all(|tls| tls.template.len() <= tls.size && tls.align.is_power_of_two()));
    });
    let start = address.checked_next_multiple_of(module.align()).map_or(room, |start| (start - address).min(room));
    let end = start.saturating_add(module.size()).min(room);
    assert!(memory[..start].iter().chain(&memory[end..]).all(|&byte| byte == UNTOUCHED), "a stray write");
    outcome.map(|()| memory[start..end].to_vec())
}

fn survives_damage(arch: Arch) -> Result<()> {
    let file = module(arch)?;
    let whole = load(&file, ADDRESS, ROOM).unwrap();
    // A file that is cut short either fails, or has lost only what is not loaded.
    for length in 0..file.len() {
        assert!(load(&file[..length], ADDRESS, ROOM).ok().is_none_or(|image| image == whole), "cut to {length}");
    }
    let loaded_part = (0..file.len()).find(|&length| Module::parse(&file[..length]).is_ok()).unwrap();
    let mut reasons = std::collections::BTreeSet::new();
    for seed in 0..4000 {
        let (mut random, mut damaged) = (fastrand::Rng::with_seed(seed), file.clone());
        for _ in 0..random.usize(1..4) {
            let (width, edge) = ([1, 4, 8][random.usize(..3)], [0, 1 << 31, 1 << 32, 1 << 63, whole.len() as u64]);
            let value = match random.u8(..3) {
                0 => random.u64(..),
                1 => random.u64(..ROOM as u64),
                _ => edge[random.usize(..edge.len())].wrapping_add_signed(random.i64(-8..8)),
            };
            let at = random.usize(..loaded_part) / width * width;
            damaged[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        if let Err(Error::Damaged(part)) = load(&damaged, ADDRESS + random.usize(..64), ROOM) {
            reasons.insert(part);
        }
    }
    // The damage reaches every stage.
    for part in ["the header", "a segment", "the dynamic section", "a relocation", "a symbol", "the entry"]
        .into_iter()
        .chain(["a constructor or destructor", "the RELRO range", "the TLS template"])
    {
        assert!(reasons.contains(part), "nothing damaged {part}");
    }
    Ok(())
}

#[test]
fn a_damaged_arm_module_never_writes_astray() -> Result<()> {
    survives_damage(Arch::Thumbv7m)
}

#[test]
fn a_damaged_rv32_module_never_writes_astray() -> Result<()> {
    survives_damage(Arch::Rv32)
}

#[test]
fn a_damaged_rv64_module_never_writes_astray() -> Result<()> {
    survives_damage(Arch::Rv64)
}

#[test]
fn a_module_loads_exactly_where_it_fits() -> Result<()> {
    let file = module(Arch::Thumbv7m)?;
    let module = Module::parse(&file).unwrap();
    for address in ADDRESS..ADDRESS + 40 {
        let needed = address.next_multiple_of(module.align()) - address + module.size();
        for available in [0, 1, needed - 1] {
            assert_eq!(load(&file, address, available), Err(Error::TooLarge { needed, available }));
        }
        assert!(load(&file, address, needed).is_ok());
    }
    assert_eq!(load(&file, 0xffff_ff00, ROOM), Err(Error::OutOfReach));
    assert_eq!(Loader::new(&[EXPORTS]).load(&module, &mut [0; ROOM]).err(), Some(Error::OtherProcessor));
    let missing = Loader::new(&[&EXPORTS[1..]]).load_at(&module, &mut [0; ROOM], ADDRESS).err();
    assert_eq!(missing, Some(Error::MissingImport(c"host_write")));
    Ok(())
}
