//! Reads the `labels` or `links` that steer a fit of signatures.

use arrow::array::RecordBatch;
use phenosql_kernels::classifier::require_both_classes;
use phenosql_kernels::signature::{Link, MAX_WEIGHT};

use crate::engine::{Column, Job, Others, Result, Shape, fail, plural};
use crate::relations::columns::{ID, NUMBER, PATIENT_ID, complete_rows, read_numbers};
use crate::relations::graph::SampleGraphs;
use crate::relations::labels::Population;
use crate::relations::samples::SampleKey;

pub const LINKS: Shape = Shape {
    columns: &[PATIENT_ID, Column::required("other_id", &ID), Column::required("weight", &NUMBER)],
    others: Others::Ignored,
};

/// The label of each sample of the graph. There are none if the call has no `labels`.
pub fn read_labels(job: &Job, input: &SampleGraphs) -> Result<Vec<Option<bool>>> {
    let Some(relation) = job.optional_input("labels") else { return Ok(Vec::new()) };
    let key = SampleKey::joining(&job.arguments, "graph", "labels")?;
    let population = Population::read(relation, &key)?;
    let given_labels = population.labels()?;
    let positions = key.find(&input.samples.batch()?, &population.samples)?;
    let labels: Vec<_> = positions.into_iter().map(|position| given_labels[position? as usize]).collect();
    if labels.iter().all(Option::is_none) {
        fail!("no sample of `graph` has a label; check that patient_id, and any index_time, match those of `labels`");
    }
    require_both_classes(labels.iter().copied().flatten())?;
    Ok(labels)
}

/// The links between samples of the graph, in an order that does not depend on that of the rows.
pub fn read_links(job: &Job, input: &SampleGraphs) -> Result<Vec<Link>> {
    const COLUMNS: [&str; 3] = ["patient_id", "other_id", "weight"];
    let Some(relation) = job.optional_input("links") else { return Ok(Vec::new()) };
    let (rows, skipped) = complete_rows(relation.collect()?, &COLUMNS)?;
    job.report_skipped("links", skipped, &COLUMNS);
    let weights = read_numbers(&rows["weight"])?;
    if let Some(weight) = weights.iter().find(|weight| !(0.0..=MAX_WEIGHT).contains(*weight)) {
        fail!("a link has the weight {weight}; it must be 0 or more");
    }
    let key = SampleKey::joining(&job.arguments, "graph", "links")?;
    let samples = key.group(&input.samples.batch()?)?.0;
    let samples_in = |column| key.find(&RecordBatch::try_from_iter([("patient_id", rows[column].clone())])?, &samples);
    let link = |((first, second), &weight): ((Option<u32>, Option<u32>), &f64)| {
        Some(Link { samples: [first? as usize, second? as usize], weight })
    };
    let mut links: Vec<_> =
        samples_in("patient_id")?.into_iter().zip(samples_in("other_id")?).zip(&weights).filter_map(link).collect();
    if links.iter().all(|link| link.weight == 0.0) {
        fail!("no link with weight joins two patients of `graph`");
    }
    if let ignored_count @ 1.. = rows.num_rows() - links.len() {
        job.notify(&format!("ignored {} to a patient who is not in `graph`", plural(ignored_count, "link")));
    }
    links.sort_unstable_by_key(|link| (link.samples, link.weight.to_bits()));
    Ok(links)
}
