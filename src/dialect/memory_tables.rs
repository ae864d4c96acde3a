//! Changes a table in memory, all at once or not at all, and keeps its primary key true. The optimiser relies on that key.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter_record_batch, not};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::{Constraint, TableReference, exec_err, internal_err};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, TableType, WriteOp};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{FromTable, Query, SetExpr, Statement, TableFactor};
use futures::TryStreamExt;

use super::bind::query_of;

pub struct MemoryChange {
    body: SetExpr,
    name: TableReference,
    table: Arc<MemTable>,
}

impl MemoryChange {
    /// Gives `None` unless the statement is an `UPDATE` or a `DELETE` of a table in memory.
    pub async fn of(statement: &Statement, state: &SessionState) -> Result<Option<Self>> {
        let (target, body) = match statement {
            Statement::Update(update) => (Some(&update.table), SetExpr::Update(statement.clone())),
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
                (tables.first(), SetExpr::Delete(statement.clone()))
            }
            _ => return Ok(None),
        };
        let Some(TableFactor::Table { name, .. }) = target.map(|target| &target.relation) else { return Ok(None) };
        let name =
            object_name_to_table_reference(name.clone(), state.config_options().sql_parser.enable_ident_normalization)?;
        let table = state.schema_for_ref(name.clone())?.table(name.table()).await?;
        Ok(table.and_then(in_memory).map(|table| Self { body, name, table }))
    }

    /// The query that the binder turns into all the table's rows, with a last column that marks the changed ones.
    pub fn query(&self) -> Box<Query> {
        query_of(self.body.clone())
    }

    pub fn plan(self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let change = if matches!(self.body, SetExpr::Delete(_)) { Change::Delete } else { Change::Update };
        let target = Arc::new(Replacement { table: self.table, schema: Arc::clone(rows.schema().inner()), change });
        let write = WriteOp::Insert(InsertOp::Overwrite);
        Ok(LogicalPlan::Dml(DmlStatement::new(self.name, provider_as_source(target), write, Arc::new(rows))))
    }
}

/// Sends an `INSERT` into a table in memory that has a primary key through a check of that key.
pub fn check_keys(insert: &mut DmlStatement) {
    let table = source_as_provider(&insert.target).ok().and_then(in_memory);
    if let Some(table) = table.filter(|table| table.constraints().is_some_and(|keys| !keys.is_empty()))
        && insert.op == WriteOp::Insert(InsertOp::Append)
    {
        insert.target =
            provider_as_source(Arc::new(Replacement { schema: table.schema(), table, change: Change::Insert }));
    }
}

fn in_memory(table: Arc<dyn TableProvider>) -> Option<Arc<MemTable>> {
    (table as Arc<dyn std::any::Any + Send + Sync>).downcast().ok()
}

fn require_distinct_keys(table: &MemTable, batches: &[RecordBatch]) -> Result<()> {
    for constraint in table.constraints().into_iter().flat_map(|constraints| constraints.iter()) {
        let Constraint::PrimaryKey(key) = constraint else { continue };
        let fields = table.schema().project(key)?.fields;
        let converter =
            RowConverter::new(fields.iter().map(|field| SortField::new(field.data_type().clone())).collect())?;
        let mut seen = HashSet::new();
        for batch in batches {
            let values = batch.project(key)?;
            let has_null = values.columns().iter().any(|column| column.logical_null_count() > 0);
            if has_null || !converter.convert_columns(values.columns())?.iter().all(|row| seen.insert(row.owned())) {
                let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
                return exec_err!(
                    "the primary key ({}) would be null or repeated, so the table is unchanged",
                    names.join(", ")
                );
            }
        }
    }
    Ok(())
}

/// Takes new rows, or else all the table's rows with their marks, and gives the table its new contents.
#[derive(Clone, Debug)]
struct Replacement {
    table: Arc<MemTable>,
    schema: SchemaRef,
    change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Insert,
    Update,
    Delete,
}

#[async_trait]
impl TableProvider for Replacement {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a table's replacement is only written")
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        rows: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let sink = Self { schema: rows.schema(), ..self.clone() };
        Ok(Arc::new(DataSinkExec::new(rows, Arc::new(sink), None)))
    }
}

impl DisplayAs for Replacement {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the rows of a table in memory")
    }
}

#[async_trait]
impl DataSink for Replacement {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, mut rows: SendableRecordBatchStream, _: &Arc<TaskContext>) -> Result<u64> {
        let mut kept = Vec::new();
        let mut changed = 0;
        while let Some(mut batch) = rows.try_next().await? {
            let marks = match self.change {
                Change::Insert => Arc::new(BooleanArray::from(vec![true; batch.num_rows()])),
                _ => batch.remove_column(batch.num_columns() - 1),
            };
            changed += marks.as_boolean().true_count() as u64;
            let columns = batch
                .columns()
                .iter()
                .zip(self.table.schema().fields())
                .map(|(column, field)| cast(column, field.data_type()))
                .collect::<Result<_, _>>()?;
            let batch = RecordBatch::try_new(self.table.schema(), columns)?;
            kept.push(if self.change == Change::Delete {
                filter_record_batch(&batch, &not(marks.as_boolean())?)?
            } else {
                batch
            });
        }
        let mut partitions = Vec::new();
        for partition in &self.table.batches {
            partitions.push(partition.write().await);
        }
        if self.change == Change::Insert {
            kept.splice(0..0, partitions.iter().flat_map(|partition| partition.iter().cloned()));
        }
        require_distinct_keys(&self.table, &kept)?;
        self.table.sort_order.lock().clear();
        let batches_each = kept.len().div_ceil(partitions.len());
        for partition in &mut partitions {
            **partition = kept.drain(..batches_each.min(kept.len())).collect();
        }
        Ok(changed)
    }
}
