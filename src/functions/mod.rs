//! The SQL functions: each is a declaration, and a call of a kernel.

mod assign_folds;
mod chrono;
mod classifier;
mod event_counts;
mod event_pairs;
mod icd_category;
pub mod manual;
mod match_controls;
mod metrics;
mod model_info;
mod motif;
mod observation_window;
mod pattern;
mod predictions;
mod read_csv;
mod read_meds;
mod read_omop;
mod risk;
mod seed;
mod signature;
mod simulate;
mod state;
mod temporal_graph;
mod value_summaries;

use crate::engine::{Function, Library};
pub use signature::FitInParts;

/// The table functions whose output is many times the size of their input. A cluster avoids storing that output.
pub static EXPANDING: &[&Function] = &[&temporal_graph::TEMPORAL_GRAPH];

pub static ALL: Library = Library {
    tables: &[
        &read_csv::READ_CSV,
        &read_meds::READ_MEDS,
        &read_omop::READ_OMOP,
        &simulate::SIMULATE_EHR,
        &simulate::SIMULATE_VISITS,
        &observation_window::OBSERVATION_WINDOW,
        &event_pairs::EVENT_PAIRS,
        &match_controls::MATCH_CONTROLS,
        &assign_folds::ASSIGN_FOLDS,
        &temporal_graph::TEMPORAL_GRAPH,
        &signature::EMBED,
        &signature::FIT,
        &signature::TRANSFORM,
        &signature::EDGES,
        &event_counts::EVENT_COUNTS,
        &value_summaries::VALUE_SUMMARIES,
        &state::FIT,
        &state::TRANSFORM,
        &state::CUT_POINTS,
        &pattern::FIT,
        &pattern::TRANSFORM,
        &pattern::LIST,
        &motif::FIT,
        &motif::TRANSFORM,
        &motif::CELLS,
        &classifier::FIT,
        &classifier::PREDICT,
        &classifier::WEIGHTS,
        &risk::FIT,
        &risk::PREDICT,
        &risk::EXPLAIN,
        &risk::WEIGHTS,
        &risk::CROSS_VALIDATE,
        &chrono::FIT,
        &chrono::CLUSTER,
        &chrono::ASSIGN,
        &chrono::TRENDS,
        &chrono::TRANSITIONS,
        &chrono::PREDICT,
        &chrono::BACKTEST,
        &chrono::CROSS_VALIDATE,
        &chrono::DUE,
        &model_info::MODEL_INFO,
    ],
    aggregates: &[
        &temporal_graph::TEMPORAL_GRAPH_AGG,
        &metrics::ROC_AUC,
        &metrics::ROC_AUC_CI,
        &metrics::AVERAGE_PRECISION,
        &metrics::BRIER_SCORE,
        &metrics::CONFUSION,
    ],
    scalars: &[icd_category::udf],
};
