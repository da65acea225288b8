//! A resource that is fixed, a bounded range, or a list.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{OptionValue, Quantity};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Choice<T> {
    Fixed(T),
    Range {
        #[schema(required = false)]
        default: T,
        #[schema(required = false)]
        min: T,
        max: T,
    },
    List {
        #[schema(required = false)]
        default: T,
        choices: Vec<T>,
    },
}

impl<T: Quantity> Choice<T> {
    pub fn default_value(&self) -> T {
        let (Self::Fixed(default) | Self::Range { default, .. } | Self::List { default, .. }) =
            self;
        *default
    }

    pub fn largest(&self) -> T {
        let default = self.default_value();
        self.offered(default).into_iter().max().unwrap_or(default)
    }

    /// The user's value if it is allowed, or the default if there is none.
    pub fn pick(&self, wanted: Option<&OptionValue>) -> Result<T, String> {
        match wanted {
            Some(wanted) => self.allow(wanted.to_string().parse()?),
            None => Ok(self.default_value()),
        }
    }

    fn allow(&self, value: T) -> Result<T, String> {
        match self {
            Self::Fixed(fixed) if value != *fixed => {
                Err(format!("{value} is not allowed; it is fixed at {fixed}"))
            }
            Self::Range { min, max, .. } if !(*min..=*max).contains(&value) => {
                Err(format!("{value} is not between {min} and {max}"))
            }
            Self::List { choices, .. } if !choices.contains(&value) => {
                let choices: Vec<_> = choices.iter().map(T::to_string).collect();
                Err(format!("{value} is not one of {}", choices.join(", ")))
            }
            _ => Ok(value),
        }
    }

    /// What the form offers; `selected` is always among it.
    pub fn offered(&self, selected: T) -> Vec<T> {
        match self {
            Self::Fixed(fixed) => vec![*fixed],
            Self::List { choices, .. } => choices.clone(),
            Self::Range { default, min, max } => {
                let mut values = T::steps();
                values.retain(|value| (min..=max).contains(&value));
                values.extend([*default, *max, selected]);
                values.extend((*min != T::LEAST).then_some(min));
                values.sort();
                values.dedup();
                values
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table<T> {
    default: Option<T>,
    min: Option<T>,
    max: Option<T>,
    choices: Option<Vec<T>>,
}

impl<T: Quantity> Table<T> {
    fn into_choice(self) -> Result<Choice<T>, String> {
        let choice = match (self.min, self.max, self.choices) {
            (min, Some(max), None) => {
                let default = self.default.or(min).ok_or("a range needs `default` or `min`")?;
                Choice::Range { default, min: min.unwrap_or(T::LEAST.min(default)), max }
            }
            (None, None, Some(choices)) => {
                let first = *choices.first().ok_or("`choices` is empty")?;
                Choice::List { default: self.default.unwrap_or(first), choices }
            }
            _ => return Err("give either `max` (a range) or `choices` (a list)".into()),
        };
        choice.allow(choice.default_value()).map_err(|why| format!("the default {why}"))?;
        Ok(choice)
    }
}

// Not derived: an untagged enum would hide which key was wrong, and why.
impl<'de, T: Quantity + Deserialize<'de>> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ChoiceVisitor(PhantomData))
    }
}

struct ChoiceVisitor<T>(PhantomData<T>);

impl<'de, T: Quantity + Deserialize<'de>> Visitor<'de> for ChoiceVisitor<T> {
    type Value = Choice<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value, `{ default, max }` or `{ default, choices }`")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        text.parse().map(Choice::Fixed).map_err(E::custom)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        // TOML reads an unquoted 04:00:00 as a time of day, which reaches serde as a table.
        let table = Table::deserialize(MapAccessDeserializer::new(map)).map_err(|error| {
            if error.to_string().contains("toml_private_datetime") {
                Error::custom("put the time in quotes, like \"04:00:00\"")
            } else {
                error
            }
        })?;
        table.into_choice().map_err(Error::custom)
    }
}
