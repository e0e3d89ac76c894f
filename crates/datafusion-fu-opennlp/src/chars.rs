//! Java's view of text, in which a model's features are spelled: UTF-16 and its character classes.

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};

/// OpenNLP's whitespace. Unlike Unicode's, it has the four separator controls and lacks U+0085.
#[inline]
pub(crate) fn is_space(c: char) -> bool {
    match c {
        '\t'..='\r' | '\x1c'..=' ' => true,
        '\0'..='\u{85}' => false,
        _ => c.is_whitespace(),
    }
}

/// As `String.trim`, which removes controls but no whitespace beyond ASCII.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Category {
    Capital,
    OtherLetter,
    Digit,
    Other,
}

/// Half of a surrogate pair is `Other`, whatever the pair stands for.
#[inline]
pub(crate) fn category(unit: u16) -> Category {
    match u8::try_from(unit) {
        Ok(b'A'..=b'Z') => Category::Capital,
        Ok(b'a'..=b'z') => Category::OtherLetter,
        Ok(b'0'..=b'9') => Category::Digit,
        Ok(..0x80) => Category::Other,
        _ => match CodePointMapData::<GeneralCategory>::new().get32(unit.into()) {
            GeneralCategory::UppercaseLetter => Category::Capital,
            GeneralCategory::DecimalNumber => Category::Digit,
            other if GeneralCategoryGroup::Letter.contains(other) => Category::OtherLetter,
            _ => Category::Other,
        },
    }
}

pub(crate) fn is_uppercase(unit: u16) -> bool {
    char::from_u32(unit.into()).is_some_and(char::is_uppercase)
}

pub(crate) fn utf16(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

#[inline]
pub(crate) fn push_utf16(units: &mut Vec<u16>, text: &str) {
    if text.is_ascii() {
        units.extend(text.bytes().map(u16::from));
    } else {
        units.extend(text.encode_utf16());
    }
}

/// Lowers each character by itself, to one character.
pub(crate) fn push_lowercase(lowered: &mut Vec<u16>, units: &[u16]) {
    if units.iter().all(|&unit| unit < 0x80) {
        return lowered
            .extend(units.iter().map(|&unit| u16::from((unit as u8).to_ascii_lowercase())));
    }
    for decoded in char::decode_utf16(units.iter().copied()) {
        match decoded.map(|c| c.to_lowercase().next().unwrap_or(c)) {
            Ok(c) => lowered.extend_from_slice(c.encode_utf16(&mut [0; 2])),
            Err(half) => lowered.push(half.unpaired_surrogate()),
        }
    }
}
