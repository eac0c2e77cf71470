//! Scripts read `weft doctor --json`. The sample has every field, whatever this host's devices are.

use serde_json::Value;
use weft_doctor::host::Report;

const SAMPLE: &str = include_str!("../../../tests/compatibility/doctor-host.json");

fn assert_kept(before: &Value, after: &Value, path: &str) {
    match before {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, value)| assert_kept(value, &after[name], &format!("{path}.{name}"))),
        Value::Array(items) => assert_kept(&items[0], &after[0], &format!("{path}[]")),
        _ => assert_eq!(before, after, "{path} has changed or disappeared"),
    }
}

#[test]
fn the_report_of_a_host_keeps_its_fields() {
    let report: Report = serde_json::from_str(SAMPLE).expect("a new field belongs in the sample");
    assert_kept(&serde_json::from_str(SAMPLE).unwrap(), &serde_json::to_value(report).unwrap(), "");
}
