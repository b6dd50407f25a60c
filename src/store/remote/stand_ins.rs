//! Keys that the `object_store` crate can't hold: with two slashes in a row, a part that is `.` or `..`, or a
//! control character.
//!
//! One such key would fail a whole listing. So it is listed under a stand-in, and fails only if it is opened.

use std::borrow::Cow;

use quick_xml::escape::{escape, unescape};

/// It stands before an odd part or character. Unicode keeps it for a program's inner use.
pub(super) const MARK: char = '\u{fdd0}';
/// Unicode's pictures of the control characters start here.
const PICTURES: u32 = 0x2400;

/// The XML of a listing, with stand-ins for its odd keys.
pub(super) fn in_listing(xml: &str) -> String {
    let replaced = |element: &str| {
        let (tag, text) = element.split_once('>')?;
        let key = unescape(matches!(tag, "Key" | "Prefix" | "Name").then_some(text)?).ok()?;
        let stand_in = of_key(&key);
        (stand_in != key).then(|| format!("{tag}>{}", escape(stand_in)))
    };
    let elements =
        xml.split('<').map(|element| replaced(element).map_or(element.into(), Cow::from));
    Vec::from_iter(elements).join("<")
}

fn of_key(key: &str) -> String {
    let mut stand_in = String::new();
    for part in key.split_inclusive('/') {
        if matches!(part.trim_end_matches('/'), "" | "." | "..") {
            stand_in.push(MARK);
        }
        for letter in part.chars() {
            if letter.is_ascii_control() {
                stand_in.push(MARK);
                stand_in.extend(char::from_u32(PICTURES + u32::from(letter)));
            } else {
                stand_in.push(letter);
            }
        }
    }
    stand_in
}

/// The key that this stands for, which is itself for any usual one.
pub(super) fn real_key(stand_in: &str) -> String {
    let control = |picture: char| {
        char::from_u32(u32::from(picture).checked_sub(PICTURES)?).filter(char::is_ascii_control)
    };
    let mut pieces = stand_in.split(MARK);
    let mut key = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let mut letters = piece.chars();
        key.extend(letters.next().map(|first| control(first).unwrap_or(first)));
        key.push_str(letters.as_str());
    }
    key
}

#[cfg(test)]
mod tests {
    use object_store::path::Path;

    use super::*;

    #[test]
    fn any_key_has_a_stand_in_that_leads_back_to_it() {
        for key in ["a//b", "/a", "a///", "a/./b", "a/..", "Icon\r", "\x7f/\n/a", "a/.b/c.", "a/"] {
            let stand_in = of_key(key);
            assert_eq!(Path::parse(&stand_in).unwrap().as_ref(), stand_in.trim_end_matches('/'));
            assert_eq!(real_key(&stand_in), key);
        }
    }

    #[test]
    fn only_odd_keys_change_in_a_listing() {
        let xml = "<Key>a&amp;b</Key><Prefix></Prefix><Token>x//y</Token><Key>&lt;//&#13;</Key>";
        assert_eq!(in_listing(xml), xml.replace("//&#13;", &format!("/{MARK}/{MARK}␍")));
    }
}
