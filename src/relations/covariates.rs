//! Reads the covariates of a risk model, from a long table or a wide one.
//!
//! A long table has `feature` and `weight`. A wide one has a column for each covariate: a number is a measurement, and text or a
//! boolean is a category, which becomes one indicator for each of its levels, as in `sex=F`. Either may have `birth_time`, which
//! becomes `age` at each index time.

use std::collections::BTreeSet;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use phenosql_kernels::Rows;
use phenosql_kernels::classifier::{Feature, MAX_VALUE};

use super::clock::Clock;
use super::columns::{CODE, INDEX_TIME, MOMENT, NUMBER, PATIENT_ID, convert, is_whole, read_texts};
use super::features;
use super::gather::Gathered;
use super::item::Item;
use super::labels::{Population, holds_dates};
use super::samples::SampleKey;
use super::vocabulary::{Interner, Vocabulary};
use crate::engine::{Arguments, Column, Input, Job, Kind, Others, Parameter, Result, Shape, fail, unpacked};

const RELATION: &str = "covariates";
const BIRTH_TIME: Column = Column {
    aliases: &["birth_date", "birth_datetime", "birthdate", "date_of_birth", "dob"],
    ..Column::required("birth_time", &MOMENT).optional()
};
const SHAPE: Shape = Shape {
    columns: &[
        PATIENT_ID,
        INDEX_TIME.optional(),
        Column::required("feature", &CODE).optional(),
        Column::required("weight", &NUMBER).optional(),
        BIRTH_TIME,
    ],
    others: Others::Read,
};
pub const COVARIATES: Parameter = Parameter::optional(RELATION, Kind::Relation(&SHAPE));

const AGE: &str = "age";
pub const MISSING_LEVEL: &str = "(missing)";
const DAYS_PER_YEAR: f64 = 365.25;
/// One table often serves as both labels and covariates. These columns of it are never covariates.
const OF_LABELS: [&str; 3] = ["label", "fold", "sample_weight"];

pub struct Covariates {
    key: SampleKey,
    given: Gathered<Feature>,
    /// For each covariate, whether it is a column of numbers, in which a null is a missing value.
    pub declared_measurements: Vec<bool>,
    births: Option<Births>,
    /// A wide table's covariates, before any category is split into its levels.
    pub wide_columns: Option<Vec<WideColumn>>,
}

pub struct WideColumn {
    /// It is in lower case.
    pub name: String,
    pub is_category: bool,
}

impl WideColumn {
    fn of(field: &Field) -> Self {
        let found = unpacked(field.data_type());
        Self { name: field.name().to_lowercase(), is_category: !found.is_numeric() && !found.is_null() }
    }
}

struct Births {
    /// The number of the covariate `age`.
    age_column: u32,
    /// The birth of each sample of the covariates, in days or in the unit of a numeric time.
    times: Vec<Option<f64>>,
}

/// The column that a covariate comes from: `sex` for `sex=F`, and otherwise its own name.
pub fn column_of(covariate: &str) -> &str {
    covariate.split_once('=').map_or(covariate, |(column, _)| column)
}

/// Checks that any covariates can be joined to the samples that the relation named `samples` lists.
pub fn check(arguments: &Arguments, samples: &str) -> Result<()> {
    let Some(schema) = arguments.optional_schema(RELATION) else { return Ok(()) };
    key(arguments, samples)?;
    if has(schema, "feature") && !has(schema, "weight") {
        fail!("`covariates` has no column weight, which goes with feature; name the column of values weight");
    }
    if let Some(birth_type) = arguments.column_type(RELATION, BIRTH_TIME.name) {
        let Some(index_type) = arguments.column_type(samples, INDEX_TIME.name) else {
            fail!(
                "birth_time becomes the age at each index_time, and `{samples}` has none; add one, or compute the age yourself"
            );
        };
        if Clock::of_checked(birth_type).is_calendar() != Clock::of_checked(index_type).is_calendar() {
            fail!(
                "birth_time of `covariates` is {birth_type} but index_time of `{samples}` is {index_type}; cast one to the type of the other"
            );
        }
        if wide_fields(schema).any(|field| field.name().eq_ignore_ascii_case(AGE)) {
            fail!("`covariates` has both age and birth_time, which becomes age; keep one");
        }
    }
    for field in wide_fields(schema) {
        match unpacked(field.data_type()) {
            found if found.is_numeric() || found.is_string() || matches!(found, DataType::Boolean | DataType::Null) => {
            }
            found if Clock::of(found).is_some() => return refuse_date(field.name()),
            found => {
                fail!("column {} of `covariates` is {found}, but must be a number, text or a boolean", field.name())
            }
        }
    }
    if !has(schema, "feature") && !has(schema, BIRTH_TIME.name) && wide_fields(schema).next().is_none() {
        fail!("`covariates` has no covariate; give it a column for each, or the columns feature and weight");
    }
    Ok(())
}

