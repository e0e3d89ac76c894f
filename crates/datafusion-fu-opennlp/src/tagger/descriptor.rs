//! Turns a model's XML description of its feature generators into templates.
//!
//! The format of OpenNLP 1.8 names a generator by its element and gives settings as attributes. The
//! later one names a Java class and gives settings as child elements.

use super::template::{Span, Template, Value};
use crate::archive::Archive;
use crate::error::{Error, Result, quoted};
use crate::features::Features;
use crate::xml::Element;

const ENTRY: &str = "generator.featuregen";
const MAX_TEMPLATES: usize = 1000;
/// Windows multiply their contents, even if those make no features.
const MAX_STEPS: usize = 10_000;
const MAX_LENGTH: usize = 64;

/// What OpenNLP assumes of a model without a descriptor.
const DEFAULT: &str = r#"<cache><generators><definition/><suffix/><prefix/>
    <window prevLength="2" nextLength="2"><token/></window>
    <window prevLength="2" nextLength="2"><sentence end="false"/></window>
    <tokenclass/><postagger/></generators></cache>"#;

/// Each generator's element, and the start of its class's name.
const GENERATORS: [(&str, &str); 13] = [
    ("bigram", "BigramName"),
    ("cache", "Cached"),
    ("charngram", "CharacterNgram"),
    ("definition", "Definition"),
    ("generators", "Aggregated"),
    ("postagger", "PosTagger"),
    ("prefix", "Prefix"),
    ("sentence", "Sentence"),
    ("suffix", "Suffix"),
    ("token", "Token"),
    ("tokenclass", "TokenClass"),
    ("trigram", "TrigramName"),
    ("window", "Window"),
];

pub(super) fn read(archive: &mut Archive, features: &Features) -> Result<Vec<Template>> {
    let root = match Element::read(archive, ENTRY, 1 << 20)? {
        Some(root) => root,
        None => Element::parse(DEFAULT, ENTRY)?,
    };
    let mut compiler = Compiler { features, templates: Vec::new(), steps: 0 };
    let mut scope = Scope { prefix: String::new(), offset: 0, needs: 0..=0, cached: false };
    if root.name == "featureGenerators" {
        scope.cached = root.attribute("cache").is_some_and(is_true);
        compiler.all(&root.children, &scope)?;
    } else {
        compiler.generator(&root, &scope)?;
    }
    if compiler.templates.is_empty() {
        return Err(Error::damaged(format_args!("{ENTRY} describes no features")));
    }
    Ok(compiler.templates)
}

/// What the generators around one do to its features.
#[derive(Clone)]
struct Scope {
    prefix: String,
    offset: isize,
    needs: Span,
    cached: bool,
}

impl Scope {
    /// The positions needed, with `span` around the described token too.
    fn needs(&self, span: Span) -> Span {
        let (first, last) = (self.offset + span.start(), self.offset + span.end());
        first.min(*self.needs.start())..=last.max(*self.needs.end())
    }

    fn moved(&self, side: char, by: isize) -> Self {
        let prefix = format!("{}{side}{}", self.prefix, by.abs());
        Self { prefix, offset: self.offset + by, needs: self.needs(by..=by), cached: self.cached }
    }
}

struct Compiler<'a> {
    features: &'a Features,
    templates: Vec<Template>,
    steps: usize,
}

