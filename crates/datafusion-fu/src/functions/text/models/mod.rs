//! Tags, tokens and sentences by OpenNLP's models.

mod store;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Builder, StringViewBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::ScalarUDF;
use datafusion_fu_opennlp::Model;
use itertools::Itertools;
use store::Loaded;
pub use store::Models;

use super::tokens::{SENTENCES, WORDS, pieces};
use crate::common::kernels::{Lists, list_type, record_of, record_type, texts};
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar};

pub(super) static POS_TAGS: Scalar = Scalar::new(
    FunctionSpec {
        name: "pos_tags",
        usage: "pos_tags(tokenize(text), 'en-pos.bin')",
        parameters: &[Row("tokens"), Constant("model")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "pos_tags(tokens, model)",
            description: "Gives a list of `{token, tag, probability}`, with the part of speech of each \
                token of one sentence. `model` is the path or URL of an [OpenNLP model](text.md), whose \
                tags these are. A NULL token gives a NULL item, and its neighbours are tagged as if it \
                were not there.",
            example: "SELECT t.token AS token, t.tag AS tag\n\
                FROM (SELECT unnest(pos_tags(['The', 'old', 'dog', '.'], 'examples/data/tagger.bin')) AS t)",
            result: "token | tag\nThe | DT\nold | JJ\ndog | NN\n. | .",
        }),
    },
    |call| {
        let item = call.item_type(0)?;
        if !item.is_null() && !crate::common::types::decoded(&item).is_string() {
            return Err(call.misuse(0, "be a list of text", format!("a list of {item}"), ""));
        }
        let text = || DataType::Utf8View;
        let fields = [("token", text()), ("tag", text()), ("probability", DataType::Float64)];
        Ok(list_type(record_type(fields)))
    },
    |call, arguments| tags(call, &arguments[0]),
)
.pinning(pinned);

impl Models {
    /// `pos_tags`, `tokenize` and `sentences`, which read their models through this.
    pub fn functions(self) -> [Arc<ScalarUDF>; 3] {
        let models = Arc::new(self);
        [&POS_TAGS, &WORDS, &SENTENCES].map(|own| Arc::new(own.udf_with(Arc::clone(&models) as _)))
    }
}

fn load(call: &Call) -> Result<Arc<Loaded>> {
    let (name, path) = (call.name(), call.text(1)?.unwrap_or_default());
    let Some(models) = call.resource::<Models>() else {
        return plan_err!(
            "{name}: this session may not read models, got '{path}'; its host allows that with \
             datafusion_fu::allow_models"
        );
    };
    models.get(path).or_else(|cause| plan_err!("{name}: cannot use the model {cause}"))
}

/// The model's argument, as a name that means the same bytes in every process.
pub(super) fn pinned(call: &Call) -> Result<Option<(usize, String)>> {
    (call.types().len() > 1).then(|| Ok((1, load(call)?.pinned.clone()))).transpose()
}

fn wrong_kind<T>(call: &Call, wanted: &str, got: &Loaded) -> Result<T> {
    let (kind, function) = match got.model {
        Model::Tagger(_) => ("a part-of-speech tagger", POS_TAGS.spec.name),
        Model::Tokenizer(_) => ("a tokenizer", WORDS.spec.name),
        Model::SentenceDetector(_) => ("a sentence detector", SENTENCES.spec.name),
    };
    let got = format!("'{}', which is {kind}", got.path);
    Err(call.misuse(1, &format!("be {wanted}"), got, &format!("give that model to {function}")))
}

pub(super) fn tokens(call: &Call, text: &ArrayRef) -> Result<ArrayRef> {
    let loaded = load(call)?;
    let Model::Tokenizer(model) = &loaded.model else {
        return wrong_kind(call, "a tokenizer", &loaded);
    };
    pieces(text, |text, out| model.tokenize(text).into_iter().for_each(|own| out.append_value(own)))
}

pub(super) fn sentences(call: &Call, text: &ArrayRef) -> Result<ArrayRef> {
    let loaded = load(call)?;
    let Model::SentenceDetector(model) = &loaded.model else {
        return wrong_kind(call, "a sentence detector", &loaded);
    };
    pieces(text, |text, out| model.sentences(text).into_iter().for_each(|s| out.append_value(s)))
}

fn tags(call: &Call, tokens: &ArrayRef) -> Result<ArrayRef> {
    let loaded = load(call)?;
    let Model::Tagger(model) = &loaded.model else {
        return wrong_kind(call, "a part-of-speech tagger", &loaded);
    };
    let lists = Lists::of(tokens)?;
    let tokens = texts(&lists.items)?;
    let mut tags = StringViewBuilder::with_capacity(tokens.len());
    let mut probabilities = Float64Builder::with_capacity(tokens.len());
    for sentence in lists.ranges() {
        let present = sentence.clone().filter(|at| tokens.is_valid(*at));
        let mut tagged = model.tag(&present.map(|at| tokens.value(at)).collect_vec()).into_iter();
        for at in sentence {
            let own = tokens.is_valid(at).then(|| tagged.next()).flatten();
            tags.append_option(own.as_ref().map(|own| own.tag));
            probabilities.append_option(own.map(|own| own.probability));
        }
    }
    let nulls = tokens.nulls().cloned();
    let columns: [ArrayRef; 3] =
        [Arc::new(tokens), Arc::new(tags.finish()), Arc::new(probabilities.finish())];
    let items = record_of(["token", "tag", "probability"].into_iter().zip(columns), nulls)?;
    lists.like(lists.ranges().map(|sentence| sentence.len()), items)
}
