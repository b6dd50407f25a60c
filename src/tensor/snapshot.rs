//! Tensors and frames as text for snapshot tests. The form is stable across releases.

use std::fmt::Write;

use super::elements::{Payload, RawElement};
use super::{Frame, ShownElement, Tensor};
use crate::base::{Limits, Quoted, Result};

/// Up to this many elements, all are shown.
const MAX_WHOLE_ELEMENTS: usize = 256;
/// A larger tensor shows this many at each end of an axis, or of its rows.
const EDGE: usize = 3;
const BYTES_A_LINE: usize = 16;
const MAX_WHOLE_BYTES: usize = 1024;

/// 64-bit FNV-1a.
struct Checksum(u64);

impl Checksum {
    const fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0 = bytes
            .iter()
            .fold(self.0, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3));
    }
}

/// `0..len`, or else its two ends with `None` between them.
fn shown(len: usize, is_cut: bool, edge: usize) -> impl Iterator<Item = Option<usize>> {
    let gap = if is_cut && len > 2 * edge { edge..len - edge } else { len..len };
    (0..gap.start)
        .map(Some)
        .chain((!gap.is_empty()).then_some(None))
        .chain((gap.end..len).map(Some))
}

impl Tensor<'_> {
    /// The tensor as text for a snapshot test, such as `insta::assert_snapshot!`.
    ///
    /// It is the same for any layout. A large tensor shows only its corners, and a checksum tells of
    /// a change to any bit of any element.
    ///
    /// ```
    /// let tensor = tensorwire::Tensor::from_vec(&[2, 2], vec![1u8, 2, 3, 4])?.with_name("x");
    /// insta::assert_snapshot!(tensor.snapshot(), @r#"
    /// "x": u8 [2, 2]
    /// [0, :] 1, 2
    /// [1, :] 3, 4
    /// checksum be7a5e775165785d
    /// "#);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    pub fn snapshot(&self) -> String {
        let name = self.name().map(|name| format!("{}: ", Quoted(name))).unwrap_or_default();
        let axes = match self.entry.has_dim_names() {
            true => format!(" {}", self.entry.shown_dim_names()),
            false => String::new(),
        };
        let mut text = format!("{name}{} {:?}{axes}\n", self.dtype(), self.shape());
        self.metadata()
            .iter()
            .for_each(|(key, value)| _ = writeln!(text, "{} = {}", Quoted(key), Quoted(value)));
        let (row_len, is_cut) =
            (self.shape().last().copied().unwrap_or(1), self.len() > MAX_WHOLE_ELEMENTS);
        for row in shown(self.len() / row_len.max(1), is_cut, EDGE) {
            let Some(first) = row.map(|row| row * row_len) else {
                text += "…\n";
                continue;
            };
            let outer =
                self.layout().index_of(first).into_iter().take(self.rank().saturating_sub(1));
            let label = if self.rank() > 1 {
                format!("[{}:] ", outer.map(|at| format!("{at}, ")).collect::<String>())
            } else {
                String::new()
            };
            let element = |at: usize| {
                self.elements_from(first + at)
                    .next()
                    .map(|element| ShownElement { dtype: self.dtype(), element }.to_string())
            };
            let elements: Vec<String> = shown(row_len, is_cut, EDGE)
                .map(|at| at.and_then(element).unwrap_or("…".into()))
                .collect();
            let _ = writeln!(text, "{label}{}", elements.join(", "));
        }
        format!("{text}checksum {:016x}\n", self.checksum())
    }

    pub(super) fn checksum(&self) -> u64 {
        let mut checksum = Checksum::new();
        // Zero strides can make a few bytes stand for more elements than anyone would wait for.
        if let Payload::Fixed(storage) = self.payload()
            && Limits::new()
                .check_expansion(self.layout().span(), self.layout().byte_len())
                .is_err()
        {
            checksum.add(storage.bytes());
            return checksum.0;
        }
        for element in self.elements_from(0) {
            if self.dtype().width().is_none() {
                [element.tag, element.data]
                    .iter()
                    .for_each(|part| checksum.add(&(part.len() as u64).to_le_bytes()));
            }
            [element.tag, element.data].iter().for_each(|part| checksum.add(part));
        }
        checksum.0
    }

    /// The elements from this row-major position on, which is 0 or one that the tensor has.
    pub(crate) fn elements_from(
        &self,
        position: usize,
    ) -> Box<dyn Iterator<Item = RawElement<'_>> + '_> {
        let width = self.layout().width();
        match self.payload() {
            _ if self.is_empty() => Box::new(std::iter::empty()),
            Payload::Variable(elements) => {
                Box::new(elements.iter_from(position, &mut Default::default()))
            }
            Payload::Fixed(storage) => {
                let offsets =
                    crate::kernels::gather::Offsets::from_position(self.layout(), position);
                Box::new(
                    offsets.map(move |at| RawElement::untagged(&storage.bytes()[at..at + width])),
                )
            }
        }
    }
}

impl Frame<'_> {
    /// The encoded bytes as a hex dump for a snapshot test, with the warnings. A long frame shows
    /// only its two ends, and a checksum of it all.
    ///
    /// # Errors
    ///
    /// Those of [`to_vec`](Self::to_vec).
    pub fn snapshot(&self) -> Result<String> {
        let (bytes, mut checksum) = (self.to_vec()?, Checksum::new());
        checksum.add(&bytes);
        let mut text = format!("{} bytes, checksum {:016x}\n", bytes.len(), checksum.0);
        self.warnings().iter().for_each(|warning| _ = writeln!(text, "warning: {warning}"));
        for line in
            shown(bytes.len().div_ceil(BYTES_A_LINE), bytes.len() > MAX_WHOLE_BYTES, 4 * EDGE)
        {
            let Some(start) = line.map(|line| line * BYTES_A_LINE) else {
                text += "…\n";
                continue;
            };
            let line = &bytes[start..bytes.len().min(start + BYTES_A_LINE)];
            let hex: String = line.iter().map(|byte| format!("{byte:02x} ")).collect();
            let letters: String = line
                .iter()
                .map(|byte| if byte.is_ascii_graphic() { char::from(*byte) } else { '.' })
                .collect();
            let _ = writeln!(text, "{start:06x}  {hex:48} {letters}");
        }
        Ok(text)
    }
}
