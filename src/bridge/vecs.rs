//! The files of vector search: a matrix, each of whose rows is its length as an i32 and then its elements.

use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{EncodeOptions, Result, error, resize, to_usize};
use crate::codec::{Container, Input, Listing, Member, Output};
use crate::dtype::DType;
use crate::lazy::{BLOCK_BYTES, Cursor, LazyTensor, Source, filling};
use crate::store::Region;
use crate::tensor::{Entry, Outgoing, Part};

macro_rules! format {
    ($name:ident, $dtype:ident, $element:ident) => {
        #[doc = concat!("A matrix of ", stringify!($element), ", as vector search keeps it: each row is its length, a")]
        /// little-endian i32, and then its elements. A row of another length is an error when it is read.
        ///
        /// ```
        #[doc = concat!("use tensorwire::{Tensor, bridge::", stringify!($name), " as vecs};")]
        ///
        #[doc = concat!("let rows = Tensor::from_vec(&[2, 3], vec![1 as ", stringify!($element), "; 6])?;")]
        /// assert_eq!(vecs::decode(vecs::encode(&rows)?.to_vec()?)?, rows);
        /// # Ok::<(), tensorwire::Error>(())
        /// ```
        pub mod $name {
            use crate::codec::{Count, Holds, Spec, verbs};
            use crate::dtype::DType;

            pub(crate) static SPEC: Spec = Spec {
                name: stringify!($name),
                extensions: &[stringify!($name)],
                media_type: concat!("application/x-", stringify!($name)),
                holds: Holds { dtype: |dtype| dtype == DType::$dtype, tensors: Count::One, ..Holds::ELEMENTS },
                open: |input, _| super::open(input, DType::$dtype),
                write: |tensors, options, out| tensors.iter().try_for_each(|tensor| super::write(tensor, options, out)),
                ..Spec::DEFAULTS
            };

            verbs!();
        }
    };
}

format!(fvecs, F32, f32);
format!(ivecs, I32, i32);
format!(bvecs, U8, u8);

const PREFIX_LEN: usize = 4;

fn open<'a>(mut input: Input<'a>, dtype: DType) -> Result<Container<'a>> {
    let columns =
        if input.is_at_end()? { 0 } else { LittleEndian::read_i32(input.peek_exact(PREFIX_LEN)?) };
    let columns = usize::try_from(columns)
        .map_err(|_| error!(Malformed, "its first row has the length {columns}"))?;
    let rows = Rows { file: input.into_rest()?, columns, width: dtype.width().unwrap_or(1) };
    let (len, row_len) = (rows.file.len(), rows.row_len());
    if !len.is_multiple_of(row_len) {
        return Err(error!(
            Truncated,
            "its {len} bytes are no whole rows of {columns} elements, so it is cut short or its rows differ in length"
        ));
    }
    let entry = Entry::new(dtype, [to_usize(len / row_len), columns][..].into())?;
    // Without elements, no reading would ever look at the rows.
    if columns == 0 {
        let mut stored = Vec::new();
        for start in (0..len).step_by(BLOCK_BYTES) {
            resize(&mut stored, to_usize(len - start).min(BLOCK_BYTES))?;
            rows.file.read_at(start, &mut stored)?;
            stored
                .chunks(PREFIX_LEN)
                .zip(start / row_len..)
                .try_for_each(|(prefix, row)| rows.check(prefix, row))?;
        }
    }
    let tensor = LazyTensor::computed(entry, rows);
    Ok(Container::new(Listing::new(vec![Member::default()], move |_, _| Ok(tensor.clone()))))
}

struct Rows<'a> {
    file: Region<'a>,
    columns: usize,
    width: usize,
}

impl Rows<'_> {
    fn row_len(&self) -> u64 {
        PREFIX_LEN as u64 + self.columns as u64 * self.width as u64
    }

    /// The bytes of these elements, with the length of each row that starts among them.
    fn stored(&self, elements: &Range<usize>) -> Range<u64> {
        let [start, end] = [elements.start, elements.end].map(|at| {
            at as u64 * self.width as u64 + at.div_ceil(self.columns) as u64 * PREFIX_LEN as u64
        });
        start..end
    }

    fn check(&self, prefix: &[u8], row: u64) -> Result<()> {
        match LittleEndian::read_i32(prefix) {
            len if len == self.columns as i32 => Ok(()),
            len => Err(error!(
                Malformed,
                "row {row} has the length {len}, and the first {}", self.columns
            )
            .at_byte(row * self.row_len())),
        }
    }
}

impl Source for Rows<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut stored, mut announced, &Self { columns, width, .. }) = (Vec::new(), 0, self);
        Ok(filling(width, move |elements, buffer| {
            if elements.end > announced {
                self.file.will_read(self.stored(&elements));
                announced = elements.end;
            }
            // A row that is entered near its start is read from there, with its length.
            let column = elements.start % columns;
            let start =
                if column * width < BLOCK_BYTES { elements.start - column } else { elements.start };
            let run = start..elements.end.min(elements.start + BLOCK_BYTES / width);
            let bytes = self.stored(&run);
            resize(&mut stored, to_usize(bytes.end - bytes.start))?;
            self.file.read_at(bytes.start, &mut stored)?;
            let head_len = (start.next_multiple_of(columns) - start).min(run.len()) * width;
            let (head, rows) = stored.split_at(head_len);
            buffer.clear();
            buffer.extend_from_slice(head);
            for (row, index) in
                rows.chunks(to_usize(self.row_len())).zip(start.div_ceil(columns) as u64..)
            {
                let (prefix, own) = row.split_at(PREFIX_LEN);
                self.check(prefix, index)?;
                buffer.extend_from_slice(own);
            }
            Ok(start)
        }))
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn place_bytes(&self) -> usize {
        4 * BLOCK_BYTES
    }
}

fn write<'a>(
    tensor: &LazyTensor<'a>,
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let (rows, columns) = match *tensor.shape() {
        [rows, columns] if columns <= i32::MAX as usize && (rows > 0 || columns == 0) => {
            (rows, columns)
        }
        [0, _] => {
            return Err(error!(
                WouldLoseData,
                "without a row, the file has no place for their length"
            ));
        }
        _ => {
            let shape = tensor.shape();
            return Err(error!(
                WouldLoseData,
                "the format holds a matrix with rows shorter than 2^31, and not {shape:?}"
            ));
        }
    };
    let (bytes, prefixes) = (tensor.entry().layout.byte_len(), rows.saturating_mul(PREFIX_LEN));
    options.limits.check_expansion(bytes.saturating_mul(PREFIX_LEN), prefixes)?;
    let (tensor, prefix) = (tensor.clone(), (columns as i32).to_le_bytes());
    out.put(Part::deferred(bytes.saturating_add(prefixes), move |sink| {
        if columns == 0 {
            return sink.put_zeros(prefixes);
        }
        let (row_len, mut left) = (columns * tensor.layout().width(), 0);
        Ok(tensor.cursor()?.for_each(0..tensor.len(), |block| {
            let mut bytes = block.bytes();
            while !bytes.is_empty() {
                if left == 0 {
                    sink.put(&prefix)?;
                    left = row_len;
                }
                let (own, rest) = bytes.split_at(left.min(bytes.len()));
                sink.put(own)?;
                (bytes, left) = (rest, left - own.len());
            }
            Ok(())
        })?)
    }))
}
