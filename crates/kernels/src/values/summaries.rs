//! Summarises the values that one sample has for one variable.

use super::Measurement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Last,
    First,
    Mean,
    Min,
    Max,
    /// The sample standard deviation.
    Spread,
    /// The least-squares change for one unit of time.
    Slope,
    Count,
    /// The time from the last value to the end of the window.
    TimeSince,
    /// The last value minus the first.
    Change,
}

impl Statistic {
    pub const ALL: [Self; 10] = [
        Self::Last,
        Self::First,
        Self::Mean,
        Self::Min,
        Self::Max,
        Self::Spread,
        Self::Slope,
        Self::Count,
        Self::TimeSince,
        Self::Change,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Last => "last",
            Self::First => "first",
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::Spread => "sd",
            Self::Slope => "slope",
            Self::Count => "count",
            Self::TimeSince => "time since",
            Self::Change => "change",
        }
    }

    /// Names a feature, as in `lactate, last` or `lactate, max within 7`.
    pub fn feature_name(self, variable: &str, window: f64) -> String {
        let name = self.name();
        if window.is_finite() { format!("{variable}, {name} within {window}") } else { format!("{variable}, {name}") }
    }
}

/// Every statistic of some values.
pub struct Summary([f64; Statistic::ALL.len()]);

impl Summary {
    /// Summarises the measurements of `series` that are at most `window` old. It gives `None` if there are none.
    ///
    /// `series` is in order of time, and `age_of` gives the time from a tick to the end of the sample's window.
    pub fn of(series: &[Measurement], window: f64, age_of: impl Fn(i64) -> f64) -> Option<Self> {
        let series = &series[series.partition_point(|measurement| age_of(measurement.time) > window)..];
        let (first_time, first) = Measurement::by_time(series).next()?;
        let (last_time, last) = Measurement::by_time(series).next_back()?;
        let time_since = age_of(last_time);

        // Measuring from the last value and its time keeps the sums of squares from cancelling.
        let [mut value_sum, mut value_squares, mut time_sum, mut time_squares, mut products] = [0.0; 5];
        let mut least = f64::INFINITY;
        let mut greatest = f64::NEG_INFINITY;
        for measurement in series {
            let value = measurement.value - last;
            let time = time_since - age_of(measurement.time);
            value_sum += value;
            value_squares += value * value;
            time_sum += time;
            time_squares += time * time;
            products += time * value;
            least = if measurement.value < least { measurement.value } else { least };
            greatest = if measurement.value > greatest { measurement.value } else { greatest };
        }
        let count = series.len() as f64;
        let if_defined = |is_defined: bool, value: f64| if is_defined { value } else { f64::NAN };
        let variance = (value_squares - value_sum * value_sum / count).max(0.0) / (count - 1.0);
        let slope = (products - time_sum * value_sum / count) / (time_squares - time_sum * time_sum / count);
        Some(Self(Statistic::ALL.map(|statistic| match statistic {
            Statistic::Last => last,
            Statistic::First => first,
            Statistic::Mean => last + value_sum / count,
            Statistic::Min => least,
            Statistic::Max => greatest,
            Statistic::Spread => if_defined(count > 1.0, variance.sqrt()),
            Statistic::Slope => if_defined(first_time < last_time, slope),
            Statistic::Count => count,
            Statistic::TimeSince => time_since,
            Statistic::Change => if_defined(first_time < last_time, last - first),
        })))
    }

    /// A spread needs two values, and a slope or a change needs two times.
    pub fn get(&self, statistic: Statistic) -> Option<f64> {
        Some(self.0[statistic as usize]).filter(|value| value.is_finite())
    }
}
