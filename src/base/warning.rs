//! What a conversion that succeeded has to tell.

use std::fmt;

use super::{Quoted, Remedy, Spelling, spell};

/// Something about a successful conversion that its user may want to know. A tensor that is read never
/// loses an element, its shape, its dtype or a dimension name with only a warning, but for the dtype and
/// the shape of `raw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// The target has no place for a tensor's name.
    NameLeftOut,
    /// The target has no place for some of a tensor's metadata.
    MetadataLeftOut,
    /// The input has metadata that belongs to no tensor, such as an Arrow schema's.
    InputMetadataLeftOut,
    /// Nothing said which dialect compact media should have, so it has the fixed one.
    FixedMediaTagsAssumed,
    /// The dialect of the compact media that was written can't be told from its first element.
    MediaTagsAmbiguous,
    /// An ONNX string tensor was written with elements that are not UTF-8.
    NonUtf8Strings,
    /// The target needs distinct names, so tensors of one name are stored under made-up ones.
    NameRepeated,
    /// Something that is no tensor of ours was left out, as the options allow.
    UnsupportedLeftOut,
    /// A reserved key no longer fits its tensor, which another program has changed.
    StaleKeyIgnored,
    /// An Arrow stream has no end marker, so it may have been cut between two batches.
    EndMarkerMissing,
    /// An array was written with more axes than numpy can load.
    RankOverNumpy,
    /// A JSON input has no text, which is also what a failed export leaves.
    InputEmpty,
    /// A name would be an unsafe path in a zip, so other programs see the tensor under a safe one.
    NameMadeSafe,
    /// A file in an archive is no array.
    MemberLeftOut,
    /// JSON numbers have one NaN, so the sign and the payload of another are left out.
    NanBitsLeftOut,
    /// Rows that have a null were dropped, as the options ask. The subject says how many.
    RowsDropped,
    /// A column is read as the bytes or the text that store it, without its type, such as UUID.
    ColumnTypeLeftOut,
    /// A folder of files that are no tables has subfolders that may have more tensors.
    SubfolderLeftOut,
    /// A folder has files that are no part of the input that it stands for.
    FileLeftOut,
    /// A PyTorch file has values that are no tensors, such as the number of an epoch.
    ValueLeftOut,
    /// Raw bytes don't say what they hold. The subjects are the dtype and the shape to read them with.
    HeaderLeftOut,
    /// A pickled module has tensors that its state dict lacks, such as a buffer that isn't persistent.
    TensorLeftOut,
    /// A file has parts that belong to no tensor and that we don't know. Each subject describes one.
    PartLeftOut,
    /// A table has one row, since the tensors' first axes differ. The subject says how.
    OneRow,
    /// A checkpoint has objects that only their own code could load. A plain dict has their tensors, and the entries of a
    /// dict or a `Namespace`.
    ObjectLeftOut,
    /// A checkpoint had numpy arrays, which `torch.load` refuses by default, so they are PyTorch's tensors now.
    ArrayBecameTensor,
    /// Tensors that shared their elements were cast differently, so each now has its own.
    TieBroken,
    /// Nothing states the shapes of tensors that were saved in pieces. The subject says how many ranks were found.
    RanksAssumed,
    /// A model's `config.json` was copied, but these of its keys are no longer true of the weights.
    ConfigStale,
}

/// A [`WarningKind`], with the keys or the tensors that it is about. It displays as one line that is
/// safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    subjects: Vec<String>,
    has_more: bool,
}

const MAX_SUBJECTS: usize = 100;

impl Warning {
    /// What happened.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }

    /// The first hundred metadata keys or names that it happened to. For
    /// [`WarningKind::UnsupportedLeftOut`], each is a message with the reason.
    pub fn subjects(&self) -> &[String] {
        &self.subjects
    }

    /// The message, with the option that bears on it in a front end's own terms.
    #[doc(hidden)]
    pub fn spelled(&self, spelling: Spelling) -> String {
        let advice = match self.kind {
            WarningKind::FixedMediaTagsAssumed => spell(" ({media-tags prefixed})", spelling),
            WarningKind::MediaTagsAmbiguous => spell(" ({input-media-tags})", spelling),
            WarningKind::NameRepeated => {
                Remedy::ChooseDuplicates.spelled(spelling).map(|advice| format!("; {advice}"))
            }
            WarningKind::HeaderLeftOut => {
                let stated = ["input-dtype", "input-shape"].into_iter().zip(&self.subjects);
                let stated: Option<Vec<_>> =
                    stated.map(|(name, value)| spelling(name, Some(value))).collect();
                return stated.map_or_else(
                    || self.to_string(),
                    |all| format!("{}: {}", self.kind, all.join(" ")),
                );
            }
            _ => None,
        };
        format!("{self}{}", advice.unwrap_or_default())
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        // The subjects of these are our own words, in which an input's text is quoted already.
        let are_phrases = matches!(
            self.kind,
            WarningKind::UnsupportedLeftOut
                | WarningKind::RowsDropped
                | WarningKind::PartLeftOut
                | WarningKind::OneRow
                | WarningKind::RanksAssumed
        );
        for (position, subject) in self.subjects.iter().enumerate() {
            match (are_phrases, position) {
                (true, 0) => write!(f, ": {subject}")?,
                (true, _) => write!(f, "; {subject}")?,
                (false, 0) => write!(f, ": {}", Quoted(subject))?,
                (false, _) => write!(f, ", {}", Quoted(subject))?,
            }
        }
        f.write_str(if self.has_more { " and more" } else { "" })
    }
}

