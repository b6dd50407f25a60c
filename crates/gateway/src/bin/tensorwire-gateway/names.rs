//! The names in a route, each of which stays one segment of it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::failure::Failure;

const MAX_BYTES: usize = 1024;

/// An empty name is none.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Names {
    pub model: String,
    pub version: String,
    /// A region of shared memory.
    pub region: String,
}

impl Names {
    /// From `name`, `version` and `region`, as routes and messages call them.
    pub fn new(named: impl Fn(&str) -> Option<String>) -> Result<Self, Failure> {
        let [model, version, region] =
            ["name", "version", "region"].map(|key| named(key).unwrap_or_default());
        Self { model, version, region }.checked()
    }

    pub fn of_model(model: &str, version: &str) -> Result<Self, Failure> {
        if model.is_empty() {
            return Err(Failure::bad_request("the request names no model"));
        }
        Self { model: model.into(), version: version.into(), region: String::new() }.checked()
    }

    fn checked(self) -> Result<Self, Failure> {
        // Some servers undo the escapes before they route.
        let is_one = |name: &str| {
            (name.is_empty() || !name.trim_matches('.').is_empty())
                && name.len() <= MAX_BYTES
                && !name.contains(['/', '\\', '%', '?', '#'])
                && !name.contains(char::is_control)
        };
        if !self.get().iter().all(|(_, name)| is_one(name)) {
            return Err(Failure::bad_request("a name or a version must be one segment of a path"));
        }
        Ok(self)
    }

    pub fn get(&self) -> [(&'static str, &str); 3] {
        [("name", &self.model), ("version", &self.version), ("region", &self.region)]
    }

    /// Fills in the one of these routes that has a place for just the names that there are.
    pub fn route(&self, routes: &[&str]) -> Result<String, Failure> {
        let places = self.get().map(|(key, name)| (format!("{{{key}}}"), name));
        let route = routes.iter().find(|route| {
            places.iter().all(|(place, name)| route.contains(place) != name.is_empty())
        });
        let route = route.ok_or_else(|| Failure::bad_request("the request lacks a name"))?;
        Ok(places.iter().fold((*route).into(), |route: String, (place, name)| {
            route.replace(place, &escaped(name))
        }))
    }
}

pub fn escaped(name: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(name, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calls::INFER;

    #[test]
    fn a_name_stays_one_segment_of_its_route() {
        let route = |model, version| Names::of_model(model, version)?.route(INFER);
        assert_eq!(route("a b", "").unwrap(), "/v2/models/a%20b/infer");
        assert_eq!(route("{version}", "1").unwrap(), "/v2/models/%7Bversion%7D/versions/1/infer");
        for wrong in ["..", "a/b", "a%2Fb", "a?b", "a\n"] {
            assert!(route(wrong, "").is_err() && route("m", wrong).is_err(), "{wrong}");
        }
    }
}
