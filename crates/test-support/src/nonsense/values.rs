//! Values that fit a structural schema. A null schema stands for what the API server stores unchecked.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::words;

/// Roughly the bytes of JSON that one manifest gains, which keeps it within what etcd stores.
const ROOM: usize = 600_000;
const LONG_LISTS: [usize; 6] = [8, 33, 51, 201, 257, 5000];

pub struct Generator {
    rng: Rng,
    room: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), room: ROOM }
    }

    pub fn value(&mut self, schema: &Value) -> Value {
        if let Some(choices) = schema["enum"].as_array() {
            return self.rng.choice(choices).unwrap().clone();
        }
        match schema["type"].as_str() {
            Some("object") => self.object(schema),
            Some("array") => {
                let mut items: Vec<_> = (0..self.rng.usize(..3)).map(|_| self.value(&schema["items"])).collect();
                self.lengthen(schema, &mut items, 8);
                items.into()
            }
            Some("string") => self.text(schema).into(),
            Some("integer") => self.integer(schema).into(),
            Some("boolean") => self.rng.bool().into(),
            _ if schema["x-kubernetes-int-or-string"] == true && self.rng.bool() => {
                self.integer(&json!({"format": "int32"})).into()
            }
            _ if schema["x-kubernetes-int-or-string"] == true => self.text(schema).into(),
            _ => {
                match self.rng.choice(["object", "array", "string", "string", "integer", "boolean", "real"]).unwrap() {
                    "real" => self.rng.choice([0.5, -0.5, 1e300]).unwrap().into(),
                    kind => self.value(&json!({"type": kind})),
                }
            }
        }
    }

    pub fn mutate(&mut self, schema: &Value, value: &mut Value) {
        for _ in 0..self.rng.choice([1, 1, 1, 2, 3]).unwrap() {
            self.change(schema, value);
        }
    }

    /// Walks down at random, and changes what it comes to.
    fn change(&mut self, schema: &Value, value: &mut Value) {
        match value {
            Value::Object(fields) if !fields.is_empty() && self.rng.u8(..5) > 0 => {
                // Large parts are entered more often, so that every leaf has a like chance.
                let keys: Vec<_> = fields.iter().flat_map(|(key, it)| vec![key; leaves(it).min(30)]).collect();
                let key = self.rng.choice(keys).unwrap().clone();
                if self.rng.u8(..12) == 0 && !is_required(schema, &key) {
                    fields.remove(&key);
                } else {
                    self.change(field(schema, &key), &mut fields[&key]);
                }
            }
            Value::Object(fields) => {
                let known = schema["properties"].as_object().and_then(|known| self.rng.choice(known.keys()));
                let key = known.cloned().unwrap_or_else(|| self.text(&Value::Null));
                fields.insert(key.clone(), self.value(field(schema, &key)));
            }
            Value::Array(items) if !items.is_empty() && self.rng.u8(..4) > 0 => {
                let index = self.rng.usize(..items.len());
                self.change(&schema["items"], &mut items[index]);
            }
            Value::Array(items) if !items.is_empty() && self.rng.u8(..4) > 0 => self.lengthen(schema, items, 1),
            // What is unchecked mostly keeps its type, or it would seldom be read any further.
            Value::String(_) if schema.is_null() && self.rng.u8(..8) > 0 => *value = self.text(schema).into(),
            Value::Number(_) if schema.is_null() && self.rng.u8(..8) > 0 => *value = self.integer(schema).into(),
            _ => *value = self.value(schema),
        }
    }

    fn object(&mut self, schema: &Value) -> Value {
        let keys: Vec<String> = match schema["properties"].as_object() {
            Some(known) => {
                let rarity = known.len().div_ceil(2) + 1;
                known.keys().filter(|key| is_required(schema, key) || self.rng.usize(..rarity) == 0).cloned().collect()
            }
            None if self.rng.u8(..20) == 0 => {
                let (count, item) = (self.rng.choice(LONG_LISTS).unwrap(), self.value(field(schema, "")));
                let count = self.afford(count, &item);
                return (0..count).map(|index| (format!("k{index}"), item.clone())).collect::<Map<_, _>>().into();
            }
            None => (0..self.rng.usize(..3)).map(|_| self.text(&Value::Null)).collect(),
        };
        keys.into_iter().map(|key| (key.clone(), self.value(field(schema, &key)))).collect::<Map<_, _>>().into()
    }

    /// Once in so many times, adds copies of the last item: the same again, or each with a name of its own.
    fn lengthen(&mut self, schema: &Value, items: &mut Vec<Value>, rarity: u8) {
        if let Some(last) = items.last().cloned().filter(|_| self.rng.u8(..rarity) == 0) {
            let count = if self.rng.bool() { 1 } else { self.rng.choice(LONG_LISTS).unwrap() };
            let is_distinct = self.rng.u8(..4) > 0;
            let copy = |index| if is_distinct { numbered(&schema["items"], &last, index) } else { last.clone() };
            items.extend((1..=self.afford(count, &last)).map(copy));
        }
        items.truncate(bound(schema, "maxItems", usize::MAX));
    }

    fn text(&mut self, schema: &Value) -> String {
        if let Some(pattern) = schema["pattern"].as_str() {
            return words::matching(pattern, &mut self.rng);
        }
        if schema["format"] == "date-time" {
            return self.rng.choice(["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]).unwrap().into();
        }
        let mut text = words::text(&mut self.rng);
        if self.afford(1, &text.as_str().into()) == 0 {
            text = words::name(&mut self.rng);
        }
        let least = bound(schema, "minLength", 0);
        format!("{text:a<least$}").chars().take(bound(schema, "maxLength", usize::MAX)).collect()
    }

    fn integer(&mut self, schema: &Value) -> i64 {
        let (least, most) =
            if schema["format"] == "int32" { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) };
        let limit = |key: &str, widest| schema[key].as_f64().map_or(widest, |limit| limit as i64);
        words::number(&mut self.rng).clamp(limit("minimum", least), limit("maximum", most))
    }

    /// How many of `count` such items there is room for, which they then take.
    fn afford(&mut self, count: usize, item: &Value) -> usize {
        let size = item.to_string().len() + 10;
        let count = count.min(self.room / size);
        self.room -= count * size;
        count
    }
}

