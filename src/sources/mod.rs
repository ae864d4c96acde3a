//! Opens files as tables: Parquet, CSV, and the layouts of OMOP and MEDS.

pub mod csv;
mod current;
mod dry_run_outputs;
mod external_csv;
mod external_parquet;
mod files;
mod leftovers;
pub mod omop;
mod open;
mod parquet;
mod partitions;
mod selection;
mod table;
mod table_formats;

pub use current::Current;
pub use dry_run_outputs::DryRunOutputs;
pub use external_csv::ExternalCsv;
pub use external_parquet::ExternalParquet;
pub use open::{open, open_csv, open_meds, open_meds_facts};
pub use parquet::INT96_UNIT;
