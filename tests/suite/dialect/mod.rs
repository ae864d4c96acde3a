//! Ordinary SQL. Expected rows are those that PostgreSQL and DuckDB give, unless `docs/sql.md` lists a difference.
//!
//! Single queries with their answers are in `tests/sql`.

mod cases;
mod evaluation;
mod plans;
mod upstream;
