use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// One reply of the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub result: Option<String>,
}

impl Call {
    pub fn new(name: &str, arguments: String) -> Self {
        let id = format!("call_{}", Uuid::new_v4().simple());
        Self { id, name: name.into(), arguments, result: None }
    }
}
