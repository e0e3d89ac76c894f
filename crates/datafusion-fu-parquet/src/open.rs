//! Opens a file: reads its footer, fits the scan's expressions to it, and prunes it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::physical_plan::parquet::{
    Int96Coercer, ParquetFileMetrics, apply_file_schema_type_coercions,
};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::file::metadata::PageIndexPolicy;
use datafusion::physical_expr::PhysicalExprSimplifier;
use datafusion::physical_expr_adapter::rewrite::rewrite_input_file_name_in_projection;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, replace_columns_with_literals,
};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::file::File;
use crate::part::Part;
use crate::projection::{Expr, Projection};
use crate::scanner::{Reader, Scanner};
use crate::{filter, panics, prune};

/// The parts that statistics and Bloom filters do not rule out.
pub(crate) async fn open(scanner: Arc<Scanner>, file: PartitionedFile) -> Result<Vec<Part>> {
    let (table, name) = (scanner.source.table_schema(), file.object_meta.location.as_ref());
    let metrics = ParquetFileMetrics::new(scanner.partition, name, scanner.source.metrics());
    let names = table.table_partition_cols().iter().map(|field| field.name().clone());
    let constants: HashMap<_, _> = names.zip(file.partition_values.clone()).collect();
    let with_constants = |expr| replace_columns_with_literals(expr, &constants);
    let predicate = scanner.source.filter().map(with_constants).transpose()?;
    if prune::rules_out_file(predicate.as_ref(), table.file_schema(), &file, &metrics)? {
        return Ok(Vec::new());
    }

    let mut reader = scanner.reader(&file)?;
    let timer = metrics.metadata_load_time.timer();
    let metadata = panics::without_panic(load_footer(&scanner, &file, &mut reader)).await?;
    drop(timer);
    let schema = metadata.schema();
    let adapter = scanner.scan.expr_adapter_factory.clone();
    let adapter = adapter.unwrap_or_else(|| Arc::new(DefaultPhysicalExprAdapterFactory));
    let adapter = adapter.create(Arc::clone(table.file_schema()), Arc::clone(schema))?;
    let fitted = |expr: Expr| PhysicalExprSimplifier::new(schema).simplify(adapter.rewrite(expr)?);
    let projection = scanner.projection.clone().try_map_exprs(with_constants)?;
    let projection = rewrite_input_file_name_in_projection(projection, name)?;
    let outputs: Vec<_> = match predicate.is_none() && table.file_schema() == schema {
        true => projection.expr_iter().collect(),
        false => projection.expr_iter().map(fitted).try_collect()?,
    };
    let conjuncts = filter::conjuncts(predicate.as_ref(), scanner.applies_dynamic_filters)?;
    let conjuncts = conjuncts.into_iter().map(fitted).try_collect()?;
    let predicate = predicate.map(fitted).transpose()?;

    let descriptor = metadata.parquet_schema();
    let leaves = 0..descriptor.num_columns();
    let roots = leaves.chunk_by(|leaf| descriptor.get_column_root_idx(*leaf));
    let roots = roots.into_iter().map(|(root, leaves)| (root, leaves.collect())).collect();
    let file = Arc::new(File {
        roots,
        projection: Projection::new(outputs.clone(), schema)?.into(),
        conditions: filter::conditions(conjuncts, schema)?,
        outputs,
        metrics,
        idle_readers: Mutex::new(vec![reader]),
        metadata,
        file,
        scanner,
    });
    let parts = prune::row_groups(&file, predicate.as_ref()).await?.into_iter();
    Ok(parts.map(|(number, pages)| Part { file: Arc::clone(&file), number, pages }).collect())
}

/// With the types that DataFusion's own scan would read the file in.
async fn load_footer(
    scanner: &Scanner,
    file: &PartitionedFile,
    reader: &mut Reader,
) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Skip);
    let options = file.arrow_schema.iter().cloned().fold(options, ArrowReaderOptions::with_schema);
    let stored = ArrowReaderMetadata::load_async(reader, options.clone()).await?;
    let table = scanner.source.table_schema().file_schema();
    let mut schema = apply_file_schema_type_coercions(table, stored.schema());
    if let Some(unit) = &scanner.options().coerce_int96 {
        // DataFusion's reader, which is always made first, has refused any other.
        let unit = match unit.to_lowercase().as_str() {
            "s" => TimeUnit::Second,
            "ms" => TimeUnit::Millisecond,
            "us" => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        };
        let zone = scanner.options().coerce_int96_tz.as_deref().map(Arc::from);
        let current = schema.as_ref().unwrap_or(stored.schema());
        let coercer = Int96Coercer::new(stored.parquet_schema(), current, &unit);
        schema = coercer.with_timezone(zone).coerce().or(schema);
    }
    let Some(schema) = schema else { return Ok(stored) };
    let options = options.with_schema(schema.into());
    Ok(ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)?)
}
