//! Sends `COPY` and `INSERT` to our writer in place of DataFusion's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{CopyToStatement, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;

use crate::error::file_error;
use crate::listing::{check_folder_is_committed, is_unfinished};
use crate::location::Location;
use crate::options::find_in_any_case;
use crate::sql::{check_order, mark_paths, plan_in_any_case};
use crate::table::{FILE_TYPES, FileSchema, FileTable, as_listing, as_url, uuids_read};
use crate::write::{Encoding, Folder, Mode, Target, TargetTable, recover};

/// How often planning a write waits for other writers' commits.
const MAX_ATTEMPTS: usize = 100;

/// As [`SessionContext::sql`], with [`statement_to_plan`], [`check_order`] and [`prepare_to_run`].
pub async fn sql(ctx: &SessionContext, text: &str) -> Result<DataFrame> {
    let state = ctx.state();
    let statement = state.sql_to_statement(text, &state.config_options().sql_parser.dialect)?;
    let plan = statement_to_plan(&state, statement).await?;
    check_order(&plan, |_| Vec::new())?;
    prepare_to_run(ctx.execute_logical_plan(plan).await?).await
}

/// As [`SessionState::statement_to_plan`], but a write to files is all or nothing. It first repairs
/// what a killed write has left in its target, since planning may read that.
pub async fn statement_to_plan(
    state: &SessionState,
    mut statement: Statement,
) -> Result<LogicalPlan> {
    mark_paths(state, &mut statement);
    if matches!(&statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::Insert(_)))
    {
        for _ in 1..MAX_ATTEMPTS {
            // The next writer's commit may begin before the target has been listed.
            match plan(state, statement.clone()).await {
                Err(error) if is_unfinished(&error) => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                planned => return planned,
            }
        }
    }
    plan(state, statement).await
}

async fn plan(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    let inner = match &mut statement {
        Statement::Explain(explain) => explain.statement.as_mut(),
        other => other,
    };
    let mut copy = None;
    match inner {
        Statement::CopyTo(statement) => {
            let target = take_target(state, statement)?;
            if target.folder.is_some() {
                recover(&target.location, state.config()).await?;
            } else if let Location::Local(_) = target.location {
                target.file_name()?;
            }
            copy = Some(target);
        }
        Statement::CreateExternalTable(table) => {
            let has_paths = state
                .schema_for_ref(TableReference::bare(""))
                .is_ok_and(|schema| schema.is::<FileSchema>());
            if !has_paths
                || !FILE_TYPES.iter().any(|(name, _)| table.file_type.eq_ignore_ascii_case(name))
            {
                table.locations = table
                    .locations
                    .iter()
                    .map(|path| as_url(state, path))
                    .collect::<Result<_>>()?;
            }
        }
        Statement::Statement(statement) => recover_before_insert(state, statement).await?,
        _ => {}
    }
    let plan = plan_in_any_case(state, statement).await?;
    let ours = |node: LogicalPlan| {
        let (name, table, input) = match (&node, &copy) {
            (LogicalPlan::Copy(copy), Some(target)) => {
                let schema = Arc::clone(copy.input.schema().inner());
                let mut target = target.clone();
                if let Some(folder) = &mut target.folder {
                    folder
                        .partition_by
                        .iter_mut()
                        .for_each(|name| *name = column_name(name, &schema));
                }
                (
                    TableReference::bare(copy.output_url.as_str()),
                    TargetTable::new(target, schema, Vec::new())?
                        .with_uuids(&uuids_read(&copy.input)?),
                    &copy.input,
                )
            }
            (
                LogicalPlan::Dml(DmlStatement {
                    table_name,
                    target,
                    op: WriteOp::Insert(op),
                    input,
                    ..
                }),
                _,
            ) => {
                let table = source_as_provider(target)?;
                let ours = table.downcast_ref::<FileTable>();
                ours.map(FileTable::check_is_writable).transpose()?;
                let uuids = ours.map(FileTable::uuids).cloned().unwrap_or_default();
                let table = match (as_listing(table.as_ref()), ours) {
                    (Some(table), ours) => declared_target(state, table, *op, ours.is_some())?,
                    (_, Some(table)) => table.target(state, mode_of(table_name.table(), *op)?)?,
                    _ => return Ok(Transformed::no(node)),
                };
                (table_name.clone(), table.with_uuids(&uuids), input)
            }
            _ => return Ok(Transformed::no(node)),
        };
        let (table, op) = (provider_as_source(Arc::new(table)), WriteOp::Insert(InsertOp::Append));
        let insert = DmlStatement::new(name, table, op, Arc::clone(input));
        Ok(Transformed::new(LogicalPlan::Dml(insert), true, TreeNodeRecursion::Stop))
    };
    plan.transform_down(ours).data()
}

