//! Equality, and how two tensors differ.

use std::collections::BTreeMap;
use std::fmt;

use super::mismatch::{Found, mismatch};
use crate::base::{Quoted, Result, error};
use crate::dtype::DType;
use crate::kernels::gather::Strided;
use crate::kernels::measure::Mismatch;
use crate::lazy::LazyTensor;
use crate::tensor::elements::Payload;
use crate::tensor::meaning::{MEANING_KEYS, shown_value};
use crate::tensor::{Entry, Outgoing, ShownElement, Tensor};

const BYTES_A_BLOCK: usize = 4 << 20;

/// What counts as a difference. By default it is any in dtype, shape, dimension names or bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct DiffOptions {
    tolerance: Option<[f64; 2]>,
    ignore_dim_names: bool,
    compare_metadata: bool,
    pub(super) all: bool,
}

impl DiffOptions {
    /// The default options.
    pub const fn new() -> Self {
        Self { tolerance: None, ignore_dim_names: false, compare_metadata: false, all: false }
    }

    /// Takes numbers as equal if `|a - b| <= atol + rtol * |b|`, or both are NaN or the same
    /// infinity. Real dtypes may then differ, and so may complex ones.
    pub const fn tolerance(self, atol: f64, rtol: f64) -> Self {
        Self { tolerance: Some([atol, rtol]), ..self }
    }

    /// Doesn't compare dimension names.
    pub const fn ignore_dim_names(self, ignore_dim_names: bool) -> Self {
        Self { ignore_dim_names, ..self }
    }

    /// Compares all the metadata of the tensors and of their files. By default only what the numbers mean is compared, such
    /// as `scale_factor` and `units`, and only if both formats have a place for that.
    pub const fn compare_metadata(self, compare_metadata: bool) -> Self {
        Self { compare_metadata, ..self }
    }

    /// Goes on after the first difference, to count the elements that differ.
    pub const fn all(self, all: bool) -> Self {
        Self { all, ..self }
    }
}

/// The first way in which two tensors differ. It displays as one line with both values.
#[derive(Clone, Debug)]
pub struct Difference {
    pub(super) name: Option<String>,
    element: Option<Vec<usize>>,
    pub(super) description: String,
    pub(super) positions: [Option<usize>; 2],
    count: Option<u64>,
    errors: Option<Errors>,
}

/// What is measured of numbers that differ.
#[derive(Clone, Debug)]
struct Errors {
    not_finite: u64,
    largest: Option<(f64, Vec<usize>)>,
    relative: f64,
}

impl Difference {
    /// The tensor's name, if it has one on either side.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The index of the first element that differs, unless the dtypes, shapes or dimension names do.
    pub fn cell(&self) -> Option<&[usize]> {
        self.element.as_deref()
    }

    /// Where [`diff_all`](super::diff_all) found the tensor on each side, if it did.
    pub fn positions(&self) -> [Option<usize>; 2] {
        self.positions
    }

    /// The number of elements that differ, if [all](DiffOptions::all) were compared.
    pub fn count(&self) -> Option<u64> {
        self.count
    }

    /// How many of those have a NaN or an infinity on a side, if they are numbers. The errors leave them out.
    pub fn not_finite(&self) -> Option<u64> {
        Some(self.errors.as_ref()?.not_finite)
    }

    /// The largest distance among the others, if there are any.
    pub fn max_error(&self) -> Option<f64> {
        Some(self.errors.as_ref()?.largest.as_ref()?.0)
    }

    /// The index of the first element that has that distance.
    pub fn max_at(&self) -> Option<&[usize]> {
        Some(&self.errors.as_ref()?.largest.as_ref()?.1)
    }

    /// ‖B − A‖ / ‖A‖, over all the elements that are finite on both sides. It is infinite if only A is all zeros.
    pub fn relative_error(&self) -> Option<f64> {
        Some(self.errors.as_ref()?.relative)
    }

    pub(super) fn described(description: String) -> Self {
        let (name, element, positions, count, errors) = Default::default();
        Self { name, element, description, positions, count, errors }
    }

    /// Adds what a comparison of all the tensor's elements has found.
    fn add_counts(&mut self, tensor: &LazyTensor<'_>, mismatch: Mismatch) {
        let Mismatch { count, not_finite, largest, norms, .. } = mismatch;
        let by = match (largest, not_finite) {
            (None, 0) => String::new(),
            (None, _) => ", by a NaN or an infinity".into(),
            (Some((most, _)), 0) => format!(", by at most {most:.3e}"),
            (Some((most, _)), _) => {
                format!(
                    ", {not_finite} by a NaN or an infinity, and the others by at most {most:.3e}"
                )
            }
        };
        self.description += &format!("; {count} of {} elements differ{by}", tensor.len());
        self.count = Some(count);
        self.errors = tensor.dtype().width().map(|_| Errors {
            not_finite,
            largest: largest.map(|(most, at)| (most, tensor.layout().index_of(at))),
            relative: norms[1].over(norms[0]),
        });
    }

    fn of_entries(a: &Entry, b: &Entry, options: &DiffOptions) -> Option<Self> {
        let are_both = |is: fn(DType) -> bool| is(a.dtype) && is(b.dtype);
        let may_differ = options.tolerance.is_some()
            && (are_both(DType::is_real) || are_both(DType::is_complex));
        let description = if a.dtype != b.dtype && !may_differ {
            format!("dtype: {} and {}", a.dtype, b.dtype)
        } else if a.shape() != b.shape() {
            format!("shape: {:?} and {:?}", a.shape(), b.shape())
        } else if !options.ignore_dim_names && !a.dim_names().eq(b.dim_names()) {
            format!("dimension names: {} and {}", a.shown_dim_names(), b.shown_dim_names())
        } else {
            return None;
        };
        Some(Self::described(description))
    }

