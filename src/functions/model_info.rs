//! `model_info`: the settings and the fit statistics that a model of any kind records.

use crate::engine::{Basis, Function};
use crate::relations::columns::{text_field, texts};
use crate::relations::model::{MODEL, Model};

pub static MODEL_INFO: Function = Function {
    name: "model_info",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| Ok(vec![text_field("key"), text_field("value")]),
    run: |job| {
        let model = Model::read(job.input("model"))?;
        let version = model.version.to_string();
        let mut facts = vec![("kind", &model.kind), ("format_version", &version)];
        facts.extend(model.part("info", 0)?.iter().map(|row| (row.key.as_str(), &row.text)));
        job.emit(facts.len(), |column, rows| match column {
            "key" => Ok(texts(facts[rows].iter().map(|(key, _)| key))),
            _ => Ok(texts(facts[rows].iter().map(|(_, value)| value))),
        })
    },
};
