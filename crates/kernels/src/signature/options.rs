//! The settings that a user chooses for a signature fit.

/// The settings of a signature fit.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The number of signatures.
    pub k: usize,
    /// The weight of the L1 penalty on the signatures.
    pub sparsity: f64,
    /// The weight of the supervision.
    pub lambda: f64,
    pub limits: EdgeLimits,
    /// The limit on passes, each of which is a step in `B` and a step in `A`.
    pub max_iter: usize,
    /// The fit has converged when a pass lowers the objective by less than this share of it.
    pub tol: f64,
    pub seed: u64,
}

/// Which edges a fit keeps.
#[derive(Clone, Copy, Debug)]
pub struct EdgeLimits {
    /// An edge must occur in this many patients. The default is 5, or 1 if there are under 50 patients.
    pub min_patients: Option<usize>,
    /// At most this many edges are kept: those with the largest sums of squared weights.
    pub max_edges: usize,
}

impl EdgeLimits {
    /// The threshold that applies, given each sample's patient.
    pub fn min_patients(&self, patients: &[u32]) -> usize {
        self.min_patients_of(patients.chunk_by(|a, b| a == b).count())
    }

    /// The threshold that applies, given the number of patients.
    pub fn min_patients_of(&self, patient_count: usize) -> usize {
        self.min_patients.unwrap_or(if patient_count < 50 { 1 } else { 5 })
    }
}