    fn of_metadata(a: &LazyTensor<'_>, b: &LazyTensor<'_>, options: &DiffOptions) -> Option<Self> {
        let has_no_place = |tensor: &LazyTensor<'_>| {
            tensor.origin().is_some_and(|origin| origin.lacks_metadata)
                && tensor.entry().meaning().is_empty()
        };
        let of_meaning = a.entry().meaning().difference(b.entry().meaning()).map(|(_, text)| text);
        if !options.compare_metadata {
            let can_be_compared = !has_no_place(a) && !has_no_place(b);
            return of_meaning.filter(|_| can_be_compared).map(Self::described);
        }
        let has_own = |key: &str| [a, b].iter().any(|tensor| tensor.metadata().contains_key(key));
        // A file's metadata is on each tensor in some formats.
        let [a, b] =
            [(a.origin(), a.metadata()), (b.origin(), b.metadata())].map(|(origin, own)| {
                let of_file = origin.and_then(|origin| origin.file_metadata.as_deref());
                BTreeMap::from_iter(of_file.into_iter().flatten().chain(own))
            });
        let of_others = || {
            let key = a.keys().chain(b.keys()).find(|key| {
                a.get(*key) != b.get(*key)
                    && !(MEANING_KEYS.contains(&key.as_str()) && has_own(key))
            })?;
            let [a, b] = [&a, &b].map(|all| shown_value(all.get(key).copied()));
            Some(format!("metadata {}: {a} and {b}", Quoted(key)))
        };
        of_meaning.or_else(of_others).map(Self::described)
    }

    fn of_elements(index: Vec<usize>, left: ShownElement<'_>, right: ShownElement<'_>) -> Self {
        let (a, b, left, right) =
            (left.to_string(), right.to_string(), left.element, right.element);
        let mut description = format!("element {index:?}: {a} and {b}");
        // Two NaNs, or two long elements, may look the same.
        if a == b {
            let at = left.data.iter().zip(right.data).take_while(|(a, b)| a == b).count();
            let [a, b] = [left, right].map(|element| {
                element.data.get(at).map_or("the end".into(), |byte| format!("{byte:#04x}"))
            });
            description += &format!(", whose byte {at} is {a} and {b}");
        }
        Self { element: Some(index), ..Self::described(description) }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl Tensor<'_> {
    /// The first difference in dtype, shape, dimension names or elements; `None` if they are equal.
    ///
    /// ```
    /// use tensorwire::{CastMode, DType, DiffOptions, Tensor};
    ///
    /// let weights = Tensor::from_vec(&[2], vec![0.1f32, 0.2])?;
    /// let halved = weights.cast_with(DType::BF16, CastMode::Round)?;
    /// assert!(halved.diff_with(&weights, &DiffOptions::new().tolerance(0.0, 0.004))?.is_none());
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a tolerance that is negative or
    /// not finite; [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn diff_with(
        &self,
        other: &Tensor<'_>,
        options: &DiffOptions,
    ) -> Result<Option<Difference>> {
        self.lazy().diff_with(&other.lazy(), options)
    }

    /// The tensors have one dtype and one shape.
    fn has_same_elements(&self, other: &Tensor<'_>) -> bool {
        match (self.payload(), other.payload()) {
            (Payload::Variable(left), Payload::Variable(right)) => left.iter().eq(right.iter()),
            (Payload::Fixed(left), Payload::Fixed(right)) => {
                let mut left = Strided::new(left.bytes(), self.layout());
                let mut right = Strided::new(right.bytes(), other.layout());
                left.drop_repeats_shared_with(&mut right);
                let (mut left_scratch, mut right_scratch) = (Vec::new(), Vec::new());
                let mut blocks = left.blocks(BYTES_A_BLOCK).zip(right.blocks(BYTES_A_BLOCK));
                blocks
                    .all(|(a, b)| a.row_major(&mut left_scratch) == b.row_major(&mut right_scratch))
            }
            _ => false,
        }
    }
}

impl LazyTensor<'_> {
    /// As [`Tensor::diff_with`], in bounded memory.
    ///
    /// # Errors
    ///
    /// The same as there, and those of [`load`](Self::load).
    pub fn diff_with(
        &self,
        other: &LazyTensor<'_>,
        options: &DiffOptions,
    ) -> Result<Option<Difference>> {
        let mut tolerances = options.tolerance.into_iter().flatten();
        if let Some(wrong) = tolerances.find(|part| !(0.0..f64::INFINITY).contains(part)) {
            return Err(error!(
                InvalidArgument,
                "a tolerance must be finite and not negative, unlike {wrong}"
            ));
        }
        let named = |difference| {
            Some(Difference { name: self.name().or(other.name()).map(Into::into), ..difference })
        };
        if let Some(difference) = Difference::of_entries(self.entry(), other.entry(), options)
            .or_else(|| Difference::of_metadata(self, other, options))
        {
            return Ok(named(difference));
        }
        let Found { mismatch, elements } = mismatch(self, other, options.tolerance, options.all)?;
        let Some((position, [a, b])) = mismatch.first.zip(elements) else { return Ok(None) };
        let (a, b) = (a.shown(self.dtype()), b.shown(other.dtype()));
        let mut difference = Difference::of_elements(self.layout().index_of(position), a, b);
        if options.all {
            difference.add_counts(self, mismatch);
        }
        Ok(named(difference))
    }
}

impl<'b> PartialEq<Tensor<'b>> for Tensor<'_> {
    fn eq(&self, other: &Tensor<'b>) -> bool {
        Difference::of_entries(self.entry(), other.entry(), &DiffOptions::new()).is_none()
            && self.has_same_elements(other)
    }
}

impl Eq for Tensor<'_> {}
