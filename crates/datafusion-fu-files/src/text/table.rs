//! Several text files as one table.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::error::Result;

use super::piece::{Spellings, TextPiece};
use super::{Syntax, TextFile};
use crate::error::{Warnings, file_error};
use crate::listing::Listed;
use crate::options::{Request, find_in_any_case};
use crate::values::{Members, Seen, Shape, Spelling};

/// In a field's metadata: why it is text, though it looks like numbers or dates.
const DOUBT: &str = "datafusion_fu.unordered";

/// The key for a doubt about the value at `path` within a column.
pub fn doubt_key(path: &[&str]) -> String {
    [&[DOUBT], path].concat().join(".")
}

/// What is doubtful about a column, or any value in it.
pub fn doubts(field: &Field) -> impl Iterator<Item = (&String, &String)> {
    field.metadata().iter().filter(|(key, _)| key.starts_with(DOUBT))
}

/// `schema` without what it says of the spelling in a file that was read, for one that is written.
pub fn without_doubts(schema: &Schema) -> SchemaRef {
    let bare = |field: &FieldRef| {
        let mut field = Field::clone(field);
        field.metadata_mut().retain(|key, _| !key.starts_with(DOUBT));
        field
    };
    Arc::new(Schema::new_with_metadata(
        schema.fields().iter().map(bare).collect::<Fields>(),
        schema.metadata().clone(),
    ))
}

pub struct TextTable<'a> {
    request: &'a Request,
    /// Each with the table's names for its columns.
    files: Vec<(&'a TextFile, Arc<Vec<String>>)>,
    columns: Members,
}

impl<'a> TextTable<'a> {
    /// Columns are matched by name, and those of CSV in any letter case.
    pub fn new(
        request: &'a Request,
        listed: &[Listed],
        files: &'a [Arc<TextFile>],
    ) -> Result<Self> {
        let mut table = Self { request, files: Vec::new(), columns: Members::default() };
        for (Listed { path, .. }, file) in listed.iter().zip(files) {
            let names = table.names_for(file).map_err(|problem| file_error(path, problem))?;
            for (at, (name, (_, shape))) in
                names.iter().zip(file.inference.columns.iter()).enumerate()
            {
                if !table.columns.merge_one(name, shape, at) {
                    let problem = format!(
                        "\"{name}\" is nested differently in the files before it; read them apart"
                    );
                    return Err(file_error(path, problem));
                }
            }
            table.files.push((file, Arc::new(names)));
        }
        Ok(table)
    }

    fn names_for(&self, file: &TextFile) -> Result<Vec<String>, String> {
        let own = &file.inference.columns;
        let mut names: Vec<_> = own.iter().map(|(name, _)| name.to_owned()).collect();
        let Syntax::Csv(layout) = file.inference.syntax else { return Ok(names) };
        let declared = self.request.declared.as_ref();
        let wanted: Vec<&str> = match declared {
            Some(declared) => declared.stored.iter().map(|field| field.name().as_str()).collect(),
            None => self.columns.iter().map(|(name, _)| name).collect(),
        };
        let mut found = 0;
        for name in &wanted {
            let is_free = |at: &usize| !wanted.contains(&names[*at].as_str());
            let other_case =
                || find_in_any_case(own.iter().map(|(own, _)| own), name).filter(is_free);
            if let Some(position) = own.position(name).or_else(other_case) {
                (names[position], found) = ((*name).to_owned(), found + 1);
            }
        }
        match declared {
            Some(declared)
                if declared.is_written && (found < wanted.len() || !layout.has_header) =>
            {
                if names.len() != wanted.len() {
                    return Err(format!(
                        "it has {} columns ({}), but the table declares {}; declare them all, or some \
                         by the names in the header",
                        names.len(),
                        names.join(", "),
                        wanted.len()
                    ));
                }
                Ok(wanted.into_iter().map(str::to_owned).collect())
            }
            _ => Ok(names),
        }
    }

    pub fn is_in_every_file(&self, name: &str) -> bool {
        self.files.iter().all(|(_, names)| names.iter().any(|own| own == name))
    }

