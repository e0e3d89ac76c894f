//! A model's settings, in the syntax of Java's `.properties` files.

use std::collections::HashMap;

use crate::archive::Archive;
use crate::error::{Error, Result, quoted};

const ENTRY: &str = "manifest.properties";
const BLANKS: &[u8] = b" \t\x0c";

pub(crate) struct Manifest(HashMap<String, String>);

impl Manifest {
    pub fn read(archive: &mut Archive) -> Result<Self> {
        let bytes = archive.entry(ENTRY, 1 << 20)?.ok_or_else(|| {
            let problem = format!("an OpenNLP model has a {ENTRY}, but this zip file has none");
            Error::new(problem, "give the .bin file itself, not a jar or zip file that holds it")
        })?;
        Self::parse(&bytes)
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let mut lines = bytes
            .split(|&byte| byte == b'\n')
            .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
            .map(skip_blanks);
        let mut settings = HashMap::new();
        while let Some(mut part) = lines.next() {
            if matches!(part.first(), None | Some(b'#' | b'!')) {
                continue;
            }
            let mut line = Vec::new();
            // An odd number of backslashes at its end continues a line.
            while part.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
                line.extend(&part[..part.len() - 1]);
                part = lines.next().unwrap_or_default();
            }
            line.extend(part);
            let (key, rest) = unescape(&line, b"=: \t\x0c")?;
            let (value, _) = match skip_blanks(rest) {
                [b'=' | b':', value @ ..] | value => unescape(skip_blanks(value), b"")?,
            };
            settings.insert(key, value);
        }
        Ok(Self(settings))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn required(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| Error::damaged(format_args!("{ENTRY} has no {key}")))
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.required(key)?.eq_ignore_ascii_case("true"))
    }

    /// The major and minor version of the OpenNLP that trained the model.
    pub fn version(&self) -> Result<(u32, u32)> {
        let version = self.required("OpenNLP-Version")?;
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        let numbers = numbers.next().flatten().zip(numbers.next().flatten());
        numbers.ok_or_else(|| Error::damaged(format_args!("{} is no version", quoted(version))))
    }

    /// Refuses a model whose features come from other Java code than the class `standard`.
    pub fn expect_factory(&self, standard: &str) -> Result<()> {
        let Some(custom) = self.get("factory").filter(|&factory| factory != standard) else {
            return Ok(());
        };
        let problem = format!("a model's factory must be {standard}, not {}", quoted(custom));
        Err(Error::new(problem, "train it without a custom factory"))
    }
}

fn skip_blanks(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|byte| BLANKS.contains(byte)).count()..]
}

/// Decodes Latin-1 with escapes up to the first of `stops`, and gives the rest too.
fn unescape<'a>(mut bytes: &'a [u8], stops: &[u8]) -> Result<(String, &'a [u8])> {
    let mut units = Vec::new();
    loop {
        let (unit, rest) = match bytes {
            [b'\\', b'u', rest @ ..] => {
                let digits = rest.get(..4).and_then(|digits| str::from_utf8(digits).ok());
                let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
                let bad = || Error::damaged(format_args!("{ENTRY} has a bad \\u escape"));
                (unit.ok_or_else(bad)?, &rest[4..])
            }
            [b'\\', b't', rest @ ..] => (0x09, rest),
            [b'\\', b'n', rest @ ..] => (0x0a, rest),
            [b'\\', b'f', rest @ ..] => (0x0c, rest),
            [b'\\', b'r', rest @ ..] => (0x0d, rest),
            [b'\\', byte, rest @ ..] => (u16::from(*byte), rest),
            [byte, rest @ ..] if !stops.contains(byte) => (u16::from(*byte), rest),
            _ => return Ok((String::from_utf16_lossy(&units), bytes)),
        };
        units.push(unit);
        bytes = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::Manifest;

    #[test]
    fn reads_the_syntax_of_properties() {
        let text =
            b"#a=0\\\r\n b = 1\\\r\n   #2\r!c=0\nd\\:\\ e:\\u00e9\xe9\\n\\\\\nf  =g=\nh\ni j";
        let mut settings: Vec<_> = Manifest::parse(text).unwrap().0.into_iter().collect();
        settings.sort();
        let expected = [("b", "1#2"), ("d: e", "éé\n\\"), ("f", "g="), ("h", ""), ("i", "j")];
        assert_eq!(settings, expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
        assert!(Manifest::parse(b"a=\\u12").is_err());
    }
}
