//! Nothing that happened at or after a sample's index time may reach its score.

use chrono::{NaiveDate, NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::{Db, public_data};

const PATIENTS: usize = 40;

#[derive(Clone, Copy)]
struct Event {
    patient: usize,
    /// The time at which the event happened, on the local clock.
    time: NaiveDateTime,
    /// Whether the record has the hour, or only the date.
    has_hour: bool,
    code: u32,
}

impl Event {
    /// Returns the time that the record shows, which is midnight if it has no hour.
    fn recorded(&self) -> NaiveDateTime {
        if self.has_hour { self.time } else { self.time.date().into() }
    }
}

/// A way to store events and read them back.
#[derive(Clone, Copy, Debug)]
enum Reader {
    /// A `UNION ALL` of a table of dates and a table of timestamps.
    Union,
    Parquet,
    /// A folder with one file of dates and one of timestamps.
    ParquetShards,
    Csv,
    Meds,
    /// OMOP, with the hour in `measurement_datetime`.
    Omop,
    /// OMOP, with the hour in `measurement_time`.
    OmopTimeOfDay,
}

fn format_events(events: &[Event], format: impl Fn(&Event) -> String) -> Vec<String> {
    events.iter().map(format).collect()
}

/// Writes the events, and returns the relation that reads them.
fn store(db: &Db, reader: Reader, zone: Option<Tz>, events: &[Event], name: &str) -> String {
    let with_offset = |time: NaiveDateTime| match zone {
        Some(zone) => zone.from_local_datetime(&time).earliest().unwrap().to_rfc3339(),
        None => time.to_string(),
    };
    let as_recorded =
        |event: &Event| if event.has_hour { with_offset(event.time) } else { event.time.date().to_string() };
    let values = format_events(events, |event| {
        format!("({}, '{}', '{}', {})", event.patient, event.recorded(), event.code, event.has_hour)
    });
    db.table(name, "patient_id, time, code, has_hour", &values.join(", "));
    let select =
        |time: &str, filter: &str| format!("SELECT patient_id, {time} AS time, code FROM {name} WHERE {filter}");
    let timestamps = select(&timestamp("time", zone), "true");
    let dates = select("CAST(time AS DATE)", "NOT has_hour");
    let hours = select(&timestamp("time", zone), "has_hour");
    let path = format!("{{tmp}}/{name}");
    match reader {
        Reader::Union => return format!("({dates} UNION ALL {hours})"),
        Reader::Parquet => {
            db.run(&format!("COPY ({timestamps}) TO '{path}/all.parquet'"));
        }
        Reader::ParquetShards => {
            db.run(&format!("COPY ({dates}) TO '{path}/dates.parquet'; COPY ({hours}) TO '{path}/hours.parquet'"));
        }
        Reader::Csv => {
            let lines =
                format_events(events, |event| format!("{},{},{}", event.patient, as_recorded(event), event.code));
            db.write(&format!("{name}/all.csv"), format!("patient_id,time,code\n{}", lines.join("\n")));
        }
        Reader::Meds => {
            db.run(&format!(
                "COPY (SELECT patient_id AS subject_id, time, code FROM ({timestamps})) TO '{path}/data/0.parquet'"
            ));
            return format!("read_meds('{path}')");
        }
        Reader::Omop | Reader::OmopTimeOfDay => {
            let lines = format_events(events, |event| {
                let datetime_and_time = if !event.has_hour {
                    ",".into()
                } else if matches!(reader, Reader::Omop) {
                    format!("{},", with_offset(event.time))
                } else {
                    format!(",{}", event.time.time())
                };
                format!("{},{},{},{datetime_and_time}", event.patient, event.code, event.time.date())
            });
            let header = "person_id,measurement_concept_id,measurement_date,measurement_datetime,measurement_time";
            db.write(&format!("{name}/measurement.csv"), format!("{header}\n{}", lines.join("\n")));
            return format!("read_omop('{path}')");
        }
    }
    format!("'{path}'")
}

/// Returns the SQL that reads a column as local time in `zone`.
fn timestamp(column: &str, zone: Option<Tz>) -> String {
    let local = format!("CAST({column} AS TIMESTAMP)");
    zone.map_or(local.clone(), |zone| format!("arrow_cast({local}, 'Timestamp(µs, \"{zone}\")')"))
}

#[test]
fn no_event_at_or_after_the_index_time_changes_a_score_in_any_reader_or_zone() {
    use Reader::{Csv, Meds, Omop, OmopTimeOfDay, Parquet, ParquetShards, Union};
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let first_day = NaiveDateTime::from(NaiveDate::from_ymd_opt(2021, 2, 1).unwrap());
    let zones =
        [None, Some(Tz::UTC), Some(Tz::America__New_York), Some(Tz::Asia__Kolkata), Some(Tz::Pacific__Auckland)];
    for reader in [Union, Parquet, ParquetShards, Csv, Meds, Omop, OmopTimeOfDay] {
        for zone in zones {
            // The days span a change of the clocks, but no time falls in the hour that it skips or repeats.
            let mut draw_time = |days: std::ops::Range<i64>| {
                let minutes = *[0, 1, 8 * 60, 12 * 60, 22 * 60 + 50, 24 * 60 - 1].choose(&mut rng).unwrap();
                first_day + TimeDelta::days(rng.random_range(days)) + TimeDelta::minutes(minutes)
            };
            let index_times: Vec<_> = (0..PATIENTS).map(|_| draw_time(35..70)).collect();
            let mut times = Vec::new();
            for (patient, &index_time) in index_times.iter().enumerate() {
                let day = (index_time - first_day).num_days();
                times.extend(
                    [0..day, 0..day, day - 1..day, day..day + 1, day..day + 1, day..99]
                        .map(|days| (patient, draw_time(days))),
                );
                times.push((patient, index_time));
            }
            let event = |(patient, time)| Event { patient, time, has_hour: rng.random(), code: rng.random_range(1..6) };
            let events: Vec<_> = times.into_iter().map(event).collect();
            let past: Vec<_> = events.iter().copied().filter(|event| event.time < index_times[event.patient]).collect();

            let db = Db::new();
            let samples: Vec<_> =
                (0..PATIENTS).map(|patient| format!("({patient}, '{}')", index_times[patient])).collect();
            db.table("samples", "patient_id, moment", &samples.join(", "));
            // OMOP's times are those of the local clock.
            let index_time = timestamp("moment", zone.filter(|_| !matches!(reader, Omop | OmopTimeOfDay)));
            db.run(&format!(
                "CREATE TABLE cohort AS
                 SELECT patient_id, {index_time} AS index_time, patient_id % 2 = 0 AS label FROM samples"
            ));
            let all_events = store(&db, reader, zone, &events, "whole");
            let past_events = store(&db, reader, zone, &past, "past");
            let scores = |events: &str| {
                let model = format!("risk_fit({events}, cohort, 'guided', k => 2, max_iter => 5)");
                db.text(&format!("SELECT patient_id, score FROM risk_predict({events}, {model}, cohort)"))
            };
            assert!(scores(&all_events) == scores(&past_events), "{reader:?} in {zone:?}");

            // A past event at midnight on the index day cannot be told from a later event with no hour.
            let is_known_to_be_past = |event: &&Event| {
                let has_unknown_hour = event.recorded() == event.time.date().into();
                !has_unknown_hour || event.time.date() < index_times[event.patient].date()
            };
            let in_windows = db.number(&format!("SELECT count(*) FROM observation_window({all_events}, cohort, NULL)"));
            assert_eq!(in_windows as usize, past.iter().filter(is_known_to_be_past).count(), "{reader:?} in {zone:?}");
        }
    }
}

#[test]
fn a_window_that_ends_in_the_morning_has_neither_that_evenings_death_nor_its_discharge_diagnoses() {
    let Some(omop) = public_data("mimic-iv-demo/omop") else { return };
    let deaths_and_redated = |end: &str| {
        Db::new().text(&format!(
            "SELECT count(*) FILTER (WHERE domain = 'death'),
                    count(*) FILTER (WHERE domain = 'condition' AND time > original_time) > 0
             FROM observation_window(
               read_omop('{omop}'), (SELECT -626229666378242477 AS patient_id, TIMESTAMP '{end}' AS index_time), 2)"
        ))
    };
    assert_eq!(deaths_and_redated("2175-07-20 08:00:00"), "0 false");
    assert_eq!(deaths_and_redated("2175-07-21 00:00:00"), "1 true");
}

#[test]
fn coefficients_embedded_with_labels_of_noise_predict_nothing() {
    let db = Db::new();
    db.run("CREATE TABLE events AS SELECT * FROM simulate_ehr(800)");
    let held_out_auc = |salt: usize| {
        db.number(&format!(
            "CREATE OR REPLACE TABLE noise AS
               SELECT DISTINCT patient_id, md5(concat({salt}, ' ', patient_id)) < '8' AS label FROM events;
             CREATE OR REPLACE TABLE mixes AS
               SELECT * FROM signature_embed(temporal_graph(events, 30, 90), 10, 0.1, noise);
             CREATE OR REPLACE TABLE model AS
               SELECT * FROM classifier_fit(mixes, (SELECT * FROM noise WHERE patient_id % 2 = 0));
             SELECT roc_auc(label, score)
             FROM classifier_predict(mixes, model, (SELECT * FROM noise WHERE patient_id % 2 = 1))"
        ))
    };
    let mean_auc = (0..4).map(held_out_auc).sum::<f64>() / 4.0;
    assert!((0.45..0.55).contains(&mean_auc), "{mean_auc}");
    // The other regularizers would carry a sample's label into its coefficients.
    for regularizer in ["similarity", "logistic", "hinge"] {
        let call =
            format!("signature_embed(temporal_graph(events, 30, 90), 10, 0.1, noise, regularizer => '{regularizer}')");
        db.is_refused(&format!("SELECT * FROM {call}"), "use cross_validate");
    }
}
