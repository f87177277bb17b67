//! From the image that a profile names to the exact one that GCE has today.

use google_cloud_compute_v1::model::Image;

use super::api::{Api, read};
use super::site::{path_in, text};
use crate::error::Result;

const REMEDY: &str =
    "use debian-12, ubuntu-22.04, or a path such as projects/P/global/images/family/F";

fn path(image: &str) -> &str {
    match image {
        "debian-12" => "projects/debian-cloud/global/images/family/debian-12",
        "debian-13" => "projects/debian-cloud/global/images/family/debian-13",
        "ubuntu-22.04" => "projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts",
        "ubuntu-24.04" => "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
        other => path_in(other),
    }
}

/// A bare name means an image of the cluster's own project.
pub async fn find(api: &Api, image: &str) -> Result<Option<Image>> {
    let images = &api.clients.images;
    match path(image).split('/').collect::<Vec<_>>()[..] {
        ["projects", project, "global", "images", "family", family] => {
            read!(
                api,
                image,
                images
                    .get_from_family()
                    .set_project(project)
                    .set_family(family)
            )
            .await
        }
        ["projects", project, "global", "images", name] => {
            read!(
                api,
                image,
                images.get().set_project(project).set_image(name)
            )
            .await
        }
        [name] if crate::profile::is_label(name) => {
            read!(
                api,
                image,
                images.get().set_project(&api.site.project).set_image(name)
            )
            .await
        }
        _ => Ok(None),
    }
}

pub fn missing(image: &str) -> String {
    format!("GCE has no image {image}; {REMEDY}")
}

/// An image that GCE lacks keeps its name, for preflight to report beside whatever else is wrong.
pub async fn resolve(api: &Api, image: &str) -> Result<String> {
    let found = find(api, image)
        .await
        .map_err(|error| error.during(format!("cannot look up the image {image}")))?;
    Ok(found
        .as_ref()
        .map_or(image, |found| path_in(text(&found.self_link)))
        .into())
}
