//! Tensors and elements as short text.

use std::fmt::{self, Display};

use bytemuck::pod_read_unaligned;
use num_complex::Complex;

use super::{Entry, Tensor};
use crate::base::Quoted;
use crate::dtype::{DType, Kind};
use crate::kernels::number::{Number, Real};
use crate::tensor::elements::RawElement;

pub(crate) const PREVIEW_ELEMENTS: usize = 6;
const PREVIEW_BYTES: usize = 16;

pub(crate) struct ShownElement<'c> {
    pub dtype: DType,
    pub element: RawElement<'c>,
}

impl<'c> ShownElement<'c> {
    pub fn fixed(dtype: DType, data: &'c [u8]) -> Self {
        Self { dtype, element: RawElement { tag: &[], data } }
    }
}

impl Display for ShownElement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RawElement { tag, data } = self.element;
        match self.dtype.kind() {
            Kind::Bool => write!(f, "{}", data != [0]),
            Kind::Signed | Kind::Unsigned | Kind::Float => match Real::of(self.dtype)
                .map(|real| real.read(data))
            {
                Some(Number::Integer(value)) => write!(f, "{value}"),
                Some(Number::Float(value)) if self.dtype == DType::F64 => write!(f, "{value:?}"),
                Some(Number::Float(value)) => write!(f, "{:?}", value as f32),
                None => Err(fmt::Error),
            },
            Kind::Complex if self.dtype == DType::Complex64 => {
                show_complex::<f32>(pod_read_unaligned(data), f)
            }
            Kind::Complex => show_complex::<f64>(pod_read_unaligned(data), f),
            Kind::String => Quoted(&String::from_utf8_lossy(data)).fmt(f),
            Kind::Binary => {
                let shown = data.get(..PREVIEW_BYTES).unwrap_or(data);
                let more = if shown.len() < data.len() { "…" } else { "" };
                write!(f, "b\"{}\"{more}", shown.escape_ascii())
            }
            Kind::Media => {
                write!(f, "<{}, {} bytes>", Quoted(&String::from_utf8_lossy(tag)), data.len())
            }
        }
    }
}

fn show_complex<T: fmt::Debug>(value: Complex<T>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let imaginary = format!("{:?}", value.im);
    write!(f, "{:?}{}{imaginary}i", value.re, if imaginary.starts_with('-') { "" } else { "+" })
}

impl Tensor<'_> {
    /// The first few elements in row-major order, as one short line that is safe to print.
    ///
    /// ```
    /// use tensorwire::{Tensor, ndarray::Array};
    ///
    /// let tensor = Tensor::try_from(Array::from_iter(0..1000))?;
    /// assert_eq!(tensor.preview(), "[0, 1, 2, 3, 4, 5, …]");
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    pub fn preview(&self) -> String {
        let dtype = self.dtype();
        let shown = self
            .elements_from(0)
            .take(PREVIEW_ELEMENTS)
            .map(|element| ShownElement { dtype, element }.to_string())
            .collect();
        preview_of(&self.entry, shown)
    }
}

/// `shown` are the first [`PREVIEW_ELEMENTS`].
pub(crate) fn preview_of(entry: &Entry, mut shown: Vec<String>) -> String {
    if entry.layout.element_count() > PREVIEW_ELEMENTS {
        shown.push("…".into());
    }
    if entry.rank() == 0 { shown.concat() } else { format!("[{}]", shown.join(", ")) }
}

impl Entry {
    /// The fields that every kind of tensor shows.
    pub fn debug_fields(&self, fields: &mut fmt::DebugStruct<'_, '_>) {
        if let Some(name) = self.name() {
            fields.field("name", &format_args!("{}", Quoted(name)));
        }
        fields.field("dtype", &format_args!("{}", self.dtype));
        fields.field("shape", &format_args!("{:?}", self.shape()));
        if self.has_dim_names() {
            fields.field("dim_names", &format_args!("{}", self.shown_dim_names()));
        }
    }
}

/// Where the first few elements don't tell all, a checksum follows, so that a snapshot sees any change.
impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tensor");
        self.entry.debug_fields(&mut fields);
        if !self.metadata().is_empty() {
            fields.field("metadata", self.metadata());
        }
        let preview = self.preview();
        fields.field("cells", &format_args!("{preview}"));
        if self.dtype().is_media() || preview.contains('…') || preview.contains("NaN") {
            fields.field("checksum", &format_args!("{:016x}", self.checksum()));
        }
        fields.finish_non_exhaustive()
    }
}