/// Warnings, each once. Most frames have none, and stay small.
#[derive(Clone, Debug, Default)]
#[expect(clippy::box_collection)]
pub(crate) struct Warnings(Option<Box<Vec<Warning>>>);

impl Warnings {
    pub fn add(&mut self, kind: WarningKind) {
        self.warning(kind);
    }

    /// Adds nothing if there are no subjects.
    pub fn add_about(&mut self, kind: WarningKind, subjects: impl IntoIterator<Item: AsRef<str>>) {
        for subject in subjects {
            let (warning, subject) = (self.warning(kind), subject.as_ref());
            if warning.has_more {
                return;
            } else if warning.subjects.iter().any(|known| known == subject) {
                continue;
            } else if warning.subjects.len() < MAX_SUBJECTS {
                warning.subjects.push(subject.to_owned());
            } else {
                warning.has_more = true;
            }
        }
    }

    pub fn remove(&mut self, kind: WarningKind) {
        if let Some(all) = &mut self.0 {
            all.retain(|warning| warning.kind != kind);
        }
    }

    /// A warning that is left without subjects goes too, unless it has more than it lists.
    pub fn remove_subjects(&mut self, kind: WarningKind, is_removed: impl Fn(&str) -> bool) {
        let Some(all) = &mut self.0 else { return };
        all.retain_mut(|warning| {
            if warning.kind == kind {
                warning.subjects.retain(|subject| !is_removed(subject));
            }
            warning.kind != kind || warning.has_more || !warning.subjects.is_empty()
        });
    }

    pub fn map_subjects(&mut self, kind: WarningKind, change: impl Fn(&str) -> String) {
        for warning in
            self.0.iter_mut().flat_map(|all| all.iter_mut()).filter(|own| own.kind == kind)
        {
            warning.subjects.iter_mut().for_each(|subject| *subject = change(subject));
        }
    }

    pub fn extend(&mut self, warnings: &[Warning]) {
        for Warning { kind, subjects, has_more } in warnings {
            self.add_about(*kind, subjects);
            self.warning(*kind).has_more |= has_more;
        }
    }

    pub fn as_slice(&self) -> &[Warning] {
        self.0.as_ref().map_or(&[], |all| all)
    }

    fn warning(&mut self, kind: WarningKind) -> &mut Warning {
        let warnings = &mut **self.0.get_or_insert_default();
        let position = warnings.iter().position(|known| known.kind == kind).unwrap_or_else(|| {
            warnings.push(Warning { kind, subjects: Vec::new(), has_more: false });
            warnings.len() - 1
        });
        &mut warnings[position]
    }
}

impl fmt::Display for WarningKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameLeftOut => "tensor names are left out",
            Self::MetadataLeftOut => "metadata is left out",
            Self::InputMetadataLeftOut => "metadata that belongs to no tensor is left out",
            Self::FixedMediaTagsAssumed => {
                "media tags are in the fixed dialect, which the Python client and the \
                 decthings-api crate up to 0.1.3 read; later crates and the JavaScript client \
                 read the prefixed one"
            }
            Self::MediaTagsAmbiguous => {
                "the media dialect can't be told from the output, so its reader must be told"
            }
            Self::NonUtf8Strings => {
                "ONNX strings should be UTF-8, and its Python helper refuses these elements"
            }
            Self::NameRepeated => "tensors of one name are stored under made-up names",
            Self::UnsupportedLeftOut => "what is no tensor is left out",
            Self::StaleKeyIgnored => "a reserved key no longer fits its tensor, and is ignored",
            Self::EndMarkerMissing => "the Arrow stream has no end marker, so it may be cut short",
            Self::RankOverNumpy => "numpy loads no array of more than 64 axes",
            Self::NameMadeSafe => {
                "other programs will see _ for the slashes of names that are no safe paths in a zip"
            }
            Self::MemberLeftOut => "members of the zip that are no arrays are left out",
            Self::NanBitsLeftOut => {
                "JSON has one NaN, so the sign and payload of others are left out"
            }
            Self::RowsDropped => "rows with a null are dropped",
            Self::ColumnTypeLeftOut => {
                "a type such as UUID is left out, and its column is read as plain bytes or text"
            }
            Self::SubfolderLeftOut => "subfolders that may have more tensors are passed over",
            Self::FileLeftOut => "files of the folder are passed over",
            Self::ValueLeftOut => "values that are no tensors are left out",
            Self::TensorLeftOut => "tensors that are not in their module's state dict are left out",
            Self::PartLeftOut => "parts of the file that belong to no tensor are passed over",
            Self::HeaderLeftOut => {
                "raw bytes don't say what they hold, so their reader must be told"
            }
            Self::OneRow => "the table has one row, with a whole tensor in each column",
            Self::ObjectLeftOut => {
                "objects that need their own code to load are left out, but for their tensors \
                 and the entries of a dict or a Namespace"
            }
            Self::ArrayBecameTensor => "numpy arrays become PyTorch's tensors",
            Self::TieBroken => "tensors that were tied are cast differently, and are tied no more",
            Self::RanksAssumed => {
                "the files don't state the number of ranks, and tensors are cut short if the last are missing"
            }
            Self::ConfigStale => {
                "the copied config.json still describes the old weights, so edit or override"
            }
            Self::InputEmpty => "the input is empty, so it has no tensors",
        })
    }
}
