//! Derives `board.schema.json` from the format, and tests that the committed copy is current.

use crate::{List, Located, Named, format::BoardFile};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Value, json};
use std::borrow::Cow;

macro_rules! wrapper {
    ($type:ident, $schema:expr) => {
        impl<T: JsonSchema> JsonSchema for $type<T> {
            fn schema_name() -> Cow<'static, str> {
                format!("{}{}", stringify!($type), T::schema_name()).into()
            }
            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                $schema(generator.subschema_for::<T>())
            }
        }
    };
}
wrapper!(Located, |item| item);
wrapper!(List, |item: Schema| json_schema!({ "anyOf": [item, { "type": "array", "items": item }] }));
wrapper!(Named, |item: Schema| json_schema!({ "type": "object", "additionalProperties": item }));

#[test]
fn committed_schema_is_current() {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<BoardFile>().to_value();
    schema["title"] = "firmld board".into();
    // Merging handles these before the format's types see a table: any one file may give only a part of it.
    for table in crate::chain::REMOVABLE {
        let entry = &mut schema["properties"][table]["additionalProperties"];
        entry["properties"]["remove"] = json!({ "const": true, "description": "Drops the inherited entry." });
        entry.as_object_mut().unwrap().remove("required");
    }
    for table in ["qemu", "mcuboot"] {
        schema["properties"][table].as_object_mut().unwrap().remove("required");
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/board.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, format!("{schema:#}\n")).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(committed == schema, "run `UPDATE_SCHEMA=1 cargo test -p firmld-boards --lib`");
}
