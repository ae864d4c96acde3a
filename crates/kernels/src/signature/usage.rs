//! Measures how much of the training data stands behind each signature.

use ndarray::ArrayView1;

/// How much a signature is used in training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    /// The mean coefficient.
    pub share: f64,
    /// Kish's effective number of patients behind the signature, `(Σa)² / Σa²`, with `a` summed for each patient.
    pub patients: f64,
}

impl Usage {
    pub(super) fn new(CoefficientSums { total, patient_squares }: CoefficientSums, sample_count: f64) -> Self {
        let patients = if patient_squares > 0.0 { total * total / patient_squares } else { 0.0 };
        Self { share: total / sample_count, patients }
    }
}

/// Sums of one signature's coefficients, from which its [`Usage`] follows.
pub struct CoefficientSums {
    pub total: f64,
    /// The sum of the squares of each patient's total.
    pub patient_squares: f64,
}

/// Sums one signature's coefficient in each sample. A patient's samples are adjacent in `patients`.
pub fn sums_by_patient(coefficients: ArrayView1<f64>, patients: &[u32]) -> CoefficientSums {
    let mut coefficients = coefficients.iter();
    let mut sums = CoefficientSums { total: 0.0, patient_squares: 0.0 };
    for samples in patients.chunk_by(|a, b| a == b) {
        let patient_total: f64 = coefficients.by_ref().take(samples.len()).sum();
        sums.total += patient_total;
        sums.patient_squares += patient_total * patient_total;
    }
    sums
}