/// Without an index time of its own, a row serves all of its patient's samples.
fn key(arguments: &Arguments, samples: &str) -> Result<SampleKey> {
    match arguments.column_type(RELATION, INDEX_TIME.name) {
        Some(_) if samples == "events" && arguments.column_type(samples, INDEX_TIME.name).is_none() => {
            fail!("`covariates` has index_time, so give `patients` with that column, to say which samples to score")
        }
        Some(_) => SampleKey::joining(arguments, samples, RELATION),
        None => SampleKey::joining_loosely(arguments, samples, RELATION),
    }
}

fn has(schema: &Schema, column: &str) -> bool {
    schema.column_with_name(column).is_some()
}

/// The columns of a wide table that are covariates as they stand. A long table has none.
fn wide_fields(schema: &Schema) -> impl Iterator<Item = &Field> {
    let is_covariate = |field: &&Field| {
        let name = field.name().to_lowercase();
        let is_named = |column: &Column| column.name == name || column.aliases.contains(&name.as_str());
        !has(schema, "feature")
            && ![PATIENT_ID, INDEX_TIME, BIRTH_TIME].iter().any(is_named)
            && !OF_LABELS.contains(&name.as_str())
    };
    schema.fields().iter().map(AsRef::as_ref).filter(is_covariate)
}

fn refuse_date<T>(name: &str) -> Result<T> {
    fail!(
        "column {name} of `covariates` is a date, which may lie after the index time; name it birth_time if it is the birth, \
         or else turn it into a duration or leave it out"
    )
}

impl Covariates {
    pub fn read(input: Input, samples: &str) -> Result<Self> {
        let job = input.job;
        let key = key(&job.arguments, samples)?;
        let schema = input.schema();
        let is_long = has(&schema, "feature");
        if is_long && !has(&schema, BIRTH_TIME.name) {
            let given = features::read_covariates(input, &key)?;
            return Ok(Self {
                key,
                declared_measurements: vec![false; given.codes.len()],
                given,
                births: None,
                wide_columns: None,
            });
        }

        let population = Population::read(input, &key)?;
        let mut cells = Cells {
            names: Interner::default(),
            measurements: Vec::new(),
            of_samples: vec![Vec::new(); population.samples.len()],
        };
        if is_long {
            cells.add_long(&population)?;
        }
        for field in wide_fields(&schema) {
            cells.add_column(job, &population, field)?;
        }
        let birth_times = population
            .rows
            .column_by_name(BIRTH_TIME.name)
            .map(|births| birth_times(&population, births))
            .transpose()?;
        let age_number = birth_times.as_ref().map(|_| cells.add_measurement(AGE));

        let (sorted_names, mut ranks) = Interner::merge(vec![cells.names]);
        let ranks = ranks.remove(0);
        let mut rows: Rows<_> =
            cells.of_samples.iter().map(|row| row.iter().map(|feature| feature.renumber(&ranks))).collect();
        Feature::sort(&mut rows);
        let mut declared_measurements = vec![false; ranks.len()];
        cells.measurements.iter().for_each(|&number| declared_measurements[ranks[number as usize] as usize] = true);
        let births =
            age_number.zip(birth_times).map(|(number, times)| Births { age_column: ranks[number as usize], times });
        if births.as_ref().is_some_and(|births| rows.items().iter().any(|feature| feature.column == births.age_column))
        {
            fail!("`covariates` has both age and birth_time, which becomes age; keep one");
        }
        let age = age_number.map(|_| WideColumn { name: AGE.to_owned(), is_category: false });
        let given =
            Gathered { samples: population.samples, codes: Vocabulary::from_keys(&sorted_names), rows, is_last: true };
        let wide_columns = (!is_long).then(|| wide_fields(&schema).map(WideColumn::of).chain(age).collect());
        Ok(Self { key, given: features::merge_covariates(job, given)?, declared_measurements, births, wide_columns })
    }

    pub fn names(&self) -> &Vocabulary {
        &self.given.codes
    }

    /// The covariates of each row of `samples`, and the number of those rows that the table has nothing for.
    pub fn of_samples(&self, samples: &RecordBatch) -> Result<(Rows<Feature>, usize)> {
        let positions = self.key.find(samples, &self.given.samples)?;
        let index_times = self.births.as_ref().map(|_| in_units(&samples[INDEX_TIME.name])).transpose()?;
        let mut rows = Rows::default();
        for (sample, position) in positions.iter().enumerate() {
            let mut row = position.map_or(Vec::new(), |position| self.given.rows[position as usize].to_vec());
            if let (Some(Births { age_column, times }), Some(index_times), Some(position)) =
                (&self.births, &index_times, position)
                && let Some((birth, index_time)) = times[*position as usize].zip(index_times[sample])
            {
                let is_calendar = Clock::of_checked(samples[INDEX_TIME.name].data_type()).is_calendar();
                let age = (index_time - birth) / if is_calendar { DAYS_PER_YEAR } else { 1.0 };
                // A birth that is known only by its year can seem to come a few months after an infant's first visit.
                if age < -1.0 {
                    fail!("{} has a birth_time after an index_time", self.given.samples.describe(*position as usize));
                }
                let place = row.partition_point(|feature| feature.column < *age_column);
                row.insert(place, Feature { column: *age_column, value: age.max(0.0) });
            }
            rows.push_row(row);
        }
        Ok((rows, positions.iter().filter(|position| position.is_none()).count()))
    }
}

