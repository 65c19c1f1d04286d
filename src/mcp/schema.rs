//! JSON Schemas flat enough for every connector: no references, unions, nullable types or boolean schemas.
//!
//! A union becomes one schema that admits all its branches. Parsing the arguments is what enforces the exact type.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// Validators warn about or reject others, such as schemars' `uint32`.
const STANDARD_FORMATS: [&str; 10] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid"];

pub fn input_schema<T: JsonSchema>() -> Value {
    root::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

/// Optional fields are described as absent rather than null, so they must be skipped when `None`.
pub fn output_schema<T: JsonSchema>() -> Value {
    root::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn root<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    let mut schema = flatten(settings.into_generator().into_root_schema_for::<T>().to_value());
    // The type's own comment is for programmers; the tool has a description.
    schema.remove("description");
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    schema.into()
}

fn flatten(schema: Value) -> Schema {
    let Value::Object(mut schema) = schema else { return Schema::new() };
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$defs" | "title" => false,
        "format" => STANDARD_FORMATS.iter().any(|format| value == format),
        "default" => !value.is_null(),
        "additionalProperties" | "unevaluatedProperties" => value.is_object(),
        _ => true,
    });
    // Only a recursive type is still a reference.
    if schema.remove("$ref").is_some() {
        schema.insert("type".into(), "object".into());
    }
    if let Some(value) = schema.remove("const") {
        schema.insert("enum".into(), json!([value]));
    }
    drop_null(&mut schema);
    flatten_children(&mut schema);
    for branch in take_array(&mut schema, "allOf") {
        absorb(&mut schema, flatten(branch));
    }
    for keyword in ["oneOf", "anyOf"] {
        let branches = take_array(&mut schema, keyword).into_iter().filter(|branch| branch["type"] != "null");
        absorb(&mut schema, unite(branches.map(flatten).collect()));
    }
    schema
}

fn drop_null(schema: &mut Schema) {
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if schema.get("type").is_some_and(Value::is_array) {
        let mut types = take_array(schema, "type");
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            schema.insert("type".into(), only.clone());
        }
    }
}

fn flatten_children(schema: &mut Schema) {
    let mut required = take_array(schema, "required");
    required
        .retain(|name| !name.as_str().and_then(|name| schema.get("properties")?.get(name)).is_some_and(is_nullable));
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    let in_place = |child: &mut Value| *child = flatten(child.take()).into();
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties", Value::Object(children)) => children.values_mut().for_each(in_place),
            ("prefixItems", Value::Array(children)) => children.iter_mut().for_each(in_place),
            ("items" | "additionalProperties" | "unevaluatedProperties" | "propertyNames", child) => in_place(child),
            _ => {}
        }
    }
}

fn is_nullable(schema: &Value) -> bool {
    let members = |keyword| schema[keyword].as_array().into_iter().flatten();
    let admits_anything = ["type", "anyOf", "oneOf", "allOf", "$ref"].iter().all(|keyword| schema[keyword].is_null());
    admits_anything
        || schema["type"] == "null"
        || members("type").any(|name| name == "null")
        || members("anyOf").chain(members("oneOf")).any(is_nullable)
}

/// One schema for the branches of a union. What each documented value means moves into the description.
fn unite(branches: Vec<Schema>) -> Schema {
    let meaning = |branch: &Schema| match (branch.get("enum")?.as_array()?.as_slice(), branch.get("description")?) {
        ([Value::String(value)], Value::String(meaning)) if branches.len() > 1 => Some(format!("`{value}`: {meaning}")),
        _ => None,
    };
    let meanings: Vec<_> = branches.iter().filter_map(meaning).collect();
    let mut united = branches.into_iter().reduce(widen).unwrap_or_default();
    if !meanings.is_empty() {
        united.insert("description".into(), meanings.join(" ").into());
    }
    united
}

/// A schema that admits what either does.
fn widen(left: Schema, mut right: Schema) -> Schema {
    let widened = left.into_iter().filter_map(|(keyword, ours)| {
        let value = match (keyword.as_str(), ours, right.remove(&keyword)?) {
            ("enum", Value::Array(mut ours), Value::Array(theirs)) => {
                add_missing(&mut ours, theirs);
                ours.into()
            }
            ("required", Value::Array(ours), Value::Array(theirs)) => {
                ours.into_iter().filter(|name| theirs.contains(name)).collect()
            }
            ("properties", Value::Object(mut ours), Value::Object(theirs)) => {
                for (name, theirs) in theirs {
                    let property = match (ours.remove(&name), theirs) {
                        (Some(Value::Object(ours)), Value::Object(theirs)) => widen(ours, theirs).into(),
                        (_, theirs) => theirs,
                    };
                    ours.insert(name, property);
                }
                ours.into()
            }
            (_, ours, theirs) if ours == theirs => ours,
            _ => return None,
        };
        Some((keyword, value))
    });
    widened.collect()
}

/// Adds the constraints of `part`, as for a flattened field or the inside of an `Option`.
fn absorb(schema: &mut Schema, part: Schema) {
    for (keyword, theirs) in part {
        match (keyword.as_str(), schema.get_mut(&keyword), theirs) {
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs),
            ("required", Some(Value::Array(ours)), Value::Array(theirs)) => add_missing(ours, theirs),
            ("description", Some(Value::String(ours)), Value::String(theirs)) => *ours = format!("{ours} {theirs}"),
            (_, Some(_), _) => {}
            (_, None, theirs) => drop(schema.insert(keyword, theirs)),
        }
    }
}

fn add_missing(values: &mut Vec<Value>, more: Vec<Value>) {
    for value in more {
        if !values.contains(&value) {
            values.push(value);
        }
    }
}

fn take_array(schema: &mut Schema, keyword: &str) -> Vec<Value> {
    match schema.remove(keyword) {
        Some(Value::Array(values)) => values,
        _ => Vec::new(),
    }
}