    pub fn fields(&self) -> Fields {
        let field = |(name, shape): (&str, &Shape)| {
            let doubt = |(path, why): (Vec<&str>, String)| {
                let (table, column) =
                    (self.request.name(), [&[name], &path[..]].concat().join("."));
                (
                    doubt_key(&path),
                    format!("{table}: column \"{column}\" is read as text, because {why}"),
                )
            };
            let metadata = shape.doubts().into_iter().map(doubt).collect();
            Field::new(name, shape.data_type(), true).with_metadata(metadata)
        };
        self.columns.iter().map(field).collect()
    }

    pub fn warn(&self, listed: &[Listed], stored: &Fields, warnings: &Warnings) {
        for (_, doubt) in stored.iter().flat_map(|field| doubts(field)) {
            warnings.warn(format!("{doubt}, in read_csv or read_json"));
        }
        // With CSV this is more often a missing header or a renamed column than a sparse one.
        let lacking = self.files.iter().zip(listed).find_map(|((file, names), listed)| {
            let may_lack =
                matches!(file.inference.syntax, Syntax::Csv(_)) && names.len() < self.columns.len();
            let mut fields = stored.iter().filter(|_| may_lack);
            Some((
                listed.path.display(),
                fields.find(|field| !names.contains(field.name()))?.name(),
            ))
        });
        if let Some((path, name)) = lacking {
            warnings
                .warn(format!("{path}: its header lacks \"{name}\", which is NULL in its rows"));
        }
    }

    /// For each file, the parts that can be read at the same time, as the columns `stored`.
    pub fn pieces(&self, stored: &Fields) -> Result<Vec<Vec<TextPiece>>> {
        let mut by_path = Vec::new();
        for field in stored {
            let (shape, mut path) = (self.columns.get(field.name()), vec![field.name().clone()]);
            self.find_spellings(shape, field.data_type(), &mut path, &mut by_path)?;
        }
        by_path.sort_by(|a, b| a.0.cmp(&b.0));
        let spellings = Arc::new(Spellings { rules: self.request.text.rules.clone(), by_path });
        let pieces = |(file, names): &(&TextFile, Arc<Vec<String>>)| {
            let starts = &file.inference.ranges.0;
            let starts = if file.storage.is_plain() { &starts[..] } else { &starts[..1] };
            let ends = starts[1..].iter().copied().chain([u64::MAX]);
            let piece = |(&start, end)| TextPiece {
                storage: file.storage,
                syntax: file.inference.syntax,
                names: Arc::clone(names),
                spellings: Arc::clone(&spellings),
                bytes: start..end,
                is_first: start == starts[0],
            };
            starts.iter().zip(ends).map(piece).collect()
        };
        Ok(self.files.iter().map(pieces).collect())
    }

    fn find_spellings(
        &self,
        shape: Option<&Shape>,
        wanted: &DataType,
        path: &mut Vec<String>,
        found: &mut Vec<(Vec<String>, Spelling)>,
    ) -> Result<()> {
        let seen: &Seen = match (shape, wanted) {
            (Some(Shape::List(item)), DataType::List(field)) => {
                return self.find_spellings(Some(item), field.data_type(), path, found);
            }
            (Some(Shape::Object(members)), DataType::Struct(fields)) => {
                for field in fields {
                    path.push(field.name().clone());
                    self.find_spellings(members.get(field.name()), field.data_type(), path, found)?;
                    path.pop();
                }
                return Ok(());
            }
            (Some(Shape::Scalar(seen)), _) if !wanted.is_nested() && !wanted.is_binary() => seen,
            (Some(Shape::Scalar(seen)), _) if wanted.is_nested() && !seen.is_empty() => {
                let problem = format!(
                    "column \"{}\" has plain values, which cannot be read as {wanted}; read it as text, and split that with string_to_array",
                    path.join(".")
                );
                return Err(file_error(self.request.name(), problem));
            }
            _ => return Ok(()),
        };
        let spelling = seen.spelling(wanted).map_err(|why| {
            let problem =
                format!("column \"{}\" cannot be read as {wanted}, because {why}", path.join("."));
            file_error(self.request.name(), problem)
        })?;
        // Arrow's reader of JSON would round a number to the type that it is given.
        let is_own = wanted.is_string() || (seen.data_type() == *wanted && !wanted.is_decimal());
        if spelling != Spelling::Standard || !is_own || self.request.text.rules.nulls.is_some() {
            found.push((path.clone(), spelling));
        }
        Ok(())
    }
}
