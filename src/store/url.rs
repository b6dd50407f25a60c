//! Paths that are URLs, and how they are shown without their secrets.

use std::io;
use std::path::Path;

/// The schemes that the feature `remote` opens.
const SCHEMES: [&str; 9] = ["s3", "s3a", "gs", "az", "abfs", "abfss", "http", "https", "hf"];

/// What messages call a path. A URL is shown without its user, its password, its query and its fragment.
///
/// ```
/// let shown = tensorwire::store::describe("https://me:hush@example.com/a.npy?signature=hush");
/// assert_eq!(shown, "https://example.com/a.npy");
/// ```
pub fn describe(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    let Some((scheme, rest)) = split(&text) else { return text.into() };
    let (slashes, rest) = rest.split_at(rest.len() - rest.trim_start_matches('/').len());
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // A password that was pasted as it is may have a slash, and then it looks like a bad port.
    let has_bad_port =
        authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let at = authority.rfind('@').or_else(|| rest.find('@').filter(|_| has_bad_port));
    // In Hadoop's URLs for Azure, the container stands where a user would.
    let has_container = scheme.starts_with("abfs") && !authority.contains(':');
    let rest = at.filter(|_| !has_container).map_or(rest, |at| &rest[at + 1..]);
    let rest = rest.split('?').next().unwrap_or_default();
    // A bucket's key may have a `#`, but a token comes as `#NAME=VALUE`.
    let is_secret =
        |(_, fragment): &(&str, &str)| scheme.starts_with("http") || fragment.contains('=');
    let rest = rest.split_once('#').filter(is_secret).map_or(rest, |(before, _)| before);
    format!("{scheme}:{slashes}{rest}")
}

/// The scheme in lower case and what follows its colon, if the text is meant as a URL.
pub(super) fn split(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let scheme = scheme.to_ascii_lowercase();
    // One letter is a drive of Windows.
    let is_scheme =
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    let slashes = if SCHEMES.contains(&scheme.as_str()) { "/" } else { "//" };
    (is_scheme && rest.starts_with(slashes)).then_some((scheme, rest))
}

pub(super) fn is_url(path: &Path) -> bool {
    split(&path.to_string_lossy()).is_some()
}

pub(super) fn is_web(path: &Path) -> bool {
    split(&path.to_string_lossy()).is_some_and(|(scheme, _)| scheme.starts_with("http"))
}

pub(super) fn is_on_the_hub(path: &Path) -> bool {
    split(&path.to_string_lossy()).is_some_and(|(scheme, _)| scheme == "hf")
}

/// Whether the feature `remote` opens this.
#[cfg(feature = "remote")]
pub(super) fn is_supported(path: &Path) -> bool {
    split(&path.to_string_lossy())
        .is_some_and(|(scheme, rest)| SCHEMES.contains(&scheme.as_str()) && rest.starts_with("//"))
}

/// Keeps the disk from taking `s3://bucket` for a folder named `s3:`.
pub(super) fn refuse(path: &Path) -> io::Result<()> {
    let text = path.to_string_lossy();
    let why = match split(&text) {
        None => return Ok(()),
        Some((scheme, rest)) if !rest.starts_with("//") => {
            format!(
                "a URL starts with {scheme}://, of which Python's pathlib drops a slash; pass a str"
            )
        }
        Some((scheme, _)) if SCHEMES.contains(&scheme.as_str()) => {
            "a URL needs the feature \"remote\" and its store".into()
        }
        Some((scheme, _)) => {
            format!("{scheme}:// is not supported; there are {}", SCHEMES.join(", "))
        }
    };
    Err(io::Error::new(io::ErrorKind::Unsupported, why))
}