/// A copy that differs in whatever tells such items apart.
fn numbered(schema: &Value, item: &Value, index: usize) -> Value {
    let is_free = ["enum", "pattern", "maxLength", "maximum", "maxItems"].iter().all(|key| schema.get(key).is_none());
    match item {
        Value::String(text) if is_free && schema["format"].is_null() => format!("{text}{index}").into(),
        Value::Number(_) if is_free => (index + 2).into(),
        Value::Object(fields) => {
            let names = ["name", "id", "role", "clusterName", "scramCredentialsSecretName", "path", "aerospike"];
            let copy = |(key, value): (&String, &Value)| match names.contains(&key.as_str()) {
                true => (key.clone(), numbered(field(schema, key), value, index)),
                false => (key.clone(), value.clone()),
            };
            fields.iter().map(copy).collect::<Map<_, _>>().into()
        }
        _ => item.clone(),
    }
}

fn field<'a>(schema: &'a Value, key: &str) -> &'a Value {
    schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
}

fn is_required(schema: &Value, key: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == key))
}

fn bound(schema: &Value, key: &str, default: usize) -> usize {
    schema[key].as_u64().map_or(default, |bound| bound as usize)
}

fn leaves(value: &Value) -> usize {
    let count = match value {
        Value::Object(fields) => fields.values().map(leaves).sum(),
        Value::Array(items) => items.iter().map(leaves).sum(),
        _ => 0,
    };
    count.max(1)
}
