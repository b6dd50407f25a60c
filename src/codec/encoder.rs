//! Tensors into any format, one by one: the loss checks, the place of a file's metadata, and the
//! wait of a format whose header comes first.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Count, Frames, KeptRest, Output, Spec};
use crate::base::{EncodeOptions, Expansion, Remedy, Result, WarningKind, error, push};
use crate::lazy::{LazyTensor, MAX_LOOSE_TENSORS};
use crate::tensor::meaning::MEANING_KEYS;
use crate::tensor::{Frame, Metadata, Outgoing, Tensor, metadata_bytes, metadata_of};

/// What a header may take without counting as an expansion.
const ORDINARY_HEADER_BYTES: usize = 4096;
/// About what a tensor and its entry in a header take in memory, besides its name.
const HELD_TENSOR_BYTES: usize = 384;

pub(crate) fn encode_to_frame<'a>(
    spec: &'static Spec,
    tensors: &[Tensor<'a>],
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    encode_lazy_to_frame(spec, tensors.iter().cloned().map(LazyTensor::from), options)
}

pub(crate) fn encode_lazy_to_frame<'a>(
    spec: &'static Spec,
    mut tensors: impl Iterator<Item = LazyTensor<'a>>,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let _entered = options.resources.enter();
    let (mut encoder, mut out) = (Encoder::new(spec, options)?, Output::to_frame());
    tensors.try_for_each(|tensor| encoder.write(tensor, &mut out))?;
    encoder.finish(&mut out)?;
    Ok(out.into_frame())
}

pub(crate) struct Encoder<'a> {
    spec: &'static Spec,
    options: EncodeOptions,
    /// The tensors that wait for the header: each by itself, or else as the frames of one column.
    held: Vec<LazyTensor<'a>>,
    frames: Option<Frames<'a>>,
    /// About the memory that the held tensors take, once the format has made their header.
    held_bytes: usize,
    count: usize,
    /// The input files' own metadata. It is merged over all of them, unless it goes onto each tensor.
    inherited: Option<Arc<Metadata>>,
    /// The keys on which the input files disagree.
    disputed: BTreeSet<String>,
    /// The inherited keys that say what the numbers mean. They stay with the tensors, and are not the output file's.
    moved_to_tensors: BTreeSet<String>,
    /// The metadata of the file from which the tensors come now.
    last_inherited: Option<Arc<Metadata>>,
    /// The last tensor's metadata, as it came and as it was written. Many may share one map.
    last_metadata: Option<[Option<Arc<Metadata>>; 2]>,
    expansion: Expansion,
    pub rests: Vec<KeptRest>,
}

impl<'a> Encoder<'a> {
    pub fn new(spec: &'static Spec, options: &EncodeOptions) -> Result<Self> {
        spec.check_options(options)?;
        let (held, count, inherited, disputed, last_inherited, last_metadata) = Default::default();
        let (expansion, options) = (Expansion::new(options.limits), options.clone());
        Ok(Self {
            spec,
            options,
            held,
            frames: None,
            held_bytes: 0,
            count,
            inherited,
            disputed,
            moved_to_tensors: BTreeSet::new(),
            last_inherited,
            last_metadata,
            expansion,
            rests: Vec::new(),
        })
    }

    /// Whether tensors wait for [`finish`](Self::finish).
    pub fn holds_tensors(&self) -> bool {
        self.spec.holds.tensors != Count::OneAfterAnother
    }

    /// Takes the metadata of the file from which the next tensors come.
    pub fn inherit(&mut self, metadata: Option<&Arc<Metadata>>) {
        if is_same(metadata, self.last_inherited.as_ref()) {
            return;
        }
        (self.last_inherited, self.last_metadata) = (metadata.cloned(), None);
        match (&mut self.inherited, metadata) {
            _ if !self.spec.holds.file_metadata => self.inherited = metadata.cloned(),
            (None, _) => self.inherited = metadata.cloned(),
            (Some(all), Some(more)) => {
                for (key, value) in more.iter() {
                    if Arc::make_mut(all).entry(key.clone()).or_insert_with(|| value.clone())
                        != value
                    {
                        self.disputed.insert(key.clone());
                    }
                }
            }
            (Some(_), None) => {}
        }
    }

