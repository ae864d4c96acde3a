//! `icd_category` is a scalar function that reduces an ICD-9 or ICD-10 diagnosis code to its category.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use phenosql_kernels::icd::{Version, category};

use crate::engine::{Column, Result, Role, fail};
use crate::relations::columns::{is_whole, read_texts};

pub const NAME: &str = "icd_category";
const CODE: Role = Role {
    accepts: |data_type| data_type.is_string() || data_type.is_null(),
    expectation: "text, since a number has lost its leading zeros",
};
const VERSION: Role = Role {
    accepts: |data_type| is_whole(data_type) || data_type.is_string() || data_type.is_null(),
    expectation: "the integer 9 or 10",
};
pub const ARGUMENTS: [Column; 2] = [Column::required("code", &CODE), Column::required("version", &VERSION)];

pub fn udf() -> ScalarUDF {
    let names = ARGUMENTS.iter().map(|argument| argument.name).collect();
    let signature = Signature::any(2, Volatility::Immutable).with_parameter_names(names);
    IcdCategory(signature.expect("there is a name for each argument")).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct IcdCategory(Signature);

impl ScalarUDFImpl for IcdCategory {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        let check = |(argument, data_type): (&Column, _)| argument.check(&format!("`{}`", argument.name), data_type);
        ARGUMENTS.iter().zip(types).try_for_each(check).map_err(|failure| failure.in_planning(NAME))?;
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        let [codes, versions] = [0, 1].map(|position| call.args[position].to_array(call.number_rows));
        Ok(categories(&codes?, &versions?).map_err(|failure| failure.in_execution(NAME))?.into())
    }
}

/// Returns the category of each code. A null or blank code, or a null version, gives null.
fn categories(codes: &ArrayRef, versions: &ArrayRef) -> Result<ArrayRef> {
    let codes = read_texts(codes)?;
    let versions = read_texts(versions)?;
    let categorize = |(code, version): (Option<&str>, Option<&str>)| {
        let Some((code, version_text)) = code.filter(|code| !code.trim().is_empty()).zip(version) else {
            return Ok(None);
        };
        let version = match version_text.trim() {
            "9" => Version::Nine,
            "10" => Version::Ten,
            other => fail!("`version` must be 9 or 10, not {other}"),
        };
        match category(code, version) {
            None => fail!("'{code}' is not an ICD-{version_text} diagnosis code; check its version, or filter it out"),
            category => Ok(category),
        }
    };
    Ok(Arc::new(codes.iter().zip(&versions).map(categorize).collect::<Result<StringViewArray>>()?))
}