/// The last step before `frame` runs. It refuses an external table whose folder is midway through
/// a commit, and has one file that is copied to another read in order.
pub async fn prepare_to_run(frame: DataFrame) -> Result<DataFrame> {
    let (mut state, plan) = frame.into_parts();
    let mut folders = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(table) = source_as_provider(&scan.source)
            && let Some(table) = table.downcast_ref::<ListingTable>()
        {
            folders.extend(table.table_paths().iter().filter(|url| url.is_collection()).cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for url in folders {
        check_folder_is_committed(&Location::of_url(state.runtime_env(), &url)?).await?;
    }
    if let LogicalPlan::Dml(insert) = &plan
        && let Some(target) = source_as_provider(&insert.target)?.downcast_ref::<TargetTable>()
    {
        target.note_files(state.config()).await?;
        if target.is_one_file() {
            keep_order(&mut state, &insert.input);
        }
    }
    Ok(DataFrame::new(state, plan))
}

/// Has `state` give the rows of `plan` in the order of its table, if that is one file or is in
/// memory, and `plan` only filters it and computes columns.
pub fn keep_order(state: &mut SessionState, plan: &LogicalPlan) {
    if has_one_order(plan) {
        state.config_mut().options_mut().execution.target_partitions = 1;
    }
}

/// Whether the rows of `plan` are those of one file or table in memory, in its order.
fn has_one_order(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias, TableScan, Unnest, Values};
    match plan {
        Filter(_) | Limit(_) | Projection(_) | SubqueryAlias(_) | Unnest(_) => {
            has_one_order(plan.inputs()[0])
        }
        TableScan(scan) => source_as_provider(&scan.source).is_ok_and(|table| {
            match (as_listing(table.as_ref()), table.downcast_ref::<FileTable>()) {
                (Some(table), _) => {
                    matches!(&table.table_paths()[..], [url] if !url.is_collection())
                }
                (_, Some(table)) => table.has_one_file(),
                _ => true,
            }
        }),
        other => matches!(other, Values(_)),
    }
}

/// Takes all but the query out of `copy`, since DataFusion would refuse some of the rest.
fn take_target(state: &SessionState, copy: &mut CopyToStatement) -> Result<Target> {
    if copy.target.is_empty() {
        return Err(file_error("COPY", "the path after TO is empty; name a file or folder"));
    }
    let mut options = HashMap::new();
    for (key, value) in std::mem::take(&mut copy.options) {
        let key = if key.contains('.') { key } else { format!("format.{key}") }.to_lowercase();
        let text = value.clone().into_string().unwrap_or_else(|| value.to_string());
        if options.insert(key.clone(), text).is_some() {
            return Err(file_error(
                &copy.target,
                format!("the option {key} is given twice; give it once"),
            ));
        }
    }
    let location = Location::parse(state.runtime_env(), &copy.target)?;
    let ends_in_slash = copy.target.ends_with(std::path::is_separator);
    let stored_as = copy.stored_as.replace("CSV".into());
    let partition_by = std::mem::take(&mut copy.partitioned_by);
    Target::of_copy(
        location,
        ends_in_slash,
        stored_as.as_deref(),
        partition_by,
        options,
        state.config_options(),
    )
}

/// The column that `written` names. The parser leaves its quotes on, and its case as it was.
fn column_name(written: &str, schema: &datafusion::arrow::datatypes::Schema) -> String {
    match schema.index_of(written) {
        Ok(_) if !written.starts_with(['"', '`']) => written.to_owned(),
        _ if written.starts_with(['"', '`']) => {
            TableReference::parse_str(written).table().to_owned()
        }
        _ => match find_in_any_case(
            schema.fields().iter().map(|field| field.name().as_str()),
            &written.to_lowercase(),
        ) {
            Some(position) => schema.field(position).name().clone(),
            None => written.to_lowercase(),
        },
    }
}

async fn recover_before_insert(state: &SessionState, statement: &ast::Statement) -> Result<()> {
    let ast::Statement::Insert(ast::Insert { table: ast::TableObject::TableName(name), .. }) =
        statement
    else {
        return Ok(());
    };
    let name = object_name_to_table_reference(
        name.clone(),
        state.config_options().sql_parser.enable_ident_normalization,
    )?;
    let Ok(schema) = state.schema_for_ref(name.clone()) else { return Ok(()) };
    let folder = match FileSchema::path_in(state, &name) {
        Some(path) => Location::parse(state.runtime_env(), &path)?,
        None => match schema
            .table(name.table())
            .await?
            .as_ref()
            .and_then(|table| as_listing(table.as_ref()))
        {
            Some(table) => Location::of_url(state.runtime_env(), &table.table_paths()[0])?,
            None => return Ok(()),
        },
    };
    match &folder {
        Location::Local(path) if !path.is_dir() => Ok(()),
        _ => recover(&folder, state.config()).await,
    }
}

fn mode_of(table: &str, op: InsertOp) -> Result<Mode> {
    match op {
        InsertOp::Append => Ok(Mode::Append),
        InsertOp::Overwrite => Ok(Mode::Overwrite),
        InsertOp::Replace => Err(file_error(
            table,
            "files have no key to replace rows by; use INSERT INTO or INSERT OVERWRITE",
        )),
    }
}

fn declared_target(
    state: &SessionState,
    table: &ListingTable,
    op: InsertOp,
    is_read_by_us: bool,
) -> Result<TargetTable> {
    let (url, options) = (&table.table_paths()[0], table.options());
    let location = Location::of_url(state.runtime_env(), url)?;
    let format = &options.format;
    let encoding = if let Some(parquet) = format.downcast_ref::<ParquetFormat>() {
        Encoding::parquet(parquet.options().clone())
    } else if let Some(csv) = format.downcast_ref::<CsvFormat>() {
        let mut csv = csv.options().clone();
        csv.has_header.get_or_insert(state.config_options().catalog.has_header);
        if !is_read_by_us && table.schema().fields().len() == options.table_partition_cols.len() + 1
        {
            // DataFusion's reader would skip a blank line.
            csv.null_value.get_or_insert(char::from(csv.quote).to_string().repeat(2));
        }
        Encoding::Csv(Box::new(csv))
    } else if let Some(json) = format.downcast_ref::<JsonFormat>() {
        Encoding::Json(json.options().clone())
    } else {
        Encoding::Arrow
    };
    let (mode, extension) = (mode_of(&location.to_string(), op)?, encoding.extension());
    // DataFusion gives a folder whose columns it inferred a glob for the extension.
    let is_plain =
        url.get_glob().as_ref().is_none_or(|glob| glob.as_str() == format!("*.{extension}"));
    if !is_plain || (mode == Mode::Overwrite && table.table_paths().len() > 1) {
        return Err(location.error(
            "a table of a glob or of several locations cannot be written as one; COPY to a folder",
        ));
    }
    if !url.is_collection() && mode == Mode::Append {
        return Err(location.error(
            "one file can be replaced but not appended to; use INSERT OVERWRITE, or end LOCATION in / for a folder",
        ));
    }
    let folder = url.is_collection().then(|| Folder {
        mode,
        partition_by: options.table_partition_cols.iter().map(|(name, _)| name.clone()).collect(),
        keeps_columns: state.config_options().execution.keep_partition_by_columns,
        extension: extension.clone(),
        loses_empty_text: !is_read_by_us && format.is::<CsvFormat>(),
        declared_ending: Some(match url.get_glob() {
            Some(_) => format!(".{extension}"),
            None => options.file_extension.clone(),
        }),
    });
    let order = options.file_sort_order.first().cloned().unwrap_or_default();
    TargetTable::new(Target { location, encoding, folder }, table.schema(), order)
}
