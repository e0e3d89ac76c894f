//! The XML of dictionaries and feature descriptors, as a tree.

use std::fmt::Display;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::archive::Archive;
use crate::error::{Error, Result, quoted};

const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 2_000_000;
const MAX_ATTRIBUTES: usize = 32;

#[derive(Default)]
pub(crate) struct Element {
    pub name: String,
    pub text: String,
    pub children: Vec<Element>,
    attributes: Vec<(String, String)>,
}

impl Element {
    /// The root of an entry of at most `limit` bytes, if there is such an entry.
    pub fn read(archive: &mut Archive, entry: &str, limit: usize) -> Result<Option<Self>> {
        let bytes = archive.entry(entry, limit)?;
        bytes.map(|bytes| Self::parse(&String::from_utf8_lossy(&bytes), entry)).transpose()
    }

    pub fn parse(text: &str, entry: &str) -> Result<Self> {
        let bad = |error: &dyn Display| {
            Error::damaged(format_args!("{entry} is not XML: {}", quoted(&error.to_string())))
        };
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let (mut ancestors, mut open, mut elements) = (Vec::new(), Self::default(), 0);
        loop {
            match reader.read_event().map_err(|error| bad(&error))? {
                Event::Start(tag) => {
                    elements += 1;
                    Error::at_most(MAX_ELEMENTS, "elements in an XML entry", elements)?;
                    Error::at_most(MAX_DEPTH, "levels in an XML entry", ancestors.len() + 1)?;
                    let child = Self::empty(&tag).map_err(|error| bad(&error))?;
                    ancestors.push(std::mem::replace(&mut open, child));
                }
                Event::End(_) => {
                    let mut parent = ancestors.pop().ok_or_else(|| bad(&"a stray end tag"))?;
                    if ancestors.is_empty() {
                        return Ok(open);
                    }
                    open.children.shrink_to_fit();
                    parent.children.push(std::mem::take(&mut open));
                    open = parent;
                }
                Event::Text(text) => open.text += &String::from_utf8_lossy(&text),
                Event::CData(text) => open.text += &String::from_utf8_lossy(&text),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", String::from_utf8_lossy(&name));
                    open.text += &unescape(&reference).map_err(|error| bad(&error))?;
                }
                Event::Eof => return Err(bad(&"it ends too soon")),
                _ => {}
            }
        }
    }

    fn empty(tag: &BytesStart) -> quick_xml::Result<Self> {
        let mut attributes = Vec::new();
        // The parser compares each attribute's name with all before it.
        for attribute in tag.attributes().take(MAX_ATTRIBUTES) {
            let attribute = attribute?;
            let name = String::from_utf8_lossy(attribute.key.as_ref()).into_owned();
            let value = unescape(&String::from_utf8_lossy(&attribute.value))?.into_owned();
            attributes.push((name, value));
        }
        attributes.shrink_to_fit();
        let name = String::from_utf8_lossy(tag.local_name().as_ref()).into_owned();
        Ok(Self { name, attributes, ..Self::default() })
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn children_named(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }
}
