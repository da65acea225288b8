//! A profile file's JSON Schema, from the same types that read the file.

use serde_json::{Value, json};
use utoipa::OpenApi;

#[derive(OpenApi)]
#[openapi(components(schemas(super::Profile)))]
struct Types;

pub fn json_schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gpuspawner profile",
        "allOf": [{ "$ref": "#/components/schemas/Profile" }],
        "components": Types::openapi().components,
    })
}
