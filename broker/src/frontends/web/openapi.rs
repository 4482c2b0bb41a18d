//! The OpenAPI document, from the routes and the types that their handlers take.

use actix_web::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

pub type SchemaOf = fn(&mut SchemaGenerator) -> Value;

pub fn schema_of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    generator.subschema_for::<T>().into()
}

/// A status, its meaning, and the schema of its body.
type Response = (u16, &'static str, Option<SchemaOf>);

/// What the document says of one route.
pub struct Description {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub arguments: fn(&mut Operation<'_>),
    pub responses: Vec<Response>,
}

/// One route's part of the document, which each of its handler's arguments adds to.
pub struct Operation<'a> {
    generator: &'a mut SchemaGenerator,
    fields: Value,
    parameters: Vec<Value>,
}

impl Operation<'_> {
    pub fn add_query<T: JsonSchema>(&mut self) {
        let schema = Value::from(T::json_schema(self.generator));
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array();
            let is_required = required.is_some_and(|names| names.contains(&json!(name)));
            let description = property["description"].as_str().unwrap_or_default();
            self.parameters.push(
                json!({ "in": "query", "name": name, "description": description, "required": is_required, "schema": property }),
            );
        }
    }

    pub fn add_header(&mut self, name: &str, description: &str) {
        self.parameters.push(json!({ "in": "header", "name": name, "description": description, "schema": { "type": "string" } }));
    }

    pub fn set_json_body<T: JsonSchema>(&mut self) {
        self.fields["requestBody"] = json!({ "content": in_json(schema_of::<T>(self.generator)) });
    }

    pub fn set_binary_body(&mut self) {
        let content = json!({ "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } });
        self.fields["requestBody"] = json!({ "required": true, "content": content });
    }

    /// `who` completes "Needs …".
    pub fn needs_login(&mut self, schemes: &[&str], who: &str) {
        let schemes = schemes.iter().map(|scheme| json!({ *scheme: [] }));
        self.fields["security"] = schemes.collect();
        self.fields["description"] = format!("Needs {who}.").into();
    }
}

pub(super) fn document(title: &str, error: SchemaOf, routes: Vec<Description>) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for route in routes {
        let path = route.path.replace(":.*}", "}").replace(":[^/]*}", "}");
        paths[&path][route.method.as_str().to_lowercase()] =
            operation(error, &route, &path, &mut generator);
    }
    let login = |scheme| json!({ "type": "http", "scheme": scheme });
    json!({
        "openapi": "3.1.0",
        "info": { "title": title, "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": { "basic": login("basic"), "bearer": login("bearer") },
        },
    })
}

fn operation(
    error: SchemaOf,
    route: &Description,
    path: &str,
    generator: &mut SchemaGenerator,
) -> Value {
    let names = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters = names
        .map(|name| json!({ "in": "path", "name": name, "required": true, "schema": { "type": "string" } }));
    let mut operation = Operation {
        generator,
        fields: json!({ "summary": route.summary }),
        parameters: parameters.collect(),
    };
    (route.arguments)(&mut operation);
    let mut fields = operation.fields;
    fields["parameters"] = operation.parameters.into();
    let error = in_json(error(generator));
    fields["responses"]["default"] =
        json!({ "description": "An error, with its cause", "content": error });
    for (status, meaning, schema) in &route.responses {
        let response = &mut fields["responses"][status.to_string()];
        response["description"] = json!(meaning);
        if let Some(schema) = schema {
            response["content"] = in_json(schema(generator));
        } else if *status >= 400 {
            response["content"] = error.clone();
        }
    }
    fields
}

fn in_json(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}
