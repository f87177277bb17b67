//! scaleout plans, brings up and verifies multi-tenant scale-out clusters.
#![allow(dead_code, unused_imports)]

mod blueprint;
mod digest;
mod engine;
mod error;
mod home;
mod profile;
mod provider;
mod state;
mod template;

fn main() {}
