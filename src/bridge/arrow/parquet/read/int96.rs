//! Spark's old timestamps. The crate gives them in nanoseconds, and lets those outside the years 1677 to 2262 wrap around.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::make_array;
use arrow_data::ArrayData;
use byteorder::{ByteOrder, LittleEndian};
use parquet::basic::Type;
use parquet::schema::types::ColumnDescPtr;

use crate::base::{Result, error};
use crate::bridge::arrow::read::Chunks;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// Reads a column twice, and refuses it if the stored bytes show that a timestamp has wrapped.
pub(super) struct CheckedTimestamps {
    typed: Box<dyn Chunks>,
    physical: Box<dyn Chunks>,
    is_int96: Vec<bool>,
}

impl CheckedTimestamps {
    pub fn new(
        typed: Box<dyn Chunks>,
        physical: Box<dyn Chunks>,
        leaves: &[ColumnDescPtr],
    ) -> Self {
        let is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == Type::INT96).collect();
        Self { typed, physical, is_int96 }
    }
}

impl Chunks for CheckedTimestamps {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        // Both readers cut the rows alike.
        let (_, stored) = self.physical.containing(row)?;
        let leaves = leaves_of(stored.to_data()).into_iter().zip(&self.is_int96);
        for (leaf, _) in leaves.filter(|(_, is_int96)| **is_int96) {
            let leaf = make_array(leaf);
            if !leaf.as_fixed_size_binary_opt().into_iter().flatten().flatten().all(fits) {
                return Err(error!(
                    WouldLoseData,
                    "an INT96 timestamp lies outside the years 1677 to 2262, so it can only go to Parquet"
                ));
            }
        }
        self.typed.containing(row)
    }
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
