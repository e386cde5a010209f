//! The code and names of TrustZone's secure gateways.

use super::encoding::Field;
use crate::Fault;

/// The section that holds the gateways.
pub const SECTION: &str = ".gnu.sgstubs";

/// The granule in which memory is marked as callable from the non-secure state.
pub const ALIGN: u64 = 32;

/// What a compiler puts before the name of a secure entry function.
pub const SECURE_PREFIX: &[u8] = b"__acle_se_";

/// `sg`
pub const SG: &[u8] = CODE.split_at(4).0;

/// `sg`, and a `b.w` that is yet to be aimed.
pub const CODE: [u8; 8] = [0x7f, 0xe9, 0x7f, 0xe9, 0x00, 0xf0, 0x00, 0xb8];

/// Gives the `b.w` of a gateway its distance.
pub fn aim(branch: &mut [u8], distance: i64) -> Result<(), Fault> {
    Field::Branch24.write(branch, distance)
}
