//! Spark's old timestamps. The crate gives them in nanoseconds, and lets those outside the years 1677 to 2262 wrap around.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use byteorder::{ByteOrder, LittleEndian};
use parquet::basic::Type;
use parquet::schema::types::ColumnDescPtr;

use crate::base::{Result, error};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// Refuses a chunk in its physical form if one of its timestamps would wrap around.
pub(super) fn check(stored: &ArrayRef, leaves: &[ColumnDescPtr]) -> Result<()> {
    let arrays = leaves_of(stored.to_data()).into_iter().zip(leaves);
    for (array, _) in arrays.filter(|(_, leaf)| leaf.physical_type() == Type::INT96) {
        if !make_array(array).as_fixed_size_binary_opt().into_iter().flatten().flatten().all(fits) {
            let why = "an INT96 timestamp lies outside the years 1677 to 2262, so it can only go to Parquet";
            return Err(error!(WouldLoseData, "{why}"));
        }
    }
    Ok(())
}

fn leaves_of(array: ArrayData) -> Vec<ArrayData> {
    match array.child_data() {
        [] => vec![array],
        children => children.iter().cloned().flat_map(leaves_of).collect(),
    }
}

fn fits(stored: &[u8]) -> bool {
    let Some((nanoseconds, day)) = stored.split_at_checked(8) else { return false };
    let days = i128::from(LittleEndian::read_i32(day)) - JULIAN_DAY_OF_1970;
    i64::try_from(days * NANOSECONDS_A_DAY + i128::from(LittleEndian::read_i64(nanoseconds)))
        .is_ok()
}
