//! The sources as listed, the window over them, and the query planned on their columns.

use std::ops::RangeInclusive;
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;

use crate::Incremental;
use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::query::{self, Split};
use crate::report::Meter;
use crate::source::{ColumnCache, DATE, DAY, Source, SourceTable};
use crate::window::today;

const MISSING_DAYS_SHOWN: usize = 10;

/// Taking one writes nothing.
#[derive(Debug)]
pub(crate) struct RunPlan {
    pub job: Incremental,
    pub state: SessionState,
    pub folder: Folder,
    pub meter: Arc<Meter>,
    pub sources: Arc<[Source]>,
    pub window: RangeInclusive<NaiveDate>,
    /// The days of the window that some source has.
    pub present: Vec<NaiveDate>,
    tables: Vec<SourceTable>,
    columns: Vec<ColumnCache>,
    /// The query as written, over no files.
    pub query: LogicalPlan,
    /// `None` where the query is run from scratch.
    pub split: Option<Split>,
    /// The answer's columns.
    pub schema: SchemaRef,
}

impl RunPlan {
    pub async fn take(
        job: &Incremental,
        state: &SessionState,
        sources: Arc<[Source]>,
        meter: Arc<Meter>,
    ) -> Result<Self> {
        let folder = job.state_folder(state)?;
        if job.max_days == Some(0) {
            return plan_err!("incremental: max_days_per_run is at least 1, got 0; raise it");
        }
        let oldest = sources.iter().filter_map(|source| source.days.keys().next()).min();
        let newest = sources.iter().filter_map(|source| source.days.keys().next_back());
        // Where every source must have every day, those that one still lacks are not due yet.
        let newest = if job.skips_missing { newest.max() } else { newest.min() };
        let (Some(oldest), Some(newest)) = (oldest, newest) else {
            return internal_err!("incremental: the sources have no days");
        };
        let window = job.window.over(*oldest, *newest, today(state)?)?;
        let present = sources.iter().flat_map(|source| source.days.range(window.clone()));
        let present = present.map(|(date, _)| *date).sorted().dedup().collect_vec();

        let (mut tables, mut columns) = (Vec::new(), Vec::new());
        for (index, source) in sources.iter().enumerate() {
            folder.check_apart_from(&source.folder)?;
            let mut cache = ColumnCache::load(source, &folder, state).await?;
            if job.rebuilds {
                cache.clear();
            }
            tables.push(source.empty_table(index, &present, &mut cache, state, &meter).await?);
            columns.push(cache);
        }
        let query = query::plan(&job.sql, &sources, &tables, state).await?;
        let analyzed = query::analyze(&query, state)?;
        let schema = answer_schema(&analyzed, job.per_day);
        let split = match query::split(analyzed) {
            Ok(split) => Some(split),
            Err(_) if job.falls_back => None,
            Err(why) => {
                return plan_err!(
                    "incremental: the query cannot be split by day: {why}. With fallback = full \
                     it is run from scratch each time"
                );
            }
        };
        let (job, mut state) = (job.clone(), state.clone());
        state.config_mut().set_extension(Arc::new(datafusion_fu::distributed::InProcess));
        Ok(Self {
            job,
            state,
            folder,
            meter,
            sources,
            window,
            present,
            tables,
            columns,
            query,
            split,
            schema,
        })
    }

    /// Lists the sources first.
    pub async fn fresh(job: &Incremental, state: &SessionState) -> Result<Self> {
        Self::take(job, state, super::sources::sources(job, state).await?.into(), Arc::default())
            .await
    }

    pub fn dates(&self) -> impl Iterator<Item = NaiveDate> {
        self.window.start().iter_days().take_while(|date| self.window.contains(date))
    }

    pub fn check_no_day_is_missing(&self) -> Result<()> {
        for source in self.sources.iter().filter(|_| !self.job.skips_missing) {
            let missing = self.dates().filter(|date| !source.days.contains_key(date)).collect_vec();
            if missing.is_empty() {
                continue;
            }
            let mut days = missing.iter().take(MISSING_DAYS_SHOWN).join(", ");
            if missing.len() > MISSING_DAYS_SHOWN {
                days += &format!(" and {} more days", missing.len() - MISSING_DAYS_SHOWN);
            }
            return plan_err!(
                "incremental: the window {}..{} needs every day, but {} has no {} for {days}; add \
                 them, narrow the window, or set on_missing to skip",
                self.window.start(),
                self.window.end(),
                source.name,
                if self.job.requires_marker { "folder with _SUCCESS" } else { "folder" }
            );
        }
        Ok(())
    }

    /// The sources with the files of `dates`, whose reads count on `meter`.
    pub fn tables_of(&self, dates: &[NaiveDate], meter: &Arc<Meter>) -> Result<Vec<SourceTable>> {
        let tables = self.sources.iter().zip(&self.tables);
        tables.map(|(source, table)| source.table_of(table, dates, meter)).collect()
    }

    pub fn keys_of_columns(&self) -> Vec<Key> {
        self.columns.iter().map(|cache| cache.key).collect()
    }

    pub async fn save_columns(&self) -> Result<()> {
        for cache in &self.columns {
            cache.save(&self.folder, &self.state).await?;
        }
        Ok(())
    }
}

/// As a table, columns have no qualifier, so a repeated name takes its position.
fn answer_schema(query: &LogicalPlan, per_day: bool) -> SchemaRef {
    let mut fields: Vec<Field> = Vec::new();
    let added = match query.schema().fields().find(DAY) {
        None => Some(DAY),
        // The day of the month.
        Some((_, own)) if own.data_type().is_integer() => Some(DATE),
        Some(_) => None,
    };
    fields.extend(added.filter(|_| per_day).map(|name| Field::new(name, DataType::Date32, true)));
    for field in query.schema().fields() {
        let mut name = field.name().clone();
        while fields.iter().any(|other| *other.name() == name) {
            name += &format!("_{}", fields.len() + 1);
        }
        fields.push(Field::new(name, field.data_type().clone(), true));
    }
    Arc::new(Schema::new(fields))
}
