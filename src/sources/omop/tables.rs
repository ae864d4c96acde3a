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
    /// `measurement_time`
    TimeOfDay,
    EndDate,
    EndDatetime,
    Provenance,
    Visit,
    Source,
    Value,
    ValueConcept,
    Unit,
    Status,
}

use Part::{
    Concept, Date, Datetime, EndDate, EndDatetime, Person, Provenance, Source, Status, TimeOfDay, Unit, Value,
    ValueConcept, Visit,
};

pub const PARTS: [Part; 14] = [
    Person,
    Concept,
    Date,
    Datetime,
    TimeOfDay,
    EndDate,
    EndDatetime,
    Provenance,
    Visit,
    Source,
    Value,
    ValueConcept,
    Unit,
    Status,
];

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
        &[(15, &[(5, EndDate), (6, EndDatetime), (7, Provenance), (10, Visit), (11, Source), (14, Status)])],
    ),
    table(
        "drug_exposure",
        "drug",
        "drug_exposure_start_date",
        &[
            (22, &[(5, EndDate), (6, EndDatetime), (8, Provenance), (17, Visit), (18, Source)]),
            (23, &[(5, EndDate), (6, EndDatetime), (8, Provenance), (17, Visit), (19, Source)]),
        ],
    ),
    table(
        "procedure_occurrence",
        "procedure",
        "procedure_date",
        &[
            (13, &[(5, Provenance), (9, Visit), (10, Source)]),
            (14, &[(5, Provenance), (9, Visit), (11, Source)]),
            (16, &[(5, EndDate), (6, EndDatetime), (7, Provenance), (11, Visit), (13, Source)]),
        ],
    ),
    table(
        "device_exposure",
        "device",
        "device_exposure_start_date",
        &[
            (14, &[(5, EndDate), (6, EndDatetime), (7, Provenance), (11, Visit), (12, Source)]),
            (15, &[(5, EndDate), (6, EndDatetime), (7, Provenance), (11, Visit), (13, Source)]),
            (19, &[(5, EndDate), (6, EndDatetime), (7, Provenance), (12, Visit), (14, Source), (16, Unit)]),
        ],
    ),
    // Version 5.3.0 has the time of day before the datetime, so either column may hold either.
    table(
        "measurement",
        "measurement",
        "measurement_date",
        &[
            (18, &[(5, Provenance), (7, Value), (8, ValueConcept), (9, Unit), (13, Visit), (14, Source)]),
            (
                20,
                &[
                    (5, TimeOfDay),
                    (6, Provenance),
                    (8, Value),
                    (9, ValueConcept),
                    (10, Unit),
                    (14, Visit),
                    (16, Source),
                ],
            ),
            (
                23,
                &[
                    (5, TimeOfDay),
                    (6, Provenance),
                    (8, Value),
                    (9, ValueConcept),
                    (10, Unit),
                    (14, Visit),
                    (16, Source),
                ],
            ),
        ],
    ),
    table(
        "observation",
        "observation",
        "observation_date",
        &[
            (17, &[(5, Provenance), (6, Value), (8, ValueConcept), (10, Unit), (12, Visit), (13, Source)]),
            (18, &[(5, Provenance), (6, Value), (8, ValueConcept), (10, Unit), (12, Visit), (14, Source)]),
            (21, &[(5, Provenance), (6, Value), (8, ValueConcept), (10, Unit), (12, Visit), (14, Source)]),
        ],
    ),
    table("death", "death", "death_date", &[(7, &[])]),
    Table {
        era_of: Some("condition_occurrence"),
        ..table("condition_era", "condition", "condition_era_start_date", &[(6, &[(4, EndDate)])])
    },
    Table {
        era_of: Some("drug_exposure"),
        ..table("drug_era", "drug", "drug_era_start_date", &[(7, &[(4, EndDate)])])
    },
];

impl Table {
    pub fn column(&self, part: Part) -> String {
        let domain = self.domain;
        match part {
            Person => "person_id".into(),
            Concept => format!("{domain}_concept_id"),
            Date => self.date.into(),
            Datetime => format!("{}time", self.date),
            TimeOfDay => format!("{domain}_time"),
            EndDate => format!("{}_end_date", self.date.trim_end_matches("_date").trim_end_matches("_start")),
            EndDatetime => format!("{}time", self.column(EndDate)),
            Provenance => format!("{domain}_type_concept_id"),
            Visit => "visit_occurrence_id".into(),
            Source => format!("{domain}_source_value"),
            Value => "value_as_number".into(),
            ValueConcept => "value_as_concept_id".into(),
            Unit => "unit_concept_id".into(),
            Status => format!("{domain}_status_concept_id"),
        }
    }

    /// Names for a file of `width` columns, empty for those that are not used.
    pub fn header(&self, width: usize) -> Option<Vec<String>> {
        let (_, optional) = self.layouts.iter().find(|(layout_width, _)| *layout_width == width)?;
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
