//! Leaves out files, row groups and pages by their metadata, with DataFusion's own tests.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    BloomFilterStatistics, PagePruningAccessPlanFilter, ParquetAccessPlan, ParquetFileMetrics,
    ParquetRowSelection, RowGroupAccess, RowGroupAccessPlanFilter,
};
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, RowSelection,
};
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, parquet_column};
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::{
    FilePruner, PruningPredicate, PruningPredicateBuilder,
};

use crate::file::File;
use crate::projection::Expr;

/// The rows in those pages of a row group that are left.
pub(crate) struct Pages {
    pub rows: RowSelection,
    /// With the page index.
    pub footer: ArrowReaderMetadata,
}

pub(crate) fn rules_out_file(
    predicate: Option<&Expr>,
    schema: &SchemaRef,
    file: &PartitionedFile,
    metrics: &ParquetFileMetrics,
) -> Result<bool> {
    let errors = metrics.predicate_evaluation_errors.clone();
    let pruner = predicate.and_then(|own| FilePruner::try_new(own.clone(), schema, file, errors));
    let is_pruned = pruner.map_or(Ok(false), |mut pruner| pruner.should_prune())?;
    match is_pruned {
        true => metrics.files_ranges_pruned_statistics.add_pruned(1),
        false => metrics.files_ranges_pruned_statistics.add_matched(1),
    }
    Ok(is_pruned)
}

/// The numbers of the row groups that may have rows for `predicate`.
pub(crate) async fn row_groups(
    file: &File,
    predicate: Option<&Expr>,
) -> Result<Vec<(usize, Option<Pages>)>> {
    let (options, mut footer) = (file.scanner.options(), file.metadata.clone());
    let (groups, schema) = (file.metadata.metadata().row_groups(), file.metadata.schema());
    let mut left = RowGroupAccessPlanFilter::new(asked_for(file)?);
    if let Some(range) = &file.file.range {
        left.prune_by_range(groups, range);
    }
    let pruning = predicate.and_then(|predicate| {
        let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(schema));
        builder.with_max_in_list_size(options.max_in_list_size).build(Arc::clone(predicate))
    });
    match pruning.as_ref().filter(|_| options.pruning) {
        Some(pruning) => {
            left.prune_by_statistics(
                schema,
                footer.parquet_schema(),
                groups,
                pruning,
                &file.metrics,
            );
        }
        None => {
            file.metrics.row_groups_pruned_statistics.add_matched(left.remaining_row_group_count());
        }
    }
    if let Some(pruning) = pruning.as_ref().filter(|_| options.bloom_filter_on_read) {
        let filters = bloom_filters(file, pruning, &left).await?;
        left.prune_by_bloom_filters(pruning, &file.metrics, &filters);
    }

    let pages = predicate
        .filter(|predicate| options.enable_page_index && has_page_index(file, predicate, &left))
        .map(|predicate| PagePruningAccessPlanFilter::new(predicate, Arc::clone(schema)));
    let mut plan = left.build();
    if let Some(pages) = pages.filter(|pages| pages.filter_number() > 0) {
        footer = with_page_index(file).await?;
        let (stored, metadata) = (footer.parquet_schema(), footer.metadata());
        plan = pages.prune_plan_with_page_index(plan, schema, stored, metadata, &file.metrics);
    }
    let part = |(number, access)| match access {
        RowGroupAccess::Skip => None,
        RowGroupAccess::Selection(rows) if rows.skipped_row_count() > 0 => {
            Some((number, Some(Pages { rows, footer: footer.clone() })))
        }
        _ => Some((number, None)),
    };
    Ok(plan.into_inner().into_iter().enumerate().filter_map(part).collect())
}

/// What the table's provider chose of the file.
fn asked_for(file: &File) -> Result<ParquetAccessPlan> {
    let groups = file.metadata.metadata().row_groups();
    match (file.file.extension::<ParquetAccessPlan>(), file.file.extension::<ParquetRowSelection>())
    {
        (None, None) => Ok(ParquetAccessPlan::new_all(groups.len())),
        (Some(plan), None) if plan.len() == groups.len() => Ok(plan.clone()),
        (None, Some(rows)) => {
            ParquetAccessPlan::try_new_from_overall_row_selection(rows.selection().clone(), groups)
        }
        _ => exec_err!(
            "a file takes one ParquetRowSelection, or one ParquetAccessPlan for its {} row groups",
            groups.len()
        ),
    }
}

async fn bloom_filters(
    file: &File,
    pruning: &PruningPredicate,
    left: &RowGroupAccessPlanFilter,
) -> Result<Vec<BloomFilterStatistics>> {
    let (footer, stored) = (file.metadata.metadata(), file.metadata.parquet_schema());
    let (mut filters, mut reader) =
        (vec![BloomFilterStatistics::new(); footer.num_row_groups()], None);
    for name in pruning.literal_columns() {
        let Some((leaf, _)) = parquet_column(stored, file.metadata.schema(), &name) else {
            continue;
        };
        let has_one =
            |group: &usize| footer.row_group(*group).column(leaf).bloom_filter_offset().is_some();
        for group in left.row_group_indexes().filter(has_one).collect::<Vec<_>>() {
            let reader = match &mut reader {
                Some(reader) => reader,
                none => none.insert(ParquetRecordBatchStreamBuilder::new_with_metadata(
                    file.take_reader()?,
                    file.metadata.clone(),
                )),
            };
            // A filter that cannot be read rules nothing out.
            if let Ok(Some(filter)) = reader.get_row_group_column_bloom_filter(group, leaf).await {
                let column = stored.column(leaf);
                filters[group].insert(&name, filter, column.physical_type(), column.type_length());
            }
        }
    }
    Ok(filters)
}

/// Whether one could tell more of a row group than its statistics did.
fn has_page_index(file: &File, predicate: &Expr, left: &RowGroupAccessPlanFilter) -> bool {
    let columns = collect_columns(predicate);
    let mut groups = left.row_group_indexes().filter(|group| !left.is_fully_matched()[*group]);
    groups.any(|group| {
        let chunks = file.metadata.metadata().row_group(group).columns();
        let leaves = columns.iter().flat_map(|column| &file.roots[column.index()].1);
        leaves.map(|leaf| &chunks[*leaf]).any(|chunk| {
            chunk.column_index_offset().is_some() && chunk.offset_index_offset().is_some()
        })
    })
}

async fn with_page_index(file: &File) -> Result<ArrowReaderMetadata> {
    let footer = file.metadata.metadata();
    if footer.column_index().is_some() && footer.offset_index().is_some() {
        return Ok(file.metadata.clone());
    }
    let mut reader = file.take_reader()?;
    let mut whole = ParquetMetaDataReader::new_with_metadata(footer.as_ref().clone())
        .with_page_index_policy(PageIndexPolicy::Optional);
    whole.load_page_index(&mut reader).await?;
    file.return_reader(reader);
    let options = ArrowReaderOptions::new().with_schema(Arc::clone(file.metadata.schema()));
    Ok(ArrowReaderMetadata::try_new(whole.finish()?.into(), options)?)
}
