//! What a request's query asks for.

use axum::http::{StatusCode, Uri};
use tensorwire::{CastMode, Changes};
use tensorwire_gateway::Error;

#[derive(Default)]
pub struct Query {
    pub select: Vec<String>,
    pub changes: Changes,
}

impl Query {
    pub fn of(uri: &Uri) -> Result<Self, Error> {
        let wrong = |what: String| Error::new(StatusCode::BAD_REQUEST, what);
        let pairs = axum::extract::Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|cause| wrong(cause.body_text()))?;
        let Self { mut select, mut changes } = Self::default();
        for (key, value) in pairs.0 {
            let flag = || match value.to_ascii_lowercase().as_str() {
                "" | "1" | "true" => Ok(true),
                "0" | "false" => Ok(false),
                _ => Err(wrong(format!("{key} must be true or false"))),
            };
            match key.as_str() {
                "select" => select.push(value),
                "cast" => {
                    changes = changes.cast(
                        value.parse().map_err(|error: tensorwire::Error| wrong(error.reason()))?,
                    )
                }
                "round" => {
                    changes =
                        changes.cast_mode(if flag()? { CastMode::Round } else { CastMode::Exact })
                }
                "drop-dim-names" => changes = changes.drop_dim_names(flag()?),
                _ => {
                    return Err(wrong(format!(
                        "the query may have select, cast, round and drop-dim-names, but not {key:?}"
                    )));
                }
            }
        }
        Ok(Self { select, changes })
    }
}
