//! The dates, conditions and pathways of the simulated patients. The numbers are invented, and describe no real population.

/// The records begin on 1 January 2015, which is this many days after 1 January 1970.
pub const FIRST_DAY: i64 = 16_436;

/// A chronic condition.
pub struct Condition {
    pub prevalence: f64,
    /// What the condition adds to the log-odds of heart failure.
    pub cardiac_risk: f64,
    /// The diagnosis, followed by the codes that are recorded with it, commonest first.
    pub codes: &'static [&'static str],
}

const fn condition(prevalence: f64, cardiac_risk: f64, codes: &'static [&'static str]) -> Condition {
    Condition { prevalence, cardiac_risk, codes }
}

pub const CHRONIC: &[Condition] = &[
    condition(
        0.40,
        0.6,
        &["dx:hypertension", "rx:lisinopril", "rx:amlodipine", "rx:hydrochlorothiazide", "rx:losartan"],
    ),
    condition(
        0.22,
        0.6,
        &["dx:diabetes", "rx:metformin", "rx:insulin", "rx:glipizide", "dx:neuropathy", "dx:retinopathy"],
    ),
    condition(0.33, 0.1, &["dx:dyslipidaemia", "rx:atorvastatin", "rx:simvastatin", "rx:ezetimibe"]),
    condition(0.14, 1.0, &["dx:coronary_disease", "rx:aspirin", "rx:metoprolol", "dx:chest_pain", "rx:clopidogrel"]),
    condition(0.09, 0.9, &["dx:atrial_fibrillation", "rx:warfarin", "rx:diltiazem", "dx:palpitations", "rx:apixaban"]),
    condition(0.10, 0.7, &["dx:kidney_disease", "dx:anaemia", "rx:iron", "dx:hyperkalaemia", "dx:oedema"]),
    condition(0.18, 0.0, &["dx:depression", "rx:sertraline", "dx:anxiety", "dx:insomnia", "dx:fatigue"]),
    condition(0.24, 0.0, &["dx:osteoarthritis", "dx:back_pain", "rx:naproxen", "rx:opioid_short_acting"]),
    condition(0.10, 0.0, &["dx:hypothyroidism", "rx:levothyroxine", "dx:fatigue"]),
    condition(0.17, 0.0, &["dx:reflux", "rx:omeprazole", "dx:abdominal_pain", "dx:chest_pain"]),
    condition(0.09, 0.0, &["dx:asthma", "rx:salbutamol", "rx:fluticasone", "dx:dyspnoea", "dx:rhinitis"]),
];

/// Passing complaints that anyone can have. Like the lists below, each is ordered as [`Condition::codes`] is.
pub const ACUTE: &[&[&str]] = &[
    &["dx:respiratory_infection", "dx:cough", "rx:amoxicillin", "dx:fever"],
    &["dx:urinary_infection", "rx:nitrofurantoin", "dx:fever"],
    &["dx:sprain", "rx:ibuprofen", "dx:fall"],
    &["dx:dermatitis", "rx:hydrocortisone"],
    &["visit:check_up", "rx:influenza_vaccine"],
];

pub const SMOKING: &[&str] = &["dx:tobacco_use", "dx:cough", "rx:nicotine_patch"];
pub const COPD: &[&str] = &["dx:copd", "rx:tiotropium", "rx:salbutamol", "dx:dyspnoea", "rx:prednisone"];
pub const HEART_FAILURE: &[&str] =
    &["dx:heart_failure", "rx:furosemide", "rx:carvedilol", "rx:spironolactone", "dx:oedema", "dx:dyspnoea"];
pub const HOSPITALISATION: &str = "visit:hospitalisation";

/// The pairs of codes that lead up to an outcome. Ahead of the outcome, the second of a pair mostly follows the first
/// within two weeks. In other patients it mostly comes first, or follows much later.
pub type Pathway = &'static [(&'static str, &'static str)];

pub const TO_COPD: Pathway = &[("dx:cough", "dx:bronchitis"), ("dx:bronchitis", "rx:salbutamol")];
pub const TO_HEART_FAILURE: Pathway = &[
    ("dx:dyspnoea", "dx:oedema"),
    ("dx:oedema", "rx:furosemide"),
    ("dx:palpitations", "dx:dyspnoea"),
    ("dx:fatigue", "dx:weight_gain"),
];
pub const TO_HOSPITALISATION: Pathway = &[
    ("rx:opioid_long_acting", "rx:opioid_short_acting"),
    ("rx:prednisone", "dx:pneumonia"),
    ("dx:dizziness", "dx:fall"),
];

/// The number of codes that have no meaning. Visits draw them by Zipf's law, to give the long tail of real records.
pub const NOISE_CODES: usize = 1400;

pub fn noise_name(rank: usize) -> String {
    format!("{}:other_{:04}", if rank % 3 == 2 { "rx" } else { "dx" }, rank + 1)
}

/// Iterates over every code that has a meaning. A code can come more than once.
pub fn named_codes() -> impl Iterator<Item = &'static str> {
    let lists = CHRONIC.iter().map(|condition| condition.codes).chain(ACUTE.iter().copied());
    let pairs = [TO_COPD, TO_HEART_FAILURE, TO_HOSPITALISATION].into_iter().flatten();
    (lists.chain([SMOKING, COPD, HEART_FAILURE, &[HOSPITALISATION]]).flatten().copied())
        .chain(pairs.flat_map(|&(first, second)| [first, second]))
}