/// The covariates so far, numbered in the order in which they were met.
struct Cells {
    names: Interner,
    /// The numbers of the covariates that are measurements.
    measurements: Vec<u32>,
    of_samples: Vec<Vec<Feature>>,
}

impl Cells {
    fn add_measurement(&mut self, name: &str) -> u32 {
        let number = self.names.number(name.as_bytes());
        self.measurements.push(number);
        number
    }

    fn add_long(&mut self, population: &Population) -> Result<()> {
        let names = read_texts(&population.rows["feature"])?;
        let weights = read_measurements("weight", &population.rows["weight"])?;
        for ((&sample, name), weight) in population.sample_of_row.iter().zip(&names).zip(weights) {
            let cell =
                name.zip(weight).map(|(name, value)| Feature { column: self.names.number(name.as_bytes()), value });
            self.of_samples[sample as usize].extend(cell);
        }
        Ok(())
    }

    fn add_column(&mut self, job: &Job, population: &Population, field: &Field) -> Result<()> {
        let WideColumn { name, is_category } = &WideColumn::of(field);
        let column = &population.rows[field.name().as_str()];
        let found = unpacked(field.data_type());
        if (found.is_string() || is_whole(found)) && holds_dates(column)? {
            return refuse_date(name);
        }
        if !is_category {
            let number = self.add_measurement(name);
            let values = one_for_each_sample(population, name, read_measurements(name, column)?)?;
            self.of_samples
                .iter_mut()
                .zip(values)
                .for_each(|(row, value)| row.extend(value.map(|value| Feature { column: number, value })));
        } else {
            let texts = read_texts(column)?;
            let levels = texts.iter().map(|text| text.map(str::trim).filter(|text| !text.is_empty()));
            report_numbers(job, name, levels.clone().flatten().collect());
            for (row, level) in self.of_samples.iter_mut().zip(one_for_each_sample(population, name, levels)?) {
                let indicator = format!("{name}={}", level.unwrap_or(MISSING_LEVEL));
                row.push(Feature { column: self.names.number(indicator.as_bytes()), value: 1.0 });
            }
        }
        Ok(())
    }
}

/// One cell such as `>89` makes a column of ages text, and each age would then be a category of its own.
fn report_numbers(job: &Job, name: &str, levels: BTreeSet<&str>) {
    const MOST_NUMBERED_LEVELS: usize = 20;
    let number_count = levels.iter().filter(|level| level.parse::<f64>().is_ok()).count();
    if number_count > MOST_NUMBERED_LEVELS && 10 * number_count >= 9 * levels.len() {
        let count = levels.len();
        job.notify(&format!(
            "the covariate {name} is text, so it is a category with {count} levels; cast it if it is a number"
        ));
    }
}

/// Reads numbers, of which a null or a NaN is missing.
fn read_measurements(name: &str, column: &dyn Array) -> Result<Vec<Option<f64>>> {
    let numbers = convert(column, &DataType::Float64)?;
    let values: Vec<_> =
        numbers.as_primitive::<Float64Type>().iter().map(|value| value.filter(|value| !value.is_nan())).collect();
    if let Some(value) = values.iter().flatten().find(|value| value.abs() > MAX_VALUE) {
        fail!("column {name} of `covariates` has {value}; a covariate must be a number within ±{MAX_VALUE:e}");
    }
    Ok(values)
}

/// Takes a value for each row, and gives one for each sample. It is an error if a sample's rows disagree.
fn one_for_each_sample<T: Copy + PartialEq>(
    population: &Population,
    name: &str,
    of_rows: impl IntoIterator<Item = Option<T>>,
) -> Result<Vec<Option<T>>> {
    let mut of_samples = vec![None; population.samples.len()];
    for (&sample, value) in population.sample_of_row.iter().zip(of_rows) {
        if value.is_some_and(|value| *of_samples[sample as usize].get_or_insert(value) != value) {
            fail!(
                "{} has two values of {name} in `covariates`; keep one row for each patient, or add index_time. A long table \
                 needs the columns feature and weight",
                population.samples.describe(sample as usize)
            );
        }
    }
    Ok(of_samples)
}

fn birth_times(population: &Population, column: &dyn Array) -> Result<Vec<Option<f64>>> {
    one_for_each_sample(population, BIRTH_TIME.name, in_units(column)?)
}

/// Reads times in days, or in their own unit if they are numbers.
fn in_units(times: &dyn Array) -> Result<Vec<Option<f64>>> {
    let clock = Clock::of_checked(times.data_type());
    if !clock.is_calendar() {
        return read_measurements(BIRTH_TIME.name, times);
    }
    let ticks = clock.read(times)?;
    Ok(ticks.iter().enumerate().map(|(row, &tick)| times.is_valid(row).then(|| clock.units(tick))).collect())
}
