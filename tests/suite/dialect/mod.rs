//! Ordinary SQL. Expected rows are those that PostgreSQL and DuckDB give, unless `docs/sql.md` lists a difference.

mod cases;
mod language;
mod plans;
mod upstream;