    /// A refusal changes nothing, so that the next tensor can be written.
    pub fn write(&mut self, tensor: LazyTensor<'a>, out: &mut Output<'_, 'a>) -> Result<()> {
        self.write_or_keep(tensor, out, Ok)
    }

    /// As [`write`](Self::write), for a tensor that borrows. If it must wait for the header, `keep` makes it last.
    pub fn write_or_keep<'t>(
        &mut self,
        mut tensor: LazyTensor<'t>,
        out: &mut Output<'_, 't>,
        keep: impl FnOnce(LazyTensor<'t>) -> Result<LazyTensor<'a>>,
    ) -> Result<()> {
        let index = self.count;
        if self.spec.holds.tensors == Count::One && index > 0 {
            let error =
                error!(WouldLoseData, "{} holds one tensor, and this is a second", self.spec.name);
            return Err(tensor.locate_as(index, error.with_remedy(Remedy::Select)));
        }
        let layout = tensor.layout();
        let bounded = self.options.limits.check_expansion(layout.span(), layout.byte_len());
        let placed = bounded
            .and_then(|()| tensor.check_size())
            .and_then(|()| self.place_metadata(&mut tensor));
        let accepted = placed.and_then(|()| self.spec.accept(tensor.entry(), &mut out.warnings));
        accepted.map_err(|error| tensor.locate_as(index, error))?;
        // A table takes its columns in turns, and announces each batch by itself.
        if self.spec.tables.is_none() {
            tensor.will_read();
        }
        if self.holds_tensors() {
            self.hold(keep(tensor)?, out.is_frame())?;
        } else {
            let written = (self.spec.write)(std::slice::from_ref(&tensor), &self.options, out);
            written.map_err(|error| tensor.locate_refusal(index, error))?;
        }
        self.count += 1;
        Ok(())
    }

    /// Keeps a tensor until the header is written. Many small ones of a table are kept as the frames of one column, to
    /// save memory. With `is_in_memory`, the caller has all the tensors at once anyway, so neither that nor a limit applies.
    fn hold(&mut self, tensor: LazyTensor<'a>, is_in_memory: bool) -> Result<()> {
        if let Some(frames) = self.frames.as_mut().filter(|frames| frames.fits(&tensor)) {
            return frames.push(tensor);
        }
        let frames = self.frames.as_ref().map_or(0, |frames| frames.shapes.count());
        let bytes = frames
            .saturating_add(1)
            .saturating_mul(HELD_TENSOR_BYTES + tensor.name().map_or(0, str::len));
        if !is_in_memory {
            self.options.limits.check_tensor_list(self.held_bytes.saturating_add(bytes))?;
        }
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        if let Some(frames) = self.frames.take() {
            self.held = frames.into_tensors()?;
        }
        push(&mut self.held, tensor)?;
        if self.held.len() == MAX_LOOSE_TENSORS && self.spec.tables.is_some() && !is_in_memory {
            self.frames = Frames::of(&self.held, &self.options)?;
            if self.frames.is_some() {
                self.held.clear();
            }
        }
        Ok(())
    }

    /// Writes the held tensors as a part of a log, which more can follow.
    pub fn end_message(&mut self, out: &mut Output<'_, 'a>) -> Result<()> {
        self.held_bytes = 0;
        (self.spec.write)(&std::mem::take(&mut self.held), &self.options, out)
    }

