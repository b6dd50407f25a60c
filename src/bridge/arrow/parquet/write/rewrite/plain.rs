//! From an Arrow value to the bytes that Parquet stores it as, and the order of those.

use std::cmp::Ordering;

use arrow_schema::{DataType, TimeUnit};
use parquet::basic::{SortOrder, Type};
use parquet::schema::types::ColumnDescriptor;

use crate::base::{Result, error};

const MILLISECONDS_A_DAY: i128 = 86_400_000;
/// A longer string is no use in statistics.
const MAX_BOUND_BYTES: usize = 256;

/// Room for the bytes of any converted value. The widest is a decimal of 256 bits.
pub(super) type Room = [u8; 32];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conversion {
    None,
    /// An integer gets this many bytes, with its sign or without, and perhaps with the highest first.
    Resized {
        len: usize,
        is_signed: bool,
        is_big_endian: bool,
    },
    SecondsToMilliseconds,
    MillisecondsToDays,
}

impl Conversion {
    pub fn of(data_type: &DataType, leaf: &ColumnDescriptor) -> Self {
        use DataType::*;
        let resized = |len, is_big_endian| Self::Resized {
            len,
            is_signed: !data_type.is_unsigned_integer(),
            is_big_endian,
        };
        match (data_type, leaf.physical_type()) {
            (Timestamp(TimeUnit::Second, _) | Time32(TimeUnit::Second), _) => {
                Self::SecondsToMilliseconds
            }
            (Date64, _) => Self::MillisecondsToDays,
            (Int8 | Int16 | UInt8 | UInt16, _) => resized(4, false),
            (Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..), stored) => {
                match stored {
                    Type::INT32 => resized(4, false),
                    Type::INT64 => resized(8, false),
                    _ => resized((leaf.type_length() as usize).min(size_of::<Room>()), true),
                }
            }
            _ => Self::None,
        }
    }

    pub fn apply<'v>(self, value: &'v [u8], room: &'v mut Room) -> Result<&'v [u8]> {
        let (number, len) = match self {
            Self::None => return Ok(value),
            Self::Resized { len, is_signed, is_big_endian } => {
                let resized = resized(value, is_signed, len, room)?;
                if is_big_endian {
                    resized.reverse();
                }
                return Ok(resized);
            }
            Self::SecondsToMilliseconds => (integer(value) * 1000, value.len()),
            Self::MillisecondsToDays if integer(value) % MILLISECONDS_A_DAY != 0 => {
                return Err(error!(
                    WouldLoseData,
                    "a date has a time of day, which Parquet's dates lack"
                ));
            }
            Self::MillisecondsToDays => (integer(value) / MILLISECONDS_A_DAY, 4),
        };
        Ok(resized(&number.to_le_bytes(), true, len, room)?)
    }
}

fn resized<'r>(
    value: &[u8],
    is_signed: bool,
    len: usize,
    room: &'r mut Room,
) -> Result<&'r mut [u8]> {
    let sign_of = |bytes: &[u8]| {
        if is_signed && bytes.last().is_some_and(|last| *last >= 0x80) { 0xff } else { 0 }
    };
    room.fill(sign_of(value));
    room.iter_mut().zip(value).for_each(|(to, from)| *to = *from);
    let (kept, cut) = room.split_at_mut(len);
    if value.len() > len && cut.iter().any(|byte| *byte != sign_of(kept)) {
        return Err(error!(
            WouldLoseData,
            "a value is too large for the type that Parquet stores it in"
        ));
    }
    Ok(kept)
}

/// A signed little-endian integer of up to eight bytes.
fn integer(bytes: &[u8]) -> i128 {
    let unsigned = bytes.iter().rfold(0, |number, byte| number << 8 | i128::from(*byte));
    let is_negative = bytes.last().is_some_and(|last| *last >= 0x80);
    if is_negative { unsigned - (1 << (8 * bytes.len())) } else { unsigned }
}

/// The least and the greatest value of a plain column, by which a query passes over row groups.
pub(super) struct Bounds {
    compare: fn(&[u8], &[u8]) -> Ordering,
    range: Option<[Vec<u8>; 2]>,
    has_long_value: bool,
}

impl Bounds {
    pub fn of(leaf: &ColumnDescriptor) -> Option<Self> {
        let compare: fn(&[u8], &[u8]) -> Ordering = match (leaf.physical_type(), leaf.sort_order())
        {
            _ if leaf.max_rep_level() > 0 => return None,
            (Type::INT32 | Type::INT64, SortOrder::SIGNED) => |a, b| integer(a).cmp(&integer(b)),
            (Type::INT32 | Type::INT64, SortOrder::UNSIGNED) => {
                |a, b| a.iter().rev().cmp(b.iter().rev())
            }
            (Type::BYTE_ARRAY, SortOrder::UNSIGNED) => Ord::cmp,
            _ => return None,
        };
        Some(Self { compare, range: None, has_long_value: false })
    }

    pub fn into_range(self) -> Option<[Vec<u8>; 2]> {
        self.range.filter(|_| !self.has_long_value)
    }

    pub fn add(&mut self, value: &[u8]) {
        self.has_long_value |= value.len() > MAX_BOUND_BYTES;
        if self.has_long_value {
            return;
        }
        let [least, greatest] = self.range.get_or_insert_with(|| [value.into(), value.into()]);
        if (self.compare)(value, least).is_lt() {
            value.clone_into(least);
        } else if (self.compare)(value, greatest).is_gt() {
            value.clone_into(greatest);
        }
    }
}
