use super::*;
pub const BOOT_FRAGMENT: &str = "";
pub fn resources(_: &Blueprint, _: &Inputs) -> Vec<Resource> {
    Vec::new()
}
pub fn network_id(name: &str) -> String {
    format!("network/{name}")
}
