//! All that the pipeline may know of some samples, apart from their labels.

use crate::Rows;
use crate::classifier::Feature;
use crate::folds::pick;
use crate::records::Records;
use crate::statistics::ranks_of;

#[derive(Clone, Debug)]
pub struct Cohort {
    pub records: Records,
    /// When each sample's window ends, if it has one.
    pub ends: Option<Vec<i64>>,
    pub covariates: Rows<Feature>,
    pub covariate_count: usize,
    /// Each code's coarser code, in a numbering of their own.
    pub parents: Option<Vec<u32>>,
}

impl Cohort {
    pub fn select(&self, samples: &[usize]) -> Self {
        Self {
            records: self.records.select(samples),
            ends: self.ends.as_ref().map(|ends| pick(ends, samples)),
            covariates: self.covariates.select(samples),
            covariate_count: self.covariate_count,
            parents: self.parents.clone(),
        }
    }

    /// Parts that are small enough to describe at once.
    pub fn chunks(&self) -> Vec<Vec<usize>> {
        self.records.events.chunks(4096).into_iter().map(Iterator::collect).collect()
    }

    /// In other numberings that keep the order, without the codes and covariates that have no number there.
    pub fn translated(&self, codes: (&[Option<u32>], usize), covariates: (&[Option<u32>], usize)) -> Self {
        let translate = |own: &Feature| Some(Feature { column: covariates.0[own.column as usize]?, ..*own });
        let parents =
            |all: &Vec<u32>| all.iter().zip(codes.0).filter_map(|(&parent, code)| code.map(|_| parent)).collect();
        Self {
            records: self.records.translated(codes.0, codes.1),
            ends: self.ends.clone(),
            covariates: self.covariates.iter().map(|own| own.iter().filter_map(translate)).collect(),
            covariate_count: covariates.1,
            parents: self.parents.as_ref().map(parents),
        }
    }

    pub fn keeping(&self, codes: &[bool], covariates: &[bool]) -> Self {
        let [codes, covariates] = [codes, covariates].map(ranks_of);
        self.translated((&codes.0, codes.1), (&covariates.0, covariates.1))
    }

    /// The mean of each covariate that is in every sample.
    pub(super) fn usual_covariates(&self) -> Vec<Feature> {
        let (samples, mut sums) = (self.covariates.len(), vec![(0, 0.0); self.covariate_count]);
        for own in self.covariates.items() {
            let (count, sum) = &mut sums[own.column as usize];
            (*count, *sum) = (*count + 1, *sum + own.value);
        }
        let in_all = (0..).zip(sums).filter(|&(_, (count, _))| count == samples);
        in_all.map(|(column, (_, sum))| Feature { column, value: sum / samples as f64 }).collect()
    }

    /// Those of `usual` that a sample lacks.
    pub fn lacking<'a>(&'a self, sample: usize, usual: &'a [Feature]) -> impl Iterator<Item = Feature> {
        let lacks = move |wanted: &Feature| {
            self.covariates[sample].binary_search_by_key(&{ wanted.column }, |own| own.column).is_err()
        };
        usual.iter().copied().filter(lacks)
    }

    pub(super) fn completed(&self, usual: &[Feature]) -> Self {
        let row = |sample| self.covariates[sample].iter().copied().chain(self.lacking(sample, usual));
        Self { covariates: (0..self.covariates.len()).map(row).collect(), ..self.clone() }
    }

    /// For each covariate, the number of samples in which it is not zero.
    pub fn covariate_uses(&self) -> Vec<u64> {
        let mut uses = vec![0; self.covariate_count];
        self.covariates.items().iter().for_each(|own| uses[own.column as usize] += u64::from(own.value != 0.0));
        uses
    }
}
