//! A word's shape, which OpenNLP calls its token class.

use icu_properties::CodePointMapData;
use icu_properties::props::Script;

use crate::chars::{Category, category};

pub(super) fn shape(word: &str, units: &[u16]) -> &'static str {
    let count = |wanted| units.iter().filter(|&&unit| category(unit) == wanted).count();
    let (capitals, small, digits) =
        (count(Category::Capital), count(Category::OtherLetter), count(Category::Digit));
    let scripts = || word.chars().map(script);
    // Only these scripts rule kana out, so that OpenNLP takes a Greek word for hiragana.
    let only = |kana| digits == 0 && scripts().all(|found| found.is_none_or(|found| found == kana));
    let japanese = |found| matches!(found, Some(Script::Han | Script::Hiragana | Script::Katakana));
    match digits {
        _ if only(Script::Hiragana) => "jah",
        _ if only(Script::Katakana) => "jak",
        _ if small == units.len() && !scripts().any(japanese) => "lc",
        2 => "2d",
        4 => "4d",
        1.. if capitals + small > 0 => "an",
        1.. => [('-', "dd"), ('/', "ds"), (',', "dc"), ('.', "dp")]
            .into_iter()
            .find_map(|(mark, shape)| word.contains(mark).then_some(shape))
            .unwrap_or("num"),
        0 if capitals == units.len() && capitals == 1 => "sc",
        0 if capitals == units.len() => "ac",
        0 if is_initial(word) => "cp",
        0 if units.first().is_some_and(|&first| category(first) == Category::Capital) => "ic",
        0 => "other",
    }
}

/// `None` for a character that may be part of a word of either kana.
fn script(c: char) -> Option<Script> {
    match c {
        '\0'..='\x7f' => Some(Script::Latin),
        '・' | 'ー' | '〜' => None,
        _ => Some(CodePointMapData::<Script>::new().get(c)).filter(|found| {
            [Script::Common, Script::Latin, Script::Han, Script::Hiragana, Script::Katakana]
                .contains(found)
        }),
    }
}

/// Such as `J.`, which may be followed by a line's end.
fn is_initial(word: &str) -> bool {
    let rest =
        word.strip_prefix(|c: char| c.is_ascii_uppercase()).and_then(|rest| rest.strip_prefix('.'));
    matches!(rest, Some("" | "\n" | "\r" | "\r\n" | "\u{85}" | "\u{2028}" | "\u{2029}"))
}
