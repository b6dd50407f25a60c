//! What a client may do.

use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use subtle::ConstantTimeEq;
use tensorwire::bridge::kserve::{Message, is_shared};

use crate::args::Args;
use crate::calls::Access;
use crate::failure::Failure;

impl Args {
    pub fn check_access(&self, access: Access, headers: &HeaderMap) -> Result<(), Failure> {
        if access != Access::Public
            && let Some(token) = &self.token
            && !has_token(headers, token)
        {
            let mut failure = Failure::new(StatusCode::UNAUTHORIZED, "a bearer token is required");
            failure.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return Err(failure);
        }
        if access == Access::Admin && !self.allow_admin {
            return Err(needs_admin("this call"));
        }
        Ok(())
    }

    /// A region has no owner, so a model reads and writes it for any client that names it.
    pub fn check_shared_memory(&self, request: &Message<'_>) -> Result<(), Failure> {
        if !self.allow_admin && names_a_region(request) {
            return Err(needs_admin("shared memory"));
        }
        Ok(())
    }
}

fn needs_admin(what: &str) -> Failure {
    let message = format!("{what} needs a gateway that was started with --allow-admin");
    Failure::new(StatusCode::FORBIDDEN, message)
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    const SCHEME: &[u8] = b"bearer ";
    let value = headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
    let Some((scheme, given)) = value.split_at_checked(SCHEME.len()) else { return false };
    scheme.eq_ignore_ascii_case(SCHEME) && given.trim_ascii().ct_eq(token.as_bytes()).into()
}

fn names_a_region(request: &Message<'_>) -> bool {
    let outputs = request.fields.get("outputs").and_then(Value::as_array).into_iter().flatten();
    let of_outputs = outputs.filter_map(|output| output["parameters"].as_object());
    let of_inputs = request.parts.iter().map(|part| &part.parameters);
    !request.shared.is_empty() || of_inputs.chain(of_outputs).any(is_shared)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tensorwire::DecodeOptions;

    use super::*;
    use crate::testing::headers;

    #[test]
    fn a_region_is_found_wherever_a_request_names_it() {
        let finds = |request: Value| {
            let body = request.to_string().into_bytes();
            names_a_region(&Message::decode(body, None, &DecodeOptions::new()).unwrap())
        };
        let region = json!({"shared_memory_region": "r"});
        let plain = json!({"name": "x", "datatype": "INT8", "shape": [1], "data": [1]});
        let shared = json!({"name": "x", "datatype": "INT8", "shape": [1], "parameters": region});
        let mut both = shared.clone();
        both["data"] = json!([1]);
        let repeated = json!([{"name": "y"}, {"name": "y", "parameters": region}]);

        assert!(!finds(json!({"inputs": [plain], "outputs": [{"name": "y"}]})));
        assert!(finds(json!({"inputs": [shared]})));
        assert!(finds(json!({"inputs": [both]})));
        assert!(finds(json!({"inputs": [plain], "outputs": repeated})));
    }

    #[test]
    fn only_the_whole_token_counts() {
        let passes = |value| has_token(&headers(&[("authorization", value)]), "secret");
        assert!(passes("Bearer secret") && passes("bearer  secret"));
        assert!(
            !["", "secret", "Basic secret", "Bearer secre", "Bearer SECRET"]
                .into_iter()
                .any(passes)
        );
    }
}
