//! A commit may have happened though its answer was lost. The next try then finds no such upload.

use md5::{Digest, Md5};
use object_store::multipart::PartId;

use super::bucket::Key;
use super::failure::Failure;
use super::retries::Retries;

/// The object's version if it consists of these very parts, and else the commit's failure.
pub(super) async fn recover(
    key: &Key,
    parts: &[PartId],
    failure: Failure,
) -> Result<String, Failure> {
    let is_refused =
        failure.status().is_some_and(|status| status.is_client_error() && status != 404);
    let Some(expected) = tag_of(parts).filter(|_| !is_refused) else { return Err(failure) };
    let found = Retries::at_first().run(|| key.head()).await.ok().and_then(|stamp| stamp.version);
    found.filter(|tag| *tag == expected).ok_or(failure)
}

/// In S3's protocol an object's ETag is the MD5 of those of its parts, and their count.
fn tag_of(parts: &[PartId]) -> Option<String> {
    let mut all = Md5::new();
    for part in parts {
        // The id has the tag in quotes, and perhaps in XML beside a checksum.
        let mut words = part.content_id.split(|letter: char| !letter.is_ascii_hexdigit());
        let tag = u128::from_str_radix(words.find(|word| word.len() == 32)?, 16).ok()?;
        all.update(tag.to_be_bytes());
    }
    Some(format!("{:032x}-{}", u128::from_be_bytes(all.finalize().into()), parts.len()))
}
