//! Reading Kubernetes objects, whatever shape a server gave them.

use serde_json::Value;

pub trait Object {
    /// Empty where the pointer leads to no string.
    fn text(&self, pointer: &str) -> &str;
    fn number(&self, pointer: &str) -> u64;
    fn items(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn tenant(&self) -> &str {
        self.text("/metadata/tenant")
    }

    fn label(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", key.replace('/', "~1")))
    }

    fn is_leaving(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> u64 {
        self.pointer(pointer)
            .and_then(Value::as_u64)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }
}
