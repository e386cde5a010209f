//! Garbage collection: finds the live sections, and decodes their relocations.
//!
//! With `--gc-sections`, a section is kept only if it can be reached from a root. The GNU ld manual describes this
//! under that option and under "Input Section and Garbage Collection". The roots are the entry symbol, symbols named by
//! `-u` or `EXTERN`, sections under `KEEP` or with `SHF_GNU_RETAIN`, and a few kinds that `survey.rs` lists. Without
//! the option, every ordinary section is a root, so that the same code decodes the relocations and finds undefined
//! symbols.
//!
//! `live.rs` marks from the roots. A live section keeps alive:
//!
//! - the targets of its relocations, and through a script symbol whatever its assignments read (`slots.rs`);
//! - the other members of its section group;
//! - the `SHF_LINK_ORDER` sections that describe it, such as its unwind index;
//! - whatever its `.eh_frame` records refer to, such as a personality routine (`frames.rs`).
//!
//! Debug sections and `.eh_frame` refer to every function, so their references to code keep nothing alive. Each section
//! is visited at most once, and the relocations of dead code are never decoded. An undefined symbol is therefore an
//! error only if a live section refers to it (`undefined.rs`). A section that `/DISCARD/` matches is never live.

mod bounds;
mod frames;
mod live;
mod slots;
mod survey;
mod undefined;

pub(crate) use self::live::mark_live;
