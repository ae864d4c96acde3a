//! The simulated world's conditions and pathways. The numbers are invented, and describe no real population.

pub struct Condition {
    pub prevalence: f64,
    /// What it adds to the log-odds of heart failure.
    pub cardiac_risk: f64,
    /// The diagnosis first, then what is recorded with it, commonest first.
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

/// Pairs of codes. Ahead of the outcome the second mostly follows the first within two weeks. In other patients
/// it mostly comes first, or follows late.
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

/// Codes of no meaning, drawn by Zipf's law.
pub const TAIL_CODES: usize = 1400;

pub fn tail_name(rank: usize) -> String {
    format!("{}:other_{:04}", if rank % 3 == 2 { "rx" } else { "dx" }, rank + 1)
}

/// Every code with a meaning, with repeats.
pub fn named_codes() -> impl Iterator<Item = &'static str> {
    let lists = CHRONIC.iter().map(|condition| condition.codes).chain(ACUTE.iter().copied());
    let pairs = [TO_COPD, TO_HEART_FAILURE, TO_HOSPITALISATION].into_iter().flatten();
    (lists.chain([SMOKING, COPD, HEART_FAILURE, &[HOSPITALISATION]]).flatten().copied())
        .chain(pairs.flat_map(|&(first, second)| [first, second]))
}
