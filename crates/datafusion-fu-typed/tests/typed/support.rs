use std::fs::File;
use std::path::Path;

use datafusion::arrow::array::RecordBatch;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::*;

/// With bloom filters, and pages of half a row group.
pub fn write(path: &Path, batch: &RecordBatch, group_rows: usize) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_write_batch_size(group_rows.div_ceil(2))
        .set_data_page_row_count_limit(group_rows.div_ceil(2))
        .set_bloom_filter_enabled(true)
        .build();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

pub async fn sql(query: &str) -> DataFrame {
    SessionContext::new().sql(query).await.unwrap()
}

pub async fn write_query(path: &Path, query: &str, group_rows: usize) {
    let batches = sql(query).await.collect().await.unwrap();
    let batch = datafusion::arrow::compute::concat_batches(&batches[0].schema(), &batches);
    write(path, &batch.unwrap(), group_rows);
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn message<T>(outcome: datafusion::error::Result<T>) -> String {
    outcome.err().expect("an error").strip_backtrace()
}
