//! Finding NVRTC, and the CUDA headers near it, without loading it.

use std::ffi::OsString;
use std::fs;
use std::iter::once_with;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::Target;
use crate::model::error::{Result, error, fail};
use crate::os::{library, path_variable, places};

const NAME: &str = "libnvrtc.so.";
/// Newest first, with room for releases to come.
const MAJOR_VERSIONS: [u32; 4] = [15, 14, 13, 12];

#[derive(Serialize, Deserialize)]
pub struct Installation {
    library: OsString,
    /// The library's size and time, which tell it from another that was later put in its place.
    stamp: (u64, Duration),
    pub header_folders: Vec<OsString>,
}

impl Installation {
    pub fn library(&self) -> &Path {
        Path::new(&self.library)
    }

    fn at(path: &Path) -> std::io::Result<Self> {
        let library = path.canonicalize()?;
        let file = library.metadata()?;
        let modified = file.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let header_folders = header_folders(&library).into_iter().map(Into::into).collect();
        Ok(Self { library: library.into(), stamp: (file.len(), modified), header_folders })
    }
}

/// The first NVRTC that suits the target's driver and GPU.
pub fn find(target: &Target) -> Result<Installation> {
    let limit = target.newest_nvrtc();
    let newest = limit.as_ref().map_or(u32::MAX, |&(major, _)| major);
    if let Some(path) = path_variable("CUHOLD_NVRTC").map(PathBuf::from) {
        let chosen = libraries_in(&path).min_by_key(|&(major, _)| major > newest);
        let unusable = |why| error!(Unsupported, "CUHOLD_NVRTC names {path:?}, which cannot be used: {why}");
        return Installation::at(chosen.as_ref().map_or(&path, |(_, file)| file)).map_err(unusable);
    }
    let mut too_new = None;
    for (major, file) in folders().filter(|folder| folder.is_absolute()).flat_map(|folder| libraries_in(&folder)) {
        if major > newest {
            too_new.get_or_insert(file);
        } else if let Ok(found) = Installation::at(&file) {
            return Ok(found);
        }
    }
    let problem = too_new.zip(limit).map_or("NVRTC, which compiles CUDA C++, was not found".into(), |(file, limit)| {
        format!("{file:?} is too new for {}, and no other NVRTC was found", limit.1)
    });
    let (wheel, version) = if newest == 12 { ("nvidia-cuda-nvrtc-cu12", "=12") } else { ("nvidia-cuda-nvrtc", "") };
    fail!(
        Unsupported,
        "{problem}. Install it with `pip install {wheel}`, `conda install -c conda-forge cuda-nvrtc{version}` or the \
         CUDA toolkit, or set CUHOLD_NVRTC to the path of its libnvrtc.so. PTX and cubins load without it. Looked in \
         the loader's path, CUDA_HOME, CUDA_PATH, conda's and Python's environments, beside PATH, and in \
         /usr/local/cuda"
    )
}

fn libraries_in(folder: &Path) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    let candidates =
        folder.is_dir().then(|| MAJOR_VERSIONS.map(|major| (major, folder.join(format!("{NAME}{major}")))));
    candidates.into_iter().flatten().filter(|(_, file)| file.is_file())
}

fn listed(variable: &str) -> Vec<PathBuf> {
    path_variable(variable).map_or(Vec::new(), |list| std::env::split_paths(&list).collect())
}

/// What is in `folder` and has a name that starts with `prefix`, last name first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// What the user has chosen comes before what the system has. Each folder is read only when the search gets to it.
fn folders() -> impl Iterator<Item = PathBuf> {
    let chosen = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(listed);
    let others = once_with(|| {
        let programs = [std::env::current_exe().ok().and_then(|file| Some(file.parent()?.to_owned()))];
        let programs = programs.into_iter().flatten().chain(listed("PATH"));
        let prefixes = programs.flat_map(|folder| match folder.parent() {
            Some(pyenv) if folder.ends_with("shims") => children(&pyenv.join("versions"), ""),
            prefix => prefix.into_iter().map(Path::to_owned).collect(),
        });
        let user = listed("HOME").into_iter().map(|home| home.join(".local"));
        let system = places::TOOLKITS.map(PathBuf::from);
        let versioned = once_with(|| children(Path::new(places::VERSIONED_TOOLKITS), "cuda-")).flatten();
        prefixes.chain(user).chain(system).chain(versioned)
    });
    (listed("LD_LIBRARY_PATH").into_iter().chain([library::home().to_owned()]))
        .chain(chosen.flat_map(under_prefix))
        .chain(listed("PYTHONPATH").into_iter().flat_map(in_wheels))
        .chain(once_with(|| places::known_to_loader(NAME)).flatten())
        .chain(others.flatten().flat_map(under_prefix))
}

/// A toolkit, or an environment of conda's or Python's.
fn under_prefix(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    let folders = [prefix.join("lib64"), prefix.join("lib")];
    let pythons = folders.clone().into_iter().flat_map(|folder| children(&folder, "python3"));
    let packages = pythons.flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
    folders.into_iter().chain(packages.flat_map(in_wheels))
}

/// CUDA 13's wheels share `nvidia/cu13`, and CUDA 12's have a folder each.
fn in_wheels(packages: PathBuf) -> impl Iterator<Item = PathBuf> {
    let names = MAJOR_VERSIONS.map(|major| format!("cu{major}")).into_iter().chain(["cuda_nvrtc".to_owned()]);
    let nvidia = packages.join("nvidia");
    let names = nvidia.is_dir().then_some(names).into_iter().flatten();
    names.map(move |name| nvidia.join(name).join("lib"))
}

fn header_folders(library: &Path) -> Vec<PathBuf> {
    let (Some(prefix), Some(above)) = (library.ancestors().nth(2), library.ancestors().nth(3)) else { return vec![] };
    let mut folders = if prefix.ends_with("nvidia/cuda_nvrtc") {
        ["cuda_runtime", "cuda_cccl", "cuda_nvcc"].map(|wheel| above.join(wheel).join("include")).to_vec()
    } else {
        // A toolkit or CUDA 13's wheels; conda; Debian's /usr/lib/ARCHITECTURE.
        let conda =
            prefix.join("targets").join(if cfg!(target_arch = "aarch64") { "sbsa-linux" } else { "x86_64-linux" });
        let mut near = [prefix, &conda, above].map(|root| root.join("include")).into_iter();
        let found = near.find(|folder| folder.join("cuda_fp16.h").is_file() || folder.join("cccl").is_dir());
        found.map_or(vec![], |folder| vec![folder.join("cccl"), folder])
    };
    folders.retain(|folder| folder.is_dir());
    folders
}
