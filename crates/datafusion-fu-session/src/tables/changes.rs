//! `DELETE`, `UPDATE` and `TRUNCATE`. Each runs as the query that selects its rows, with their
//! numbers, and only then changes those. DataFusion picks filters out of the optimized plan, and
//! changes every row where it finds none (apache/datafusion#24654).

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableSource, WriteOp, ident,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::TryStreamExt;

use super::table::MemoryTable;

const NUMBER: &str = "__fu_row_number";

pub fn plan_changes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let ours = |node: LogicalPlan| {
        let LogicalPlan::Dml(DmlStatement { table_name, target, op, input, .. }) = &node else {
            return Ok(Transformed::no(node));
        };
        let verb = match op {
            WriteOp::Delete => "DELETE",
            WriteOp::Update => "UPDATE",
            WriteOp::Truncate => "TRUNCATE",
            _ => return Ok(Transformed::no(node)),
        };
        let Some(table) = source_as_provider(target)?.downcast_ref::<MemoryTable>().cloned() else {
            return plan_err!(
                "{verb} changes only tables from CREATE TABLE, and {table_name} is none; to change \
                 files, COPY the rows that you want over them, with OPTIONS (mode 'overwrite')"
            );
        };
        let number = Arc::new(Field::new(NUMBER, DataType::UInt64, false));
        let fields = table.schema.fields().iter().cloned().chain([number]);
        let numbered = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let changes = provider_as_source(Arc::new(Changes {
            table,
            numbered,
            deletes: *op != WriteOp::Update,
        }));
        let (values, rows) = match (op, input.as_ref()) {
            (WriteOp::Update, LogicalPlan::Projection(set)) => {
                (set.expr.clone(), numbering(verb, &set.input, &changes)?)
            }
            (WriteOp::Delete, rows) => (Vec::new(), numbering(verb, rows, &changes)?),
            _ => (
                Vec::new(),
                LogicalPlanBuilder::scan(table_name.clone(), Arc::clone(&changes), None)?
                    .build()?,
            ),
        };
        let rows = LogicalPlanBuilder::new(rows)
            .project(values.into_iter().chain([ident(NUMBER)]))?
            .build()?;
        let insert = WriteOp::Insert(InsertOp::Append);
        Ok(Transformed::yes(LogicalPlan::Dml(DmlStatement::new(
            table_name.clone(),
            changes,
            insert,
            Arc::new(rows),
        ))))
    };
    plan.transform_down(ours).data()
}

/// `rows` on the table with its rows' numbers. Subqueries go on reading the table as it is.
fn numbering(verb: &str, rows: &LogicalPlan, table: &Arc<dyn TableSource>) -> Result<LogicalPlan> {
    match rows {
        LogicalPlan::TableScan(scan) => {
            LogicalPlanBuilder::scan(scan.table_name.clone(), Arc::clone(table), None)?.build()
        }
        LogicalPlan::Filter(_) | LogicalPlan::Limit(_) | LogicalPlan::SubqueryAlias(_) => {
            rows.with_new_exprs(rows.expressions(), vec![numbering(verb, rows.inputs()[0], table)?])
        }
        _ => plan_err!("{verb} takes one table, with no join; read the others in a subquery"),
    }
}

/// Read, it is the table with a number for each row. Written, it takes the numbers of the rows to
/// delete, or the new values of rows and their numbers.
#[derive(Debug, Clone)]
struct Changes {
    table: MemoryTable,
    numbered: SchemaRef,
    deletes: bool,
}

#[async_trait]
impl TableProvider for Changes {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.numbered)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut next = 0..;
        let number = |batch: RecordBatch| {
            let numbers: ArrayRef =
                Arc::new(UInt64Array::from_iter_values(next.by_ref().take(batch.num_rows())));
            RecordBatch::try_new(Arc::clone(&self.numbered), [batch.columns(), &[numbers]].concat())
        };
        let batches = self.table.batches().into_iter().map(number).collect::<Result<_, _>>()?;
        Ok(MemorySourceConfig::try_new_exec(
            &[batches],
            Arc::clone(&self.numbered),
            projection.cloned(),
        )?)
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let sink = Self { numbered: input.schema(), ..self.clone() };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}

impl DisplayAs for Changes {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.deletes { "rows to delete" } else { "rows to update" })
    }
}

#[async_trait]
impl DataSink for Changes {
    fn schema(&self) -> &SchemaRef {
        &self.numbered
    }

    async fn write_all(
        &self,
        mut input: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (mut new, mut changed) = (self.table.no_rows(), Vec::new());
        while let Some(mut batch) = input.try_next().await? {
            let numbers = batch.remove_column(batch.num_columns() - 1);
            let numbers = numbers.as_primitive::<UInt64Type>().values().iter().enumerate();
            changed.extend(numbers.map(|(row, number)| (*number as usize, new.batches.len(), row)));
            if !self.deletes {
                new.push(self.table.conformed(&batch)?)?;
            }
        }
        changed.sort_unstable();
        let (mut rows, mut rest, mut first) = (self.table.no_rows(), changed.as_slice(), 0);
        for batch in self.table.batches() {
            let count = batch.num_rows();
            let own = rest
                .split_off(..rest.partition_point(|(number, ..)| *number < first + count))
                .unwrap_or_default();
            if own.is_empty() {
                rows.keep(batch);
            } else {
                let mut sources = vec![&batch];
                let mut picks: Vec<_> = (0..count).map(|row| Some((0, row))).collect();
                for of_source in own.chunk_by(|a, b| a.1 == b.1) {
                    for (number, _, row) in of_source {
                        picks[number - first] = (!self.deletes).then_some((sources.len(), *row));
                    }
                    sources.extend(new.batches.get(of_source[0].1));
                }
                rows.push(interleave_record_batch(
                    &sources,
                    &picks.into_iter().flatten().collect::<Vec<_>>(),
                )?)?;
            }
            first += count;
        }
        self.table.replace(rows);
        Ok(changed.len() as u64)
    }
}
