//! What `cuhold doctor` asks of the machine, to tell why it has no GPU.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

#[derive(Clone, Default)]
pub struct Machine {
    pub is_container: bool,
    /// There is a device file through which a GPU is reached.
    pub has_node: bool,
    pub is_denied: bool,
    pub lacks_compute: bool,
    pub visible_devices: Option<String>,
}

impl Machine {
    pub fn inspect() -> Self {
        let variable = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let exists = |path: &str| Path::new(path).exists();
        let groups = fs::read_to_string("/proc/1/cgroup").unwrap_or_default();
        let control = File::options().read(true).write(true).open("/dev/nvidiactl");
        Self {
            is_container: ["/.dockerenv", "/run/.containerenv", "/.singularity.d"].into_iter().any(exists)
                || ["container", "KUBERNETES_SERVICE_HOST"].into_iter().any(|name| variable(name).is_some())
                || ["docker", "kubepods"].iter().any(|name| groups.contains(name)),
            has_node: exists("/dev/nvidiactl") || exists("/dev/dxg"),
            is_denied: control.is_err_and(|why| why.kind() == ErrorKind::PermissionDenied),
            lacks_compute: variable("NVIDIA_DRIVER_CAPABILITIES")
                .is_some_and(|list| !list.is_empty() && !list.split(',').any(|one| ["compute", "all"].contains(&one))),
            visible_devices: variable("CUDA_VISIBLE_DEVICES"),
        }
    }
}
