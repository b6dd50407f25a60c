//! Where what the `object_store` crate sends, or makes of an answer, doesn't fit the services.

use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use object_store::client::{HttpError, HttpRequest};

use super::failure::Failure;

/// The request is signed already. No signature covers what changes here.
pub(super) async fn request(request: HttpRequest) -> Result<HttpRequest, HttpError> {
    let (mut head, mut body) = request.into_parts();
    // An anonymous write to Google has an empty token.
    if head.headers.get(AUTHORIZATION).is_some_and(|value| value == "Bearer ") {
        head.headers.remove(AUTHORIZATION);
    }
    let mut query = head.uri.query().unwrap_or_default().split('&');
    if head.method == Method::PUT && query.any(|pair| pair == "comp=blocklist") {
        let blocks = body.collect().await?.to_bytes();
        body = repeatable_commit(&String::from_utf8_lossy(&blocks)).into();
    }
    Ok(HttpRequest::from_parts(head, body))
}

/// Azure's commit names its blocks as `Uncommitted`, which fails the second time if the first answer was lost.
/// `Latest` finds them either way, and their ids are random, so no other writer's. The length is signed.
fn repeatable_commit(blocks: &str) -> String {
    blocks.replace("<Uncommitted>", "     <Latest>").replace("</Uncommitted>", "</Latest>     ")
}

/// Google inflates an object that is labelled as gzip, and then gives neither its length nor its ranges.
pub(super) fn refuse_transcoded(answer: &HeaderMap) -> Result<(), Failure> {
    let is_stored_as_gzip =
        answer.get("x-goog-stored-content-encoding").is_some_and(|coding| coding == "gzip");
    if is_stored_as_gzip && !answer.contains_key(CONTENT_ENCODING) {
        return Err(Failure::Other(
            "it is stored with Content-Encoding: gzip, of which Google gives no ranges; \
             download it first, or store it uncompressed"
                .into(),
        ));
    }
    Ok(())
}
