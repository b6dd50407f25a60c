//! The order in which people sort names that have numbers.

/// A key by which `e2` sorts before `e10`. It has a part for each number in the name: the text before the number, how
/// many digits it has without leading zeros, and those digits.
pub(crate) fn natural_key(mut name: &str) -> Vec<(String, usize, String)> {
    let mut key = Vec::new();
    while !name.is_empty() {
        let (text, rest) =
            name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        name = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = rest[..rest.len() - name.len()].trim_start_matches('0');
        // The 0 makes a number sort among other characters as its first digit would.
        let text = format!("{text}{}", if rest.is_empty() { "" } else { "0" });
        key.push((text, number.len(), number.into()));
    }
    key
}