    pub fn finish(mut self, out: &mut Output<'_, 'a>) -> Result<()> {
        if self.spec.holds.tensors == Count::One && self.count == 0 {
            return Err(error!(
                InvalidArgument,
                "{} holds one tensor, and there is none", self.spec.name
            ));
        }
        if self.spec.holds.file_metadata {
            self.options.metadata = self.file_metadata(out);
        } else if self.count == 0 {
            let inherited = self.inherited.iter().flat_map(|metadata| metadata.keys());
            out.warnings.add_about(
                WarningKind::MetadataLeftOut,
                inherited.chain(self.options.metadata.keys()),
            );
        }
        if !self.holds_tensors() {
            return Ok(());
        }
        if let Some((frames, tables)) = self.frames.zip(self.spec.tables.as_ref()) {
            return (tables.write_frames)(frames, &self.options, out);
        }
        out.rests = self.rests;
        (self.spec.write)(&self.held, &self.options, out).map_err(|error| {
            match self.held.as_slice() {
                [only] if self.spec.holds.tensors == Count::One => only.locate_refusal(0, error),
                _ => error,
            }
        })
    }

    fn file_metadata(&mut self, out: &mut Output<'_, 'a>) -> Metadata {
        let mut metadata = self.inherited.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        self.disputed.retain(|key| {
            !self.options.metadata.contains_key(key) && !self.moved_to_tensors.contains(key)
        });
        metadata
            .retain(|key, _| !self.disputed.contains(key) && !self.moved_to_tensors.contains(key));
        out.warnings.add_about(WarningKind::MetadataLeftOut, &self.disputed);
        metadata.append(&mut self.options.metadata);
        metadata
    }

    /// A file's metadata stays the file's if the target has such, and else goes onto each tensor.
    fn place_metadata(&mut self, tensor: &mut LazyTensor<'_>) -> Result<()> {
        let (holds, came) = (&self.spec.holds, tensor.entry().shared_metadata().cloned());
        if holds.file_metadata {
            let is_files =
                tensor.entry().labels.as_ref().is_some_and(|labels| labels.is_files_metadata);
            // If the caller has passed on only tensors, each keeps its file's metadata, where the format lets it.
            if is_files
                && came.is_some()
                && (!holds.tensor_metadata || is_same(came.as_ref(), self.last_inherited.as_ref()))
            {
                self.inherit(came.as_ref());
                // What the numbers mean stays with the tensor, where readers look for it.
                let meaning =
                    MEANING_KEYS.iter().filter_map(|key| tensor.metadata().get_key_value(*key));
                let own = metadata_of(meaning);
                self.moved_to_tensors.extend(own.iter().flat_map(|own| own.keys().cloned()));
                tensor
                    .entry_mut()
                    .relabel(|labels| (labels.metadata, labels.is_files_metadata) = (own, false));
            }
            return Ok(());
        }
        let placed = match &self.last_metadata {
            Some([last, placed]) if is_same(came.as_ref(), last.as_ref()) => {
                // Where metadata is left out, the first tensor has warned of that.
                let placed = placed.clone().filter(|_| holds.tensor_metadata);
                self.expansion
                    .add(ORDINARY_HEADER_BYTES, placed.as_deref().map_or(0, metadata_bytes))?;
                placed
            }
            _ => self.with_files_metadata(came.as_ref()),
        };
        if !is_same(came.as_ref(), placed.as_ref()) {
            tensor.entry_mut().relabel(|labels| labels.metadata.clone_from(&placed));
        }
        self.last_metadata = Some([came, placed]);
        Ok(())
    }

    fn with_files_metadata(&self, own: Option<&Arc<Metadata>>) -> Option<Arc<Metadata>> {
        let inherited = self.inherited.as_ref().filter(|inherited| !is_same(Some(inherited), own));
        if inherited.is_none() && self.options.metadata.is_empty() {
            return own.cloned();
        }
        let layers =
            inherited.into_iter().chain(own).map(Arc::as_ref).chain([&self.options.metadata]);
        Some(Arc::new(layers.flat_map(Metadata::clone).collect()))
    }
}

fn is_same(a: Option<&Arc<Metadata>>, b: Option<&Arc<Metadata>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}
