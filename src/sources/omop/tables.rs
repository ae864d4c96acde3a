//! What the OMOP Common Data Model, 5.2 to 5.4, says of the tables that hold events.

pub struct Table {
    pub name: &'static str,
    pub domain: &'static str,
    /// Of its date column, which with `time` after it names its datetime column.
    pub date: &'static str,
    /// The table that this one sums up, and stands in for only where that is absent.
    pub era_of: Option<&'static str>,
    /// For files with no header: in each version, how many columns there are and where the optional ones stand.
    layouts: &'static [(usize, &'static [(usize, Part)])],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Person,
    Concept,
    Date,
    Datetime,
    EndDate,
    EndDatetime,
    Provenance,
    Visit,
    Source,
    Value,
}

use Part::{Concept, Date, Datetime, EndDate, EndDatetime, Person, Provenance, Source, Value, Visit};

pub const PARTS: [Part; 10] = [Person, Concept, Date, Datetime, EndDate, EndDatetime, Provenance, Visit, Source, Value];

const fn table(
    name: &'static str,
    domain: &'static str,
    date: &'static str,
    layouts: &'static [(usize, &'static [(usize, Part)])],
) -> Table {
    Table { name, domain, date, era_of: None, layouts }
}

pub static TABLES: [Table; 10] = [
    table("visit_occurrence", "visit", "visit_start_date", &[(17, &[(0, Visit), (5, EndDate), (6, EndDatetime)])]),
    // From 5.3 on it has 16 columns, which extracts have in two orders.
    table(
        "condition_occurrence",
        "condition",
        "condition_start_date",
        &[(15, &[(5, EndDate), (6, EndDatetime), (7, Provenance), (10, Visit), (11, Source)])],
    ),
    table(
        "drug_exposure",
        "drug",
        "drug_exposure_start_date",
        &[(22, &[(17, Visit), (18, Source)]), (23, &[(17, Visit), (19, Source)])],
    ),
    table(
        "procedure_occurrence",
        "procedure",
        "procedure_date",
        &[(13, &[(9, Visit), (10, Source)]), (14, &[(9, Visit), (11, Source)]), (16, &[(11, Visit), (13, Source)])],
    ),
    table(
        "device_exposure",
        "device",
        "device_exposure_start_date",
        &[(14, &[(11, Visit), (12, Source)]), (15, &[(11, Visit), (13, Source)]), (19, &[(12, Visit), (14, Source)])],
    ),
    table(
        "measurement",
        "measurement",
        "measurement_date",
        &[
            (18, &[(7, Value), (13, Visit), (14, Source)]),
            (20, &[(8, Value), (14, Visit), (16, Source)]),
            (23, &[(8, Value), (14, Visit), (16, Source)]),
        ],
    ),
    table(
        "observation",
        "observation",
        "observation_date",
        &[
            (17, &[(5, Provenance), (6, Value), (12, Visit), (13, Source)]),
            (18, &[(5, Provenance), (6, Value), (12, Visit), (14, Source)]),
            (21, &[(5, Provenance), (6, Value), (12, Visit), (14, Source)]),
        ],
    ),
    table("death", "death", "death_date", &[(7, &[])]),
    Table {
        era_of: Some("condition_occurrence"),
        ..table("condition_era", "condition", "condition_era_start_date", &[(6, &[])])
    },
    Table { era_of: Some("drug_exposure"), ..table("drug_era", "drug", "drug_era_start_date", &[(7, &[])]) },
];

impl Table {
    pub fn column(&self, part: Part) -> String {
        let domain = self.domain;
        match part {
            Person => "person_id".into(),
            Concept => format!("{domain}_concept_id"),
            Date => self.date.into(),
            Datetime => format!("{}time", self.date),
            EndDate => format!("{domain}_end_date"),
            EndDatetime => format!("{domain}_end_datetime"),
            Provenance => format!("{domain}_type_concept_id"),
            Visit => "visit_occurrence_id".into(),
            Source => format!("{domain}_source_value"),
            Value => "value_as_number".into(),
        }
    }

    /// Names for a file of `width` columns, empty for those that are not used.
    pub fn header(&self, width: usize) -> Option<Vec<String>> {
        let (_, optional) = self.layouts.iter().find(|(own, _)| *own == width)?;
        let fixed: &[_] = match self.name {
            "death" => &[(0, Person), (1, Date), (2, Datetime)],
            _ if self.era_of.is_some() => &[(1, Person), (2, Concept), (3, Date)],
            _ => &[(1, Person), (2, Concept), (3, Date), (4, Datetime)],
        };
        let mut names = vec![String::new(); width];
        fixed.iter().chain(*optional).for_each(|&(at, part)| names[at] = self.column(part));
        Some(names)
    }
}

/// Type concepts of rows from bills and claims: EHR billing diagnosis and record, Claim, the facility, inpatient, outpatient and
/// professional claims, and the positions on a claim that older vocabularies had.
pub const BILLED: [(i64, i64); 9] = [
    (32019, 32019),
    (32810, 32813),
    (32821, 32821),
    (32844, 32846),
    (32853, 32855),
    (32859, 32861),
    (32871, 32873),
    (38_000_183, 38_000_244),
    (44_786_627, 44_786_629),
];

/// Type concepts of diagnoses that are known on arrival: a chief complaint, a problem list and a self-report.
pub const KNOWN_ON_ARRIVAL: [i64; 5] = [32822, 32840, 32865, 38_000_245, 42_894_222];
