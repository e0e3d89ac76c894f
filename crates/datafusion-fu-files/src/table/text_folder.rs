//! A folder of CSV or JSON files, for a reader that takes a few of them at a time and remembers
//! what was inferred from each.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use object_store::path::Path;

use super::Snapshot;
use super::inference::infer;
use super::resolver::without_empty;
use crate::error::Warnings;
use crate::listing::Listed;
use crate::names::Format;
use crate::options::{Request, find_in_any_case};
use crate::source::{Origin, Piece};
use crate::text::TextFile;

/// The CSV or JSON files of a folder, and the options with which they are read.
#[derive(Debug)]
pub struct TextFolder {
    pub(super) request: Request,
    pub(super) format: Format,
    pub(super) files: HashMap<Path, Listed>,
}

/// The layout of one file, and what its values say of their types.
#[derive(Debug, Clone)]
pub struct Inferred(Arc<TextFile>);

impl Inferred {
    /// For a cache. It is no stored format, so only this release can read it back.
    pub fn to_json(files: &[Self]) -> Result<String> {
        let files: Vec<&TextFile> = files.iter().map(|file| file.0.as_ref()).collect();
        Ok(serde_json::to_string(&files).map_err(std::io::Error::from)?)
    }

    /// The inverse of [`to_json`](Self::to_json).
    pub fn from_json(json: &str) -> Option<Vec<Self>> {
        let files: Vec<TextFile> = serde_json::from_str(json).ok()?;
        Some(files.into_iter().map(Arc::new).map(Self).collect())
    }
}

/// Some files of a [`TextFolder`], with the columns that they have as one table.
#[derive(Debug)]
pub struct TextColumns {
    whole: Snapshot,
    typed_partitions: Fields,
    /// Where each file's pieces are in `whole`.
    pieces: HashMap<Path, Vec<usize>>,
}

impl TextFolder {
    /// Differs between any two ways to read the same files.
    pub fn options(&self) -> String {
        let Request { text, all_text, types, declared, .. } = &self.request;
        let declared = declared.as_ref().map(|declared| {
            let columns = declared.stored.iter().map(|field| (field.name(), field.data_type()));
            (columns.collect::<Vec<_>>(), declared.is_written)
        });
        format!("{} {:?}", self.format, (text, all_text, types, declared))
    }

    /// Reads the file at `location` from end to end.
    pub async fn infer(&self, location: &Path, state: &SessionState) -> Result<Inferred> {
        let (file, options) = (self.listed(location)?.clone(), self.request.text.clone());
        let file = infer(self.format, file, options, state).await?;
        Ok(Inferred(Arc::new(file)))
    }

    /// Types the columns as a query on just these `files` would. It opens none of them.
    pub fn columns(
        &self,
        mut files: Vec<(&Path, &Inferred)>,
        config: &SessionConfig,
    ) -> Result<TextColumns> {
        let (mut listed, mut locations) = (Vec::new(), HashMap::new());
        files.sort_by_key(|(location, _)| self.files.get(*location).map(|file| &file.path));
        for (location, _) in &files {
            let file = self.listed(location)?;
            locations.insert(&file.path, *location);
            listed.push(file.clone());
        }
        let (request, warnings) = (&self.request, Warnings::of(config));
        let inferred = files.iter().map(|(_, file)| Arc::clone(&file.0)).collect();
        let inferred = without_empty(&mut listed, inferred, request, &warnings)?;
        let whole = Snapshot::from_text(request, &listed, &inferred, &warnings)?;

        let mut pieces = HashMap::<_, Vec<_>>::new();
        for (index, piece) in whole.pieces.iter().enumerate() {
            if let Some(Piece { file: Origin::Listed(file), .. }) = piece.extension() {
                pieces.entry(locations[&file.path].clone()).or_default().push(index);
            }
        }
        let is_typed = |name: &str| {
            let chosen = request.types.iter().map(|(name, _)| name.as_str());
            request.all_text
                || request.declared.is_some()
                || find_in_any_case(chosen, name).is_some()
        };
        let partitions = whole.schema.table_partition_cols().iter();
        let typed_partitions = partitions.filter(|field| is_typed(field.name())).cloned().collect();
        Ok(TextColumns { whole, typed_partitions, pieces })
    }

    fn listed(&self, location: &Path) -> Result<&Listed> {
        self.files.get(location).ok_or_else(|| internal_datafusion_err!("{location} is not listed"))
    }
}

impl TextColumns {
    /// The columns that are read from the files.
    pub fn stored(&self) -> &Fields {
        self.whole.schema.file_schema().fields()
    }

    /// The columns in the names of folders whose types the options choose.
    pub fn typed_partitions(&self) -> &Fields {
        &self.typed_partitions
    }

    /// What decides the values of `column` in one file and rests on the others, besides its type:
    /// whether day or month comes first, say.
    pub fn reading_of(&self, column: &str) -> String {
        let text =
            self.whole.pieces.iter().find_map(|piece| piece.extension::<Piece>()?.content.text());
        let spellings = text.map(|text| text.spellings_within(column)).unwrap_or_default();
        // A header's name counts for a column in another letter case, unless it is a column too.
        let names = self.stored().iter().map(|field| field.name());
        let alike: Vec<_> =
            names.filter(|name| name.to_lowercase() == column.to_lowercase()).collect();
        format!("{spellings:?} {alike:?}")
    }

    /// A table of `files`, each with a value for each partition column of `schema`. Its other
    /// columns are the [stored](Self::stored) ones.
    pub fn snapshot(&self, schema: TableSchema, files: Vec<(&Path, Vec<ScalarValue>)>) -> Snapshot {
        let mut pieces = Vec::new();
        for (location, values) in files {
            let own = self.pieces.get(location).into_iter().flatten();
            pieces.extend(
                own.map(|at| self.whole.pieces[*at].clone().with_partition_values(values.clone())),
            );
        }
        let Snapshot { store, reader, .. } = &self.whole;
        Snapshot {
            schema,
            store: store.clone(),
            pieces,
            reader: reader.clone(),
            orders: Vec::new(),
        }
    }
}
