//! The values that packed numbers stand for, as xarray computes them.

use std::sync::Arc;

use super::marks::Marks;
use super::{BLOCK_BYTES, Chunked, Cursor, LazyTensor, Source, filling};
use crate::base::{Layout, MemoryOrder, Result, error, resize};
use crate::dtype::DType;
use crate::kernels::cast::Cast;
use crate::kernels::number::{CastMode, Number, Real};
use crate::tensor::meaning::{PACKING_KEYS, RANGE_KEYS, as_list, parse_numbers, spell};
use crate::tensor::{Entry, Outgoing, ShownElement};

impl LazyTensor<'_> {
    /// Applies the scale, the offset and the marks of missing values, whose keys are then gone.
    pub(crate) fn unpacked(self) -> Result<Self> {
        let meaning = self.entry().meaning();
        if PACKING_KEYS.iter().all(|key| !self.metadata().contains_key(*key)) {
            return Ok(self);
        }
        let (scale, offset, marks) = (meaning.scale()?, meaning.offset()?, meaning.marks()?);
        let (stored, is_scaled) =
            (meaning.other_sign().unwrap_or(self.dtype()), scale.or(offset).is_some());
        // A missing element becomes NaN, so integers with marks become floats that hold them.
        let dtype = match stored.width() {
            _ if is_scaled => DType::F64,
            _ if !stored.is_real() => return Ok(self),
            _ if marks.is_empty() => stored,
            _ if stored.is_float() && nan_of(stored).is_some() => stored,
            Some(..=2) => DType::F32,
            _ => DType::F64,
        };
        let mut entry = self.entry().with_elements(dtype, self.shape())?;
        entry.change_metadata(PACKING_KEYS.map(|key| (key, None)));
        if is_scaled || stored != self.dtype() {
            unpack_ranges(
                &mut entry,
                [self.dtype(), stored],
                scale.unwrap_or(1.0),
                offset.unwrap_or(0.0),
            );
        }
        if dtype == self.dtype() && !is_scaled && marks.is_empty() {
            return Ok(self.viewed(Entry { layout: self.layout().clone(), ..entry }, 0));
        }
        // A scale rounds anyway, but a mere mask must not change a large integer.
        let mode = if is_scaled { CastMode::Round } else { CastMode::Exact };
        let cast = Cast::new(stored, dtype, mode).ok_or_else(|| {
            error!(Unsupported, "a scale or an offset can't be applied to {stored}")
        })?;
        let pairs = marks.into_iter().map(|mark| (mark, nan_of(dtype).unwrap_or(0))).collect();
        let marks = Marks::new([stored, dtype], pairs, Vec::new());
        let rule = Arc::new(Rule { stored, dtype, cast, scale, offset, marks });
        Ok(self.derived(entry, Unpacked { from: self.clone(), rule }))
    }
}

/// Unpacks the valid range as the values are. netCDF's readers hide whatever lies outside it.
fn unpack_ranges(entry: &mut Entry, [stored, meant]: [DType; 2], scale: f64, offset: f64) {
    let of_other_sign = |number: Number| {
        let bits = Real::of(stored).filter(|_| stored != meant)?.cast(number, CastMode::Exact)?;
        Some(Real::of(meant)?.value(bits))
    };
    // Each key's new text, and whether its numbers were packed.
    let [range, least, most] = RANGE_KEYS.map(|key| {
        let text = entry.metadata().get(key)?;
        // Floats beside stored integers are unpacked already.
        let is_packed = |all: &Vec<Number>| {
            stored.is_float() || all.iter().all(|number| matches!(number, Number::Integer(_)))
        };
        let Some(packed) = parse_numbers(text).filter(is_packed) else {
            return Some((text.clone(), false));
        };
        let packed = packed.into_iter().map(|number| of_other_sign(number).unwrap_or(number));
        let mut values = Vec::from_iter(packed.map(|number| number.as_f64() * scale + offset));
        values.sort_by(f64::total_cmp);
        Some((as_list(values.into_iter().map(Number::Float).map(spell))?, true))
    });
    // A negative scale makes the minimum the maximum.
    let is_turned =
        scale < 0.0 && [&least, &most].into_iter().flatten().all(|(_, was_packed)| *was_packed);
    let texts = if is_turned { [range, most, least] } else { [range, least, most] };
    entry.change_metadata(RANGE_KEYS.into_iter().zip(texts.map(|own| own.map(|(text, _)| text))));
}

fn nan_of(dtype: DType) -> Option<u64> {
    Real::of(dtype)?.cast(Number::Float(f64::NAN), CastMode::Exact)
}

struct Rule {
    stored: DType,
    dtype: DType,
    cast: Cast,
    scale: Option<f64>,
    offset: Option<f64>,
    marks: Option<Marks>,
}

impl Rule {
    fn apply(&self, elements: &[u8], out: &mut [u8], spare: &mut Vec<u8>) -> Result<()> {
        let values =
            self.marks.as_ref().map_or(Ok(elements), |marks| marks.hide(elements, spare))?;
        self.cast.run_once(values, out).map_err(|at| {
            let value = ShownElement::fixed(
                self.stored,
                &values[at * self.cast.widths[0]..][..self.cast.widths[0]],
            );
            error!(
                WouldLoseData,
                "only floats can be missing, and {} has no value {value}", self.dtype
            )
        })?;
        if self.scale.or(self.offset).is_some() {
            // Adding -0.0 changes no number, not even a zero's sign.
            let (scale, offset) = (self.scale.unwrap_or(1.0), self.offset.unwrap_or(-0.0));
            for element in out.as_chunks_mut().0 {
                *element = (f64::from_le_bytes(*element) * scale + offset).to_le_bytes();
            }
        }
        if let Some(marks) = &self.marks {
            marks.restore(elements, out);
        }
        Ok(())
    }
}

struct Unpacked<'a> {
    from: LazyTensor<'a>,
    rule: Arc<Rule>,
}

impl Source for Unpacked<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut input, mut spare, [from, to]) =
            (self.from.cursor()?, Vec::new(), self.rule.cast.widths);
        Ok(filling(to, move |wanted, out| {
            let block = input.block(wanted.clone())?;
            let len = block.len().min(BLOCK_BYTES / to);
            resize(out, len * to)?;
            self.rule.apply(&block.bytes()[..len * from], out, &mut spare).map(|()| wanted.start)
        }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        self.from.next_cut(position)
    }

    fn inputs(&self) -> &[LazyTensor<'_>] {
        std::slice::from_ref(&self.from)
    }

    fn chunked(&self) -> Option<&dyn Chunked> {
        (self.from.is_chunked() && self.from.memory_order() == MemoryOrder::RowMajor)
            .then_some(self)
    }

    fn place_bytes(&self) -> usize {
        self.from.place_bytes() + BLOCK_BYTES
    }
}

impl Chunked for Unpacked<'_> {
    /// The same view of the stored elements, which have another width.
    fn view(&self, origin: usize, layout: &Layout) -> Option<Arc<dyn Source>> {
        let [from, to] = self.rule.cast.widths;
        let strides =
            layout.strides().into_iter().map(|stride| stride / to as isize * from as isize);
        let stored =
            Layout::row_major(layout.shape().into(), from).ok()?.with_strides(strides).ok()?;
        let entry = Entry { dtype: self.from.dtype(), layout: stored, labels: None };
        let from: LazyTensor<'static> =
            self.from.box_of_chunks(&entry, self.from.start + origin / to * from)?;
        Some(Arc::new(Unpacked { from, rule: Arc::clone(&self.rule) }))
    }

    fn check_size(&self) -> Result<()> {
        self.from.check_size()
    }
}
