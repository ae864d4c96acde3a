//! `state_fit`, `state_transform` and `state_cut_points`, which turn values into codes such as `creatinine:high`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::StringViewArray;
use arrow::datatypes::{DataType, Field};
use phenosql_kernels::values::Measurement;
use phenosql_kernels::values::recoding::Recoder;
use phenosql_kernels::values::states::{self, CutPoints, Options, States};
use phenosql_kernels::{Control, Rows, in_waves};

use crate::engine::{Arguments, Basis, Function, Job, Kind, Parameter, Result, Value, fail};
use crate::relations::columns::{convert, field, number_field, optional_numbers, text_field, texts};
use crate::relations::coverage::{Known, MIN_COVERAGE};
use crate::relations::events;
use crate::relations::gather::Holding;
use crate::relations::model::{self, MODEL, Model, ModelKind};
use crate::relations::ranges;
use crate::relations::samples::{SampleKey, key_fields};
use crate::relations::values::{
    EVENTS_WITH_VALUES, EventItem, measurements_of, value_counts, value_coverage, with_values,
};

pub static FIT: Function = Function {
    name: "state_fit",
    parameters: &[
        EVENTS_WITH_VALUES,
        ranges::PARAMETER,
        Parameter::with_default("tail", Kind::Number(0.001, 0.499), Value::Number(Options::DEFAULT.tail)).named_only(),
        Parameter::with_default("trends", Kind::Flag, Value::Flag(Options::DEFAULT.trends)).named_only(),
    ],
    basis: Basis::Everyone,
    plan: |arguments| events::clock(arguments.schema("events")).map(|_| model::fields()),
    run: fit,
};

pub static TRANSFORM: Function = Function {
    name: "state_transform",
    parameters: &[EVENTS_WITH_VALUES, MODEL, MIN_COVERAGE],
    basis: Basis::PatientAndModel,
    plan: event_fields,
    run: transform,
};

pub static CUT_POINTS: Function = Function {
    name: "state_cut_points",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        Ok([&["variable", "code"].map(text_field)[..], &["up_to", "low", "high", "step"].map(number_field)].concat())
    },
    run: list_cut_points,
};

fn time_type(arguments: &Arguments) -> &DataType {
    arguments.column_type("events", "time").expect("events have a time")
}

fn event_fields(arguments: &Arguments) -> Result<Vec<Field>> {
    events::clock(arguments.schema("events"))?;
    Ok([key_fields(arguments.schema("events")), vec![field("time", time_type(arguments).clone()), text_field("code")]]
        .concat())
}

fn fit(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let key = SampleKey::of(arguments.schema("events"))?;
    let input = Measurement::read(job.input("events"), &key, Holding::Whole, time_type(arguments))?.whole();
    if input.samples.is_empty() {
        fail!("`events` is empty, so there is nothing to fit");
    }
    job.reserve(2 * size_of_val(input.rows.items()))?;
    let measurements = measurements_of(&input.rows);
    if measurements.items().is_empty() {
        fail!("no event has a numeric_value, so there is nothing to fit");
    }
    let patients = &input.samples.patients;
    let ranges = ranges::read(job, &measurements, &input.codes)?;
    let options = Options { tail: arguments.number("tail"), trends: arguments.flag("trends") };
    let states = States::fit(&measurements, patients, &input.codes.name_table(), &ranges, options);

    let counts = value_counts(measurements.items(), input.codes.len());
    let variables = input.codes.subset(&counts.iter().map(|&count| count > 0).collect::<Vec<_>>());
    let without_states: Vec<_> = variables.names().filter(|&variable| !states.0.contains_key(variable)).collect();
    if let [example, ..] = without_states[..] {
        let share = format!("{} of {}", without_states.len(), variables.len());
        job.notify(&format!(
            "codes such as '{example}' get no states, since few patients have them or their value never varies: {share}"
        ));
    }

    let mut table = Model::new(ModelKind::STATE);
    table.describe(&[
        ("tail", &options.tail),
        ("trends", &options.trends),
        ("ranges", &ranges.len()),
        ("samples", &input.samples.len()),
        ("patients", &input.samples.patient_count()),
        ("codes", &variables.len()),
        ("coverage", &value_coverage(&measurements, patients, input.codes.len())),
        ("iterations", &1),
        ("converged", &true),
    ]);
    table.add_codes(&variables);
    states.store(&mut table);
    table.send(job)
}

fn transform(job: &Job) -> Result<()> {
    let table = Model::read_kind(job.input("model"), ModelKind::STATE)?;
    let states = States::load(&table)?;
    let schema = job.arguments.schema("events");
    let time_type = time_type(&job.arguments);
    // A null code stays, since it marks a visit for the chronological model.
    let parts = events::read_requiring(
        job.input("events"),
        &SampleKey::of(schema)?,
        Holding::Parts,
        time_type.clone(),
        &["time"],
        with_values,
    )?;
    let mut counts = vec![0; parts.codes().len()];
    parts.look(job, |part| {
        let of_part = value_counts(part.rows.items(), counts.len());
        counts.iter_mut().zip(of_part).for_each(|(total, count)| *total += count);
        Ok(())
    })?;
    Known { codes: &table.codes()?, coverage: table.info("coverage")?, noun: "code" }.check(
        job,
        parts.codes(),
        &counts,
    )?;

    let input_codes = parts.codes().clone();
    let recoder = Recoder::new(&states, &input_codes.name_table());
    let clock = events::clock(schema)?;
    parts.for_each(job, |part| {
        let make_batch = |samples: &Range<usize>| {
            let histories = part.rows.select(&samples.clone().collect::<Vec<_>>());
            let events: Rows<_> = histories.iter().map(|history| history.iter().map(Measurement::event)).collect();
            let recoded = recoder.recode(&events, &measurements_of(&histories));
            let events = recoded.items().iter();
            let sample_of_event = samples
                .clone()
                .zip(recoded.iter())
                .flat_map(|(sample, history)| history.iter().map(move |_| sample as u32));
            job.batch(events.len(), |column| match column {
                "time" => convert(&clock.column(events.clone().map(|event| event.time))?, time_type),
                "code" => Ok(Arc::new(
                    events.clone().map(|event| recoder.names.get(event.code as usize)).collect::<StringViewArray>(),
                )),
                key => part.samples.column(key, sample_of_event.clone()),
            })
        };
        in_waves(&part.rows.chunks(Job::BATCH_ROWS), job, make_batch, |wave| job.send(wave))
    })
}

fn list_cut_points(job: &Job) -> Result<()> {
    let states = States::load(&*Model::read_holding(job.input("model"), ModelKind::STATE, states::PART)?)?;
    let lines: Vec<_> = states
        .0
        .iter()
        .flat_map(|(variable, rule)| rule.scales.iter().map(move |cuts| (variable, &rule.code, cuts)))
        .collect();
    job.emit(lines.len(), |column, rows| {
        let lines = lines[rows].iter();
        let finite = |number: fn(&CutPoints) -> f64| {
            optional_numbers(lines.clone().map(|(_, _, cuts)| Some(number(cuts)).filter(|number| number.is_finite())))
        };
        Ok(match column {
            "variable" => texts(lines.map(|(variable, _, _)| variable)),
            "code" => texts(lines.map(|(_, code, _)| code)),
            "up_to" => finite(|cuts| cuts.scale_end),
            "low" => finite(|cuts| cuts.low),
            "high" => finite(|cuts| cuts.high),
            _ => finite(|cuts| cuts.step),
        })
    })
}
