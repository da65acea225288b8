//! GPU notebooks for JupyterHub on batch clusters. `docs/architecture.md` is the map.

pub mod job;
pub mod profile;
pub mod text;
pub mod toml_file;
pub mod wire;