impl Compiler<'_> {
    fn all<'e>(&mut self, all: impl IntoIterator<Item = &'e Element>, scope: &Scope) -> Result<()> {
        all.into_iter().try_for_each(|element| self.generator(element, scope))
    }

    fn generator(&mut self, element: &Element, scope: &Scope) -> Result<()> {
        self.steps += 1 + element.children.len();
        Error::at_most(MAX_STEPS, "feature generators", self.steps)?;
        let by_class = element.name == "generator";
        let inner =
            || element.children.iter().filter(|child| !by_class || child.name == "generator");
        match kind(element)? {
            "generators" => {
                self.all(inner(), scope)?;
                // OpenNLP's class repeats all but the first, in training too.
                self.all(inner().skip(1).filter(|_| by_class), scope)
            }
            kind @ ("cache" | "window") => {
                let inner: Vec<_> = inner().take(if by_class { usize::MAX } else { 1 }).collect();
                let mut scopes =
                    vec![Scope { cached: scope.cached || kind == "cache", ..scope.clone() }];
                if kind == "window" {
                    let before = length(element, "prevLength", None)? as isize;
                    let after = length(element, "nextLength", None)? as isize;
                    scopes.extend((1..=before).map(|by| scope.moved('p', -by)));
                    scopes.extend((1..=after).map(|by| scope.moved('n', by)));
                }
                scopes.iter().try_for_each(|scope| self.all(inner.iter().copied(), scope))
            }
            kind => self.leaf(kind, element, scope),
        }
    }

    fn leaf(&mut self, kind: &str, element: &Element, scope: &Scope) -> Result<()> {
        let Self { features, templates, .. } = self;
        let named = |name| features.named(&format!("{}{name}", scope.prefix));
        let on = |name| setting(element, name).is_none_or(is_true);
        let mut push = |name: &str, span: Span, value| {
            let family = features.family(&format!("{}{name}", scope.prefix));
            templates.push(Template {
                family,
                offset: scope.offset,
                needs: scope.needs(span),
                value,
            });
        };
        match kind {
            "definition" => push("", 0..=0, Value::Always(named("def"))),
            "token" if element.name == "token" || on("lowercase") => {
                push("w=", 0..=0, Value::Lowercase)
            }
            "token" => push("w=", 0..=0, Value::Words(0..=0)),
            "tokenclass" => {
                push("wc=", 0..=0, Value::Shapes(0..=0));
                if on("wordAndClass") {
                    push("w&c=", 0..=0, Value::LowercaseAndShape);
                }
            }
            "prefix" | "suffix" => {
                let (name, suffix) =
                    if kind == "suffix" { ("suf=", true) } else { ("pre=", false) };
                for length in 1..=length(element, "length", Some(4))? {
                    push(name, 0..=0, Value::Affix { suffix, length, clamp: false });
                }
            }
            "sentence" => {
                push("", 0..=0, Value::IfFirst(named("S=begin").filter(|_| on("begin"))));
                push("", 0..=0, Value::IfLast(named("S=end").filter(|_| on("end"))));
            }
            "charngram" => {
                let lengths = length(element, "min", None)?.max(1)..=length(element, "max", None)?;
                push("ng=", 0..=0, Value::Ngrams(lengths));
            }
            "bigram" | "trigram" => {
                let sides = match kind {
                    "bigram" => [("pw,w=", "pwc,wc=", -1..=0), ("w,nw=", "wc,nc=", 0..=1)],
                    _ => [
                        ("ppw,pw,w=", "ppwc,pwc,wc=", -2..=0),
                        ("w,nw,nnw=", "wc,nwc,nnwc=", 0..=2),
                    ],
                };
                for (words, shapes, span) in sides {
                    push(words, span.clone(), Value::Words(span.clone()));
                    push(shapes, span.clone(), Value::Shapes(span));
                }
            }
            "postagger" if scope.prefix.is_empty() => {
                push("t=", -1..=0, Value::Tags { count: 1, cached: scope.cached });
                push("t2=", -2..=0, Value::Tags { count: 2, cached: scope.cached });
            }
            _ => {
                let problem = format!("the feature generator '{kind}' may not be inside a window");
                return Err(Error::new(problem, "train the model with it outside"));
            }
        }
        Error::at_most(MAX_TEMPLATES, "features for each token", templates.len())
    }
}

fn kind(element: &Element) -> Result<&'static str> {
    let class = element.attribute("class");
    let stem = class.and_then(|class| {
        class
            .strip_prefix("opennlp.tools.util.featuregen.")?
            .strip_suffix("FeatureGeneratorFactory")
    });
    let found = GENERATORS.iter().find(|&&(name, known)| match element.name.as_str() {
        "generator" => stem == Some(known),
        other => other == name,
    });
    found.map(|&(name, _)| name).ok_or_else(|| {
        let name = quoted(class.unwrap_or(&element.name));
        let known = GENERATORS.map(|(name, _)| name).join(", ");
        let problem = format!("the feature generator {name} is not supported");
        Error::new(problem, &format!("train the model with only these: {known}"))
    })
}

fn setting<'e>(element: &'e Element, name: &str) -> Option<&'e str> {
    if element.name != "generator" {
        return element.attribute(name).filter(|value| !value.is_empty());
    }
    let child = element.children.iter().rfind(|child| child.attribute("name") == Some(name));
    child.map(|child| child.text.as_str())
}

fn is_true(text: &str) -> bool {
    text.eq_ignore_ascii_case("true")
}

fn length(element: &Element, name: &str, default: Option<usize>) -> Result<usize> {
    let text = setting(element, name);
    let length = text.map_or(default, |text| text.parse().ok());
    length.filter(|&length| length <= MAX_LENGTH).ok_or_else(|| {
        let found = quoted(text.unwrap_or_default());
        let problem =
            format!("a feature generator's {name} must be 0 to {MAX_LENGTH}, not {found}");
        Error::new(problem, "train the model with one in that range")
    })
}
