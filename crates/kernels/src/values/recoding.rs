//! Replaces each event that has a value with the codes of its states, such as `creatinine:high` and `creatinine:rising`.

use super::Measurement;
use super::states::{CutPoints, States, scale_of};
use crate::Rows;
use crate::graph::Event;
use crate::stored::NameTable;

const STATE_NAMES: [&str; 5] = ["low", "normal", "high", "falling", "rising"];
/// Values often come as float32. Without a margin for that, 1.2 would be above a limit of 1.2, and 4.2 - 4.1 above a step of 0.1.
const ROUNDING: f64 = f32::EPSILON as f64;

/// Applies [`States`] to the events of one input.
pub struct Recoder<'a> {
    /// The names of the input's codes and of all states, sorted. Recoded events have these numbers.
    pub names: Vec<String>,
    /// The new number of each of the input's codes.
    new_numbers: Vec<u32>,
    /// For each of the input's variables that has a rule: its scales, and its states' codes in the order of [`STATE_NAMES`].
    rules: Vec<Option<(&'a [CutPoints], [u32; 5])>>,
}

impl<'a> Recoder<'a> {
    /// `input` has the names of the input's codes and variables, which share one numbering.
    pub fn new(states: &'a States, input: &NameTable) -> Self {
        let input_names = || (0..input.count() as u32).map(|number| input.name(number));
        let state_codes = |code: &str| STATE_NAMES.map(|state| format!("{code}:{state}"));
        let mut names: Vec<_> = input_names()
            .map(str::to_owned)
            .chain(states.0.values().flat_map(|rule| state_codes(&rule.code)))
            .collect();
        names.sort_unstable();
        names.dedup();
        let number = |name: &str| names.partition_point(|other| other.as_str() < name) as u32;
        let rule_of = |variable| {
            states.0.get(variable).map(|rule| (&rule.scales[..], state_codes(&rule.code).map(|code| number(&code))))
        };
        Self { new_numbers: input_names().map(number).collect(), rules: input_names().map(rule_of).collect(), names }
    }

    /// Each sample's `measurements` are those of its `events` that have a value. An event whose variable has no rule keeps its code.
    pub fn recode(&self, events: &Rows<Event>, measurements: &Rows<Measurement>) -> Rows<Event> {
        Rows::in_parallel(events.len(), events.items().len(), |sample, recoded| {
            let start = recoded.len();
            let mut replaced = Vec::new();
            for series in Measurement::series(&measurements[sample]) {
                if let Some((scales, codes)) = self.rules[series[0].variable as usize] {
                    replaced.extend(series.iter().map(|measurement| (measurement.time, measurement.code)));
                    push_states(series, scales, codes, recoded);
                }
            }
            replaced.sort_unstable();
            let mut replaced = replaced.into_iter().peekable();
            let kept = events[sample].iter().filter(|event| replaced.next_if_eq(&(event.time, event.code)).is_none());
            // A code with no name marks a visit at which nothing was observed, and stays as it is.
            recoded.extend(kept.map(|&Event { time, code }| Event {
                time,
                code: *self.new_numbers.get(code as usize).unwrap_or(&code),
            }));
            recoded[start..].sort_unstable_by_key(|event| (event.time, event.code));
        })
    }
}

fn push_states(
    series: &[Measurement],
    scales: &[CutPoints],
    [low, normal, high, falling, rising]: [u32; 5],
    events: &mut Vec<Event>,
) {
    for &Measurement { time, value, .. } in series {
        let cuts = &scales[scale_of(scales, value)];
        let margin = ROUNDING * value.abs();
        let code = if value + margin < cuts.low {
            low
        } else if value - margin > cuts.high {
            high
        } else {
            normal
        };
        events.push(Event { time, code });
    }
    for ((_, earlier), (time, later)) in Measurement::by_time(series).zip(Measurement::by_time(series).skip(1)) {
        let scale = scale_of(scales, later);
        let margin = 4.0 * ROUNDING * later.abs().max(earlier.abs());
        // A change of unit is not a trend.
        if scale == scale_of(scales, earlier) && (later - earlier).abs() - margin > scales[scale].step {
            events.push(Event { time, code: if later > earlier { rising } else { falling } });
        }
    }
}
