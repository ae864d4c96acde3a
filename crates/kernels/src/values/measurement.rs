//! An event with its value.

use crate::Rows;
use crate::graph::Event;

#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    pub time: i64,
    /// This is finite, unless the event has no value.
    pub value: f64,
    /// The event's code, as it was read.
    pub code: u32,
    /// This is [`Self::NO_VARIABLE`] if the event has no value.
    pub variable: u32,
}

impl Measurement {
    pub const NO_VARIABLE: u32 = u32::MAX;

    pub fn event(&self) -> Event {
        Event { time: self.time, code: self.code }
    }

    pub fn has_value(&self) -> bool {
        self.variable != Self::NO_VARIABLE
    }

    /// Splits a sample's measurements, which are in order of variable and then time, into one series for each variable.
    pub fn series(measurements: &[Self]) -> impl Iterator<Item = &[Self]> {
        measurements.chunk_by(|a, b| a.variable == b.variable)
    }

    /// The values of one series at each of its distinct times. Simultaneous values have no order, so they are averaged.
    pub fn by_time(series: &[Self]) -> impl DoubleEndedIterator<Item = (i64, f64)> {
        let mean = |group: &[Self]| group.iter().map(|measurement| measurement.value).sum::<f64>() / group.len() as f64;
        series.chunk_by(|a, b| a.time == b.time).map(move |group| (group[0].time, mean(group)))
    }
}

/// For each variable, the number of patients who have it. `patients` has each sample's, and a patient's samples are adjacent.
pub fn variable_patients(measurements: &Rows<Measurement>, patients: &[u32], variable_count: usize) -> Vec<u64> {
    let mut counts = vec![0; variable_count];
    let mut last_patient = vec![u32::MAX; variable_count];
    for (of_sample, &patient) in measurements.iter().zip(patients) {
        for variable in Measurement::series(of_sample).map(|series| series[0].variable as usize) {
            counts[variable] += u64::from(std::mem::replace(&mut last_patient[variable], patient) != patient);
        }
    }
    counts
}
