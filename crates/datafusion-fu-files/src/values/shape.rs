//! What has been seen of values that may be nested.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use super::Seen;

/// What has been seen of a value that may be nested.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Shape {
    Scalar(Seen),
    List(Box<Shape>),
    Object(Members),
}

impl Default for Shape {
    fn default() -> Self {
        Self::Scalar(Seen::default())
    }
}

impl Shape {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Scalar(seen) if seen.is_empty())
    }

    fn merge(&mut self, other: &Self) -> bool {
        match (self, other) {
            (_, other) if other.is_unknown() => {}
            (this, other) if this.is_unknown() => *this = other.clone(),
            (Self::Scalar(this), Self::Scalar(other)) => this.merge(other),
            (Self::List(this), Self::List(other)) => return this.merge(other),
            (Self::Object(this), Self::Object(other)) => return this.merge(other).is_ok(),
            _ => return false,
        }
        true
    }

    /// Each plain value in it that is text for a reason, by the names that lead to it.
    pub fn doubts(&self) -> Vec<(Vec<&str>, String)> {
        match self {
            Self::Scalar(seen) => seen.doubt().map(|why| (Vec::new(), why)).into_iter().collect(),
            Self::List(item) => item.doubts(),
            Self::Object(members) => {
                let within = members.shapes.iter().flat_map(|(name, shape)| {
                    let named =
                        |(path, why): (Vec<_>, _)| ([vec![name.as_str()], path].concat(), why);
                    shape.doubts().into_iter().map(named)
                });
                within.collect()
            }
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(seen) => seen.data_type(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members) => DataType::Struct(members.fields()),
        }
    }
}

/// Named shapes, in the order of their first appearance.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Members {
    shapes: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

impl Members {
    pub fn len(&self) -> usize {
        self.shapes.len()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The position of `name`, which is added if it is new. It is likely to be `expected`.
    pub fn find_or_add(&mut self, name: &str, expected: usize) -> usize {
        if self.shapes.get(expected).is_some_and(|(other, _)| other == name) {
            return expected;
        }
        self.position(name).unwrap_or_else(|| {
            self.positions.insert(name.to_owned(), self.shapes.len());
            self.shapes.push((name.to_owned(), Shape::default()));
            self.shapes.len() - 1
        })
    }

    pub fn get(&self, name: &str) -> Option<&Shape> {
        Some(&self.shapes[self.position(name)?].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Shape)> + Clone {
        self.shapes.iter().map(|(name, shape)| (name.as_str(), shape))
    }

    pub fn member(&mut self, position: usize) -> (&str, &mut Shape) {
        let (name, shape) = &mut self.shapes[position];
        (name, shape)
    }

    /// Fails with the name of a member that is nested differently in `other`.
    pub fn merge<'a>(&mut self, other: &'a Self) -> Result<(), &'a str> {
        for (expected, (name, shape)) in other.iter().enumerate() {
            if !self.merge_one(name, shape, expected) {
                return Err(name);
            }
        }
        Ok(())
    }

    /// Returns false if the member is nested differently here.
    pub fn merge_one(&mut self, name: &str, shape: &Shape, expected: usize) -> bool {
        let position = self.find_or_add(name, expected);
        self.shapes[position].1.merge(shape)
    }

    pub fn fields(&self) -> Fields {
        self.shapes.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
    }
}
