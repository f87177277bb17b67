//! Brings state of an older format up to the current one.

use serde_json::{Value, json};

/// Format 1 kept the profile without its defaults. These are the defaults of the release that wrote it, and must
/// never follow today's.
pub fn from_format_1(state: &mut Value) {
    for key in ["layout", "previous"] {
        let Some(layout) = state.get_mut(key).and_then(Value::as_object_mut) else {
            continue;
        };
        let profile = layout.get("profile").unwrap_or(&Value::Null);
        let is_on = |provider: &str| !profile["provider"][provider].is_null();
        let [master, node, boot_disk, data_disk, mizar_host] = if is_on("gce") {
            [
                "n2-standard-4",
                "n2-standard-2",
                "pd-balanced",
                "pd-ssd",
                "ubuntu-22.04",
            ]
        } else if is_on("aws") {
            ["m6i.xlarge", "m6i.large", "gp3", "gp3", "ubuntu-22.04"]
        } else {
            ["local", "local", "folder", "folder", "debian-12"]
        };
        let defaults = json!({
            "version": if profile["release"]["distribution"] == "arktos" { "1.0.0" } else { "1.34.3" },
            "dnsDomain": "cluster.local",
            "certificateValidity": "730d",
            "machines": {"masterType": master, "nodeType": node, "bootDiskType": boot_disk, "dataDiskType": data_disk},
            "masterBootDisk": "50GB",
            "nodeBootDisk": "100GB",
            "dataDisk": "50GB",
            "image": "debian-12",
            "mizarHostImage": mizar_host,
            "mizarTag": "0.91",
            "mizarPreparesHosts": true,
            "trustsUnknownImages": true,
        });
        layout.insert("defaults".into(), defaults);
    }
}
