//! All that differs by architecture. It knows no layout.

mod abi;
mod arch;
pub mod arm;
mod attributes;
pub mod execute;
pub mod field;
pub mod instruction;
pub mod relaxation;
mod relocation;
pub mod rewriting;
pub mod riscv;
pub mod routines;
mod site;

pub use self::abi::Abi;
pub use self::arch::{Arch, Machine};
pub use self::attributes::{Conflict, Contributor, Subject, Tags};
pub use self::field::Fault;
pub use self::relocation::{Aliases, DebugUse, GotEntry, Stub, Target2, Usage, Use};
pub use self::site::{Form, Habits, Site, Surroundings, TargetKind, ThreadBlock};
