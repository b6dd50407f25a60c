//! Files that we can tell but not read: what each is, and the way on.

use crate::base::{Error, error};
use crate::store::Location;

/// A kind of file that is none of our formats.
pub(super) struct Foreign {
    /// What such a file is, to follow "this is".
    pub what: &'static str,
    way_on: &'static str,
    /// A mere wrapping, such as gzip or a web page, has none.
    extensions: &'static [&'static str],
    has_signature: fn(&[u8]) -> bool,
}

const KINDS: &[Foreign] = &[
    Foreign {
        what: "a Git LFS pointer",
        way_on: "`git lfs pull` fetches the file that it stands for",
        extensions: &[],
        has_signature: |start| start.starts_with(b"version https://git-lfs"),
    },
    Foreign {
        what: "compressed with gzip",
        way_on: "unpack it first",
        extensions: &[],
        has_signature: |start| start.starts_with(b"\x1f\x8b\x08"),
    },
    Foreign {
        what: "compressed with Zstandard",
        way_on: "unpack it first",
        extensions: &[],
        has_signature: |start| start.starts_with(b"\x28\xb5\x2f\xfd"),
    },
    Foreign {
        what: "a web page",
        way_on: "download the file that it shows",
        extensions: &[],
        has_signature: |start| {
            start.get(..14).is_some_and(|start| start.eq_ignore_ascii_case(b"<!doctype html"))
        },
    },
    Foreign {
        what: "a NetCDF-3 file",
        way_on: "in Python, xarray.open_dataset(path).to_zarr('out.zarr') converts it",
        extensions: &["nc", "cdf"],
        has_signature: |start| matches!(start, [b'C', b'D', b'F', 1 | 2 | 5, ..]),
    },
    Foreign {
        what: "a MATLAB file from before version 7.3",
        way_on: "in Python, numpy.save('out.npy', scipy.io.loadmat(path)[name]) saves one of its arrays",
        extensions: &["mat"],
        has_signature: |start| start.starts_with(b"MATLAB 5.0"),
    },
    Foreign {
        what: "a MessagePack file, such as a Flax checkpoint",
        way_on: "in Python, safetensors.numpy.save_file(flax.traverse_util.flatten_dict(\
                 flax.serialization.msgpack_restore(open(path, 'rb').read()), sep='.'), \
                 'out.safetensors') converts Flax's weights",
        extensions: &["msgpack"],
        has_signature: is_message_pack,
    },
    Foreign {
        what: "a TIFF image",
        way_on: "in Python, numpy.save('out.npy', tifffile.imread(path)) converts it",
        extensions: &["tif", "tiff"],
        has_signature: |start| {
            matches!(start, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
        },
    },
    Foreign {
        what: "a JPEG image",
        way_on: "in Python, PIL.Image.open(path).save('out.png') converts it",
        extensions: &[],
        has_signature: |start| start.starts_with(b"\xff\xd8\xff"),
    },
    Foreign {
        what: "a CSV file",
        way_on: "in Python, polars.read_csv(path).write_parquet('out.parquet') converts it",
        extensions: &["csv"],
        has_signature: |_| false,
    },
    Foreign {
        what: "a CSV file with tabs",
        way_on: "in Python, polars.read_csv(path, separator='\\t').write_parquet('out.parquet') \
                 converts it",
        extensions: &["tsv"],
        has_signature: |_| false,
    },
    Foreign {
        what: "an MCAP recording",
        way_on: "in Python, mcap.reader.make_reader(file).iter_messages() gives its messages, \
                 whose arrays numpy.savez saves",
        extensions: &["mcap"],
        has_signature: |start| start.starts_with(b"\x89MCAP0\r\n"),
    },
    Foreign {
        what: "an ExecuTorch program",
        way_on: "export its weights as a .ptd file",
        extensions: &["pte"],
        has_signature: |start| start.get(4..8) == Some(b"ET12"),
    },
    Foreign {
        what: "a pickle that torch.save didn't write",
        way_on: "if you trust it, load it in Python and save it with torch.save",
        extensions: &["pkl", "pickle", "joblib"],
        has_signature: |_| false,
    },
];

/// These are zips, which the readers of zips refuse by name.
const ZIPPED_EXTENSIONS: &[&str] = &["pt2", "distcp"];

/// Whether the file's name shows it to hold data in a format that we don't read.
pub(super) fn is_foreign_data(file: &Location) -> bool {
    let is_zipped = |own: String| ZIPPED_EXTENSIONS.contains(&own.to_ascii_lowercase().as_str());
    Foreign::by_name(file).is_some() || file.extension().is_some_and(is_zipped)
}

impl Foreign {
    pub fn by_name(file: &Location) -> Option<&'static Self> {
        let extension = file.extension()?.to_ascii_lowercase();
        KINDS.iter().find(|kind| kind.extensions.contains(&extension.as_str()))
    }

    pub fn by_signature(start: &[u8]) -> Option<&'static Self> {
        KINDS.iter().find(|kind| (kind.has_signature)(start))
    }

    /// `lead` goes before what the file is, as "this is" does.
    pub fn refusal(&self, lead: &str) -> Error {
        let verdict = if self.extensions.is_empty() { "" } else { ", which is not supported" };
        error!(Unsupported, "{lead} {}{verdict}; {}", self.what, self.way_on)
    }
}

/// MessagePack has no signature, but a checkpoint is a map whose first key is a short word.
fn is_message_pack(start: &[u8]) -> bool {
    let ([0x81..=0x8f, key @ 0xa1..=0xbf, rest @ ..] | [0xde, _, _, key @ 0xa1..=0xbf, rest @ ..]) =
        start
    else {
        return false;
    };
    !rest.is_empty() && rest.iter().take(usize::from(key - 0xa0)).all(u8::is_ascii_graphic)
}
